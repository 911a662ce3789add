"""The layers that each make an autoencoder one of a kind. All but one act only in training.

The contractive kind holds other layers, so it stands with those that do, in `network`.
"""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from fednas.networks.autoencoding import Code
from fednas.networks.layer import Layer, Pass, on_device
from fednas.records import Array

_FIRST_LOG_VARIANCE = -3.0


class Noise(Layer):
    """Denoising: the network sees a noisy row, and is asked for the clean one."""

    kind: Literal["noise"] = "noise"
    spread: NonNegativeFloat

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        if not run.training:
            return values
        noise = run.draw(torch.randn, values, values.shape[2:])
        return values.add(noise.to(values.dtype), alpha=self.spread)


class Mask(Layer):
    """Masked: whole columns, or patches of an image, are hidden and have to be filled in."""

    kind: Literal["mask"] = "mask"
    share: float = Field(ge=0, lt=1)
    units: PositiveInt
    unit_of_value: Array

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        if not run.training:
            return values
        kept = run.draw(torch.rand, values, (self.units,)).ge_(self.share).div_(1 - self.share)
        kept = kept.index_select(2, on_device(self.unit_of_value, values.device))
        return values * kept.unflatten(2, values.shape[2:]).to(values.dtype)


class SparseCode(Code):
    """Sparse: small values of the code are zero, and large ones are paid for."""

    kind: Literal["sparse"] = "sparse"  # type: ignore[assignment]
    threshold: NonNegativeFloat
    weight: NonNegativeFloat

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        code = functional.softshrink(values, self.threshold)
        if run.training:
            run.penalty = run.penalty + self.weight * code.abs().flatten(2).mean(2)
        return code


class VariationalCode(Code):
    """Variational: it reads a mean and a log-variance for each value of the code.

    Training draws the code from those, and pays for their distance from a standard normal.
    """

    kind: Literal["variational"] = "variational"  # type: ignore[assignment]
    weight: NonNegativeFloat

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        mean, log_variance = values.unflatten(2, (self.width, 2)).unbind(3)
        if not run.training:
            return mean
        log_variance = (log_variance + _FIRST_LOG_VARIANCE).clamp(-20, 5)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1) / 2
        run.penalty = run.penalty + self.weight * divergence.flatten(2).sum(2)
        return mean + (log_variance / 2).exp() * run.draw(torch.randn, mean, mean.shape[2:])
