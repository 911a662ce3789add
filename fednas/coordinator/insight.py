"""The columns stage: how much worse the chosen network scores without each of its inputs.

An input is taken away by holding all that the network reads of it at its mean. That is a change
of weights alone, so sites answer ordinary requests for scores, on validation rows.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fednas.compression.inputs import encoder, owners
from fednas.coordinator import choice
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.federation import Federation
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.coordinator.search import Search
from fednas.features.table import MISSING
from fednas.model import TrainedModel
from fednas.networks.dense import Dense
from fednas.networks.network import AnyLayer, Network, Sum, Weights
from fednas.records import Array, Record
from fednas.requests.learning import Score
from fednas.spaces.space import Space

MOST_INPUTS = 24
_MOST_WEIGHTS = 3_000_000  # in the one request
_ROWS = 5000  # in each fold
_NO_LOSS = 1e-4  # less would make every rise look endless
_SECONDS_NEEDED = 3.0

Shares = Mapping[int, Array]  # by category column: the share of rows with each code, from MISSING
Slots = NDArray[np.bool_]  # some of the values that a network's first layer gives


class Absence(Record):
    drop: float | None  # in the metric, signed so that more is worse
    loss_rise: float  # as a share of the loss


class Insight(Record):
    rows: int = 0
    absences: dict[str, Absence] = Field(default_factory=dict)
    done: bool = False


def weigh_columns(
    state: Insight,
    federation: Federation,
    space: Space,
    plan: Plan,
    entrants: list[Entrant],
    shares: Shares,
    deadline: Deadline,
) -> Rounds:
    """One round. Of a wide network, only the inputs with the largest weights are tried."""
    study, skipped, state.done = space.study, state.done, True
    if skipped or space.features is None or study.epsilon or deadline.left() < _SECONDS_NEEDED:
        return
    if study.space:  # how a user's own module reads its inputs is not known
        return
    winner = choice.choose(entrants, space)
    assert winner.weights is not None
    model, replicas = winner.model(space), winner.weights
    inputs = slots_by_input(model, [c.name for c in study.columns], space.inputs(winner.genome))
    affordable = max(_MOST_WEIGHTS // len(model.weights) - 1, 1)
    tried = _weightiest(model, inputs)[: min(MOST_INPUTS, affordable)]
    replicas = replicas[: max(affordable // len(tried), 1)]
    variants = [without(model.network, replicas, inputs[name], shares) for name in tried]
    splits = tuple(plan.validation(fold, _ROWS) for fold in range(len(replicas)))
    full = study.metric is not None  # the default metrics need no tables
    parts = [
        Score(network=model.network, weights=weights, splits=splits, task=model.task, full=full)
        for weights in (replicas, *variants)
    ]
    whole, *lacking = federation.sum(parts, space.features)
    metric = study.judged_by
    for name, scores in zip(tried, lacking, strict=True) if whole.rows else ():
        drop = whole.merit(metric) - scores.merit(metric)
        rise = (scores.loss - whole.loss) / max(whole.loss, _NO_LOSS)
        state.absences[name] = Absence(drop=drop if np.isfinite(drop) else None, loss_rise=rise)
    state.rows = whole.rows
    yield Note(done=1)


def importance(state: Insight, search: Search, inputs: list[str]) -> dict[str, Any]:
    """For result.json: the inputs that are missed most first, then those kept most often."""

    def stated(name: str) -> dict[str, Any]:
        kept = search.uses.get(name, 0) / len(search.history) if search.history else None
        absence = state.absences.get(name)
        effect = absence.model_dump() if absence else dict.fromkeys(Absence.model_fields)
        return {"name": name, "kept": kept, **effect}

    def rank(entry: dict[str, Any]) -> list[float]:
        return [np.inf if entry[key] is None else -entry[key] for key in ("loss_rise", "kept")]

    names = dict.fromkeys([*state.absences, *inputs])
    return {"rows": state.rows, "inputs": sorted(map(stated, names), key=rank)}


def slots_by_input(model: TrainedModel, columns: list[str], names: list[str]) -> dict[str, Slots]:
    """`names` are those of the features that the network reads, in the prepared table's order.

    A column takes the formulas that are built on it along. A principal component stands alone.
    """
    assert model.features is not None
    behind = owners(model)
    terms = model.features.scaled.terms
    features = np.unique(behind).tolist()
    takes = {name: {feature} for name, feature in zip(names, features, strict=True)}
    for feature in features:
        for column in terms.sources(feature) if feature < len(terms) else ():
            takes.setdefault(columns[column], set()).add(feature)
    return {name: np.isin(behind, list(taken)) for name, taken in takes.items()}


def without(network: Network, weights: Weights, slots: Slots, shares: Shares) -> Weights:
    """[replicas, parameters] that ignore the slots, and add what those gave on average."""
    encode, changed = encoder(network), weights.copy()
    tensors = network.tensors(changed)
    indicated = zip(encode.level_sources.tolist(), encode.levels.tolist(), strict=True)
    fixed = [0.0] * len(encode.ramp_sources)  # ramps are centred
    fixed += [shares[source][int(level) - MISSING] for source, level in indicated]
    embedded = [shares[one.source] @ tensors[one.name] for one in encode.embeddings]
    means = np.hstack([np.tile(fixed, (len(weights), 1)), *embedded])
    for reader in _readers(network.layers[1]):
        weight, bias = (tensors[name] for name in reader.shapes())
        bias += np.einsum("rs,rso->ro", means[:, slots], weight[:, slots])
        weight[:, slots] = 0
    return changed


def _weightiest(model: TrainedModel, inputs: dict[str, Slots]) -> list[str]:
    tensors = model.network.tensors(model.weights)
    readers = _readers(model.network.layers[1])
    squares = np.sum([(tensors[f"{one.name}.weight"] ** 2).sum(axis=1) for one in readers], axis=0)
    return sorted(inputs, key=lambda name: -squares[inputs[name]].sum())


def _readers(layer: AnyLayer) -> Iterator[Dense]:
    """The dense layers that first read what this layer is given."""
    if isinstance(layer, Dense):
        yield layer
    elif isinstance(layer, Sum | Network):
        for inner in layer.layers if isinstance(layer, Sum) else layer.layers[:1]:
            yield from _readers(inner)
