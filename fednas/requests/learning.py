"""Requests to train and to score networks.

Weights are [replicas, parameters], with a split for each replica, so that the folds of a
cross-validation are one computation.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from fednas.model import TrainedModel
from fednas.networks.network import Network, Weights
from fednas.records import Array, Record
from fednas.requests.part import Part, Result, Split, Sums
from fednas.rows import FOLDS, TEST
from fednas.tasks import Detect, Task
from fednas.tasks.bounded import bounded
from fednas.tasks.scores import Scores
from fednas.tasks.tally import Tally


class LocalTraining(Record):
    """What a site does in one round. With one step it simply reports its gradient."""

    batch: PositiveInt
    steps: int = Field(1, ge=1, le=10_000)
    rate: PositiveFloat = 0.1
    dropout: float = Field(0.0, ge=0, lt=1)
    input_noise: float = Field(0.0, ge=0)
    # Shifts logits by the site's own class shares, so that local steps do not drift towards them.
    correct_drift: bool = False


class Learn(Part[Result]):
    network: Network
    weights: Array
    splits: tuple[Split, ...]
    task: Task

    def reads(self) -> tuple[Split, ...]:
        return self.splits


class Train(Learn[Weights]):
    """The mean gradient along each site's local steps, averaged over sites by their rows.

    A private answer is the sum of the rows' own gradients, each no longer than `clip`. Its batch is
    the split's share, and its divisor the rows expected in that, never the rows drawn.
    """

    kind: Literal["train"] = "train"
    local: LocalTraining
    rows: PositiveInt  # roughly the federation's, to keep the sum within fixed point's range
    clip: float = Field(2.0, ge=0.01, le=100)

    def size(self) -> int:
        return self.weights.size + (0 if self.noise else len(self.weights))

    def sensitivity(self) -> float | None:
        """A later step, or a shift by the site's classes, makes one row's gradient another's."""
        return None if self.local.steps > 1 or self.local.correct_drift else self.clip

    def read(self, sums: Sums) -> Weights:
        table = sums.reshape(len(self.weights), -1).astype(np.float32)
        if self.noise:
            shares = [[split.share * len(split.folds) / FOLDS] for split in self.splits]
            return table / (self.rows * np.array(shares, np.float32))
        return np.divide(table[:, :-1], table[:, -1:].clip(min=1e-9))


class Score(Learn[Scores]):
    """The task's statistics, each replica on its own split, all added together."""

    kind: Literal["score"] = "score"
    full: bool = True

    @classmethod
    def of(cls, model: TrainedModel, split: Split) -> "Score":
        task = model.task
        if isinstance(task, Detect) and TEST in split.folds:
            task = task.model_copy(update={"labelled": task.has_labels})
        return cls(network=model.network, weights=model.weights[None], splits=(split,), task=task)

    def size(self) -> int:
        if self.noise:
            return bounded(self.task, full=self.full).size()
        return self.task.size(full=self.full)

    def sensitivity(self) -> float | None:
        """Replicas add to the same sums, so no row may be in two of them."""
        folds = [fold for split in self.splits for fold in split.folds]
        apart = len(folds) == len(set(folds))
        return bounded(self.task, full=self.full).sensitivity() if apart else None

    def statistics(self, outputs: Tensor, targets: Tensor, tally: Tally) -> Tensor:
        """What these rows add to each site's answer."""
        if self.noise:
            return bounded(self.task, full=self.full).statistics(outputs, targets, tally)
        return self.task.statistics(outputs, targets, tally, full=self.full)

    def read(self, sums: Sums) -> Scores:
        if self.noise:
            return bounded(self.task, full=self.full).scores(sums)
        return self.task.scores(sums, full=self.full)


class Deliver(Part[int]):
    """Hands each site the final model. The sum counts the sites that have it."""

    kind: Literal["deliver"] = "deliver"
    model: TrainedModel

    def size(self) -> int:
        return 1

    def sensitivity(self) -> float:
        return 0.0

    def read(self, sums: Sums) -> int:
        return round(sums[0])
