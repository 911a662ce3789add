"""The genome of compression: every way to cut down one network, layer by layer.

Genes are named "keep GROUP" (units), "block NAME" (whether it stays), "rank LAYER" (a share of the
rank at which two factors cost as much as the layer) and "bits LAYER".
"""

from collections.abc import Sequence

import numpy as np

from fednas.compression.wiring import Wiring
from fednas.evolution.genome import Gene, GenePool, Genome
from fednas.networks.convolution import Conv
from fednas.networks.network import Network
from fednas.requests.compression import mixers

FLOAT, WHOLE = 32, 1.0  # the bits and the rank of a layer that is left alone

_SHARES = (0, 1 / 32, 1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)
_RANKS = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, WHOLE)
_CHANNELS_AT_ONCE = 8  # in a processor's kernels, which pad any other count
_FEWEST_TO_FACTORISE = 1024  # weights


class Cuts(GenePool):
    @classmethod
    def of(cls, network: Network) -> "Cuts":
        wiring, layers = Wiring(network), mixers(network)
        choices: dict[str, tuple[Gene, ...]] = {}
        for group, width in wiring.widths.items():
            counts = {max(1, round(width * share)) for share in _SHARES}
            if isinstance(layers.get(group), Conv):
                counts = {min(width, in_whole_channels(count)) for count in counts} | {width}
            choices[f"keep {group}"] = tuple(sorted(counts))
        choices |= {f"block {name}": (False, True) for name in wiring.blocks}
        shapes = network.shapes()
        for name in network.paces():
            layer = name.removesuffix(".weight")
            choices[f"bits {layer}"] = (4, 8, FLOAT)
            if layer in layers and np.prod(shapes[name]) >= _FEWEST_TO_FACTORISE:
                choices[f"rank {layer}"] = _RANKS
        return cls(choices)

    def uniform(self, share: float = 1.0, bits: int = FLOAT) -> Genome:
        """About this share of each group's units, and every weight in these bits."""
        genes = {name: values[-1] for name, values in self.choices.items()}
        for name, values in self.choices.items():
            if name.startswith("keep"):
                genes[name] = _nearest(values, share)
            elif name.startswith("bits"):
                genes[name] = bits
        return Genome(genes)


def in_whole_channels(count: int) -> int:
    return _CHANNELS_AT_ONCE * max(1, round(count / _CHANNELS_AT_ONCE))


def _nearest(values: Sequence[Gene], share: float) -> Gene:
    return min(values, key=lambda value: abs(float(value) - share * float(values[-1])))
