"""How much work each stage gets. It follows from public sizes alone, so a seed fixes the result."""

import math
from dataclasses import dataclass

from fednas.coordinator.optimiser import Recipe
from fednas.evolution.genome import Gene
from fednas.requests.part import Split
from fednas.rows import FOLDS
from fednas.spaces.space import Cost
from fednas.study import Study

_TRAINING_CHOICES: dict[str, tuple[Gene, ...]] = {
    "rate": (0.005, 0.01, 0.02, 0.04),
    "decay": (0.0, 0.1, 0.3, 1.0, 3.0),
    "dropout": (0.0, 0.1, 0.25, 0.4),
    "input_noise": (0.0, 0.1, 0.25, 0.5, 1.0),
    "steps": (1, 4),
    "correct_drift": (False, True),
}


@dataclass(frozen=True)
class Plan:
    sites: int
    rows: int
    batch: int  # rows that a site reads in a round, for each network that it trains
    recipe: Recipe  # of the supernet, and of the first finalists
    training_choices: dict[str, tuple[Gene, ...]]
    generations: int
    population: int
    subnets: int  # trained in each generation
    search_rows: int  # that a candidate is scored on
    folds: int  # that take turns to validate a finalist
    final_rows: int  # that a finalist is scored on, in each fold
    heats: int
    heat_work: float  # as counted by `work`
    entrants: int  # in one heat, at most
    longest: int  # rounds that a finalist may train
    check_every: int
    patience: int  # checks without progress

    def validation(self, fold: int, rows: int) -> Split:
        return Split(folds=(fold,), share=min(1.0, rows * FOLDS / self.rows))

    def work(self, cost: Cost) -> float:
        """About the seconds that two cores take for one round of one replica, sums included."""
        rows = min(self.batch * self.sites, 2 * self.rows)
        traffic = self.sites * (4 + 0.9 * min(self.sites - 1, 31))
        return 5e-4 + rows * (3e-7 + cost.macs * 8e-11) + cost.parameters * (10 + traffic) * 1e-9


def plan_for_table(study: Study, rows: int, sites: int, balance: float = 1.0) -> Plan:
    small, effort = rows < 4000, study.effort
    root = math.sqrt(effort)
    recipe = Recipe(dropout=0.1, input_noise=0.25) if small else Recipe()
    fixed: dict[str, tuple[Gene, ...]] = {name: (value,) for name, value in recipe}
    glance = effort <= 0.02
    one_fold = glance or study.time or "folds" in study.without
    return Plan(
        sites=sites,
        rows=rows,
        batch=math.ceil(min(max(1024 if small else 2048, rows / 16), 16384) / sites),
        recipe=recipe,
        training_choices=fixed if "tuning" in study.without else _TRAINING_CHOICES,
        generations=study.generations or math.ceil(60 * effort),
        population=study.population or 12,
        subnets=7,
        search_rows=2000,
        folds=1 if one_fold else min(FOLDS, math.ceil(2500 * FOLDS / (rows * balance + 1))),
        final_rows=20_000,
        heats=1 if glance else max(2, round(3 * root)),
        heat_work=12.0 * root,
        entrants=max(2, round(10 * min(root, 2))),
        longest=10 * max(2, round(20 * root)),
        check_every=10,
        patience=3,
    )
