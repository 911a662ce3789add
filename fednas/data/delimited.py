"""CSV and its kin. Every line ends up as a row, as a finding, or is empty."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from fednas.data.grids import (
    blank_rows,
    name_by_position,
    settle_columns,
    used_width,
    without_filler,
)
from fednas.data.layout import LINE, Layout, records
from fednas.data.limits import check_shape
from fednas.data.partitions import Indices
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study.data_options import TableOptions
from fednas.study.schema import Schema, fold

_LINE_END = r"\r\n?|\n"
# Arrow blanks these as it reads, which keeps their columns on the quick way to numbers.
_USUAL_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "?")


def read_delimited(raw: bytes, label: str, schema: Schema) -> Table:
    text, encoding = as_utf8(raw, label)
    layout = Layout.of(text, schema, encoding)
    check_shape(label, count_lines(text), len(layout.names))
    return read_rows(text, layout, label, schema)


def read_rows(text: bytes, layout: Layout, label: str, schema: Schema) -> Table:
    separator, names, skipped = layout.separator, layout.names, layout.skipped
    body = memoryview(text)[layout.start :]
    if layout.spaced_quotes:  # Arrow takes a quotation mark as one only straight after a separator
        body = memoryview(bytes(body).replace(f'{separator} "'.encode(), f'{separator}"'.encode()))
    table = Table(label, schema, names, [], np.arange(0), str(layout), "line", separator)
    if len(body):
        quoted = b'"' in text
        misfits = _parse(table, body, layout, quoted=quoted)
        _mend(table, _number_lines(table, misfits, skipped, quoted=quoted), layout.needed)
    else:
        table.columns = [pa.chunked_array([], pa.string())] * len(names)
    if layout.width:
        _keep_width(table, layout.width)
    else:
        settle_columns(table, headless=layout.headless)
    return without_filler(table, _empty_rows(table, body, skipped))


def count_lines(text: bytes) -> int:
    # Quicker than `count`, and other threads run meanwhile.
    parts = np.array_split(np.frombuffer(text, np.uint8), 1 + (len(text) >> 20))
    ends = sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)
    return ends + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else ends


def _keep_width(table: Table, width: int) -> None:
    """Without a header, the number of columns says which is which, so it must not change."""
    if len(table.columns) > width:
        rest = replace(table, names=table.names[width:], columns=table.columns[width:])
        table.broken += np.delete(table.lines, blank_rows(rest)).tolist()
    table.columns = table.columns[:width]
    name_by_position(table, "column_", 1)


def _empty_rows(table: Table, body: memoryview, skipped: int) -> Indices:
    """The rows that are only space in the file, unlike a row whose values are all missing."""
    rows = blank_rows(table)
    if not len(rows):
        return rows
    lines, filler = bytes(body).splitlines(), f' \t"{table.separator}'.encode()
    texts = [lines[number - 1] for number in table.lines[rows] - skipped]
    is_empty = np.array([not text.strip(filler) for text in texts])
    if {fold(name) for name in table.names} <= {fold(one.name) for one in table.schema.columns}:
        # With nothing but a model's inputs, ",," is a row to predict for, unless many end the file.
        is_row = np.array([bool(text.strip(b" ")) for text in texts])
        is_last = rows - np.arange(len(rows)) == len(table) - len(rows)
        is_row |= ~is_last & (len(table.names) == 1)
        is_empty &= ~is_row | (is_last & (np.sum(is_last & is_row) > 1))
    return rows[is_empty]


def as_utf8(raw: bytes, label: str) -> tuple[bytes, str]:
    text = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise UsageError(f"{label} is not text, a workbook or Parquet. Save it as CSV in UTF-8.")
    is_utf8 = text.encoding == "utf_8" and not text.bom
    return raw if is_utf8 else str(text).encode(), text.encoding.replace("_", "-").upper()


def _wanted(table: Table) -> list[int]:
    """The columns to convert: for a model only its own, and the first, which names totals."""
    schema = table.schema
    if isinstance(schema, TableOptions) or table.separator != ",":  # others may show decimal commas
        return list(range(len(table.names)))
    own = {"", fold(table.names[0]), fold(schema.target or "")}
    own.update(fold(column.name) for column in schema.columns)
    return [at for at, name in enumerate(table.names) if fold(name) in own]


def _parse(table: Table, body: memoryview, layout: Layout, *, quoted: bool) -> dict[int, str]:
    """Fill the table with the rows of its width. Returns the others' text by their index."""
    keys = [str(position) for position in range(len(table.names))]
    kept = {fold(value.rpartition("=")[2]) for value in table.schema.not_missing}
    misfits: dict[int, str] = {}
    block = layout.block

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[row.number - 1] = row.text
        return "skip"

    # The first try is quick, and fails on anything irregular. The second takes all cells as text,
    # and runs without threads, as only then does Arrow number the rows that it sets aside.
    for handler, typed in (None, layout.decimals), (set_aside, set()):
        types = {key: pa.float64() if int(key) in typed else pa.string() for key in keys}
        with suppress(pa.ArrowInvalid):
            content = pyarrow.csv.read_csv(
                pa.py_buffer(body),
                pyarrow.csv.ReadOptions(
                    column_names=keys,
                    use_threads=not handler and len(body) > block,
                    block_size=block,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=table.separator,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[text for text in _USUAL_MISSING if fold(text) not in kept],
                    strings_can_be_null=True,
                    check_utf8=False,
                    include_columns=keys if quoted else [keys[at] for at in _wanted(table)],
                ),
            )
            read = dict(zip(content.column_names, content.columns, strict=True))
            unread = pa.chunked_array([pa.nulls(len(content), pa.string())])
            table.columns = [read.get(key, unread) for key in keys]
            table.shows_points = bool(typed)
            return misfits
    for line, text in enumerate(LINE.finditer(body), layout.skipped + 1):
        if text[0].count(b'"') % 2:
            raise _unclosed(table, line)
    raise UsageError(f"{table.label} has a row past the limit of {block >> 20} MiB. Shorten it.")


