"""A long CSV file as a series of tables, so that it is never in memory whole.

Pieces are cut between two ordinary rows. What a row means beside its neighbours (a title above a
repeated header, blank rows or totals at the end) is then what it means in the whole file.
"""

from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader
from itertools import pairwise
from typing import Any

from fednas.data.delimited import as_utf8, count_lines, read_rows
from fednas.data.layout import LINE, Layout
from fednas.data.limits import check_bytes, check_shape
from fednas.data.table import Table
from fednas.study.schema import Schema

_LEAST_ROWS = 200  # in a piece of a very wide table, as each column has a fixed cost


def read_pieces(
    file: "BufferedReader[Any]", label: str, schema: Schema, size: int, packed: int
) -> Iterator[Table]:
    """Tables from about `size` bytes each, of a file that takes `packed` bytes on its disk."""
    layout: Layout | None = None
    text = partial = b""
    while raw := partial + file.read(max(size, len(text))):
        check_bytes(label, len(text) + len(raw), packed)
        goes_on = bool(file.peek(1))
        end = max(raw.rfind(b"\n"), raw.rfind(b"\r")) + 1 if goes_on else len(raw)
        raw, partial = raw[:end], raw[end:]
        if not raw:
            continue
        more, encoding = as_utf8(raw, label)
        text += more
        layout = layout or Layout.of(text, schema, encoding)
        if cut := _cut(text, layout) if goes_on else len(text):
            piece, text = text[:cut], text[cut:]
            lines = count_lines(piece)
            check_shape(label, lines, len(layout.names))
            table = read_rows(piece, layout, label, schema)
            above = lines + (0 if layout.start else layout.skipped)
            width = len(table.names) if layout.headless else 0
            layout = replace(layout, start=0, skipped=above, width=width)
            size = max(size, min(_LEAST_ROWS * cut // (lines + 1), 2 * layout.block))
            yield table


def _cut(text: bytes, layout: Layout) -> int:
    """A place between two ordinary rows, or 0. It leaves enough to show a last row as totals."""
    separator = layout.separator.encode()

    def is_ordinary(row: bytes) -> bool:
        is_full = row.count(separator) + 1 >= layout.needed
        return is_full and bool(row.strip(b' \t\r\n"' + separator))

    start = max(layout.start, len(text) * 7 // 8)
    quotes = text.count(b'"', layout.start, start) if b'"' in text else 0
    # Where a quotation mark is never closed, it is plain text, as in 5'10".
    for before in quotes, quotes + 1:
        for (first, cut), (_, last) in pairwise(pairwise(_row_ends(text, start, before))):
            if is_ordinary(text[first:cut]) and is_ordinary(text[cut:last]):
                return cut
    return 0


def _row_ends(text: bytes, start: int, quotes: int) -> Iterator[int]:
    """The line ends from `start` on that lie outside quotes, given how many stand before it."""
    for line in LINE.finditer(text, start):
        quotes += line[0].count(b'"')
        if not quotes % 2:
            yield line.end()
