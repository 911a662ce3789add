"""What a site refuses to compute, whoever asks."""

from collections.abc import Iterator

import numpy as np

from fednas.networks.custom import Custom
from fednas.networks.network import Network
from fednas.records import Record
from fednas.requests import AnyPart, Request
from fednas.requests.compression import Distil, Mimic
from fednas.requests.learning import Deliver, Learn, Score, Train
from fednas.requests.statistics import Census, Histogram
from fednas.rows import TEST
from fednas.study import Study
from fednas.tasks import Classify, Detect, Regress

MOST_VALUES = 1 << 26  # in one answer, and in one network
MOST_MACS = 1 << 33  # for one row
MOST_ROWS_A_ROUND = 1 << 22  # drawn for one network
_MATRICES = {"weights", "ramps", "edges", "components", "decoys"}


def admit(request: Request, study: Study) -> None:
    """Raises ValueError for a request outside the rules."""
    _check_modules(request, study)
    _require(request.size() <= MOST_VALUES, "the answer would be too large")
    if study.epsilon is None:
        _require(not any(part.noise for part in request.parts), "the study has no privacy budget")
    else:
        _check_private(request, study)
    for part in request.parts:
        reads_test = any(TEST in split.folds for split in part.reads())
        _require(part.kind == "score" or not reads_test, "test rows are only scored")
        if study.unsupervised:
            _require(not _reads_labels(part) or reads_test, "labels only score the test")
        if isinstance(part, Learn):
            _check_network(part.network, part.weights.shape, len(part.splits))
        if isinstance(part, Train):
            drawn = part.local.batch * part.local.steps * len(part.splits)
            _require(drawn <= MOST_ROWS_A_ROUND, "too many rows in one round")
        if isinstance(part, Distil | Mimic):
            _check_network(part.teacher, (1, *part.teacher_weights.shape), 1)
        if isinstance(part, Deliver):
            _check_network(part.model.network, (1, *part.model.weights.shape), 1)


def _reads_labels(part: AnyPart) -> bool:
    if isinstance(part, Census):
        return part.classes > 0
    task = getattr(part, "task", None)
    return task.labelled if isinstance(task, Detect) else isinstance(task, Classify | Regress)


def _check_modules(request: Request, study: Study) -> None:
    """Comes first, because measuring a user's module runs its code."""
    held = (getattr(value, "network", value) for part in request.parts for _, value in part)
    for layer in (layer for one in held if isinstance(one, Network) for layer in one.leaves()):
        if isinstance(layer, Custom):
            _require(layer.space == study.space, "the study does not name that space")
            _require(layer.inputs * layer.outputs <= MOST_VALUES, "the network is too large")


def _check_private(request: Request, study: Study) -> None:
    for part in request.parts:
        _check_bounded(part, study)
    # A spare axis would broadcast over the rows: it could count them, or treat them by position.
    for name, axes in _ranks("", request):
        _require(axes <= 1 + (name in _MATRICES), f"{name} has too many axes")


def _ranks(name: str, value: object) -> Iterator[tuple[str, int]]:
    if isinstance(value, np.ndarray):
        yield name, value.ndim
    elif isinstance(value, Record):
        for field in value:
            yield from _ranks(*field)
    elif isinstance(value, tuple):
        for item in value:
            yield from _ranks(name, item)


def _check_bounded(part: AnyPart, study: Study) -> None:
    sensitivity = part.sensitivity()
    _require(sensitivity is not None, f"one row's effect on this {part.kind} has no bound")
    _require(part.noise is not None or sensitivity == 0, "the study demands noise")
    # With too few classes, an answer would fail only at a site that holds the last one.
    classes = 0 if study.unsupervised else len(study.classes)
    if isinstance(part, Census):
        _require(part.classes in (0, classes), "the classes are not the study's")
    if isinstance(part, Histogram | Train | Score) and isinstance(part.task, Classify):
        _require(part.task.outputs == classes, "the classes are not the study's")


def _check_network(network: Network, shape: tuple[int, ...], replicas: int) -> None:
    _require(replicas > 0 and shape == (replicas, network.parameters()), "weights of another shape")
    _require(shape[1] <= MOST_VALUES and network.macs() <= MOST_MACS, "the network is too large")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(f"Request refused: {otherwise}.")
