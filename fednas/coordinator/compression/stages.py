"""The two stages of compression, which stand either side of the refit.

Cuts are tried on models that each left out a fold. The first fold's winner then trains on, on all
rows but the test's, and learns from the refitted model.
"""

from dataclasses import replace

from pydantic import Field

from fednas.compression import inputs
from fednas.compression.size import fits
from fednas.coordinator import choice
from fednas.coordinator.compression.account import adopt, reason_to_skip, round_without_rows
from fednas.coordinator.compression.evolve import Evolution, evolve, finalists
from fednas.coordinator.compression.schedule import Schedule
from fednas.coordinator.compression.teaching import Student, Teaching
from fednas.coordinator.compression.trials import Trials, best
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.federation import Federation
from fednas.coordinator.finish import Finish
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.outcome import Account
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds, Stint
from fednas.model import TrainedModel
from fednas.records import Array, Record
from fednas.spaces.space import Space
from fednas.tasks import Detect

_EVOLVING = 0.3  # of the first stage's time
_SECONDS_NEEDED = 2.0


class Source(Record):
    """The chosen network before its refit. Every run keeps it, for `fednas compress`."""

    model: TrainedModel
    replicas: Array  # [folds, parameters]
    recipe: Recipe

    def teachers(self) -> list[TrainedModel]:
        model = inputs.with_rounded_preparation(self.model)
        return [model.model_copy(update={"weights": weights}) for weights in self.replicas]


class Compression(Record):
    source: Source | None = None
    evolution: Evolution = Field(default_factory=Evolution)
    trials: Trials | None = None
    account: Account | None = None  # once the choice is made
    student: Student | None = None
    recovery: Stint = Field(default_factory=Stint)


class Compressor:
    def __init__(self, state: Compression, federation: Federation, space: Space, plan: Plan):
        self._state, self._space, self._study = state, space, space.study
        self._teaching, self._schedule = Teaching(federation, plan), Schedule.of(space.study, plan)

    def sparing(self, deadline: Deadline, share: float) -> Deadline:
        """For an earlier stage: only this share of the time, while compression will need some."""
        is_ahead = self._state.student if self._state.account else self._study.compress
        return deadline.share(share) if is_ahead else deadline

    def choose(self, entrants: list[Entrant], deadline: Deadline) -> Rounds:
        state, study = self._state, self._study
        if state.source is None:
            winner = choice.choose(entrants, self._space)
            assert winner.weights is not None
            model = winner.model(self._space)
            state.source = Source(model=model, replicas=winner.weights, recipe=winner.recipe)
        if state.account:
            return
        if reason := reason_to_skip(state.source.model, study):
            state.account = Account(reason=reason)
        elif not state.evolution.scored and deadline.left() < _SECONDS_NEEDED:
            state.account = Account(reason="time")
        else:
            yield from self._contest(state.source, deadline)

    def recover(self, finish: Finish, deadline: Deadline) -> Rounds:
        state, outcome = self._state, finish.outcome
        assert outcome is not None and state.account is not None
        if outcome.compression:
            return
        if state.student is None:
            round_without_rows(outcome, state.account, self._study)
            return
        pair = state.student, inputs.with_rounded_preparation(outcome.winner.model)
        # A detector's threshold holds only for the weights that it was set on.
        if not (deadline.passed() or isinstance(self._space.task, Detect)):
            for before in state.recovery.turns(self._schedule.recovery, deadline):
                share = self._schedule.settling * (1 - before)
                self._teaching.teach([pair], outcome.winner.recipe, share)
                yield Note(state.recovery.done)
        adopt(outcome, state.account, state.student.model(), self._study)
        state.student = None

    def _contest(self, source: Source, deadline: Deadline) -> Rounds:
        state, study, teaching = self._state, self._study, self._teaching
        teachers, evolution = source.teachers(), state.evolution
        if state.trials is None:
            share = deadline.share(_EVOLVING)
            for note in evolve(evolution, teachers[0], teaching, self._schedule, study, share):
                yield replace(note, done=_EVOLVING * note.done)
            assert evolution.activities is not None
            genomes = finalists(evolution.scored, self._schedule.rungs, study)
            state.trials = Trials(genomes=genomes)
            state.trials.enter(teachers[0], evolution.activities)
            evolution.activities = None
        rounds = self._schedule.trial
        for note in state.trials.train(teachers, teaching, source.recipe, rounds, deadline):
            yield replace(note, done=_EVOLVING + (1 - _EVOLVING) * note.done)
        original, trials = state.trials.check(teachers, teaching, self._schedule.rows, study)
        chosen = best(trials, forced=not fits(source.model, study))
        state.account = Account(reason="tried", before=original, trials=trials, chosen=chosen)
        if chosen is not None and (student := state.trials.student(chosen)):
            state.student = student.on_all_rows()
        state.trials = None
        yield Note(done=1)
