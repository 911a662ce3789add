"""A table as it was read: named columns of raw cells, and where each row stood in its source."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import pyarrow as pa

from fednas.data.cells import Cells, Conventions
from fednas.data.findings import Finding, listed
from fednas.data.numbers import evident_marks
from fednas.data.partitions import Indices
from fednas.errors import UsageError
from fednas.study.schema import Schema, fold

_TELLING_COLUMNS = 100  # enough to show a file's decimal mark


@dataclass(eq=False)
class Table:
    label: str  # what messages call it
    schema: Schema
    names: list[str]
    columns: list[pa.ChunkedArray]  # of text, numbers or timestamps
    lines: Indices  # each row's number, as its owner would look it up
    form: str  # how it was read, in words
    unit: Literal["line", "row"] = "row"
    separator: str | None = None
    shows_points: bool = False  # some of its text became numbers with a decimal point
    in_memory: bool = False
    positional: bool = False  # its columns have no names of their own
    target: str | None = None  # where the source decides the name of the target
    broken: list[int] = field(default_factory=list)  # the lines that did not fit the header
    findings: list[Finding] = field(default_factory=list)
    # By column, the decimal mark or order of dates found so far. A file's pieces share it.
    habits: dict[str, str] = field(default_factory=dict)
    _cells: dict[str, Cells] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        if name in self._positions:
            return name
        matches = self._spellings.get(fold(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str, role: str) -> str:
        if found := self.find(name):
            return found
        nearest = difflib.get_close_matches(name, self.names[:5000], n=1)
        advice = f"Its columns are {listed(self.names, 20)}."
        if nearest:
            advice = f"Did you mean {nearest[0]!r}?"
        elif self.unit == "line" and self.schema.header:
            advice += " If it has no header, add --no-header: they are then column_1, column_2, ..."
        raise UsageError(f"{self.label} has no column {name!r} for {role}. {advice}")

    def cells(self, name: str) -> Cells:
        name = self.require(name, "the study")
        if name not in self._cells:
            first, *others = self._positions[name]
            if others:
                raise UsageError(
                    f"In {self.label}, columns {first + 1} and {others[0] + 1} are both named "
                    f"{name!r}. Rename one, or leave both out with --ignore."
                )
            conventions = Conventions(
                self._decimal,
                lone_point_is_decimal=self.separator != ";",
                date_order=self.schema.date_order,
                missing=self._declared(self.schema.missing, name),
                not_missing=self._declared(self.schema.not_missing, name),
                habit=self.habits.get(name),
            )
            self._cells[name] = Cells(self.columns[first], conventions)
        return self._cells[name]

    def at(self, lines: Sequence[int] | Indices) -> str:
        return f"{self.unit}{'' if len(lines) == 1 else 's'} {listed(list(lines))}"

    def note(self, message: str, **details: Any) -> None:
        self.findings.append(Finding(f"{self.label}: {message}", **details))

    def refuse(self, message: str, **details: Any) -> None:
        """Record an error and read on, so that `check` can list them all."""
        self.note(message, level="error", **details)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[name].append(position)
        return dict(positions)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self._positions:
            spellings[fold(name)].append(name)
        return dict(spellings)

    @cached_property
    def _decimal(self) -> str | None:
        texts = (column for column in self.columns if pa.types.is_string(column.type))
        marks = evident_marks(islice(texts, _TELLING_COLUMNS))
        marks |= {"point"} if self.shows_points else set()
        return self.schema.decimal or (marks.pop() if len(marks) == 1 else None)

    def _declared(self, settings: Sequence[str], name: str) -> frozenset[str]:
        """The values that settings of the form VALUE or COLUMN=VALUE give for one column."""
        values = set()
        for setting in settings:
            column, _, value = setting.rpartition("=")
            value = value.strip() if column and self.find(column) == name else setting
            values |= {value.lower(), fold(value)}
        return frozenset(values)
