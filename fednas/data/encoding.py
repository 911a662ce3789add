"""A table's cells as the numbers that a schema makes of them, in training and in `predict`."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fednas.data.cells import DASHES
from fednas.data.findings import columns_named, counted, listed
from fednas.data.numbers import Floats
from fednas.data.partitions import Indices
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.rows import UNSEEN
from fednas.study.schema import Column, Kind, Schema, fold

_MOST_BROKEN = 0.1  # past this share, the file and not the row is at fault
_BLOCK_ROWS = 4096
_AMBIGUITIES = {
    "number": "could have decimal marks or thousands separators, as in 1,234 and 1.234. "
    "Say which the decimal mark is, with --decimal point or --decimal comma.",
    "date": "could have the day or the month first, as in 03/04/2020. "
    "Say which, with --date-order dmy or --date-order mdy.",
}


def encode_inputs(table: Table, columns: Sequence[Column], rows: Indices) -> list[Floats]:
    """Each column's values in these rows, as `SiteRows` has them. Faults become findings."""
    absent = [column.name for column in columns if not table.find(column.name)]
    if absent:
        table.refuse(
            f"it lacks the {columns_named(absent)}. Its own are {listed(table.names)}. "
            "Add or rename what is lacking, or train without it by --ignore."
        )
    inputs = []
    for column in columns:
        if not table.find(column.name):
            values = np.full(len(table), np.nan)
        elif column.kind == "category":
            values = _codes(table, column.name, column.categories)
        else:
            values = measure(table, column.name, column.kind, rows)
        inputs.append(values if len(rows) == len(table) else values[rows])
    return inputs


def as_matrix(inputs: Sequence[Floats], rows: Indices) -> Floats:
    """These rows of the columns, side by side, copied in blocks that stay in the cache."""
    matrix = np.empty((len(rows), len(inputs)))

    def fill(start: int) -> None:
        block = slice(start, start + _BLOCK_ROWS)
        matrix[block] = np.array([values.take(rows[block]) for values in inputs]).T

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        list(threads.map(fill, range(0, len(rows), _BLOCK_ROWS)))
    return matrix


def encode_targets(table: Table, schema: Schema) -> tuple[Indices, NDArray[np.generic]]:
    """The rows that have a usable target, and those targets. The others are accounted for."""
    name = table.require(str(schema.target), "the target")
    if schema.task == "classify":
        targets = _codes(table, name, schema.classes)
        unseen = np.flatnonzero(targets == UNSEEN)
    else:
        targets, unseen = measure(table, name, "number", np.arange(len(table))), np.arange(0)
    if len(unseen):
        tell = table.refuse if len(unseen) * 2 > len(table) else table.note
        tell(
            f"{counted(len(unseen), 'row')} cannot be used, as {name!r} is none of the classes "
            f"{listed(schema.classes)} on {table.at(table.lines[unseen])}. Correct the labels."
        )
    if len(blank := table.lines[np.isnan(targets)]):
        table.note(f"left out {counted(len(blank), 'row')} with no {name!r}: {table.at(blank)}.")
    report_broken(table)
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(targets)), unseen, assume_unique=True)
    if not len(rows):
        errors = [finding.message for finding in table.findings if finding.level == "error"]
        remedy = f"{table.label} has no row with a {name!r}. Fill it in, or leave the file out."
        raise UsageError([*errors, remedy][0])
    return rows, targets[rows].astype(np.int64 if schema.task == "classify" else np.float64)


def report_broken(table: Table, *, strict: bool = False) -> None:
    """A few broken rows are left out, unless every row needs an answer."""
    if not table.broken:
        return
    fatal = strict or len(table.broken) > max(1, _MOST_BROKEN * len(table))
    (table.refuse if fatal else table.note)(
        f"{'found' if fatal else 'left out'} {counted(len(table.broken), 'broken row')}, with more "
        f"or fewer cells than the {len(table.names)} columns: {table.at(table.broken)}. "
        "Look there for a separator that is missing, or that stands in text without quotes.",
        lines=tuple(table.broken),
    )


def count_unseen(columns: Sequence[Column], inputs: Sequence[Floats]) -> Counter[Column]:
    """For each column that has any, the cells whose category the schema lacks."""
    pairs = zip(columns, inputs, strict=True)
    return +Counter({one: int((codes == UNSEEN).sum()) for one, codes in pairs if one.categories})


def unseen_note(column: Column, count: int, labels: Sequence[str] = ()) -> str:
    return (
        f"column {column.name!r} has an unseen category in {counted(count, 'row')}"
        f"{f': {listed(labels)}' if labels else ''}. The model takes no hint from it."
    )


def report_unseen(table: Table, columns: Sequence[Column], inputs: Sequence[Floats]) -> None:
    """Note the unseen categories by name, for a site's own eyes."""
    for column, count in count_unseen(columns, inputs).items():
        table.note(unseen_note(column, count, unseen_labels(table, column.name, column.categories)))


def unseen_labels(table: Table, name: str, known: Sequence[str]) -> list[str]:
    codes, spellings = table.cells(name).labels
    return [spellings[code] for code in np.unique(codes[_codes(table, name, known) == UNSEEN])]


def measure(table: Table, name: str, kind: Kind, rows: Indices) -> Floats:
    """A whole column of numbers or dates. Any of `rows` that is neither is an error."""
    cells = table.cells(name)
    parsed = cells.numbers if kind == "number" else cells.dates
    if len(parsed.unread) and len(unread := table.lines[np.intersect1d(parsed.unread, rows)]):
        flag = "--decimal" if kind == "number" else "--date-order"
        habit = cells.conventions.habit
        table.refuse(
            f"column {name!r} should hold {kind}s, all written in one way, but has other text on "
            f"{table.at(unread)}. Correct or delete it, declare it with --missing VALUE, or train "
            "with the column in --categorical or --ignore."
            + (f" The rows above were read as with {flag} {habit}." if habit else ""),
            lines=tuple(map(int, unread)),
        )
    elif parsed.ambiguous:
        table.refuse(f"column {name!r} is ambiguous: its {kind}s {_AMBIGUITIES[kind]}")
    if parsed.convention:
        table.habits.setdefault(table.require(name, "the study"), parsed.convention)
    infinite = np.isinf(parsed.values)
    if not infinite.any():
        return parsed.values
    table.note(
        f"column {name!r} is infinite on {table.at(table.lines[infinite])}: read as missing."
    )
    return np.where(infinite, np.nan, parsed.values)


def _codes(table: Table, name: str, categories: Sequence[str]) -> Floats:
    cells = table.cells(name)
    known: dict[str, float] = dict.fromkeys(DASHES, np.nan)
    if not cells.is_text:  # a spreadsheet or pandas has made 7 of the code 007
        known |= {fold(one.lstrip("0") or "0"): at for at, one in enumerate(categories)}
    known |= {fold(one): at for at, one in enumerate(categories)}
    codes, spellings = cells.labels
    return np.array([*(known.get(fold(one), UNSEEN) for one in spellings), np.nan])[codes]
