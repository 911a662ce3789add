"""How much work compression gets: a fixed share of the run's."""

import math
from dataclasses import dataclass
from typing import Self

from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import Plan
from fednas.rows import FOLDS
from fednas.study import Study

_POPULATION = 10
_MOST_NOISE = 0.7
_PACE = 0.4  # of the rate that the teacher was trained at


@dataclass(frozen=True)
class Schedule:
    generations: int
    population: int
    rungs: tuple[float, ...]  # one for each finalist, from the lightest cut to the deepest
    trial: int  # rounds that each of the finalists trains
    recovery: int  # rounds that the choice trains, after the refit
    rows: int  # that each fold's finalists are judged on

    @classmethod
    def of(cls, study: Study, plan: Plan) -> Self:
        """A table's `longest` is that of one heat; for images it is the whole run's."""
        trial, recovery = (0.13, 0.12) if study.image else (0.3, 0.15)
        root = math.sqrt(study.effort)
        return cls(
            generations=math.ceil(8 * root),
            population=max(3, round(_POPULATION * min(root, 2))),
            rungs=(0.3, 0.5, 0.7) if study.image else (0.1, 0.2, 0.3, 0.45, 0.65, 0.9),
            trial=math.ceil(trial * plan.longest),
            recovery=math.ceil(recovery * plan.longest),
            rows=plan.final_rows * (3 if study.image else 1),
        )

    @property
    def rounds(self) -> int:
        """At most: with a survey of each fold, the probes, one check, and a second test."""
        return self.generations + self.trial + self.recovery + FOLDS + 3


def gentler(recipe: Recipe, done: float) -> Recipe:
    """For a student that starts near its teacher, and has no units to spare for dropout.

    On few rows a teacher only repeats the targets. More noise makes it teach what lies around them.
    """
    noise = max(recipe.input_noise, min(2 * recipe.input_noise, _MOST_NOISE))
    return Recipe(rate=recipe.rate * _PACE * (1 - done), decay=recipe.decay, input_noise=noise)
