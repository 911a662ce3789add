"""Which of a network's units can only be removed together.

A group is the inputs, or the neurons or channels that a layer makes. It goes on through
activations, pools and depthwise convolutions, and branches that are added share one.
"""

from collections.abc import Iterator

from fednas.networks.convolution import Conv
from fednas.networks.custom import Custom
from fednas.networks.dense import Dense
from fednas.networks.encode import Encode
from fednas.networks.network import AnyLayer, Network, Sum

INPUTS = "inputs"  # a table's; other groups are named after the first layer that makes them
_FIXED = "(fixed)"  # all units that must stay, such as pixels and outputs


class Wiring:
    def __init__(self, network: Network) -> None:
        self.widths: dict[str, int] = {}  # of the groups that may be pruned
        self.reads: dict[str, str] = {}  # the group, by the layer's name
        self.writes: dict[str, str] = {}
        self.blocks: list[str] = []  # those that add to their own input, and so may be left out
        self._merged: dict[str, str] = {}
        self._merge([_FIXED, self._follow(network, _FIXED)])
        for names in self.reads, self.writes:
            names |= {name: self._whole(group) for name, group in names.items()}

    def readers(self, group: str) -> Iterator[str]:
        return (name for name, read in self.reads.items() if read == group)

    def _follow(self, layer: AnyLayer, group: str) -> str:
        if layer.rearranges or isinstance(layer, Custom):
            group = self._merge([_FIXED, group])
        match layer:
            case Encode():
                group = INPUTS
                self.widths[group] = layer.width
            case Dense() | Conv():
                self.reads[layer.name] = group
                if not (isinstance(layer, Conv) and layer.depthwise):
                    group = layer.name
                    self.widths[group] = layer.outputs
                self.writes[layer.name] = group
            case Network():
                for inner in layer.layers:
                    group = self._follow(inner, group)
            case Sum():
                self.blocks += filter(None, [block_name(layer)])
                group = self._merge([self._follow(branch, group) for branch in layer.layers])
        return group

    def _merge(self, groups: list[str]) -> str:
        wholes = set(map(self._whole, groups))
        first, *others = (group for group in (_FIXED, *self.widths) if group in wholes)
        for group in others:
            self._merged[group] = first
            del self.widths[group]
        return first

    def _whole(self, group: str) -> str:
        return self._whole(self._merged[group]) if group in self._merged else group


def block_name(layer: Sum) -> str | None:
    """That of its first weights, if one of its branches is a skip connection."""
    skips = any(not branch.shapes() for branch in layer.layers)
    return next(iter(layer.shapes())).removesuffix(".weight") if skips else None
