"""Evolves cuts for loss against bytes and multiply-accumulates, and picks the finalists.

A candidate is scored as it comes from the shrinker, without training, so its score never changes.
Its loss is on validation rows, against the uncompressed model's outputs.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.proposals import Proposals, probes
from fednas.compression.shrinker import Shrinker, rounded
from fednas.compression.size import file_bytes
from fednas.coordinator.compression.schedule import Schedule
from fednas.coordinator.compression.teaching import Teaching
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.errors import UsageError
from fednas.evolution.genome import Genome
from fednas.evolution.nsga2 import Nsga2
from fednas.evolution.strategy import Candidate, loss
from fednas.model import TrainedModel
from fednas.records import Record
from fednas.requests.compression import Activity
from fednas.study import Study

_MOST_FORGOTTEN = 0.15
_LESSER = 0.25  # the exponent of the cost that counts for less
_NEAR = 0.75  # of a rung; down to here, a smaller candidate may have as much more loss
_ROWS = 400


class Evolution(Record):
    activities: dict[str, Activity] | None = None  # of the first fold's model
    scored: list[Candidate] = Field(default_factory=list)  # loss, bytes, multiply-accumulates
    generations: int = 0


def evolve(
    state: Evolution,
    model: TrainedModel,
    teaching: Teaching,
    schedule: Schedule,
    study: Study,
    deadline: Deadline,
) -> Rounds:
    """`model` has not trained on the first fold."""
    if state.activities is None:
        state.activities = teaching.survey(model, 0)
        yield Note()
    shrinker, cuts = Shrinker(model, state.activities), Cuts.of(model.network)
    known = {candidate.genome: candidate for candidate in state.scored}

    def score(genomes: Sequence[Genome]) -> Rounds:
        if fresh := [one for one in dict.fromkeys(genomes) if one not in known]:
            models = [_half_rounded(shrinker.cut(genome)) for genome in fresh]
            losses = teaching.distances(models, model, _ROWS)
            for genome, one, own in zip(fresh, models, losses, strict=True):
                known[genome] = Candidate.of(
                    genome, (own, file_bytes(one, study), inputs.macs(one))
                )
            state.scored = list(known.values())
            yield Note(state.generations / schedule.generations)

    tried = probes(cuts)
    yield from score([cuts.uniform(), cuts.uniform(bits=4), cuts.smallest(), *tried.values()])
    harms = {group: loss(known[genome]) for group, genome in tried.items()}
    pool = Proposals(cuts.choices, shrinker=shrinker, harms=harms)
    strategy = Nsga2(pool, schedule.population, np.random.default_rng(study.seed))
    for generation in range(schedule.generations):  # a resumed run replays the earlier ones
        if 0 < state.generations <= generation and deadline.passed():
            return
        genomes = strategy.ask()
        state.generations = max(state.generations, generation + 1)
        yield from score(genomes)
        strategy.tell([known[genome] for genome in genomes])


def finalists(scored: Sequence[Candidate], rungs: Sequence[float], study: Study) -> list[Genome]:
    """The best within the limits at each of a few sizes.

    What training will win back is not known yet. So the sizes form a ladder, from rounding alone
    (rung 0) down to the smallest candidate that still knows most of what the original does (1).
    """
    original, four_bits = scored[:2]
    within = [one for one in scored if _is_within(one, study)]
    if not within:
        least_bytes, least_macs = np.min([one.objectives[1:] for one in scored], axis=0)
        raise out_of_reach(study, int(least_bytes), int(least_macs))
    safest = min(within, key=loss)

    def bulk(candidate: Candidate) -> float:
        """Only pruning saves a convolution's time. A table's goes on preparing the columns."""
        _, size, macs = candidate.objectives
        return macs * size**_LESSER if study.image else size * macs**_LESSER

    bar = loss(safest) + _MOST_FORGOTTEN * loss(min(scored, key=bulk))
    lowest = min(bulk(one) for one in within if loss(one) <= bar)
    highest = max(min(bulk(four_bits), max(map(bulk, within))), lowest)
    # Where a limit binds there may be nothing within the tolerance, and then least harm is wanted.
    picks = [] if _is_within(original, study) else [safest]
    for rung in rungs[: len(rungs) - len(picks)]:
        most = highest * (lowest / highest) ** rung
        below = [one for one in within if bulk(one) <= most and one not in picks]
        merits = [loss(one) * max(bulk(one), _NEAR * most) for one in below]
        picks += [below[np.argmin(merits)]] if below else []
    return [candidate.genome for candidate in picks]


def out_of_reach(study: Study, least_bytes: int, least_macs: int) -> UsageError:
    limits = {"--max-bytes": study.max_bytes, "--max-macs": study.max_macs}
    asked = " and ".join(f"{flag} {limit}" for flag, limit in limits.items() if limit)
    return UsageError(
        f"This network cannot be compressed to {asked}: the least is {least_bytes} bytes and "
        f"{least_macs} multiply-accumulates. Raise the limit."
    )


def _half_rounded(model: TrainedModel) -> TrainedModel:
    """Training wins back far more of the harm of rounding than of pruning, so less of it counts."""
    return model.model_copy(update={"weights": (model.weights + rounded(model).weights) / 2})


def _is_within(candidate: Candidate, study: Study) -> bool:
    _, size, macs = candidate.objectives
    return size <= (study.max_bytes or size) and macs <= (study.max_macs or macs)
