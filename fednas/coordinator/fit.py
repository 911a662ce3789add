"""The fit stage: finalists train from scratch and are cross-validated, in heats.

Shared weights rank architectures only roughly and cannot rank training choices at all. So the
search's best meet the baselines here, and each later heat breeds from the leaders so far. Last, the
best few are tried together.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from fednas.coordinator import choice
from fednas.coordinator.ensemble import assemble
from fednas.coordinator.entrant import Entrant, train_round, validating
from fednas.coordinator.federation import Federation
from fednas.coordinator.lineup import first_heat, later_heat
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.coordinator.screening import needs_screening, screen
from fednas.evolution.strategy import Candidate
from fednas.records import Record
from fednas.requests.learning import Score
from fednas.requests.part import Split
from fednas.spaces.space import Space
from fednas.tasks.scores import Scores

_PROGRESS = 0.02  # of a standard error; a smaller fall in loss is no reason to go on
_AS_GOOD = 0.2


class Fit(Record):
    entrants: list[Entrant] = Field(default_factory=list)
    heats: int = 0
    folds: int = 0
    stalled: dict[int, int] = Field(default_factory=dict)  # checks without progress, by entrant
    done: bool = False


def fit(
    state: Fit,
    federation: Federation,
    space: Space,
    plan: Plan,
    searched: Sequence[Candidate],
    deadline: Deadline,
) -> Rounds:
    note = Note()
    while not state.done:
        running = {at: one for at, one in enumerate(state.entrants) if one.optimiser}
        if not running:
            if _next_heat(state, federation, space, plan, searched, deadline):
                yield replace(note, done=(state.heats - 1) / plan.heats)
            continue
        age = next(iter(running.values())).age
        late = deadline.passed()
        checking = late or (age > 0 and age % plan.check_every == 0)
        scoring = [one.check(space, plan) for one in running.values() if checking]
        splits = tuple(map(Split.without, range(state.folds)))
        scores = train_round(list(running.values()), splits, federation, space, plan, scoring)
        if checking:
            for at, part, result in zip(running, scoring, scores, strict=True):
                gain = _record(state, at, age, part, result)
                if late or not _is_promising(state, at, gain, space, plan):
                    running[at].optimiser = running[at].gates = None
            leader = choice.choose(state.entrants, space)
            front = len(choice.trade_offs(state.entrants, space))
            note = Note(
                best=leader.scores, front=front, model=functools.partial(leader.model, space)
            )
        yield replace(note, done=(state.heats - 1 + age / plan.longest) / plan.heats)


def _next_heat(
    state: Fit,
    federation: Federation,
    space: Space,
    plan: Plan,
    searched: Sequence[Candidate],
    deadline: Deadline,
) -> bool:
    """Returns whether it took a round: to screen columns before the first, or after the last."""
    rng, before = np.random.default_rng([space.study.seed, state.heats]), federation.rounds
    work, entrants = min(plan.heat_work, deadline.left()), list[Entrant]()
    if not state.heats:
        screened = screen(federation, space, plan) if needs_screening(space, plan) else []
        state.folds, entrants = first_heat(searched, screened, space, plan, work, rng)
    elif state.heats < plan.heats and deadline.left() > 1:
        entrants = later_heat(state.entrants, state.folds, space, plan, work, rng)
    for number, entrant in enumerate(entrants, len(state.entrants)):
        entrant.number = number
        entrant.start(space, state.folds)
    state.entrants += entrants
    state.heats += 1
    state.done = not entrants
    if state.done and plan.heats > 1 and not deadline.passed():
        _try_ensemble(state.entrants, federation, space, plan)
    return federation.rounds > before


def _try_ensemble(
    entrants: list[Entrant], federation: Federation, space: Space, plan: Plan
) -> None:
    if ensemble := assemble(entrants, space):
        part = validating(ensemble.genome, np.asarray(ensemble.weights), space, plan)
        (ensemble.scores,) = federation.sum([part], space.features)
        if choice.pays(ensemble, entrants[ensemble.members[0]], space):
            entrants.append(ensemble)


def _record(state: Fit, at: int, age: int, part: Score, scores: Scores) -> float:
    """Returns how far the loss has fallen."""
    entrant = state.entrants[at]
    gain = entrant.loss - scores.loss
    state.stalled[at] = 0 if gain > _PROGRESS * scores.loss_error else state.stalled.get(at, 0) + 1
    # The linear baseline is to be the converged model, and not a lucky moment on the way there.
    slack = _AS_GOOD * scores.loss_error if entrant.baseline == "linear" else 0
    if entrant.scores is None or gain + slack > 0:
        entrant.rounds, entrant.scores, entrant.weights = age, scores, part.weights
    return gain


def _is_promising(state: Fit, at: int, gain: float, space: Space, plan: Plan) -> bool:
    entrant = state.entrants[at]
    checks_left = (plan.longest - entrant.age) / plan.check_every
    if checks_left <= 0 or state.stalled[at] >= plan.patience:
        return False
    if state.heats == 1:  # the first heat also yields the baselines and the small models
        return True
    leader = choice.eligible(state.entrants, space)[0]
    assert leader.scores is not None
    hope = entrant.loss - max(gain, 0) * checks_left + space.toll(entrant.genome)
    return hope < leader.loss + leader.scores.loss_error / 2 + space.toll(leader.genome)
