"""Writing a table as CSV that a spreadsheet opens without running any of it."""

import csv
import io
import re

import pandas as pd
import pyarrow as pa
import pyarrow.csv

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def defuse(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> bytes:
    names = io.StringIO()
    if header:
        csv.writer(names, lineterminator="\n").writerow(defuse(str(name)) for name in frame.columns)
    columns, needs_quotes = [], False
    for _, cells in frame.items():
        if pd.api.types.is_numeric_dtype(cells):
            columns.append(pa.array(cells))
        else:
            codes, distinct = pd.factorize(cells)
            texts = [defuse(str(text)) for text in distinct]
            needs_quotes |= any(re.search(r'[,;\t"\r\n]', text) for text in texts)
            columns.append(pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0)))
    content = io.BytesIO()
    content.write(names.getvalue().encode())
    quoting = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), content, options)
    return content.getvalue()
