"""A task's statistics under differential privacy: few and coarse, so that they survive noise.

A row adds 1 to a count, a fraction to each of a few means, and 1 to a cell of each of a few tables.
Whatever a network outputs, it can therefore move the sums only so far.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fednas.tasks import Classify, Detect, Reconstruct, Regress, Task, log_scale
from fednas.tasks.classify import LOG_ODDS_RANGE
from fednas.tasks.scores import Scores
from fednas.tasks.tally import Tally

Floats = NDArray[np.float64]

_WORST_LOG_LOSS = 6.0
_WORST_ERROR = 3.0  # in the target's standard deviations
_LARGE_ERROR = 1.25  # candidates' losses stop here: the narrower the range, the less the noise
_SCORE_BINS = 16  # over the middle half of the usual range of log-odds
_MOST_RANKED = 2  # with more classes than this, their histograms would be mostly noise
_GRID = 8
_WORST_ROW = 4.0  # times the mean row's loss as a model
_ERROR_BINS = 64


class Bounded(ABC):
    @abstractmethod
    def layout(self) -> tuple[int, list[int]]:
        """The number of fractions, and the cells in each table."""

    @abstractmethod
    def measure(self, outputs: Tensor, targets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """For each row, its fractions and its cell in each table. The first is the loss."""

    @abstractmethod
    def interpret(self, scores: Scores, means: Floats, tables: list[Floats]) -> None:
        """Fill in the metrics."""

    def size(self) -> int:
        fractions, tables = self.layout()
        return 1 + fractions + sum(tables)

    def sensitivity(self) -> float:
        fractions, tables = self.layout()
        return math.sqrt(1 + fractions + len(tables))

    def statistics(self, outputs: Tensor, targets: Tensor, tally: Tally) -> Tensor:
        fractions, cells = self.measure(outputs, targets)
        centred = 2 * torch.stack(fractions, dim=1).nan_to_num(1).clamp(0, 1) - 1
        counts = [
            tally.counts(cell.long().clamp(0, size - 1)[:, None], size)
            for cell, size in zip(cells, self.layout()[1], strict=True)
        ]
        return torch.cat([tally.sums(torch.ones(len(centred), 1)), tally.sums(centred), *counts], 1)

    def scores(self, sums: Floats) -> Scores:
        fractions, sizes = self.layout()
        (count,), centred, *tables = np.split(sums, np.cumsum([1, fractions, *sizes])[:-1])
        rows = max(round(count), 1)
        means = ((centred / rows + 1) / 2).clip(0, 1)
        scores = Scores(rows=rows, loss=means[0], loss_error=0.0, metrics={})
        self.interpret(scores, means, [_as_counts(table, rows) for table in tables])
        return scores


@dataclass(frozen=True)
class _Classes(Bounded):
    """The loss is half the Brier score, which is bounded of itself."""

    task: Classify
    full: bool

    def layout(self) -> tuple[int, list[int]]:
        histogram = [2 * _SCORE_BINS] * (self.task.outputs <= _MOST_RANKED)
        return (3, [self.task.outputs**2, *histogram]) if self.full else (2, [])

    def measure(self, outputs: Tensor, targets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        task, logits = self.task, self.task.predictions(outputs)
        probabilities, decided = logits.softmax(1), task.decide(logits)
        brier = (probabilities - task.encode(targets)).square().sum(1) / 2
        hits = (decided == targets).float()
        if not self.full:
            return [brier, hits], []
        cells = [targets * task.outputs + decided]
        if task.outputs <= _MOST_RANKED:
            (ranked,) = task.ranked
            place = probabilities[:, ranked].logit() / LOG_ODDS_RANGE + 0.5
            bins = (place * _SCORE_BINS).clamp(0, _SCORE_BINS - 1)
            cells.append(bins.long() + _SCORE_BINS * (targets == ranked))
        return [brier, hits, task.losses(logits, targets) / _WORST_LOG_LOSS], cells

    def interpret(self, scores: Scores, means: Floats, tables: list[Floats]) -> None:
        scores.metrics = {"accuracy": means[1]}
        if self.full:
            scores.metrics["log_loss"] = means[2] * _WORST_LOG_LOSS
            middle = np.reshape(tables[1:], (-1, 2, _SCORE_BINS))
            histograms = np.pad(middle, [(0, 0), (0, 0), (_SCORE_BINS // 2,) * 2])
            self.task.add_tables(scores, tables[0], histograms)


@dataclass(frozen=True)
class _Errors(Bounded):
    """Errors, and targets too, count as at most `_WORST_ERROR`."""

    task: Regress
    full: bool

    def layout(self) -> tuple[int, list[int]]:
        return (4, [_GRID**2]) if self.full else (2, [])

    def measure(self, outputs: Tensor, targets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        errors, sizes = (outputs[:, 0] - targets).abs() / _WORST_ERROR, targets / _WORST_ERROR
        if not self.full:
            return [(errors * _WORST_ERROR / _LARGE_ERROR) ** 2, errors**2], []
        cells = self.task.cells(outputs, targets, _GRID)
        return [errors**2, errors, sizes**2, (sizes + 1) / 2], [cells]

    def interpret(self, scores: Scores, means: Floats, tables: list[Floats]) -> None:
        square, variance = means[0 if self.full else 1] * _WORST_ERROR**2, 1.0
        if self.full:
            variance = (means[2] - (2 * means[3] - 1) ** 2) * _WORST_ERROR**2
            scores.tables = self.task.picture(tables[0])
        absolute = means[1] * _WORST_ERROR if self.full else None
        scores.metrics = self.task.metrics(square, absolute, variance)


@dataclass(frozen=True)
class _RowErrors(Bounded):
    """A row's loss counts as at most `_WORST_ROW`."""

    task: Reconstruct

    def layout(self) -> tuple[int, list[int]]:
        return 2, []

    def measure(self, outputs: Tensor, targets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return [outputs[:, 0] / _WORST_ROW, outputs[:, 1]], []

    def interpret(self, scores: Scores, means: Floats, tables: list[Floats]) -> None:
        scores.metrics = self.task.metrics(_WORST_ROW * means[0] / max(means[1], 0.1))


@dataclass(frozen=True)
class _Alarms(Bounded):
    task: Detect
    full: bool

    def layout(self) -> tuple[int, list[int]]:
        return 1, [self.task.groups * _ERROR_BINS] * self.full

    def measure(self, outputs: Tensor, targets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return [outputs[:, 1]], [self.task.cells(outputs[:, 0], targets, _ERROR_BINS)] * self.full

    def interpret(self, scores: Scores, means: Floats, tables: list[Floats]) -> None:
        finer = log_scale.BINS // _ERROR_BINS
        self.task.interpret(scores, np.repeat(tables, finer) / finer)


def bounded(task: Task, *, full: bool) -> Bounded:
    match task:
        case Classify():
            return _Classes(task, full)
        case Regress():
            return _Errors(task, full)
        case Reconstruct():
            return _RowErrors(task)
        case Detect():
            return _Alarms(task, full)


def _as_counts(noisy: Floats, total: int) -> Floats:
    """The nearest table with no negative cell and this total."""
    falling = np.sort(noisy)[::-1]
    shifts = (np.cumsum(falling) - total) / np.arange(1, len(noisy) + 1)
    return (noisy - shifts.max()).clip(min=0)
