"""What a strategy minimises. Single-objective strategies see only the first value."""

import math
from collections.abc import Callable, Sequence

from fednas import plugins
from fednas.spaces.space import Cost
from fednas.tasks.scores import Scores

Objective = Callable[[Scores, Cost], Sequence[float]]

DEFAULT_OBJECTIVE = "loss-macs-columns"


def loss_macs_columns(scores: Scores, cost: Cost) -> Sequence[float]:
    """Costs span magnitudes: on a plain scale, all small models would count as one."""
    return scores.loss, math.log1p(cost.macs), math.log1p(cost.columns)


def error_macs(scores: Scores, cost: Cost) -> Sequence[float]:
    score = scores.metrics.get("accuracy", scores.metrics.get("r2"))
    return math.inf if score is None else 1 - score, math.log1p(cost.macs)


def objective_named(name: str) -> Objective:
    built_in = {DEFAULT_OBJECTIVE: loss_macs_columns, "error-macs": error_macs}
    return plugins.find("objective", name, built_in)
