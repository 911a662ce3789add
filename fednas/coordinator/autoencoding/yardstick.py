"""PCA enters beside the trained finalists, at every code width, so that none worse is chosen."""

from collections.abc import Sequence

import numpy as np

from fednas.coordinator import choice
from fednas.coordinator.entrant import Entrant, validating
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.finish import Finish, conclude
from fednas.coordinator.fit import Fit
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Note, Rounds
from fednas.evolution.genome import Gene
from fednas.spaces.autoencoder import AutoencoderSpace
from fednas.spaces.space import Space

PCA = "pca"


def enter_pca(
    curve: dict[int, float | None],
    fit: Fit,
    federation: Federation,
    space: Space,
    plan: Plan,
) -> Rounds:
    """Fills `curve` with its score by width. At the choice's width, it is the baseline."""
    if curve:
        return
    entrants = [_pca(width, fit, space, plan) for width in space.pool.choices["code"]]
    _score(entrants, federation, space, plan)
    width = choice.choose(fit.entrants, space).genome.genes["code"]
    for entrant in entrants:
        assert entrant.scores is not None
        own = int(entrant.genome.genes["code"])
        curve[own] = entrant.scores.metrics.get(space.study.usual_metric)
        entrant.baseline = PCA if own == width else None
    yield Note(done=1)


def refit_pca(finish: Finish, entrants: Sequence[Entrant], space: Space) -> None:
    """The components of all rows are known already."""
    for entrant in entrants:
        if is_pca(entrant) and entrant.number not in finish.refitted:
            entrant.weights = space.start(space.network(entrant.genome), None)[None]
            finish.refitted.append(entrant.number)


def conclude_privately(
    finish: Finish,
    fit: Fit,
    federation: PrivateFederation,
    space: Space,
    plan: Plan,
    leader: Entrant,
) -> Rounds:
    """Fold 0 never trained. What budget it has left sets the leader against PCA."""
    federation.price = federation.ledger.left([0])
    rivals = [leader, _pca(leader.genome.genes["code"], fit, space, plan)]
    _score(rivals, federation, space, plan)
    winner = choice.eligible(rivals, space)[0]
    conclude(finish, space, plan, rivals, winner)
    yield Note(done=1, best=winner.scores)


def is_pca(entrant: Entrant) -> bool:
    """It is solved, and so never takes a step."""
    return entrant.recipe.rate == 0


def _pca(width: Gene, fit: Fit, space: Space, plan: Plan) -> Entrant:
    assert isinstance(space, AutoencoderSpace)
    genome, recipe = space.pca(width), plan.recipe.model_copy(update={"rate": 0.0})
    weights = np.stack([space.start(space.network(genome), fold) for fold in range(fit.folds)])
    entrant = Entrant(
        genome=genome, recipe=recipe, number=len(fit.entrants), baseline=PCA, weights=weights
    )
    fit.entrants.append(entrant)
    return entrant


def _score(entrants: Sequence[Entrant], federation: Federation, space: Space, plan: Plan) -> None:
    parts = [validating(one.genome, np.asarray(one.weights), space, plan) for one in entrants]
    for entrant, scores in zip(entrants, federation.sum(parts, space.features), strict=True):
        entrant.scores = scores
