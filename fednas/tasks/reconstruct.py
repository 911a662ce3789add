"""Reconstruction: a row is its own target, and the error is taken over the cells that it has."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from fednas.networks.autoencoding import Columns, Output
from fednas.networks.layer import Pass, on_device
from fednas.networks.pixels import Pixels
from fednas.records import Array, Record
from fednas.tasks import log_scale
from fednas.tasks.scores import Scores, mean_and_error
from fednas.tasks.tally import Tally

Forward = Callable[[Tensor], Tensor]

WORST_LOSS = 1e5  # of a row; more could overflow a sum
_WORST_SQUARED = 30.0  # only the standard error is affected


class Rebuilding(Record):
    """What the tasks without labels share. The mean row, as a model, has a loss of about 1."""

    reader: Columns | Pixels = Field(discriminator="kind")  # gives the values to rebuild
    outputs: PositiveInt
    emphasis: Array  # the weight of each value's error; or one for all alike
    radius: float | None = None  # training ignores a row whose loss from the centre is greater

    def wanted(self, inputs: Tensor) -> Tensor:
        return self.reader.forward(inputs, Pass({})).flatten(2)

    def losses(self, outputs: Tensor, targets: Tensor, output: Output | None = None) -> Tensor:
        """Squared errors, unless the network's `output` is trained on others."""
        gaps = targets.isnan()
        targets = targets.masked_fill(gaps, 0)
        errors = output.errors(outputs, targets) if output else (outputs - targets).square()
        emphasis = on_device(self.emphasis, errors.device)
        losses = (errors * emphasis).masked_fill(gaps, 0).sum(-1)
        if self.radius is None:
            return losses
        return losses * ((targets.square() * emphasis).sum(-1) <= self.radius)

    def errors(self, forward: Forward, inputs: Tensor) -> Tensor:
        """Each value's part in its row's loss; NaN for a gap."""
        targets = self.wanted(inputs)
        errors = (forward(inputs) - targets).square() * on_device(self.emphasis, inputs.device)
        return (
            errors.nan_to_num(WORST_LOSS).clamp(max=WORST_LOSS).where(~targets.isnan(), torch.nan)
        )


class Reconstruct(Rebuilding):
    kind: Literal["reconstruct"] = "reconstruct"
    unit: PositiveFloat = 1.0  # the mean squared error that a loss of 1 stands for

    def examine(self, forward: Forward, inputs: Tensor) -> Tensor:
        """For each row its loss, the share of cells that it has, and each column's part in both."""
        errors = self.errors(forward, inputs)
        if isinstance(self.reader, Pixels):
            loss = errors.sum(2).clamp(max=WORST_LOSS)
            return torch.stack([loss, torch.ones_like(loss)], dim=2)
        sources = on_device(self.reader.sources, errors.device)
        by_column = errors.new_zeros(inputs.shape).index_add_(2, sources, errors)
        seen, by_column = (~by_column.isnan()).float(), by_column.nan_to_num()
        loss = by_column.sum(2, keepdim=True)
        by_column *= (WORST_LOSS / loss).clamp(max=1)
        return torch.cat([loss.clamp(max=WORST_LOSS), seen.mean(2, True), by_column, seen], dim=2)

    def size(self, *, full: bool) -> int:
        return 4 + full * (log_scale.BINS + 2 * self._columns())

    def statistics(self, examined: Tensor, _: Tensor, tally: Tally, *, full: bool) -> Tensor:
        loss, seen = examined[:, 0], examined[:, 1]
        squared = loss.clamp(max=_WORST_SQUARED).square()
        parts = [tally.sums(torch.stack([torch.ones_like(loss), loss, squared, seen], dim=1))]
        if full:
            bins = log_scale.bins_of(loss)[:, None]
            parts += [tally.counts(bins, log_scale.BINS), tally.sums(examined[:, 2:])]
        return torch.cat(parts, dim=1)

    def scores(self, sums: NDArray[np.float64], *, full: bool) -> Scores:
        (rows, total, squares, seen), counts, by_column = np.split(sums, [4, 4 + log_scale.BINS])
        loss, error = mean_and_error(rows, total, squares)
        scores = Scores(rows=round(rows), loss=loss, loss_error=error, metrics={})
        if scores.rows:
            scores.metrics = self.metrics(total / seen if seen else None)
        if scores.rows and full:
            errors, cells = by_column.reshape(2, -1)
            scores.tables = {
                "unit": self.unit,
                "row_errors": counts.round().astype(int).tolist(),
                "column_errors": (errors / cells.clip(min=1) * len(cells) * self.unit).tolist(),
            }
        return scores

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        mse = None if loss is None else loss * self.unit
        return {"mse": mse, "rmse": None if mse is None else mse**0.5}

    def tuned(self, scores: Scores, metric: str) -> Self:
        return self

    def _columns(self) -> int:
        return int(self.reader.sources.max()) + 1 if isinstance(self.reader, Columns) else 0
