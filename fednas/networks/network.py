"""A network: layers in a row, some of which branch. Its weights are one flat vector."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from fednas.networks.autoencoding import Code, Columns, Output, Shrink
from fednas.networks.convolution import Conv, Flatten, Pool
from fednas.networks.custom import Custom
from fednas.networks.dense import Activation, Dense
from fednas.networks.encode import Encode
from fednas.networks.kinds import Mask, Noise, SparseCode, VariationalCode
from fednas.networks.layer import Layer, Pass, Shapes
from fednas.networks.pixels import Augment, Mirror, Pixels
from fednas.networks.upsampling import Unflatten, Unfold

Weights = NDArray[np.float32]
Vectors = TypeVar("Vectors", Tensor, NDArray[Any])

REFILLS = 4
_NUDGE = 0.1  # standard deviations


class _Group(Layer):
    layers: tuple["AnyLayer", ...]

    def shapes(self) -> Shapes:
        return {name: shape for layer in self.layers for name, shape in layer.shapes().items()}

    def macs(self) -> int:
        return sum(layer.macs() for layer in self.layers)

    def cells(self) -> int:
        return sum(layer.cells() for layer in self.layers)

    def leaves(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield from layer.leaves() if isinstance(layer, _Group) else (layer,)

    def initial(self, rng: Generator) -> dict[str, NDArray[np.floating[Any]]]:
        return {name: value for layer in self.layers for name, value in layer.initial(rng).items()}

    def paces(self) -> dict[str, float]:
        return {name: pace for layer in self.layers for name, pace in layer.paces().items()}


class Sum(_Group):
    """Branches that read the same values and are added. An empty network is a skip connection."""

    kind: Literal["sum"] = "sum"

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        first, *rest = (branch.forward(values, run) for branch in self.layers)
        if any(other.shape != first.shape for other in rest):  # broadcasting could mix rows
            raise ValueError("Request refused: branches of different shapes.")
        return sum(rest, first)


class Network(_Group):
    kind: Literal["network"] = "network"

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        for layer in self.layers:
            values = layer.forward(values, run)
        return values

    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    def code_width(self) -> int | None:
        return next((layer.width for layer in self.leaves() if isinstance(layer, Code)), None)

    def start(self, rng: Generator) -> Weights:
        weights = np.zeros(self.parameters(), np.float32)
        tensors = self.tensors(weights)
        for name, values in self.initial(rng).items():
            tensors[name][...] = values
        return weights

    def tensors(self, weights: Vectors) -> dict[str, Vectors]:
        """Views of [..., parameters] by name, each in its own shape."""
        shapes: Shapes = self.shapes()
        sizes: list[int] = [math.prod(shape) for shape in shapes.values()]
        pieces: Iterable[Any]
        if isinstance(weights, Tensor):  # the gradient of a slice would be as long as the whole
            pieces = weights.split_with_sizes(sizes, -1)
        else:
            ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
            pieces = (weights[..., start:stop] for start, stop in ends)
        return {
            name: piece.reshape(weights.shape[:-1] + shapes[name])
            for name, piece in zip(shapes, pieces, strict=True)
        }

    def positions_in(
        self, supernet: "Network", picks: Mapping[str, tuple[Any, ...]]
    ) -> NDArray[np.int64]:
        """Where this network's weights lie in a supernet's vector.

        Each tensor is the leading corner of its namesake, after that is indexed by its `picks`.
        """
        whole = supernet.tensors(_counting(supernet.parameters()))
        return np.concatenate(
            [
                whole[name][picks.get(name, ())][tuple(map(slice, shape))].ravel()
                for name, shape in self.shapes().items()
            ]
        )


class Refill(Network):
    """An autoencoder for rows with gaps. It starts from the mean, and then from its own answers."""

    kind: Literal["refill"] = "refill"  # type: ignore[assignment]

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        gaps = values.isnan()
        outputs = super().forward(values.masked_fill(gaps, 0), run)
        if outputs.shape != values.shape:  # or only rows with gaps would cause an error
            raise ValueError("Request refused: the outputs cannot fill the gaps.")
        for _ in range(REFILLS if not run.training and gaps.any() else 0):
            outputs = super().forward(outputs.where(gaps, values), run)
        return outputs


class Contractive(Network):
    """An encoder that pays in training for how far a small nudge to a row moves its code.

    On average that is the squared norm of its Jacobian.
    """

    kind: Literal["contractive"] = "contractive"  # type: ignore[assignment]
    weight: NonNegativeFloat

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        steady = replace(run, dropout=0.0)
        code = super().forward(values, steady)
        if run.training:
            nudge = _NUDGE * run.draw(torch.randn, values, values.shape[2:])
            moved = super().forward(values + nudge.to(values.dtype), steady) - code
            run.penalty = run.penalty + self.weight * (moved / _NUDGE).square().flatten(2).mean(2)
        return code


_ForImages = Pixels | Augment | Mirror | Conv | Pool | Flatten | Unflatten | Unfold
_Kinds = Noise | Mask | SparseCode | VariationalCode | Contractive
_ForAutoencoders = Columns | Refill | Code | Output | Shrink | _Kinds
AnyLayer = Annotated[
    Encode | Dense | Activation | Sum | Network | _ForImages | _ForAutoencoders | Custom,
    Field(discriminator="kind"),
]


@functools.lru_cache(maxsize=1)
def _counting(count: int) -> NDArray[np.int64]:
    return np.arange(count)
