"""How the budget is divided, and how much search the noise allows. Prices are shares of it."""

import math
from dataclasses import dataclass
from typing import Self

from fednas.coordinator.optimiser import Recipe
from fednas.privacy.budget import Budget
from fednas.spaces.space import Cost
from fednas.study import Study

CENSUS = 0.02
MOST_FOR_PROFILE = 0.4
SHARP, ROUGH = 150, 50  # a histogram's rows over the noise on one bin

_MOST_FOR_A_PASS, _LEAST_FOR_A_PASS = 0.1, 0.001
_SIGNAL_FOR_A_CANDIDATE = 700  # with less, scores could not tell candidates apart
_SIGNAL_FOR_BREEDING = 10_000
_HOPELESS, _POOR = 25, 100  # signal over the root of the number of columns
_ROWS_A_STEP, _MACS_A_STEP, _FEWEST_ROWS_A_STEP = 8192, 4e8, 1024


@dataclass(frozen=True)
class Allotment:
    study: Study
    budget: Budget
    rows: int  # outside the test; people, if rows are grouped
    sites: int

    @classmethod
    def of(cls, study: Study, rows: int, sites: int) -> Self:
        budget = study.budget()
        assert budget is not None
        return cls(study, budget, rows, sites)

    @property
    def signal(self) -> float:
        """The rows over the noise on their count, were the whole budget spent on that."""
        return self.rows / (self.budget.noise(1.0) * math.sqrt(self.sites))

    @property
    def population(self) -> int:
        if self.study.strategy:  # which may ask for twice its own
            return 2 * (self.study.population or 2)
        return self.study.population or min(max(int(self.signal / _SIGNAL_FOR_A_CANDIDATE), 1), 4)

    @property
    def generations(self) -> int:
        usual = 3 if self.study.strategy else 1 + (self.signal > _SIGNAL_FOR_BREEDING)
        return self.study.generations or usual

    @property
    def search(self) -> float:
        """Four folds pay this to train candidates, and the fifth as much to score them."""
        return 0.3 if self.population * self.generations > 1 else 0.1

    @property
    def search_steps(self) -> int:
        return math.ceil(40 * math.sqrt(self.study.effort))

    @property
    def fit_steps(self) -> int:
        return math.ceil(min(max(2 * math.sqrt(self.signal), 50), 400) * self.study.effort**0.5)

    def histograms(self, columns: int, sharpness: float) -> float:
        """The price of histograms of this sharpness, or the most that they may have."""
        wanted = columns * (sharpness / self.signal) ** 2
        return min(max(wanted, _LEAST_FOR_A_PASS), _MOST_FOR_A_PASS)

    def clarity(self, cost: Cost) -> float:
        """Noise falls on every weight, so a network's share of the signal falls with its size."""
        return self.signal / math.sqrt(cost.parameters)

    def rate(self, cost: Cost) -> float:
        """Sampling only saves time: the more rows in a step, the better for the same price."""
        rows = min(max(_MACS_A_STEP / cost.macs, _FEWEST_ROWS_A_STEP), _ROWS_A_STEP)
        return min(1.0, float(f"{rows / self.rows:.2g}"))

    def recipe(self, usual: Recipe, cost: Cost) -> Recipe:
        """Noise regularises enough, and calls for shorter steps."""
        pace = min(max(50 / math.sqrt(cost.parameters), 0.75), 4, math.sqrt(self.clarity(cost)) / 7)
        plain = {"decay": 0, "dropout": 0, "input_noise": 0, "steps": 1, "correct_drift": False}
        return usual.model_copy(update=plain | {"rate": round(usual.rate * pace, 5)})

    def warning(self) -> str | None:
        per_column = self.signal / math.sqrt(max(len(self.study.columns), 1))
        if per_column >= _POOR:
            return None
        outlook = "anything" if per_column < _HOPELESS else "more than a rough linear model"
        rows = float(f"{self.rows * _POOR / per_column:.2g}")
        return (
            f"The sites are too small to learn {outlook} at epsilon {self.budget.epsilon:g}, and "
            f"scores will be unreliable. A fair model takes about {rows:,.0f} rows in all, or a "
            "larger epsilon, fewer sites or fewer columns."
        )

    def describe(self) -> list[str]:
        """The split, as far as it can be told before the run."""
        numbers = sum(column.kind != "category" for column in self.study.columns)
        numbers += not self.study.classes
        passes = [SHARP, SHARP, ROUGH] if numbers else []
        profile = CENSUS + sum(self.histograms(numbers, sharpness) for sharpness in passes)
        profile += self.histograms(2 * len(self.study.columns), ROUGH)
        candidates = self.population * self.generations
        return [
            f"Privacy budget (epsilon {self.budget.epsilon:g}, delta {self.budget.delta:g}):",
            f"  profile {profile:4.0%}  row counts, and where each column's values lie",
            f"  search  {self.search:4.0%}  candidates ({candidates} at most) train for "
            f"{self.search_steps} steps, and are scored once",
            f"  fit     {1 - profile - self.search:4.0%}  {self.fit_steps} more steps for the best",
            f"  test    {1 - CENSUS:4.0%}  of the test rows' own budget",
            *filter(None, [self.warning()]),
        ]
