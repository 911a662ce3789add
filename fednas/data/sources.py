"""The one way in for every table. A file's content, not its name, says what it is."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray

from fednas.data.datasets import as_arrays, is_dataset
from fednas.data.delimited import read_delimited
from fednas.data.frames import read_frame, read_parquet, read_parquet_pieces
from fednas.data.images.sources import read_images
from fednas.data.limits import check_bytes
from fednas.data.pieces import read_pieces
from fednas.data.table import Table
from fednas.data.workbooks import read_workbook
from fednas.errors import UsageError
from fednas.study.schema import Schema

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | NDArray[Any] | tuple[Any, Any]

PIECE_BYTES = 8 << 20

_UTF_16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE  # its line ends are not single bytes
_READERS = {b"PAR1": read_parquet, b"PK\x03\x04": read_workbook, b"\xd0\xcf\x11\xe0": read_workbook}


def as_list(data: Source | list[Source] | None) -> list[Source]:
    return [] if data is None else data if isinstance(data, list) else [data]


def path_of(source: Source | None) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def read_table(
    source: Source, schema: Schema, label: str = "The data", *, held_out: bool = False
) -> Table:
    """Messages call a file by its path, and data from Python by `label`.

    Of images that come with a test split, `held_out` asks for that and not for the others.
    """
    [table] = read_tables(source, schema, label, held_out=held_out, whole=True)
    return table


def read_tables(
    source: Source, schema: Schema, label: str = "The data", *, held_out: bool, whole: bool
) -> Iterator[Table]:
    """Like `read_table`, but unless it must be `whole`, a long file comes in pieces."""
    if is_dataset(source):  # a user's own space reads a table
        flat = bool(schema.columns or getattr(schema, "space", None))
        source = as_arrays(source, label, flat=flat)
    path = path_of(source)
    images = read_images(path or source, schema, label, held_out=held_out)
    tables: Iterable[Table]
    if images is not None:
        if schema.columns:
            raise UsageError(f"{images.label} holds images, but the study is of a table. Give one.")
        tables, label = [images], images.label
    elif schema.image:
        raise UsageError(
            f"{path or label} holds no images. Give a folder of them, an npz or an idx file."
            if not path or path.exists()
            else f"Cannot read {path}: there is no such file or folder. Check the path."
        )
    elif path:
        tables, label = _read_file(path, schema, whole=whole), str(path)
    else:
        tables = [replace(read_frame(source, label, schema), in_memory=True)]
    habits: dict[str, str] = {}
    is_empty = True
    for table in tables:
        if len(table) or table.broken:
            table.habits, is_empty = habits, False
            yield table
    if is_empty:
        raise UsageError(f"{label} has no rows of data. Export it again, or leave it out.")


def _read_file(path: Path, schema: Schema, *, whole: bool) -> Iterator[Table]:
    label = str(path)
    try:
        size = path.stat().st_size
        with path.open("rb") as stored:
            is_packed = stored.peek(2).startswith(b"\x1f\x8b")
            file = io.BufferedReader(gzip.GzipFile(fileobj=stored)) if is_packed else stored
            start = file.peek(4)[:4]
            reader = _READERS.get(start, read_delimited)
            if not whole and reader is read_parquet and not is_packed and path.is_file():
                yield from read_parquet_pieces(label, schema, PIECE_BYTES // 8)
            elif not whole and reader is read_delimited and not start.startswith(_UTF_16):
                yield from read_pieces(file, label, schema, PIECE_BYTES, size)
            else:
                check_bytes(label, size, size)
                raw = _unpack(file, label, size) if is_packed else file.read()
                if not raw or raw.isspace():
                    raise UsageError(f"{path} is empty. Export it again, or leave it out.")
                yield reader(raw, label, schema)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{path} is damaged or cut short. Copy it again.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Give the path of a table or of images."
        ) from None


def _unpack(file: io.BufferedIOBase, label: str, packed: int) -> bytes:
    content = io.BytesIO()
    while content.write(file.read(1 << 24)):
        check_bytes(label, content.tell(), packed)
    return content.getvalue()
