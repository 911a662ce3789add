"""The rounds that compression is made of: to survey a model, to teach students, to score them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fednas.compression.shrinker import rounded
from fednas.coordinator.compression.schedule import gentler
from fednas.coordinator.federation import Federation
from fednas.coordinator.optimiser import Adam, Recipe
from fednas.coordinator.plan import Plan
from fednas.model import TrainedModel
from fednas.records import Record
from fednas.requests.compression import Activity, Distil, Mimic, Survey
from fednas.requests.learning import Score
from fednas.requests.part import Split, Sums
from fednas.rows import FOLDS
from fednas.tasks.scores import Scores

_SURVEYED_ROWS, _SURVEYED_IMAGES = 8000, 1000


class Student(Record):
    """Sites see its rounded weights, and their gradient moves the unrounded ones behind those."""

    cut: TrainedModel  # as it began
    fold: int | None  # that it never trains on
    optimiser: Adam

    @classmethod
    def of(cls, cut: TrainedModel, fold: int | None) -> Self:
        return cls(cut=cut, fold=fold, optimiser=Adam.start(cut.weights[None]))

    def on_all_rows(self) -> Self:
        return type(self)(cut=self.cut, fold=None, optimiser=Adam.start(self.optimiser.weights))

    def model(self) -> TrainedModel:
        return rounded(self.cut, self.optimiser.weights[0])


class _Unread(Score):
    def read(self, sums: Sums) -> Sums:  # type: ignore[override]
        return sums


@dataclass(frozen=True)
class Teaching:
    """Each method is one round."""

    federation: Federation
    plan: Plan

    def survey(self, model: TrainedModel, fold: int | None) -> dict[str, Activity]:
        folds, wanted = _without(fold).folds, _SURVEYED_ROWS if model.features else _SURVEYED_IMAGES
        share = min(1.0, wanted * FOLDS / len(folds) / self.plan.rows)
        part = Survey(
            network=model.network,
            weights=model.weights[None],
            splits=(Split(folds=folds, share=share),),
            task=model.task,
            rows=min(wanted, self.plan.rows),
        )
        return self.federation.sum([part], model.features)[0]

    def teach(
        self, pairs: Sequence[tuple[Student, TrainedModel]], recipe: Recipe, share: float
    ) -> None:
        """Each student has a teacher. The step takes this share of a student's full rate."""
        recipe = gentler(recipe, share)
        parts = [
            Distil(
                network=student.cut.network,
                weights=student.model().weights[None],
                splits=(_without(student.fold),),
                task=teacher.task,
                local=recipe.local(self.plan.batch),
                rows=self.plan.rows,
                teacher=teacher.network,
                teacher_weights=teacher.weights,
            )
            for student, teacher in pairs
        ]
        gradients = self.federation.sum(parts, pairs[0][1].features)
        for (student, _), gradient in zip(pairs, gradients, strict=True):
            student.optimiser.step(gradient, student.cut.network, recipe)

    def distances(
        self, models: Sequence[TrainedModel], teacher: TrainedModel, rows: int
    ) -> list[float]:
        """Each model's loss against the teacher's outputs, on rows of the first fold."""
        parts = [
            Mimic(
                network=model.network,
                weights=model.weights[None],
                splits=(self.plan.validation(0, rows),),
                task=teacher.task,
                teacher=teacher.network,
                teacher_weights=teacher.weights,
            )
            for model in models
        ]
        return [scores.loss for scores in self.federation.sum(parts, teacher.features)]

    def score(self, groups: Sequence[Sequence[TrainedModel]], rows: int) -> list[Scores]:
        """A group has a model for each fold from the first, and their scores are added."""
        parts = [
            _Unread.of(model, self.plan.validation(fold, rows))
            for group in groups
            for fold, model in enumerate(group)
        ]
        first = groups[0][0]
        answers: Iterator[Any] = iter(self.federation.sum(parts, first.features))
        totals = (np.sum([next(answers) for _ in group], axis=0) for group in groups)
        return [first.task.scores(total, full=True) for total in totals]


def _without(fold: int | None) -> Split:
    return Split() if fold is None else Split.without(fold)
