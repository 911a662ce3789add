"""One column of one table, which can be seen as numbers, as dates or as labels."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fednas.data.dates import date_readings, days
from fednas.data.numbers import Floats, floats, number_readings, plain_numbers
from fednas.data.partitions import Indices
from fednas.study.schema import fold, tidy

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "(null)", "\\n", "?"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
DASHES = frozenset({"-", "--", "---", "\u2013", "\u2014", "."})  # labels only beside a "+"
_NO_VALUE = DASHES | {"none", "missing"}  # missing among numbers and dates


@dataclass(frozen=True)
class Conventions:
    """What settles the cells of a column that do not speak for themselves."""

    decimal: str | None  # by the setting, or by the file's other columns
    lone_point_is_decimal: bool
    date_order: str | None
    missing: frozenset[str]
    not_missing: frozenset[str]
    habit: str | None  # the only convention that counts, as earlier rows were read by it


def _no_rows() -> Indices:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Parsed:
    values: Floats  # NaN where missing or unread
    unread: Indices = field(default_factory=_no_rows)
    foreign: Indices = field(default_factory=_no_rows)  # unread under every convention
    convention: str | None = None  # the one chosen, if the choice made a difference
    ambiguous: bool = False


class Cells:
    def __init__(self, array: pa.ChunkedArray, conventions: Conventions) -> None:
        self.array = array
        self.conventions = conventions
        self.is_text = pa.types.is_string(array.type)

    @cached_property
    def distinct(self) -> tuple[Indices, pa.Array]:
        """Each row's index among the different texts, or -1 if it is missing; and those texts."""
        encoded = self.array.dictionary_encode().combine_chunks()
        texts = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()))
        present = ~_among(texts, MISSING - self.conventions.not_missing | self.conventions.missing)
        renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
        return renumbered[encoded.indices.fill_null(-1).to_numpy()], texts.filter(present)

    @cached_property
    def labels(self) -> tuple[Indices, list[str]]:
        """Like `distinct`, with each text tidied. Several may still spell one label."""
        codes, texts = self.distinct
        spellings = [tidy(text) for text in texts.to_pylist()]
        absent = [not text or fold(text) in self.conventions.missing for text in spellings]
        return np.where(np.append(absent, False)[codes], -1, codes), spellings

    @cached_property
    def numbers(self) -> Parsed:
        parsed = self._parse_numbers()
        for code in self.conventions.missing:
            with suppress(ValueError):
                values = np.where(parsed.values == float(code), np.nan, parsed.values)
                parsed = replace(parsed, values=values)
        return parsed

    @cached_property
    def dates(self) -> Parsed:
        if pa.types.is_timestamp(self.array.type):
            return Parsed(days(self.array))
        if self.wordy:
            return self.wordy
        readings = date_readings(self.distinct[1])
        read = {order: np.isfinite(values).sum() for order, values in readings.items()}
        is_told = "ymd" in (self.conventions.date_order, self.conventions.habit)
        if not is_told and read["ymd"] <= max(read["dmy"], read["mdy"]):
            del readings["ymd"]  # too rare with short years to make 31/01/24 ambiguous
        return self._choose(readings, self.conventions.date_order)

    @cached_property
    def wordy(self) -> Parsed | None:
        """The quick answer for a column without a digit, which is neither numbers nor dates."""
        texts = self.distinct[1]
        if pc.any(pc.match_substring_regex(texts, r"\d")).as_py():
            return None
        return self._choose({"none": np.full(len(texts), np.nan)}, None)

    def _parse_numbers(self) -> Parsed:
        if pa.types.is_floating(self.array.type) or pa.types.is_integer(self.array.type):
            return Parsed(floats(self.array))
        mark = self.conventions.habit or self.conventions.decimal
        point_mark = mark or ("point" if self.conventions.lone_point_is_decimal else None)
        if self.is_text and (values := plain_numbers(self.array, point_mark)) is not None:
            has_mark = pc.any(pc.match_substring(self.array, "," if mark == "comma" else "."))
            return Parsed(values, convention=point_mark if has_mark.as_py() else None)
        if self.wordy:
            return self.wordy
        texts = self.distinct[1]
        has_comma = pc.any(pc.match_substring(texts, ",")).as_py()
        return self._choose(number_readings(texts), mark if has_comma else point_mark)

    def _choose(self, readings: dict[str, Floats], preferred: str | None) -> Parsed:
        """Take the convention that reads the most cells, and the preferred one in a tie."""
        if (habit := self.conventions.habit) in readings:
            readings = {habit: readings[habit]}
        codes, texts = self.distinct
        weights = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        read = {name: weights[~np.isnan(values)].sum() for name, values in readings.items()}
        tied = [name for name in readings if read[name] == max(read.values())]
        chosen = preferred if preferred in tied else tied[0]
        values = readings[chosen]
        rivals = {
            name
            for name, other in readings.items()
            if not np.array_equal(other, values, equal_nan=True)
        }
        filled = ~_among(texts, _NO_VALUE - self.conventions.not_missing)
        nowhere = np.isnan(list(readings.values())).all(axis=0)
        return Parsed(
            np.append(values, np.nan)[codes],
            unread=np.flatnonzero(np.append(filled & np.isnan(values), False)[codes]),
            foreign=np.flatnonzero(np.append(filled & nowhere, False)[codes]),
            convention=chosen if rivals else None,
            ambiguous=preferred not in tied and bool(rivals.intersection(tied)),
        )


def _among(texts: pa.Array, spellings: frozenset[str]) -> np.ndarray:
    found = pc.is_in(pc.utf8_lower(texts), pa.array(list(spellings), pa.string()))
    return found.to_numpy(zero_copy_only=False)
