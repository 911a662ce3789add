"""The usable rows of several tables, laid end to end."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fednas.data.encoding import encode_inputs, encode_targets, measure
from fednas.data.labels import optional_targets
from fednas.data.numbers import Floats
from fednas.data.partitions import Indices
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.schema import Column, fold


class Pool:
    def __init__(
        self, tables: Sequence[Table], study: Study, held_out: Sequence[Table] = ()
    ) -> None:
        """A row without a target is left out, unless the study can learn from it or test on it."""
        own = optional_targets if study.unsupervised or study.learns_code else encode_targets
        tested = optional_targets if study.unsupervised else encode_targets
        parts = [own(one, study) for one in tables] + [tested(one, study) for one in held_out]
        self.tables = tables = [*tables, *held_out]
        self.rows, targets = zip(*parts, strict=True)
        self.targets = np.concatenate(targets)
        sizes = [len(rows) for rows in self.rows]
        self.origin = np.repeat(np.arange(len(tables)), sizes)  # each row's table
        self._cuts = np.cumsum(sizes)[:-1]

    def __iter__(self) -> Iterator[tuple[Table, Indices]]:
        return zip(self.tables, self.rows, strict=True)

    def select(self, chosen: np.ndarray) -> list[tuple[Table, Indices]]:
        """Each table that has any of the chosen rows, with those rows."""
        parts = zip(self, np.split(chosen, self._cuts), strict=True)
        return [(table, rows[mask]) for (table, rows), mask in parts if mask.any()]

    def keep(self, chosen: Indices) -> None:
        """Forget all other rows of a single table."""
        (rows,) = self.rows
        self.rows, self.targets = (rows[chosen],), self.targets[chosen]
        self.origin = self.origin[chosen]

    def inputs(self, columns: Sequence[Column]) -> list[Floats]:
        parts = [encode_inputs(table, columns, rows) for table, rows in self]
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))

    def times(self, name: str) -> Floats:
        parts = []
        for table, rows in self:
            cells = table.cells(table.require(name, "--time"))
            is_date = len(cells.numbers.foreign) and len(cells.dates.foreign) < len(table)
            parts.append(measure(table, name, "date" if is_date else "number", rows)[rows])
            if len(blank := table.lines[rows[np.isnan(parts[-1])]]):
                tell = table.refuse if len(blank) == len(rows) else table.note
                tell(f"{name!r} has no time on {table.at(blank)}, so these rows count as earliest.")
        return np.concatenate(parts)

    def keys(
        self, setting: str, option: str, *, tables: int | None = None
    ) -> tuple[Indices, list[str]]:
        """Number the values of COLUMN or COLUMN:PATTERN: each row's number, and the values."""
        name, pattern = column_and_pattern(self.tables[0], setting, option)
        parts, keys = [], list[str]()
        for table, rows in list(self)[:tables]:
            codes, spellings = table.cells(table.require(name, option)).labels
            found = [_part(pattern, text) for text in spellings]
            blank = rows[np.array([*(not key for key in found), True])[codes[rows]]]
            if len(blank):
                raise UsageError(
                    f"{table.label}: {option} {setting} finds no value on "
                    f"{table.at(table.lines[blank])}. Every row needs one."
                )
            parts.append(codes[rows] + len(keys))
            keys += found
        numbers = pd.factorize(pd.Index(map(fold, keys)))[0]
        spelled = dict(zip(numbers[::-1], keys[::-1], strict=True))  # as each first appears
        codes, used = pd.factorize(numbers[np.concatenate(parts)])
        return codes, [spelled[number] for number in used]


def column_and_pattern(
    table: Table, setting: str, option: str
) -> tuple[str, re.Pattern[str] | None]:
    """Split COLUMN:PATTERN, either of which may hold colons of its own."""
    if not table.find(setting):
        for colon in re.finditer(":", setting):
            if name := table.find(setting[: colon.start()]):
                try:
                    return name, re.compile(setting[colon.end() :], re.IGNORECASE)
                except re.error as error:
                    raise UsageError(
                        f"{option} has no valid regular expression: {error}."
                    ) from None
    return table.require(setting, option), None


def _part(pattern: re.Pattern[str] | None, text: str) -> str:
    if pattern is None:
        return text
    match = pattern.search(text)
    return (match[min(pattern.groups, 1)] or "") if match else ""