def _number_lines(
    table: Table, misfits: dict[int, str], skipped: int, *, quoted: bool
) -> dict[int, str]:
    """Give each row its line in the file, as cells may span lines. Returns the misfits by line."""
    fits = np.ones(len(table.columns[0]) + len(misfits), bool)
    fits[list(misfits)] = False
    spans = np.ones(len(fits), np.int64)
    spans[~fits] += np.array([len(re.findall(_LINE_END, text)) for text in misfits.values()], int)
    runaway = spans > 1
    if quoted:
        breaks, swallowed = _breaks_in_cells(table)
        spans[fits] += breaks
        runaway[fits] = swallowed
    lines = skipped + 1 + np.cumsum(spans) - spans
    if runaway.any():
        raise _unclosed(table, lines[runaway][0])
    table.lines = lines[fits]
    return dict(zip(lines[~fits].tolist(), misfits.values(), strict=True))


def _unclosed(table: Table, line: int) -> UsageError:
    return UsageError(
        f"{table.label}: a quotation mark on line {line} is not closed in its row, and swallows "
        "the rows below. Close it or remove it."
    )


def _breaks_in_cells(table: Table) -> tuple[Indices, np.ndarray]:
    """For each row, the line ends within its cells, and whether whole rows lie in one of them."""
    breaks = np.zeros(len(table.columns[0]), np.int64)
    swallowed = np.zeros(len(breaks), bool)
    for cells in (cells for cells in table.columns if pa.types.is_string(cells.type)):
        contents = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
        if any(b"\n" in content or b"\r" in content for content in contents):
            inside, separators, spaced = (
                pc.count_substring_regex(cells, pattern).fill_null(0).to_numpy()
                for pattern in (_LINE_END, f"[{table.separator}]", f"[{table.separator}] ")
            )
            breaks += inside
            rows, rest = np.divmod(separators, max(len(table.columns) - 1, 1))
            is_prose = (spaced == separators) & (separators < 20)
            swallowed |= (inside > 0) & (rest == 0) & np.isin(inside - rows, (0, 1)) & ~is_prose
    return breaks, swallowed


def _mend(table: Table, misfits: dict[int, str], needed: int) -> None:
    """Take in the rows that differ only in empty cells at the end, and account for the rest."""
    width, mended, remarks = len(table.names), {}, []
    for line, text in misfits.items():
        [row] = records([text.encode()], str(table.separator))[0] or [[text]]
        used = used_width(row)
        if used and used <= width and len(row) >= needed:
            mended[line] = (row + [""] * width)[:width]
        elif text.startswith("#") or (used == 1 and _stands_apart(table, line, row[0])):
            remarks.append(line)
        elif used:
            table.broken.append(line)
    if remarks:
        table.note(f"the title or remark on {table.at(remarks)} was skipped.", lines=tuple(remarks))
    if mended:
        lines = np.append(table.lines, list(mended))
        order = np.argsort(lines)
        table.lines = lines[order]
        table.columns = [
            pa.chunked_array([*cells.chunks, pa.array(more, pa.string())]).take(order)
            for cells, more in zip(table.columns, zip(*mended.values(), strict=True), strict=True)
        ]


def _stands_apart(table: Table, line: int, text: str) -> bool:
    """Whether a lone cell is a title above a repeated header or a footer, not a row cut short."""
    below = np.searchsorted(table.lines, line)
    if below == len(table):
        return not re.fullmatch(r"-?\w[\w.-]*", text)
    return str(table.columns[0][below].as_py()).strip() == table.names[0]
