"""Several of a table's networks as one, which gives the mean of their outputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fednas.networks.dense import Dense
from fednas.networks.encode import Embedding, Encode
from fednas.networks.network import AnyLayer, Network, Sum, Weights

# A table's dense layers, by how their names start.
READERS = ("head0", "hidden0", "shortcut")  # of the encoded inputs
_WRITERS = ("head", "shortcut")  # of the outputs

Slots = NDArray[np.int64]


class Ensemble:
    """Members share one encoder, which gives all that any of them reads."""

    def __init__(self, members: Sequence[Network]) -> None:
        self._members = members
        encoders = [layer for one in members for layer in one.layers if isinstance(layer, Encode)]
        self._encode, self._slots = _shared(encoders)
        branches = tuple(
            self._branch(Network(layers=one.layers[1:]), at) for at, one in enumerate(members)
        )
        self.network = Network(layers=(self._encode, Sum(layers=branches)))

    def weights(self, members: Sequence[Weights], shares: Sequence[float]) -> Weights:
        """[replicas, parameters], from the members' own. Each one's outputs count by its share."""
        joined = np.zeros((len(members[0]), self.network.parameters()), np.float32)
        whole = self.network.tensors(joined)
        filled = dict.fromkeys(self._encode.shapes(), 0)
        for at, (network, weights) in enumerate(zip(self._members, members, strict=True)):
            for name, tensor in network.tensors(weights).items():
                if name in filled:
                    start, filled[name] = filled[name], filled[name] + tensor.shape[-1]
                    whole[name][..., start : filled[name]] = tensor
                    continue
                reads = name.startswith(READERS) and name.endswith(".weight")
                share = shares[at] if name.startswith(_WRITERS) else 1
                whole[_named(name, at)][:, self._slots[at] if reads else ...] = share * tensor
        return joined

    def _branch(self, layer: AnyLayer, member: int) -> AnyLayer:
        if isinstance(layer, Network | Sum):
            return type(layer)(layers=tuple(self._branch(one, member) for one in layer.layers))
        if isinstance(layer, Dense):
            inputs = self._encode.width if layer.name in READERS else layer.inputs
            return layer.model_copy(update={"name": _named(layer.name, member), "inputs": inputs})
        return layer


def _named(name: str, member: int) -> str:
    return f"member{member}.{name}"


def _shared(encoders: Sequence[Encode]) -> tuple[Encode, list[Slots]]:
    """The one layer, and where each encoder's values lie in it. Embeddings lie side by side."""
    # Sorted by their lower bound, plain values come before bins, as export likes them.
    ramps, ramp_slots = _union(
        [np.vstack([one.ramps[2], one.ramp_sources, one.ramps]) for one in encoders]
    )
    levels, level_slots = _union([np.vstack([one.level_sources, one.levels]) for one in encoders])
    slots = [
        [own_ramps, ramps.shape[1] + own_levels]
        for own_ramps, own_levels in zip(ramp_slots, level_slots, strict=True)
    ]
    embeddings: dict[int, Embedding] = {}
    taken = ramps.shape[1] + levels.shape[1]
    tables = [(table, at) for at, one in enumerate(encoders) for table in one.embeddings]
    for table, member in sorted(tables, key=lambda pair: pair[0].source):
        slots[member].append(np.arange(taken, taken := taken + table.width))
        before = embeddings[table.source].width if table.source in embeddings else 0
        embeddings[table.source] = table.model_copy(update={"width": before + table.width})
    encode = Encode(
        ramp_sources=ramps[1].astype(np.int32),
        ramps=ramps[2:].astype(np.float32),
        level_sources=levels[0].astype(np.int32),
        levels=levels[1].astype(np.float32),
        embeddings=tuple(embeddings.values()),
    )
    return encode, list(map(np.concatenate, slots))


def _union(tables: Sequence[NDArray[np.float64]]) -> tuple[NDArray[np.float64], list[Slots]]:
    """The distinct columns of these tables, and where each table's own are among them."""
    distinct, places = np.unique(np.hstack(tables), axis=1, return_inverse=True)
    return distinct, np.split(places, np.cumsum([table.shape[1] for table in tables])[:-1])
