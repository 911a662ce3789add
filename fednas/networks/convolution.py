"""Layers for images. Values are [stack, rows, channels, height, width], channels last in memory."""

import math
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor
from torch.nn import functional

from fednas.networks.layer import Layer, Pass, Shapes, Weighted

Size = tuple[PositiveInt, PositiveInt]  # height, width

_ROUNDING = 2e-6


def reduced(size: Size, by: int) -> Size:
    """The size after a stride or a pooling window."""
    return -(-size[0] // by), -(-size[1] // by)


class Conv(Weighted):
    """A padded convolution. Its weight is [outputs, kernel, kernel, inputs of a group]."""

    kind: Literal["conv"] = "conv"
    name: str
    size: Size  # of the maps that it reads
    inputs: PositiveInt
    outputs: PositiveInt
    kernel: Literal[1, 3, 5, 7] = 3
    stride: int = Field(1, ge=1, le=4)
    depthwise: bool = False
    gain: float = 1.0  # of the starting weights

    @model_validator(mode="after")
    def _depthwise_keeps_channels(self) -> Self:
        if self.depthwise and self.inputs != self.outputs:
            raise ValueError("a depthwise convolution has as many outputs as inputs")
        return self

    @property
    def groups(self) -> int:
        return self.inputs if self.depthwise else 1

    @property
    def fan_in(self) -> int:
        return self.kernel**2 * self.inputs // self.groups

    def shapes(self) -> Shapes:
        weight = (self.outputs, self.kernel, self.kernel, self.inputs // self.groups)
        return {f"{self.name}.weight": weight, f"{self.name}.bias": (self.outputs,)}

    def cells(self) -> int:
        return self.outputs * math.prod(reduced(self.size, self.stride))

    def macs(self) -> int:
        return self.cells() * self.fan_in

    def initial(self, rng: Generator) -> dict[str, NDArray[np.floating[Any]]]:
        name = f"{self.name}.weight"
        return {name: rng.normal(0, self.gain / math.sqrt(self.fan_in), self.shapes()[name])}

    def paces(self) -> dict[str, float]:
        return {f"{self.name}.weight": 0.5}

    def apply(self, values: Tensor, *weights: Tensor) -> Tensor:
        if values.shape[2:] != (self.inputs, *self.size):  # or its cost would not be as declared
            raise ValueError("Request refused: a convolution was given maps of another size.")
        if len(values) > 1 and not any(one.stride(0) for one in weights):
            return _SameKernels.apply(self, values, *weights)
        weight, bias = (one.flatten(0, 1).to(values.dtype) for one in weights)
        maps = functional.conv2d(
            _side_by_side(values),
            weight.permute(0, 3, 1, 2),
            bias,
            stride=self.stride,
            padding=self.kernel // 2,
            groups=len(values) * self.groups,
        )
        return maps.unflatten(1, (len(values), -1)).transpose(0, 1)

    def row_squares(self, values: Tensor, gradient: Tensor) -> Tensor:
        rows, edge = values.shape[:2], self.kernel // 2
        padded = functional.pad(values.flatten(0, 1).movedim(1, -1), (0, 0, *[edge] * 4))
        windows = padded.unfold(1, self.kernel, self.stride).unfold(2, self.kernel, self.stride)
        pulls = gradient.flatten(0, 1).flatten(2)  # [rows, outputs, positions]
        if self.depthwise:
            patches = windows.movedim(3, 1).flatten(4).flatten(2, 3)
            own = pulls[:, :, None] @ patches
        else:
            patches = windows.movedim(3, -1).flatten(3).flatten(1, 2)
            own = pulls @ patches
        lengths = [one.flatten(1).norm(dim=1) for one in (own, pulls.sum(2), padded, pulls)]
        # Terms that cancel leave rounding errors, which must not get past the clip either.
        slack = _ROUNDING * (self.kernel * lengths[2] + pulls.shape[2] ** 0.5) * lengths[3]
        return (lengths[0].hypot(lengths[1]) + slack).square().view(rows)

    def row_cells(self) -> int:
        """What `row_squares` holds for a row: its patches and its own gradient."""
        return self.fan_in * (self.outputs + self.groups * self.cells() // self.outputs)


class _SameKernels(torch.autograd.Function):
    """Sites that start a round from the same weights convolve their rows as one batch.

    Only the gradient of the kernels takes a call for each site.
    """

    @staticmethod
    def forward(context: Any, layer: Conv, values: Tensor, *weights: Tensor) -> Tensor:
        weight, bias = (one[0].to(values.dtype) for one in weights)
        maps, kernels = _end_to_end(values), weight.permute(0, 3, 1, 2)
        context.save_for_backward(maps, kernels)
        context.layer = layer
        outputs = functional.conv2d(
            maps, kernels, bias, layer.stride, layer.kernel // 2, groups=layer.groups
        )
        return outputs.unflatten(0, values.shape[:2])

    @staticmethod
    def backward(context: Any, *pulls: Tensor) -> tuple[Tensor | None, ...]:
        (maps, kernels), layer, members = context.saved_tensors, context.layer, pulls[0].shape[:2]
        steps = [layer.stride] * 2, [layer.kernel // 2] * 2, [1, 1], False, [0, 0], layer.groups

        def gradients(pull: Tensor, maps: Tensor, *wanted: bool) -> tuple[Tensor, Tensor, Tensor]:
            """Of the maps, the kernels and the bias."""
            backward = torch.ops.aten.convolution_backward
            return backward(pull, maps, kernels, [layer.outputs], *steps, wanted)

        pull, of_values = _end_to_end(pulls[0]), None
        if context.needs_input_grad[1]:
            of_values = gradients(pull, maps, True, False, False)[0].unflatten(0, members)
        each = zip(pull.split(members[1]), maps.split(members[1]), strict=True)
        own = [gradients(*member, False, True, maps.is_cpu) for member in each]
        of_kernels = torch.stack([one[1].permute(0, 2, 3, 1) for one in own]).float()
        if maps.is_cpu:  # there it comes with the kernels' for nothing
            return None, of_values, of_kernels, torch.stack([one[2] for one in own]).float()
        return None, of_values, of_kernels, pulls[0].sum((1, 3, 4), dtype=torch.float32)


class Pool(Layer):
    """The largest or the mean of each window. Windows at the edge may be cut short."""

    kind: Literal["pool"] = "pool"
    function: Literal["max", "mean"] = "max"
    window: Size = (2, 2)

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        pool = functional.max_pool2d if self.function == "max" else functional.avg_pool2d
        return pool(_end_to_end(values), self.window, ceil_mode=True).unflatten(0, values.shape[:2])


class Flatten(Layer):
    """From maps to the vector that a dense layer takes, in full precision."""

    kind: Literal["flatten"] = "flatten"

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        return values.flatten(2).float()


def _end_to_end(values: Tensor) -> Tensor:
    """The stack's rows as one batch."""
    return values.flatten(0, 1).contiguous(memory_format=torch.channels_last)


def _side_by_side(values: Tensor) -> Tensor:
    """The stack's members as groups of channels, so that one call serves them all."""
    return values.transpose(0, 1).flatten(1, 2).contiguous(memory_format=torch.channels_last)
