"""A finished model: model.onnx run on onnxruntime, fed by the reader that training used."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime
import pandas as pd
from numpy.typing import NDArray

from fednas.data.encoding import (
    count_unseen,
    encode_inputs,
    encode_targets,
    report_broken,
    unseen_note,
)
from fednas.data.findings import Finding, log, require_settled
from fednas.data.images.catalogue import PATH, Catalogue
from fednas.data.images.decoding import decode
from fednas.data.labels import optional_targets
from fednas.data.partitions import Indices
from fednas.data.sources import Source, read_tables
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.export.answers import answers, assessed
from fednas.export.card import IMAGE_INPUT, METADATA_KEY, ModelCard
from fednas.study.data_options import ReadingOptions
from fednas.study.schema import Column, fold

_CHUNK_ROWS = 4096
_CHUNK_CELLS = 1 << 20
_CHUNK_PIXELS = 1 << 17
_FRAME_CELLS = 1 << 22

Framing = Callable[[ModelCard, list[NDArray[Any]]], pd.DataFrame]


class Model:
    def __init__(self, content: bytes, label: str = "The model") -> None:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # others work too
        try:
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            card = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        except Exception as error:  # onnxruntime's errors have no narrower base
            raise UsageError(
                f"{label} is not a model made by fednas. Give a run's folder or its model.onnx."
            ) from error
        try:
            self.card = ModelCard.parse(card, [one.name for one in session.get_inputs()])
        except (ValueError, TypeError) as error:
            raise UsageError(f"{label} is from another version of fednas. Use that one.") from error
        self._session = session

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The model of a run, finished or not, or a model.onnx on its own."""
        path = Path(path).expanduser()
        file = path / "model.onnx" if path.is_dir() else path
        try:
            return cls(file.read_bytes(), str(file))
        except OSError as error:
            remedy = "Give a run's folder or its model.onnx."
            if (path / "study.toml").exists():
                remedy = f"The run has no model yet: wait for it, or use `fednas resume {path}`."
            raise UsageError(f"Cannot read {file}: {error.strerror}. {remedy}") from None

    @property
    def ranked_classes(self) -> list[int]:
        """The classes that f1, AUROC and average precision are about: one of two, or else all."""
        if len(self.card.classes) == 2:
            return [1 if self.card.positive is None else self.card.positive]
        return list(range(len(self.card.classes)))

    def predict(self, source: Source, **reading: Any) -> pd.DataFrame:
        """A row for each row of the source. Keywords such as `sheet` say how a file is spelled.

        Unseen categories are counted in warnings of the logger "fednas".
        """
        predictions = pd.concat(self.stream(source, **reading), ignore_index=True)
        if self.card.task == "classify":
            predictions["prediction"] = predictions["prediction"].map(self._python_labels())
        if isinstance(source, pd.DataFrame):
            predictions.index = source.index
        return predictions

    def stream(self, source: Source, **reading: Any) -> Iterator[pd.DataFrame]:
        """Like `predict`, some rows at a time, and with labels as the training data spelt them."""
        unseen: Counter[Column] = Counter()
        for table in _one_ahead(self._read(source, reading, whole=False)):
            report_broken(table, strict=True)
            yield from self._run(table, np.arange(len(table)), unseen, answers)
        _log_unseen(table, unseen)

    def predict_labelled(self, source: Source, **reading: Any) -> tuple[pd.DataFrame, NDArray[Any]]:
        """What to assess of the rows that can be, and their targets as `SiteRows` has them."""
        [table] = self._read(source, reading, whole=True)
        rows, targets = (optional_targets if self.card.unsupervised else encode_targets)(
            table, self.card
        )
        unseen: Counter[Column] = Counter()
        predictions = pd.concat(self._run(table, rows, unseen, assessed), ignore_index=True)
        _log_unseen(table, unseen)
        return predictions.drop(columns=PATH, errors="ignore"), targets

    def _read(self, source: Source, reading: dict[str, Any], *, whole: bool) -> Iterator[Table]:
        given = ReadingOptions.of(reading)
        changes = {name: getattr(given, name) for name in reading}
        changes["missing"] = self.card.missing + given.missing
        changes["not_missing"] = self.card.not_missing + given.not_missing
        return read_tables(source, self.card.model_copy(update=changes), held_out=True, whole=whole)

    def _run(
        self, table: Table, rows: Indices, unseen: Counter[Column], framed: Framing
    ) -> Iterator[pd.DataFrame]:
        """The answers for these rows, in frames of bounded size. Adds to `unseen`."""
        feed: Callable[[slice], dict[str, Any]]
        if isinstance(table, Catalogue):
            assert self.card.image
            pixels, _ = decode([(table, row) for row in rows], self.card.image, skip_broken=False)
            if table.has_test:
                table.note("read the images of its test split only.")
            width = math.prod(self.card.image.shape)
            feed, step = partial(_feed_images, pixels), max(1, _CHUNK_PIXELS // width)
        else:
            columns, width = self.card.columns, len(self.card.columns)
            inputs = encode_inputs(table, columns, rows)
            unseen += count_unseen(columns, inputs)
            feed = partial(_feed_columns, columns, inputs)
            step = max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // width))
        require_settled(table.findings)
        log(table.findings)
        stride = step * max(1, _FRAME_CELLS // (step * max(width, len(self.card.classes))))
        for first in range(0, len(rows), stride):
            starts = range(first, min(first + stride, len(rows)), step)
            chunks = [self._session.run(None, feed(slice(at, at + step))) for at in starts]
            frame = framed(self.card, list(map(np.concatenate, zip(*chunks, strict=True))))
            if isinstance(table, Catalogue) and table.paths:
                frame.insert(0, PATH, [table.paths[row] for row in rows[first : first + stride]])
            yield frame

    def _python_labels(self) -> dict[str, Any]:
        """Each class as the value that pandas reads it as, so that it equals the user's label."""
        classes = self.card.classes
        keys = [fold(label) for label in classes]
        values: list[Any] = list(classes)
        if set(keys) <= {"false", "true"}:
            values = [key == "true" for key in keys]
        elif not self.card.text_classes:
            numbers = pd.to_numeric(pd.Series(keys), errors="coerce")
            if np.isfinite(numbers).all() and [fold(str(one)) for one in numbers] == keys:
                values = numbers.tolist()
        return dict(zip(classes, values, strict=True))


def _one_ahead(tables: Iterator[Table]) -> Iterator[Table]:
    """Read the next piece of a file while this one is answered."""
    table = next(tables, None)
    with ThreadPoolExecutor(1) as reader:
        while table is not None:
            coming = reader.submit(next, tables, None)
            yield table
            table = coming.result()


def _log_unseen(table: Table, unseen: Counter[Column]) -> None:
    log(Finding(f"{table.label}: {unseen_note(*pair)}") for pair in unseen.items())


def _feed_images(pixels: NDArray[np.uint8], rows: slice) -> dict[str, Any]:
    return {IMAGE_INPUT: np.asarray(pixels[rows])}


def _feed_columns(
    columns: Sequence[Column], inputs: Sequence[NDArray[np.float64]], rows: slice
) -> dict[str, Any]:
    return {one.name: _feed(one, values[rows]) for one, values in zip(columns, inputs, strict=True)}


def _feed(column: Column, values: NDArray[np.float64]) -> NDArray[Any]:
    if column.kind == "category":
        # Missing comes after the categories, and a blank, which none can be, is UNSEEN's -1.
        spellings = np.array([*column.categories, "", " "], object)
        return spellings[np.fmin(values, len(column.categories)).astype(int), None]
    return values[:, None]
