"""Choosing columns where there are more of them than rows.

The best few of so many would fit the very rows that picked them even if all were noise. So each
fold picks a panel of its own from its training rows, and is validated on rows that had no say.
"""

import numpy as np

from fednas.coordinator.entrant import Entrant
from fednas.coordinator.federation import Federation
from fednas.coordinator.plan import Plan
from fednas.evolution.genome import Genome
from fednas.evolution.masks import as_mask
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.spaces.space import Space
from fednas.spaces.table import TableSpace
from fednas.tasks import Classify

_PANELS, _USUAL_PANEL = (3, 8, 24, 72, 216), 24  # columns
_NOISE = 0.5  # on a linear model's inputs, it shrinks the weights as a ridge penalty would


def needs_screening(space: Space, plan: Plan) -> bool:
    if not isinstance(space, TableSpace) or "screening" in space.study.without:
        return False
    return space.cost(space.baselines()["linear"]).columns > plan.rows


def screen(federation: Federation, space: Space, plan: Plan) -> list[Entrant]:
    """One round. A linear entrant for each size of panel, over all that any fold picked."""
    assert isinstance(space, TableSpace)
    linear = space.baselines()["linear"]
    network = space.network(linear)
    # From a constant prediction, a weight's gradient is its input's covariance with the target.
    weights = np.zeros((plan.folds, network.parameters()), np.float32)
    if isinstance(space.task, Classify):
        network.tensors(weights)["head0.bias"][:] = np.log(space.task.variance())
    part = Train(
        network=network,
        weights=weights,
        splits=tuple(map(Split.without, range(plan.folds))),
        task=space.task,
        local=LocalTraining(batch=plan.rows),
        rows=plan.rows,
    )
    (gradients,) = federation.sum([part], space.features)
    ranked = np.array(linear.mask)[np.argsort(-space.pulls(linear, gradients), kind="stable")]
    recipe = plan.recipe.model_copy(update={"input_noise": _NOISE})
    entrants = (
        Entrant(
            genome=Genome(linear.genes, as_mask(np.unique(ranked[:, :size]))),
            recipe=recipe,
            panels=tuple(map(as_mask, ranked[:, :size])),
            presumed=size == _USUAL_PANEL,
        )
        for size in _PANELS
        if 2 * size < len(linear.mask)
    )
    return [one for one in entrants if space.within_limits(one.genome)]
