"""The last stages, with every choice made: refit on all rows but the test's, then test once."""

import numpy as np
from pydantic import Field

from fednas.coordinator import choice
from fednas.coordinator.compression.account import round_privately
from fednas.coordinator.ensemble import joined_weights
from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.outcome import Finalist, Outcome
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.model import TrainedModel
from fednas.records import Record
from fednas.requests.learning import Deliver, Score
from fednas.requests.part import Split
from fednas.rows import TEST
from fednas.spaces.space import Space


class Finish(Record):
    started: bool = False
    refitted: list[int] = Field(default_factory=list)  # entrants' numbers
    outcome: Outcome | None = None
    delivered: bool = False


def refit(
    state: Finish,
    federation: Federation,
    space: Space,
    plan: Plan,
    entrants: list[Entrant],
    deadline: Deadline,
) -> Rounds:
    """Train the front and the baselines again, each for the rounds that served it best."""
    winner = choice.choose(entrants, space)
    front, baselines = _kept(entrants, winner, space)
    members = [entrants[number] for number in winner.members]
    wanted = [*front, *baselines.values(), *members]
    kept = {one.number: one for one in wanted if one.rounds and not one.members}
    if not state.started:
        for at, entrant in kept.items():
            if entrant.panels and not entrant.genome.genes["depth"]:
                # The folds' mean gives a column that only one of them picked little weight.
                entrant.weights = np.asarray(entrant.weights).mean(axis=0, keepdims=True)
                state.refitted.append(at)
            else:
                entrant.start(space, 1, refit=True)
        state.started = True
    longest = max((one.rounds for one in kept.values()), default=1)
    while (running := {at: one for at, one in kept.items() if one.optimiser}) and deadline.left():
        train_round(list(running.values()), (Split(),), federation, space, plan)
        age = next(iter(running.values())).age
        for at, entrant in running.items():
            if entrant.optimiser and age >= entrant.rounds:
                entrant.weights, entrant.optimiser = entrant.optimiser.average.copy(), None
                state.refitted.append(at)
        yield Note(age / longest, winner.scores, len(front), lambda: winner.model(space))
    if members and set(winner.members) <= set(state.refitted):
        winner.weights = joined_weights(members, space)
        state.refitted.append(winner.number)
    conclude(state, space, plan, entrants, winner)


def conclude(
    state: Finish, space: Space, plan: Plan, entrants: list[Entrant], winner: Entrant
) -> None:
    front, baselines = _kept(entrants, winner, space)

    def finalist(entrant: Entrant) -> Finalist:
        assert entrant.scores is not None
        return Finalist(
            model=entrant.model(space),
            description=space.describe(entrant.genome),
            inputs=space.inputs(entrant.genome),
            macs=space.cost(entrant.genome).macs,
            recipe=entrant.recipe,
            rounds=entrant.rounds,
            batch=plan.batch,
            validation=entrant.scores,
            refitted=entrant.number in state.refitted,
        )

    state.outcome = Outcome(
        front=list(map(finalist, front)),
        chosen=[one is winner for one in front].index(True),
        baselines={name: finalist(one) for name, one in baselines.items()},
    )
    if space.study.epsilon is not None:
        round_privately(state.outcome, space.study)


def test(state: Finish, federation: Federation, test_rows: int) -> Rounds:
    """Score the choice and its rivals on the test rows, and hand the choice to the sites."""
    outcome = state.outcome
    assert outcome is not None
    winner = outcome.winner.model
    finalists = [outcome.winner, *outcome.baselines.values()]
    if outcome.uncompressed is not outcome.winner and not isinstance(federation, PrivateFederation):
        finalists.append(outcome.uncompressed)
    while test_rows and (waiting := [one for one in finalists if one.test is None]):
        # A round prepares rows in one way, and compression may have rounded that.
        first = waiting[0].model
        alike = [one for one in waiting if _preparation(one.model) == _preparation(first)]
        parts = [Score.of(one.model, Split(folds=(TEST,))) for one in alike]
        for finalist, scores in zip(alike, federation.sum(parts, first.features), strict=True):
            finalist.test = scores
        yield Note(done=0.5)
    if not state.delivered:
        federation.sum([Deliver(model=winner)], winner.features)
        state.delivered = True
        yield Note(done=1)


def _preparation(model: TrainedModel) -> bytes:
    return model.features.to_bytes() if model.features else b""


def _kept(
    entrants: list[Entrant], winner: Entrant, space: Space
) -> tuple[list[Entrant], dict[str, Entrant]]:
    front = choice.trade_offs(entrants, space)
    front += [winner] * all(one is not winner for one in front)
    baselines = {one.baseline: one for one in entrants if one.baseline}
    return front, baselines
