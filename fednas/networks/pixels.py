"""The first layers of a network for images: from bytes to values, and augmentation."""

import functools
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from fednas.networks.layer import Layer, Pass

Axis = Literal["horizontal", "vertical"]
AXES: dict[Axis, int] = {"horizontal": 4, "vertical": 3}
_IN_ORDER = torch.contiguous_format


class Pixels(Layer):
    """Standardises bytes. Training goes on in bfloat16 where the device is built for it."""

    kind: Literal["pixels"] = "pixels"
    centre: float
    scale: PositiveFloat

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        last = values.movedim(2, -1).to(torch.float32, copy=True, memory_format=_IN_ORDER)
        values = last.sub_(self.centre).div_(self.scale).movedim(-1, 2)
        may_round = run.training and run.tape is None  # clipping must be exact
        return values.bfloat16() if may_round and _has_bfloat16(values.device) else values


class Mirror(Layer):
    """Mirrors every image, to find out whether that changes what it shows."""

    kind: Literal["mirror"] = "mirror"
    axis: Axis

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        return values.flip(AXES[self.axis])


class Augment(Layer):
    """In training: shifts each image, flips half of them, and blanks a square in each."""

    kind: Literal["augment"] = "augment"
    shift: NonNegativeInt = 0  # pixels, either way
    flips: tuple[Axis, ...] = ()
    blank: NonNegativeInt = 0  # the square's side

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        if not run.training:
            return values
        chances = run.draw(torch.rand, values, (len(AXES), 3)).permute(2, 3, 0, 1)[..., None]
        outside = []
        for (axis, dim), (shift, flip, blank) in zip(AXES.items(), chances, strict=True):
            side = values.shape[dim]
            places = torch.arange(side, device=values.device)
            sources = places + (shift * (2 * self.shift + 1)).long() - self.shift
            if axis in self.flips:
                sources = sources.where(flip < 0.5, side - 1 - sources)
            along = (*sources.shape[:2], 1, *(side if at == dim else 1 for at in (3, 4)))
            values = values.gather(dim, sources.clamp(0, side - 1).view(along).expand_as(values))
            outside.append(((places + 0.5 - blank * side).abs() >= self.blank / 2).view(along))
        return values * (outside[0] | outside[1]) if self.blank else values


@functools.cache
def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
