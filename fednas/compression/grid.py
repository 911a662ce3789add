"""Weights as small whole numbers, times a step for each output channel."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from fednas.networks.network import Network, Weights
from fednas.records import Array, Record

Bits = Literal[4, 8]

_REACHES = {8: (1.0,), 4: (1.0, 0.85, 0.7, 0.55)}  # shares of a channel's largest weight
_FINEST = 1e-8


class Grid(Record):
    bits: Bits
    steps: Array  # float32, in a shape that broadcasts over the tensor

    @classmethod
    def fitted(cls, tensor: Weights, bits: Bits, axis: int = 1) -> Self:
        """With a step for each channel along `axis`.

        With few levels, cutting off a channel's outliers serves its other weights better.
        """
        within = tuple(other for other in range(tensor.ndim) if other != axis)
        widest = np.abs(tensor).max(within, keepdims=True) / (2 ** (bits - 1) - 1)
        steps = np.stack([np.maximum(widest * reach, _FINEST) for reach in _REACHES[bits]])
        misses = (cls(bits=bits, steps=one).nearest(tensor) - tensor for one in steps)
        errors = [np.square(miss).sum(within, keepdims=True) for miss in misses]
        return cls(bits=bits, steps=np.choose(np.argmin(errors, axis=0), steps))

    def levels(self, tensor: Weights) -> Weights:
        half = 2 ** (self.bits - 1)
        return np.rint(tensor / self.steps).clip(-half, half - 1)

    def nearest(self, tensor: Weights) -> Weights:
        """The very product that the exported file computes."""
        return self.levels(tensor) * self.steps


def on_grids(network: Network, weights: Weights, grids: Mapping[str, Grid]) -> Weights:
    rounded = weights.copy()
    for name, tensor in network.tensors(rounded).items():
        if name in grids:
            tensor[...] = grids[name].nearest(tensor)
    return rounded


def narrowest(values: NDArray[Any], slack: NDArray[Any]) -> NDArray[Any]:
    """In the type of fewest bits that moves no value by more than its slack."""
    for kind in helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16), np.dtype(np.float32):
        with np.errstate(over="ignore"):
            narrow = values.astype(kind)
        if (np.abs(narrow.astype(float) - values) <= slack).all():
            return narrow
    return values
