"""The first layer of a network for tables: it picks and encodes columns of the prepared table."""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from fednas.features.table import MISSING
from fednas.networks.layer import Layer, Pass, Shapes, Weighted, on_device
from fednas.records import Array


class Embedding(Weighted):
    source: NonNegativeInt
    levels: PositiveInt  # the categories, and one each for missing and unseen
    width: PositiveInt

    @property
    def name(self) -> str:
        return f"embedding{self.source}.weight"

    def shapes(self) -> Shapes:
        return {self.name: (self.levels, self.width)}

    def apply(self, values: Tensor, *weights: Tensor) -> Tensor:
        # An index out of range would be an error that only some rows cause.
        level = (values.long() - MISSING).clamp_(0, self.levels - 1)
        return weights[0].gather(1, level.expand(-1, -1, self.width))

    def row_squares(self, values: Tensor, gradient: Tensor) -> Tensor:
        return gradient.norm(dim=2) ** 2


class Encode(Layer):
    """Ramps, then indicators, then embeddings.

    A ramp is `clip(value * gain + offset, low, high)`. A standardised number, a flag and a
    piecewise-linear bin are all ramps, so together they cost a few vectorised operations.
    """

    kind: Literal["encode"] = "encode"
    ramp_sources: Array
    ramps: Array  # [4, ramps]: gain, offset, low, high
    level_sources: Array
    levels: Array  # the category that each indicator stands for
    embeddings: tuple[Embedding, ...] = ()

    @property
    def width(self) -> int:
        return len(self.ramp_sources) + len(self.levels) + sum(e.width for e in self.embeddings)

    def shapes(self) -> Shapes:
        return {name: shape for one in self.embeddings for name, shape in one.shapes().items()}

    def cells(self) -> int:
        return self.width

    def paces(self) -> dict[str, float]:
        return dict.fromkeys(self.shapes(), 1.0)

    def fixed(self, values: Tensor) -> Tensor:
        """The part that has no weights: ramps, indicators, and the codes to embed."""

        def pick(sources: Array | list[int]) -> Tensor:
            index = on_device(sources, values.device).long()
            return values.gather(2, index.expand(*values.shape[:2], -1))

        gain, offset, low, high = on_device(self.ramps, values.device)
        blocks = [pick(self.ramp_sources).mul_(gain).add_(offset).clamp_(low, high)]
        if len(self.levels):
            levels = on_device(self.levels, values.device)
            blocks.append(pick(self.level_sources).eq_(levels))
        if self.embeddings:
            blocks.append(pick([one.source for one in self.embeddings]))
        return torch.cat(blocks, dim=2) if len(blocks) > 1 else blocks[0]

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        values = self.fixed(values)
        if self.embeddings:
            plain = values.shape[2] - len(self.embeddings)
            codes = zip(self.embeddings, values[:, :, plain:].split(1, dim=2), strict=True)
            embedded = [embedding.forward(code, run) for embedding, code in codes]
            values = torch.cat([values[:, :, :plain], *embedded], dim=2)
        return run.noised(values, self._spreads()) if run.input_noise else values

    def _spreads(self) -> Array:
        """The indicator of one category in many hardly varies, and full noise would drown it."""
        spreads, first = np.ones(self.width, np.float32), len(self.ramp_sources)
        _, owners, counts = np.unique(self.level_sources, return_inverse=True, return_counts=True)
        spreads[first : first + len(owners)] = counts[owners] ** -0.5
        return spreads
