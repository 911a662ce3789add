"""Choosing among trained finalists, on validation rows alone."""

from collections.abc import Callable, Sequence

from fednas.coordinator.entrant import Entrant
from fednas.evolution.strategy import Candidate, front
from fednas.spaces.space import Space
from fednas.tasks.scores import Scores

# In standard errors. Two models scored on the same rows differ by far less than one.
_TOO_CLOSE_TO_TELL = 0.15
# The best of many is partly lucky, and a plain baseline has had no such help.
_LUCKY_LEAD = 0.5
_IN_CONTENTION = 1.0
_MOST_LUCK = 1.5
_LUCK_OF_A_NAT = 1.5  # for each row, as a share of the best screened model's shortfall
_WORTH_AN_ENSEMBLE = 0.01  # of the shortfall
# A metric that depends on a threshold is steered by its counterpart over all thresholds.
_RANKING = {
    "auroc": "auroc",
    "balanced_accuracy": "auroc",
    "average_precision": "average_precision",
    "f1": "average_precision",
}


def eligible(entrants: Sequence[Entrant], space: Space) -> list[Entrant]:
    """Those that are scored and within the user's limits, the best first."""
    scored = [one for one in entrants if one.scores and space.within_limits(one.genome)]
    doubted = _doubting(scored, space)
    return sorted(scored, key=lambda entrant: (doubted(entrant), entrant.loss))


def choose(entrants: Sequence[Entrant], space: Space) -> Entrant:
    """The simplest of those that cannot be told from the best; or an ensemble, as it has paid.

    A named metric that is too jumpy to steer by decides among those in contention.
    """
    ranked = eligible(entrants, space)
    if ensembles := [one for one in ranked if one.members]:
        return ensembles[0]
    doubted, metric = _doubting(ranked, space), space.study.metric
    deciding = metric if metric in ("accuracy", "log_loss") else None
    least, error = doubted(ranked[0]), _error(ranked[0], space)

    def in_reach(entrant: Entrant) -> bool:
        errors = _LUCKY_LEAD if entrant.baseline in ("linear", "pca") else _TOO_CLOSE_TO_TELL
        errors = _IN_CONTENTION if deciding or entrant.presumed else errors
        return doubted(entrant) <= least + errors * error

    def preference(entrant: Entrant) -> tuple[bool, float, int, int]:
        cost = space.cost(entrant.genome)
        merit = _scores(entrant).merit(deciding) if deciding else 0.0
        return not entrant.presumed, -merit, cost.macs, cost.columns

    return min(filter(in_reach, ranked), key=preference)


def pays(ensemble: Entrant, first: Entrant, space: Space) -> bool:
    """Whether it is worth its cost beside its first member, whose score is partly luck."""
    needed = (1 - _WORTH_AN_ENSEMBLE) * _shortfall(first, space)
    return _shortfall(ensemble, space) < needed + _TOO_CLOSE_TO_TELL * _error(first, space)


def trade_offs(entrants: Sequence[Entrant], space: Space) -> list[Entrant]:
    """The front of loss against cost and columns."""
    best: dict[object, Entrant] = {}
    for entrant in eligible(entrants, space):
        best.setdefault(entrant.genome, entrant)
    candidates = [
        Candidate.of(one.genome, (one.loss, (cost := space.cost(one.genome)).macs, cost.columns))
        for one in best.values()
    ]
    return [best[candidate.genome] for candidate in front(candidates)]


def _doubting(scored: Sequence[Entrant], space: Space) -> Callable[[Entrant], float]:
    """The shortfall, raised by the luck that choosing the columns on these rows may bring.

    On a wide table luck can take all of it, and only screened models show how much there is.
    """
    screened = min((_shortfall(one, space) for one in scored if one.panels), default=0)

    def doubted(entrant: Entrant) -> float:
        own, rows = _shortfall(entrant, space), max(_scores(entrant).rows, 1)
        nats = 0 if entrant.panels else space.freedom(entrant.genome) / rows
        luck = min(nats * own, _MOST_LUCK * _error(entrant, space))
        return own + max(luck, _LUCK_OF_A_NAT * nats * screened) + space.toll(entrant.genome)

    return doubted


def _shortfall(entrant: Entrant, space: Space) -> float:
    """What is minimised."""
    scores, ranking = _scores(entrant), _RANKING.get(space.study.metric or "")
    value = scores.metrics.get(ranking) if ranking else None
    # A little of the loss parts models that all rank perfectly.
    return scores.loss if value is None else max(1 - value, 0) + scores.loss / 100


def _error(entrant: Entrant, space: Space) -> float:
    """The shortfall's standard error, taken to be the same share of it as the loss's is."""
    scores = _scores(entrant)
    return _shortfall(entrant, space) * scores.loss_error / max(scores.loss, 1e-12)


def _scores(entrant: Entrant) -> Scores:
    assert entrant.scores is not None
    return entrant.scores
