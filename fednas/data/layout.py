"""What the top of a CSV file says about all of it: its separator, its header and its columns."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Self

from fednas.data.grids import HEAD_ROWS, locate, named_header, used_width
from fednas.study.schema import Schema, fold

# Commas come last, as they may be decimal marks in a file with any of the others.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))(e[+-]?\d+)?")  # not 1.234, maybe thousands
_HEAD_BYTES = 8 << 20
_BLOCK_BYTES = 2 << 20  # Arrow is quickest on blocks that fit a cache, but a row must fit a block


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    headless: bool
    names: list[str]  # one, maybe blank, for each cell of a usual row
    needed: int  # the fewest cells that a row may have
    skipped: int  # the lines above the first row
    start: int  # the bytes in those lines
    decimals: set[int]  # the columns that can be read straight into numbers
    spaced_quotes: bool  # a space stands between separator and quotation mark
    block: int  # the bytes that Arrow reads at a time
    width: int = 0  # of a file without a header, once its first piece has shown it

    @classmethod
    def of(cls, text: bytes, schema: Schema, encoding: str) -> Self:
        top = [line[0] for line in islice(LINE.finditer(text, 0, _HEAD_BYTES), HEAD_ROWS)]
        separator = _separator(top, schema)
        head, ends = records(top, separator)
        header, first = locate(head, schema)
        skipped = ends[first - 1] if first else 0
        names, needed = _names(header, head[first:])
        return cls(
            encoding,
            separator,
            header is None,
            names,
            needed,
            skipped,
            start=sum(map(len, top[:skipped])),
            decimals=_decimals(names, head[first:], schema),
            spaced_quotes=bool(
                re.search(re.escape(separator).encode() + rb' "[^"]+"', b"".join(top))
            ),
            block=max(_BLOCK_BYTES, min(1000 * max(map(len, top), default=0), 8 * _HEAD_BYTES)),
        )

    def __str__(self) -> str:
        heading = "no header" if self.headless else f"header on line {self.skipped}"
        return f"{self.encoding}, {_SEPARATORS[self.separator]}, {heading}"


def records(lines: list[bytes], separator: str) -> tuple[list[list[str]], list[int]]:
    """The lines' rows, and the line on which each ends."""
    texts = (line.decode(errors="replace") for line in lines)  # the last may be cut anywhere
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # a huge field, as a wrong separator makes of a wide table
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _names(header: list[str] | None, rows: list[list[str]]) -> tuple[list[str], int]:
    """A name or a blank for each cell of a usual row, and the fewest cells that a row may have."""
    [(usual, _)] = Counter(map(len, filter(any, rows))).most_common(1) or [(1, 0)]
    if header is None:
        return [""] * usual, usual
    if any(used_width(row) > len(header) for row in rows):
        usual = len(header)  # such rows are broken, however many they are
    needed = used_width(header)
    return (header + [""] * usual)[: max(usual, needed)], needed


def _separator(top: list[bytes], schema: Schema) -> str:
    """The one that brings out the wanted names, or else the first that makes even rows."""
    present = [one for one in _SEPARATORS if any(one.encode() in line for line in top)]
    if len(present) == 1 and present[0].encode() in top[0]:
        return present[0]
    heads = {one: records(top, one)[0] for one in ["\t", *present]}
    named = {one: named_header(head, schema)[:2] for one, head in heads.items()}
    if any(found for found, _ in named.values()):
        return max(named, key=named.__getitem__)
    for one in present:
        widths = Counter(len(row) for row in heads[one] if row)
        if any(width > 1 and count * 2 > widths.total() for width, count in widths.items()):
            return one
    return ","


def _decimals(names: list[str], rows: list[list[str]], schema: Schema) -> set[int]:
    """The columns that start as plain decimals, and whose spelling nothing depends on."""
    labels = (column.name for column in schema.columns if column.kind == "category")
    spelled = {"", *map(fold, (schema.target or "", *schema.categorical, *labels))}
    full = [row for row in rows[:20] if len(row) == len(names)]
    return {
        at
        for at, cells in enumerate(zip(*full, strict=True))
        if any(map(_DECIMAL.fullmatch, cells)) and fold(names[at]) not in spelled
    }
