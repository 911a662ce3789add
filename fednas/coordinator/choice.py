"""Choosing among trained finalists, on validation rows alone."""

from collections.abc import Sequence

from fednas.coordinator.entrant import Entrant
from fednas.evolution.strategy import Candidate, front
from fednas.spaces.space import Space
from fednas.tasks.scores import Scores

# In standard errors. Two models scored on the same rows differ by far less than one.
_TOO_CLOSE_TO_TELL = 0.15
# The best of many is partly lucky, and the linear baseline has had no such help.
_LUCKY_LEAD = 0.5
_IN_CONTENTION = 1.0
_MOST_LUCK = 1.5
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
    return sorted(scored, key=lambda entrant: (_shortfall(entrant, space), entrant.loss))


def choose(entrants: Sequence[Entrant], space: Space) -> Entrant:
    """The simplest of those that cannot be told from the best.

    A named metric that is too jumpy to steer by decides among those in contention.
    """
    ranked = eligible(entrants, space)
    best, metric = ranked[0].scores, space.study.metric
    assert best is not None
    deciding = metric if metric in ("accuracy", "log_loss") else None
    least = _shortfall(ranked[0], space)
    error = (least - space.toll(ranked[0].genome)) * _relative_error(best)
    # With more ways to pick columns than rows can tell apart, a lead means little.
    overfitted = any(space.freedom(one.genome) > best.rows for one in ranked)

    def in_reach(entrant: Entrant) -> bool:
        errors = _LUCKY_LEAD if entrant.baseline in ("linear", "pca") else _TOO_CLOSE_TO_TELL
        errors = _IN_CONTENTION if deciding or overfitted else errors
        return _shortfall(entrant, space) <= least + errors * error

    def preference(entrant: Entrant) -> tuple[float, int, int]:
        cost = space.cost(entrant.genome)
        merit = entrant.scores.merit(deciding) if deciding and entrant.scores else 0.0
        return -merit, cost.macs, cost.columns

    return min(filter(in_reach, ranked), key=preference)


def _shortfall(entrant: Entrant, space: Space) -> float:
    """What is minimised, raised by the luck that choosing the columns on these rows may bring."""
    scores, ranking = entrant.scores, _RANKING.get(space.study.metric or "")
    assert scores is not None
    value = scores.metrics.get(ranking) if ranking else None
    # A little of the loss parts models that all rank perfectly.
    shortfall = scores.loss if value is None else max(1 - value, 0) + scores.loss / 100
    luck = space.freedom(entrant.genome) / max(scores.rows, 1)
    handicap = min(luck, _MOST_LUCK * _relative_error(scores))
    return shortfall * (1 + handicap) + space.toll(entrant.genome)


def _relative_error(scores: Scores) -> float:
    return scores.loss_error / max(scores.loss, 1e-12)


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
