"""From a trained model and a genome of cuts to a model that really is smaller."""

import functools
from collections.abc import Mapping

import numpy as np

from fednas.compression import inputs
from fednas.compression.cuts import FLOAT, WHOLE, in_whole_channels
from fednas.compression.grid import Grid, on_grids
from fednas.compression.linear import Linear, Ranking, Units, ranked, rows_of
from fednas.compression.wiring import INPUTS, Wiring, block_name
from fednas.evolution.genome import Gene, Genome
from fednas.model import TrainedModel
from fednas.networks.convolution import Conv, reduced
from fednas.networks.custom import PREFIX
from fednas.networks.dense import Dense
from fednas.networks.encode import Encode
from fednas.networks.network import AnyLayer, Network, Sum, Weights
from fednas.requests.compression import Activity, mixers

Genes = Mapping[str, Gene]
_DOWN, _UP = ".down", ".up"  # end the names of a layer's two factors


class Shrinker:
    def __init__(self, model: TrainedModel, activities: Mapping[str, Activity]) -> None:
        """With no activities it prunes by the size of weights."""
        self.model, self.wiring = model, Wiring(model.network)
        self._tensors = tensors = model.network.tensors(model.weights)
        self._linears = {
            name: Linear.of(
                tensors[f"{name}.weight"], tensors[f"{name}.bias"], activities.get(name)
            )
            for name in mixers(model.network)
        }
        self.ranking = functools.cache(self._rank)
        self._reading = functools.lru_cache(maxsize=64)(self._refit)

    def cut(self, genome: Genome) -> TrainedModel:
        """Its weights are not yet on their grids, so that training can start from them."""
        tensors: dict[str, Weights] = {}
        (network,) = self._rebuild(self.model.network, genome.genes, tensors)
        assert isinstance(network, Network)
        grids = dict(self.model.grids)
        for name in network.paces():
            layer = name.removesuffix(".weight").removesuffix(_DOWN).removesuffix(_UP)
            if (bits := genome.genes[f"bits {layer}"]) != FLOAT:
                # Kernels, and the tensors of torch's own modules, have their outputs first.
                axis = 0 if tensors[name].ndim == 4 or name.startswith(PREFIX) else 1
                grids[name] = Grid.fitted(tensors[name], 4 if bits == 4 else 8, axis)
        weights = np.concatenate([tensors[name].ravel() for name in network.shapes()], dtype="f4")
        model = self.model.model_copy(
            update={"network": network, "weights": weights, "grids": grids}
        )
        if genome.genes.get(f"keep {INPUTS}") == self.wiring.widths.get(INPUTS):
            return model
        return model.model_copy(update={"columns": inputs.columns_needed(model)})

    def _rebuild(
        self, layer: AnyLayer, genes: Genes, tensors: dict[str, Weights]
    ) -> list[AnyLayer]:
        """What takes a layer's place. Its weights are added to `tensors`."""
        match layer:
            case Sum() if not genes.get(f"block {block_name(layer)}", True):
                return []
            case Sum():
                parts = (self._rebuild(branch, genes, tensors) for branch in layer.layers)
                branches = (
                    one[0] if len(one) == 1 else Network(layers=tuple(one)) for one in parts
                )
                return [Sum(layers=tuple(branches))]
            case Network():
                rebuilt = [
                    new for old in layer.layers for new in self._rebuild(old, genes, tensors)
                ]
                return [layer.model_copy(update={"layers": tuple(rebuilt)})]
            case Encode() if INPUTS in self.wiring.widths:
                encode, tables = inputs.narrowed(layer, self._tensors, self._kept(INPUTS, genes))
                tensors |= tables
                return [encode]
            case Conv(depthwise=True) if self.wiring.reads[layer.name] in self.wiring.widths:
                kept = self._kept(self.wiring.reads[layer.name], genes)
                tensors |= {name: self._tensors[name][kept] for name in layer.shapes()}
                return [layer.model_copy(update={"inputs": len(kept), "outputs": len(kept)})]
            case Dense() | Conv(depthwise=False):
                factors = self._mixer(layer, genes)
                for part, linear in factors:
                    (weight, shape), (bias, _) = part.shapes().items()
                    tensors |= {weight: linear.tensor(shape), bias: linear.bias}
                return [part for part, _ in factors]
        tensors |= {name: self._tensors[name] for name in layer.shapes()}
        return [layer]

    def _mixer(self, layer: Dense | Conv, genes: Genes) -> list[tuple[Dense | Conv, Linear]]:
        name, wiring = layer.name, self.wiring
        linear = self._linears[name]
        if wiring.reads[name] in wiring.widths:
            linear = self._reading(name, int(genes[f"keep {wiring.reads[name]}"]))
        if wiring.writes[name] in wiring.widths:
            linear = linear.writing(self._kept(wiring.writes[name], genes))
        count, taps, outputs = linear.weight.shape
        layer = layer.model_copy(update={"inputs": count, "outputs": outputs})
        share = float(genes.get(f"rank {name}", WHOLE))
        rank = int(share * count * taps * outputs / (count * taps + outputs))
        if isinstance(layer, Conv):
            rank = in_whole_channels(rank)
        if share == WHOLE or not 0 < rank * (count * taps + outputs) < linear.weight.size:
            return [(layer, linear)]
        second = {"name": name + _UP, "inputs": rank}
        if isinstance(layer, Conv):
            second |= {"kernel": 1, "stride": 1, "size": reduced(layer.size, layer.stride)}
        down = layer.model_copy(update={"name": name + _DOWN, "outputs": rank})
        return list(zip((down, layer.model_copy(update=second)), linear.factors(rank), strict=True))

    def _kept(self, group: str, genes: Genes) -> Units:
        return self._best(group, int(genes[f"keep {group}"]))

    def _best(self, group: str, count: int) -> Units:
        is_whole = count == self.wiring.widths[group]
        return np.arange(count) if is_whole else np.sort(self.ranking(group).order[:count])

    def _rank(self, group: str) -> Ranking:
        readers = [self._linears[one] for one in self.wiring.readers(group) if one in self._linears]
        owners = inputs.owners(self.model) if group == INPUTS else None
        return ranked(readers, self.wiring.widths[group], owners)

    def _refit(self, name: str, count: int) -> Linear:
        group, linear = self.wiring.reads[name], self._linears[name]
        width = self.wiring.widths[group]
        return linear.reading(rows_of(self._best(group, count), width, len(linear.weight)))


def rounded(model: TrainedModel, weights: Weights | None = None) -> TrainedModel:
    """With its own weights, or these, on its grids: as it is scored and exported."""
    weights = model.weights if weights is None else weights
    return model.model_copy(update={"weights": on_grids(model.network, weights, model.grids)})
