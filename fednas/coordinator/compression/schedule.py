"""How much work compression gets: a fixed share of the run's."""

import math
from dataclasses import dataclass
from typing import Self

from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import Plan
from fednas.rows import FOLDS
from fednas.study import Study

_GENERATIONS, _POPULATION = 8, 10
_MOST_NOISE = 0.7
_PACE = 0.4  # of the rate that the teacher was trained at


@dataclass(frozen=True)
class Schedule:
    generations: int
    population: int
    rungs: tuple[float, ...]  # one for each finalist, from the lightest cut to the deepest
    trial: int  # rounds that each of the finalists trains
    rows: int  # that each fold's finalists are judged on
    recovery: int  # rounds that the choice trains, after the refit
    settling: float  # its rate, over a trial's

    @classmethod
    def of(cls, study: Study, plan: Plan) -> Self:
        """A table's `longest` is that of one heat; for images it is the whole run's."""
        root = math.sqrt(study.effort)
        evolving = math.ceil(_GENERATIONS * root), max(3, round(_POPULATION * min(root, 2)))
        if study.image:
            rounds = math.ceil(0.12 * plan.longest)
            return cls(*evolving, (0.3, 0.42, 0.54), rounds, 3 * plan.final_rows, rounds, 0.5)
        rounds = math.ceil(0.3 * plan.longest)
        return cls(*evolving, (0, 0.2, 0.3, 0.4, 0.6, 0.9), rounds, plan.final_rows, rounds, 1)

    @property
    def rounds(self) -> int:
        """At most: with a survey of each fold, the probes, one check, and a second test."""
        return self.generations + self.trial + self.recovery + FOLDS + 3


def gentler(recipe: Recipe, share: float) -> Recipe:
    """For a student that starts near its teacher, and has no units to spare for dropout.

    On few rows a teacher only repeats the targets. More noise makes it teach what lies around them.
    """
    noise = max(recipe.input_noise, min(2 * recipe.input_noise, _MOST_NOISE))
    return Recipe(rate=recipe.rate * _PACE * share, decay=recipe.decay, input_noise=noise)
