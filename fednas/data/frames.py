"""Tables whose cells come typed: DataFrames, arrays and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fednas.data.grids import name_by_position
from fednas.data.limits import check_bytes, check_shape
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study.schema import Schema, tidy

_LEAST_BATCH = 1024  # rows, as each column of a piece has a fixed cost


def read_frame(source: Any, label: str, schema: Schema) -> Table:
    """A DataFrame, a 2-D array, or a pair of one of these and its targets."""
    if isinstance(source, tuple) and len(source) == 2:
        return _with_targets(read_frame(source[0], label, schema), source[1])
    if isinstance(source, pd.DataFrame):
        check_shape(label, *source.shape)
        columns = [as_column(cells) for _, cells in source.items()]
        return _table(label, schema, list(source.columns), columns, "a DataFrame")
    array = np.asarray(source, dtype=object if isinstance(source, list) else None)
    if array.ndim != 2:
        raise UsageError(
            f"{label} is not a table. Give a path, a DataFrame, a 2-D array or a pair (X, y)."
        )
    check_shape(label, *array.shape)
    table = _table(label, schema, [], [as_column(cells) for cells in array.T], "an array")
    name_by_position(table, "x", 0)
    return table


def read_parquet(raw: bytes, label: str, schema: Schema) -> Table:
    with _parquet(pa.py_buffer(raw), label) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_shape(label, file.metadata.num_rows, file.metadata.num_columns)
        check_bytes(label, sum(group.total_byte_size for group in groups), len(raw))
        return _from_arrow(file.read(), label, schema)


def read_parquet_pieces(path: str, schema: Schema, cells: int) -> Iterator[Table]:
    """Tables of about so many cells each."""
    with _parquet(path, path) as file:
        width, done = file.metadata.num_columns, 0
        check_shape(path, 1, width)
        for batch in file.iter_batches(max(_LEAST_BATCH, cells // max(width, 1))):
            table = _from_arrow(pa.table(batch), path, schema)
            table.lines += done
            done += len(table)
            yield table


@contextmanager
def _parquet(source: str | pa.Buffer, label: str) -> Iterator[Any]:
    import pyarrow.parquet  # a fifth of a second that a CSV file need not wait for

    try:
        with pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{label} is a damaged Parquet file: {error} Export it again.") from None


def _from_arrow(content: pa.Table, label: str, schema: Schema) -> Table:
    names = [name for name in content.column_names if not name.startswith("__index_level_")]
    return _table(label, schema, names, [as_column(content[name]) for name in names], "Parquet")


def as_column(values: Any) -> pa.ChunkedArray:
    """Any sequence as numbers, timestamps or text: the types that `Cells` reads."""
    try:
        array = (
            values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        )
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if pa.types.is_boolean(array.type):
            array = pc.if_else(array, "True", "False")
        elif pa.types.is_duration(array.type):
            array = pc.divide(array, pa.scalar(1, pa.duration("s")))
        elif pa.types.is_floating(array.type):
            array = array.cast(pa.float64())
        elif not (pa.types.is_integer(array.type) or pa.types.is_timestamp(array.type)):
            array = array.cast(pa.string())
    except (pa.ArrowException, OverflowError, TypeError):  # mixed or nested values
        texts = pd.Series(list(values), dtype=object).map(str, na_action="ignore")
        array = pa.array(texts, pa.string(), from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _table(
    label: str, schema: Schema, names: Sequence[object], columns: list[pa.ChunkedArray], form: str
) -> Table:
    spelled = [tidy(str(name)) or f"Unnamed: {at}" for at, name in enumerate(names)]
    rows = len(columns[0]) if columns else 0
    return Table(label, schema, spelled, columns, np.arange(rows) + 1, form)


def _with_targets(table: Table, targets: Any) -> Table:
    if np.shape(targets) not in ((len(table),), (len(table), 1)):
        raise UsageError(
            f"{table.label} has {len(table):,} rows, but its targets have the shape "
            f"{np.shape(targets)}. Give one target for each row."
        )
    name = table.schema.target or tidy(str(getattr(targets, "name", None) or "target"))
    if table.find(name):
        raise UsageError(f"{table.label} holds the target {name!r} in X as well. Drop it from X.")
    column = as_column(targets if np.ndim(targets) == 1 else np.ravel(targets))
    paired = _table(table.label, table.schema, [*table.names, name], [*table.columns, column], "")
    paired.form, paired.target, paired.positional = table.form, name, table.positional
    return paired
