"""Detection: a row's score is its reconstruction error, and a detector is judged without labels.

The least error would choose the identity, which detects nothing. So each row is scored beside a
corrupted copy of itself, and the loss is the real row's share of the two scores.
"""

from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, field_validator
from torch import Tensor

from fednas.networks.layer import on_device
from fednas.records import Array
from fednas.rows import NO_LABEL
from fednas.tasks import curves, log_scale
from fednas.tasks.reconstruct import WORST_LOSS, Forward, Rebuilding
from fednas.tasks.scores import Scores, mean_and_error
from fednas.tasks.tally import Tally

_NOTHING = 1e-12  # two scores of 0 share evenly


class Detect(Rebuilding):
    kind: Literal["detect"] = "detect"
    decoys: Array  # [patterns, inputs]: what a corrupted copy has in place of a cell; NaN keeps it
    false_alarm: float = Field(gt=0, lt=1)
    threshold: float = WORST_LOSS
    has_labels: bool = False  # class 0 is normal, and any other an anomaly
    labelled: bool = False  # whether they are read, which is only for the test

    @field_validator("decoys")
    @classmethod
    def _is_a_matrix(cls, decoys: Array) -> Array:
        if decoys.ndim != 2:  # or a pattern would run along the rows
            raise ValueError("decoys are a row for each pattern")
        return decoys

    @property
    def groups(self) -> int:
        """Histograms: of rows without a label, and then of normal rows and of anomalies."""
        return 3 if self.labelled else 1

    def examine(self, forward: Forward, inputs: Tensor) -> Tensor:
        """For each row its score and its loss."""
        real, corrupted = (
            self.errors(forward, rows).nansum(2) + _NOTHING
            for rows in (inputs, self.corrupt(inputs))
        )
        return torch.stack([real, real / (real + corrupted)], dim=2)

    def corrupt(self, inputs: Tensor) -> Tensor:
        """A row's own bits pick its pattern, so no other row has a say, and all rivals see it."""
        cells = inputs.flatten(2).float()
        digests = cells.nan_to_num().view(torch.int32).sum(2)
        decoys = on_device(self.decoys, inputs.device)[digests % len(self.decoys)]
        return cells.where(decoys.isnan() | cells.isnan(), decoys).view(inputs.shape)

    def cells(self, scores: Tensor, labels: Tensor, bins: int) -> Tensor:
        """Each row's place in the histograms, end to end."""
        group = (labels != NO_LABEL).long() + (labels > 0) if self.labelled else 0
        return log_scale.bins_of(scores, bins) + group * bins

    def size(self, *, full: bool) -> int:
        return 3 + full * self.groups * log_scale.BINS

    def statistics(self, examined: Tensor, labels: Tensor, tally: Tally, *, full: bool) -> Tensor:
        score, loss = examined.T
        parts = [tally.sums(torch.stack([torch.ones_like(loss), loss, loss**2], dim=1))]
        if full:
            cells = self.cells(score, labels, log_scale.BINS)
            parts.append(tally.counts(cells[:, None], self.groups * log_scale.BINS))
        return torch.cat(parts, dim=1)

    def scores(self, sums: NDArray[np.float64], *, full: bool) -> Scores:
        loss, error = mean_and_error(*sums[:3])
        scores = Scores(rows=round(sums[0]), loss=loss, loss_error=error, metrics={})
        if scores.rows:
            self.interpret(scores, sums[3:])
        return scores

    def interpret(self, scores: Scores, counts: NDArray[np.float64]) -> None:
        """Fill in the metrics, from the loss and from any histograms."""
        scores.metrics = {"separation": 1 - scores.loss}
        if not len(counts):
            return
        groups = counts.reshape(self.groups, -1)
        scores.tables["row_errors"] = groups.sum(0).round(3).tolist()
        if self.threshold < WORST_LOSS:
            past = log_scale.EDGES[:-1] >= self.threshold
            scores.metrics["flagged"] = groups[:, past].sum() / groups.sum()
        if self.labelled:
            _, normal, strange = groups
            scores.metrics |= {
                "auroc": curves.auroc(normal, strange),
                "average_precision": curves.average_precision(normal, strange),
            }
            scores.tables |= {"ranked": [1], "histograms": [groups[1:].round(3).tolist()]}

    def tuned(self, scores: Scores, metric: str) -> Self:
        """With the lowest threshold that few enough of these validation rows pass."""
        if "row_errors" not in scores.tables:
            return self
        above = curves.at_or_above(np.array(scores.tables["row_errors"]))
        edge = np.count_nonzero(above > self.false_alarm * above[0])
        return self.model_copy(update={"threshold": float(log_scale.EDGES[edge])})
