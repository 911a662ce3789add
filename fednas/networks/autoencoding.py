"""The ends and the middle of an autoencoder: what it reads, its code, and its output range."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from fednas.networks.layer import Layer, Pass, on_device
from fednas.records import Array

Loss = Literal["squared", "huber", "cross-entropy"]

_HUBER_BEND = 0.5  # standard deviations
_SURE = 1e-6  # no probability comes closer to 0 or 1


class Columns(Layer):
    """A table's numbers, then an indicator for each category less its share. A gap stays NaN."""

    kind: Literal["columns"] = "columns"
    sources: Array  # the column behind each value
    levels: Array  # the category that each indicator stands for
    shares: Array
    reach: PositiveFloat  # in standard deviations

    @property
    def numbers(self) -> int:
        return len(self.sources) - len(self.levels)

    def cells(self) -> int:
        return len(self.sources)

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        picked = values.index_select(2, on_device(self.sources, values.device))
        if len(self.levels):
            levels, shares = (on_device(one, values.device) for one in (self.levels, self.shares))
            codes = picked[:, :, self.numbers :]
            codes.copy_(((codes == levels).float() - shares).where(codes == codes, torch.nan))
        return picked.clamp_(-self.reach, self.reach)

    def restore(self, values: Tensor) -> Tensor:
        """From [rows, values] back to columns, each category as its likeliest code."""
        sources = torch.tensor(self.sources)
        table = values.new_empty(len(values), int(sources.max()) + 1)
        table[:, sources[: self.numbers]] = values[:, : self.numbers]
        chances = values[:, self.numbers :] + on_device(self.shares, values.device)
        for column in sources[self.numbers :].unique():
            table[:, column] = chances[:, sources[self.numbers :] == column].argmax(1)
        return table


class Code(Layer):
    """Marks the narrowest values, which `predict` writes out."""

    kind: Literal["code"] = "code"
    rearranges = True
    width: PositiveInt


class Output(Layer):
    """Holds each value to its range: by clipping, or by a sigmoid with slope 1 in the middle."""

    kind: Literal["output"] = "output"
    rearranges = True
    low: Array
    high: Array
    sigmoid: bool = False
    loss: Loss = "squared"  # that it is trained on

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        low, span = self._range(values)
        if not self.sigmoid:
            return values.clamp(low, low + span)
        return low.addcmul(span, ((values - low) * (4 / span) - 2).sigmoid())

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each is scaled to be like the squared error where that is small."""
        if self.loss == "squared":
            return (outputs - targets).square()
        if self.loss == "huber":
            return 2 * functional.huber_loss(outputs, targets, "none", _HUBER_BEND)
        low, span = self._range(outputs)
        stated = ((outputs - low) / span).clamp(_SURE, 1 - _SURE)
        true = ((targets - low) / span).clamp(0, 1)
        return torch.lerp((1 - stated).log(), stated.log(), true) * (span**2 / -2)

    def _range(self, like: Tensor) -> tuple[Tensor, Tensor]:
        low, high = on_device(self.low, like.device), on_device(self.high, like.device)
        return low, (high - low).clamp(min=1e-12)


class Shrink(Layer):
    """Draws a detector's reconstruction towards the centre.

    A row then also scores for lying far out, even where the network has learnt to rebuild it.
    """

    kind: Literal["shrink"] = "shrink"
    factor: float = Field(ge=0, le=1)

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        return values if run.training else values * self.factor
