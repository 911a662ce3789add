"""Regression: squared error on the standardised target."""

import math
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from fednas.records import Record
from fednas.tasks.scores import Scores, mean_and_error
from fednas.tasks.tally import Tally

_WORST_ERROR = 1e3  # in the target's standard deviations; beyond it a square could overflow a sum
_SQUARES_UNIT = 1024.0  # squares are summed in this unit, to stay within fixed point
_GRID = 32


class Regress(Record):
    kind: Literal["regress"] = "regress"
    centre: float
    scale: float = Field(gt=0)
    span: tuple[float, float] = (-3.0, 3.0)  # where most standardised targets lie, for pictures

    @property
    def outputs(self) -> int:
        return 1

    @property
    def balance(self) -> float:
        return 1.0

    def prepare(self, targets: Tensor) -> Tensor:
        return ((targets - self.centre) / self.scale).clamp(-_WORST_ERROR, _WORST_ERROR).float()

    def encode(self, targets: Tensor) -> Tensor:
        return targets[:, None]

    def variance(self) -> NDArray[np.float64]:
        return np.ones(1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[..., 0] - targets) ** 2

    def predictions(self, outputs: Tensor) -> Tensor:
        """In the target's units."""
        return outputs[:, 0].double() * self.scale + self.centre

    def size(self, *, full: bool) -> int:
        return 6 + full * _GRID**2

    def statistics(self, outputs: Tensor, targets: Tensor, tally: Tally, *, full: bool) -> Tensor:
        errors = (outputs[:, 0] - targets).abs().clamp(max=_WORST_ERROR)
        plain = torch.stack([torch.ones_like(errors), errors, targets], dim=1)
        squared = torch.stack([errors, errors.clamp(max=30) ** 2, targets], dim=1) ** 2
        parts = [tally.sums(plain), tally.sums(squared) / _SQUARES_UNIT]
        if full:
            parts.append(tally.counts(self.cells(outputs, targets, _GRID)[:, None], _GRID**2))
        return torch.cat(parts, dim=1)

    def scores(self, sums: NDArray[np.float64], *, full: bool) -> Scores:
        rows, absolute, targets = sums[:3]
        squares, fourths, target_squares = sums[3:6] * _SQUARES_UNIT
        loss, error = mean_and_error(rows, squares, fourths)
        scores = Scores(rows=round(rows), loss=loss, loss_error=error, metrics={})
        if scores.rows:
            variance = target_squares / rows - (targets / rows) ** 2
            scores.metrics = self.metrics(loss, absolute / rows, variance)
            if full:
                scores.tables = self.picture(sums[6:])
        return scores

    def metrics(
        self, square: float, absolute: float | None, variance: float
    ) -> dict[str, float | None]:
        """From the standardised target's mean squared and absolute errors, and its variance."""
        return {
            "r2": 1 - square / variance if variance > 1e-6 else None,
            "mse": square * self.scale**2,
            "rmse": square**0.5 * self.scale,
            "mae": None if absolute is None else absolute * self.scale,
        }

    def cells(self, outputs: Tensor, targets: Tensor, side: int) -> Tensor:
        """Each row's place in a square grid of true against predicted values."""
        low, high = self.span
        place = (torch.stack([targets, outputs[:, 0]]) - low) / (high - low)
        true, predicted = (place * side).clamp(0, side - 1).long()
        return true * side + predicted

    def picture(self, counts: NDArray[np.float64]) -> dict[str, Any]:
        return {
            "span": [end * self.scale + self.centre for end in self.span],
            "grid": counts.reshape(math.isqrt(len(counts)), -1).round().astype(int).tolist(),
        }

    def tuned(self, scores: Scores, metric: str) -> Self:
        return self
