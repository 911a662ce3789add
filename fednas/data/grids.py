"""Finding the table in a grid of cells, among titles, blank rows and repeated headers."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import multimode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fednas.data.findings import counted
from fednas.data.partitions import Indices
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study.schema import Schema, fold, tidy

HEAD_ROWS = 200  # the header is looked for in this many rows
_TOTALS = ("total", "totals", "grand total", "total:", "sum", "average", "mean")

Row = Sequence[str]


def named_header(head: Sequence[Row], schema: Schema) -> tuple[int, int, int]:
    """The row that best names the schema's columns: how many, its filled cells, its index."""
    wanted = {fold(column.name) for column in schema.columns} | {fold(schema.target or "")}
    wanted.discard("")
    best = (0, 0, 0)
    for index, row in enumerate(head):
        filled = _filled(row)
        if filled > best[1] or best[0] < len(wanted) - 1:
            found = len(wanted.intersection(map(fold, row)))
            if found and (found, filled) > best[:2]:
                best = (found, filled, index)
    return best


def locate(head: Sequence[Row], schema: Schema) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the index of the row where the data start."""
    found, _, index = named_header(head, schema)
    is_named = bool(head) and (schema.header or 0 < len(schema.columns) <= found)
    filled = [_filled(row) for row in head]
    if not (is_named and found) or sum(count >= filled[index] > 2 for count in filled[:index]) > 1:
        # Full rows above the match are data, and the match is a cell that happens to be so spelt.
        widths = [used_width(row) for row in head]
        usual = max(multimode(filter(None, widths)), default=0)
        index = next((at for at, width in enumerate(widths) if width * 2 > usual), 0)
    return ([tidy(cell) for cell in head[index]], index + 1) if is_named else (None, index)


def _filled(row: Row) -> int:
    """The first cell always counts, as a header leaves it blank above the rows' numbers."""
    return 1 + sum(map(bool, row[1:]))


def used_width(row: Row) -> int:
    """The row's length without its trailing empty cells."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)


def name_by_position(table: Table, prefix: str, first: int) -> None:
    """Name the columns of an array or a headless file. The target may be given as a number."""
    schema, count = table.schema, len(table.columns)
    names = [f"{prefix}{first + index}" for index in range(schema.width or count)]
    table.target = schema.target
    with suppress(ValueError, IndexError):
        number = int(schema.target or "")
        if number < 0 or number >= first:
            table.target = names[number if number < 0 else number - first]
    if count == len(names) - 1:  # rows to predict for, which come without the target
        names = [name for name in names if name != table.target][:count]
    if count != len(names):
        raise UsageError(
            f"{table.label} has {counted(count, 'column')} without names, but the study has "
            f"{len(names) - 1} and the target. Give it the same columns in the same order."
        )
    table.names, table.positional = names, True


def settle_columns(table: Table, *, headless: bool) -> None:
    """Drop the columns that have neither a name nor data, and give every other one a name."""
    named = list(zip(table.names, table.columns, strict=True))
    empty = [not name and _is_empty(cells) for name, cells in named]
    if headless:  # only those at the end, as the others keep the numbering
        end = max((at for at, blank in enumerate(empty) if not blank), default=-1)
        least = (table.schema.width or 0) - 1
        table.columns = table.columns[: max(end + 1, least)]
        name_by_position(table, "column_", 1)
    else:
        wanted = {column.name for column in table.schema.columns}
        kept = [at for at, blank in enumerate(empty) if not blank or f"Unnamed: {at}" in wanted]
        table.names = [table.names[at] or f"Unnamed: {at}" for at in kept]
        table.columns = [table.columns[at] for at in kept]


def blank_rows(table: Table) -> Indices:
    return _rows_reading(table, [""] * len(table.names))


def without_filler(table: Table, blank: Indices) -> Table:
    """Drop the blank rows, repeated headers and a last row of totals."""
    headers = _rows_reading(table, table.names) if len(table.names) > 1 else blank[:0]
    keep = np.ones(len(table), bool)
    keep[blank] = keep[headers] = False
    if len(headers):
        table.note(f"the header is repeated on {table.at(table.lines[headers])}, and was skipped.")
    if keep.any() and _is_total(table, last := np.flatnonzero(keep)[-1]):
        table.note(f"{table.at([table.lines[last]])} holds totals, and was left out.")
        keep[last] = False
    if not keep.all():
        count, mask = keep.sum(), pa.array(keep)
        table.lines = table.lines[keep]
        table.columns = [
            cells[:count] if keep[:count].all() else cells.filter(mask) for cells in table.columns
        ]
    return table


def _texts(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))


def _is_empty(cells: pa.ChunkedArray) -> bool:
    return not any(pc.any(pc.not_equal(_texts(part), "")).as_py() for part in (cells[:9], cells))


def _rows_reading(table: Table, texts: Sequence[str]) -> Indices:
    """The rows whose cells are just these texts."""
    rows = np.arange(len(table))
    for cells, text in zip(table.columns, texts, strict=True):
        if not len(rows):
            break
        candidates = cells if len(rows) == len(table) else cells.take(rows)
        if pa.types.is_string(cells.type):
            rows = rows[np.asarray(pc.equal(_texts(candidates), text))]
        else:
            rows = rows[np.asarray(candidates.is_null()) & (not text)]
    return rows


def _is_total(table: Table, row: int) -> bool:
    first = next(filter(None, (cells[row].as_py() for cells in table.columns)), None)
    if not isinstance(first, str) or fold(first) not in _TOTALS:
        return False
    cells = next(cells for cells in table.columns if cells[row].as_py())
    return pc.sum(pc.equal(cells, first)).as_py() == 1
