"""Where the evolution of cuts starts. It has few generations, so its draws must be good ones."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.shrinker import Shrinker
from fednas.compression.wiring import INPUTS
from fednas.evolution.genome import Gene, Genome
from fednas.networks.convolution import Conv
from fednas.networks.dense import Dense

# A depth is minus the log of the share of the cost that stays.
_DEEPEST = 3.4
_DEPTHS_FOR_MAPS = 0.3, 0.75, 1.6  # least, likeliest, most: they have fewer units to spare
_PROBED = 0.45  # the share of a group that its probe keeps
_DOUBT = 0.5  # the spread of the log of a group's true harm, about the estimate
_BULKY = 0.03  # of all weights; in a smaller tensor, 4 bits harm more than they save
_WEIGHTS_A_FEATURE = 64  # of 4 bits, take as much of the file as a column's preparation


def probes(cuts: Cuts) -> dict[str, Genome]:
    """For each group that can be cut, the genome that cuts it alone."""
    whole = cuts.uniform()
    return {
        name.removeprefix("keep "): whole.changed(**{name: _probed(values)})
        for name, values in cuts.choices.items()
        if name.startswith("keep") and len(values) > 1
    }


def _probed(counts: Sequence[Gene]) -> int:
    return min(map(int, counts[:-1]), key=lambda count: abs(count - _PROBED * int(counts[-1])))


@dataclass
class Proposals(Cuts):
    shrinker: Shrinker = field(kw_only=True)
    harms: dict[str, float] = field(kw_only=True)  # the loss of each group's probe

    def draw(self, rng: Generator) -> Genome:
        """A cut that is mostly in 4 bits, and now and then of low rank or without a block."""
        network = self.shrinker.model.network
        has_maps = any(isinstance(layer, Conv) for layer in network.leaves())
        depth = rng.triangular(*_DEPTHS_FOR_MAPS) if has_maps else rng.uniform(0, _DEEPEST)
        share = np.exp(-depth)
        genes = self.uniform(bits=8).genes | self._units(share, rng)
        shapes, least = network.shapes(), _BULKY * network.parameters()
        for name in network.paces():
            if np.prod(shapes[name]) >= least and rng.random() < 0.85:
                genes[f"bits {name.removesuffix('.weight')}"] = 4
        for kind in "rank", "block":
            names = [name for name in genes if name.startswith(kind)]
            if names and rng.random() < (1 - share) / 3:
                name = names[rng.integers(len(names))]
                genes[name] = self.choices[name][-2]
        return Genome(genes)

    def _units(self, share: float, rng: Generator) -> dict[str, Gene]:
        """Cut where there is least harm for the saving, until this share of the cost is left."""
        widths, by_work = self.shrinker.wiring.widths, rng.random() ** 0.25
        doubts = {group: rng.lognormal(0, _DOUBT) for group in widths}
        kept = dict(widths)
        while (cost := self._cost(kept, by_work)) > share:
            prices = {}
            for group, count in kept.items():
                if fewer := [int(one) for one in self.choices[f"keep {group}"] if int(one) < count]:
                    harm = self._worths[group][fewer[-1] : count].sum()
                    saving = cost - self._cost(kept | {group: fewer[-1]}, by_work)
                    prices[group, fewer[-1]] = doubts[group] * harm / max(saving, 1e-9)
            if not prices:
                break
            kept.update([min(prices, key=prices.__getitem__)])
        return {f"keep {group}": count for group, count in kept.items()}

    def _cost(self, kept: dict[str, int], by_work: float) -> float:
        """As a share of the whole: in part of its multiply-accumulates, and in part of its size."""
        widths, (groups, costs) = self.shrinker.wiring.widths, self._parts
        left = [math.prod(kept[one] / widths[one] for one in own if one in kept) for own in groups]
        return float(left @ costs @ [by_work, 1 - by_work])

    @functools.cached_property
    def _worths(self) -> dict[str, NDArray[np.float64]]:
        """The survey says how a group's worth is spread over its units, and the probe how much."""
        worths = {}
        for group, harm in self.harms.items():
            gains = self.shrinker.ranking(group).gains + 1e-12
            worths[group] = gains * harm / gains[_probed(self.choices[f"keep {group}"]) :].sum()
        return worths

    @functools.cached_property
    def _parts(self) -> tuple[list[tuple[str, ...]], NDArray[np.float64]]:
        """For each layer, the groups that it grows with, and its shares of the two costs."""
        model, wiring = self.shrinker.model, self.shrinker.wiring
        groups: list[tuple[str, ...]] = [(INPUTS,)]
        costs = [(1, 1 + _WEIGHTS_A_FEATURE * len(inputs.features_read(model)))]
        for layer in model.network.leaves():
            if isinstance(layer, Dense | Conv):
                ends = wiring.reads[layer.name], wiring.writes[layer.name]
                groups.append(ends[:1] if isinstance(layer, Conv) and layer.depthwise else ends)
                costs.append((layer.macs(), sum(map(math.prod, layer.shapes().values()))))
        return groups, np.divide(costs, np.sum(costs, axis=0))
