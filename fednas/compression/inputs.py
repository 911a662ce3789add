"""A table's side of a model: the features and columns behind what its first layer gives."""

import numpy as np
from numpy.typing import NDArray

from fednas.compression.grid import Grid, narrowest
from fednas.compression.linear import Units
from fednas.features.table import USUAL, Scaled
from fednas.model import TrainedModel
from fednas.networks.encode import Encode
from fednas.networks.network import Network, Weights

COMPONENTS = "components"  # among a model's grids
_FEWEST_TO_ROUND = 16  # features
_SLACK = 0.03  # standard deviations that rounding may move a column by


def encoder(network: Network) -> Encode:
    assert isinstance(network.layers[0], Encode)
    return network.layers[0]


def owners(model: TrainedModel) -> NDArray[np.int64]:
    """The feature behind each slot of the encoder. A missing-value flag belongs to its column."""
    encode, features = encoder(model.network), model.features
    assert features is not None
    unflagged = len(features.scaled.terms) + features.components.shape[1]
    owner = np.concatenate([np.arange(unflagged), features.flagged])
    embedded = [one.source for one in encode.embeddings for _ in range(one.width)]
    return owner[[*encode.ramp_sources, *encode.level_sources, *embedded]]


def features_read(model: TrainedModel) -> list[int]:
    """In the prepared table's order; none for a network that does not pick its own."""
    return np.unique(owners(model)).tolist() if isinstance(model.network.layers[0], Encode) else []


def components_read(model: TrainedModel) -> int:
    terms = len(model.features.scaled.terms) if model.features else 0
    return sum(feature >= terms for feature in features_read(model))


def columns_needed(model: TrainedModel) -> tuple[int, ...]:
    assert model.features is not None
    terms = model.features.scaled.terms
    read = [feature for feature in features_read(model) if feature < len(terms)]
    read += model.features.mixed.tolist() if components_read(model) else []
    return tuple(sorted(set[int]().union(*map(terms.sources, read))))


def component_weights(model: TrainedModel) -> int:
    return model.features.macs(components_read(model)) if model.features else 0


def macs(model: TrainedModel) -> int:
    return model.network.macs() + component_weights(model)


def with_rounded_preparation(model: TrainedModel) -> TrainedModel:
    """What prepares a wide table's columns can outweigh a small network, so it is rounded too."""
    if len(features_read(model)) >= _FEWEST_TO_ROUND or components_read(model):
        model = _with_rounded_scaling(model)
    if model.features is None or not components_read(model):
        return model
    grid = Grid.fitted(model.features.components, 8)
    rounded = {COMPONENTS: grid.nearest(model.features.components)}
    features = model.features.model_copy(update=rounded)
    return model.model_copy(update={"features": features, "grids": {COMPONENTS: grid}})


def _with_rounded_scaling(model: TrainedModel) -> TrainedModel:
    """A bin may be narrower than the rounding, so each is moved to stay where it was."""
    assert model.features is not None
    old, encode = model.features.scaled, encoder(model.network)
    slack = _SLACK * old.scale
    centre, scale = (narrowest(one, slack).astype(float) for one in (old.centre, old.scale))
    ramps = encode.ramps.copy()
    bins = (encode.ramp_sources < len(old.terms)) & (ramps[2] > -USUAL)
    terms = encode.ramp_sources[bins]
    ramps[1, bins] += ramps[0, bins] * ((centre - old.centre) / old.scale)[terms]
    ramps[0, bins] *= (scale / old.scale)[terms]
    layers = (encode.model_copy(update={"ramps": ramps}), *model.network.layers[1:])
    scaled = Scaled(terms=old.terms, centre=centre, scale=scale)
    features = model.features.model_copy(update={"scaled": scaled})
    return model.model_copy(update={"features": features, "network": Network(layers=layers)})


def narrowed(
    encode: Encode, tensors: dict[str, Weights], slots: Units
) -> tuple[Encode, dict[str, Weights]]:
    """The layer that gives only these slots, which are in order, and its embeddings' tables."""
    widths = [len(encode.ramp_sources), len(encode.levels), *(e.width for e in encode.embeddings)]
    kept = np.isin(np.arange(encode.width), slots)
    ramps, levels, *embedded = np.split(kept, np.cumsum(widths)[:-1])
    left = [(one, own) for one, own in zip(encode.embeddings, embedded, strict=True) if own.any()]
    layer = Encode(
        ramp_sources=encode.ramp_sources[ramps],
        ramps=encode.ramps[:, ramps],
        level_sources=encode.level_sources[levels],
        levels=encode.levels[levels],
        embeddings=tuple(one.model_copy(update={"width": int(own.sum())}) for one, own in left),
    )
    return layer, {one.name: tensors[one.name][:, own] for one, own in left}
