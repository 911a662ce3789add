"""The training of image networks: one set of weights, handed on from the supernet to the end.

Sites take one step a round, so the coordinator sees the pooled gradient however skewed they are.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fednas.coordinator import choice
from fednas.coordinator.entrant import Entrant, train_round, training
from fednas.coordinator.federation import Federation
from fednas.coordinator.finish import Finish, conclude
from fednas.coordinator.fit import Fit
from fednas.coordinator.images.flips import harmless_flips
from fednas.coordinator.optimiser import Adam
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds, Stint
from fednas.coordinator.search import Search, search
from fednas.coordinator.subnets import Overlap
from fednas.evolution.genome import Genome
from fednas.evolution.strategy import front
from fednas.records import Record
from fednas.requests.part import Split
from fednas.spaces.image import ImageSpace
from fednas.spaces.space import Space

# Shares of the run. A round of the heat trains several networks, which cost about three.
WARM_UP, GENERATIONS, HEAT, LONG, REFIT = 0.1, 0.06, 0.12, 0.47, 0.25
HEAT_COST = 3
BESIDE_COMPRESSION = 0.72  # of a time limit, for all other stages
_FAVOURITE_EVERY = 3  # rounds of the warm-up
_CHECKS = 8  # in the long run
_LINEAR_UNTIL = 2 / _CHECKS
_HELD_OUT = (Split.without(0),)


class Progress(Record):
    warm_up: Stint = Field(default_factory=Stint)
    heat: Stint = Field(default_factory=Stint)
    long: Stint = Field(default_factory=Stint)
    refit: Stint = Field(default_factory=Stint)
    runner: int | None = None  # the entrant that won the heat


class Course:
    """Each deadline is the whole course's, of which a stage takes its share."""

    def __init__(
        self, progress: Progress, fit: Fit, federation: Federation, space: Space, plan: Plan
    ) -> None:
        self._progress, self._fit = progress, fit
        self._federation, self._space, self._plan = federation, space, plan

    def search(self, state: Search, deadline: Deadline) -> Rounds:
        """Scores mean nothing until the supernet has learnt, so it first trains without any."""
        if state.done:
            return
        space = self._space
        if state.supernet is None:
            state.supernet = Adam.start(space.start(space.supernet, 0), count_each=True)
        supernet = state.supernet
        yield from self._warm_up(supernet, deadline.share(WARM_UP))
        share = deadline.share(GENERATIONS / (1 - WARM_UP))
        for note in search(state, self._federation, space, self._plan, share):
            done = (WARM_UP + GENERATIONS * note.done) / (WARM_UP + GENERATIONS)
            yield Note(done, note.best, note.front, note.model)
        self._line_up(state, supernet)

    def fit(self, deadline: Deadline) -> Rounds:
        """A short heat picks one network, which then trains long while its rate falls."""
        progress, entrants, rounds = self._progress, self._fit.entrants, self._plan.longest
        share = deadline.share(HEAT / (HEAT + LONG + REFIT))
        for _ in progress.heat.turns(rounds * HEAT / HEAT_COST, share):
            self._train(entrants, _HELD_OUT, 1.0, check=progress.heat.finished)
            yield self._note()
        if progress.runner is None:
            yield from self._pick_runner()
        assert progress.runner is not None
        runner = entrants[progress.runner]
        for before in progress.long.turns(rounds * LONG, deadline.share(LONG / (LONG + REFIT))):
            is_due = math.floor(progress.long.done * _CHECKS) > math.floor(before * _CHECKS)
            # The linear baseline costs little, so it goes on until it has had a fair chance.
            running = [one for one in entrants if one.optimiser]
            running = running if before < _LINEAR_UNTIL else [runner]
            self._train(running, _HELD_OUT, 1 - before * LONG / (LONG + REFIT), check=is_due)
            yield self._note()
        self._fit.done = True

    def refit(self, state: Finish, deadline: Deadline) -> Rounds:
        """The choice goes on from its best check, on validation rows too, until its rate is 0."""
        entrants, stint = self._fit.entrants, self._progress.refit
        winner = choice.choose(entrants, self._space)
        if not state.started:
            assert winner.weights is not None
            winner.optimiser, state.started = Adam.start(winner.weights), True
        for before in stint.turns(self._plan.longest * REFIT, deadline):
            self._train([winner], (Split(),), (1 - before) * REFIT / (LONG + REFIT))
            yield Note(stint.done, winner.scores, None, lambda: winner.model(self._space))
        assert winner.optimiser is not None
        winner.rounds, winner.weights = winner.rounds + winner.age, winner.optimiser.weights.copy()
        state.refitted.append(winner.number)
        for entrant in entrants:
            entrant.optimiser = None
        conclude(state, self._space, self._plan, entrants, winner)
        assert state.outcome is not None
        for other in state.outcome.baselines.values():
            if not other.refitted:
                other.description += f", in {other.rounds} rounds against {winner.rounds}"

    def _warm_up(self, supernet: Adam, deadline: Deadline) -> Rounds:
        """Each round draws a subnet for each group of sites."""
        space, stint, groups = self._space, self._progress.warm_up, self._federation.groups
        for _ in stint.turns(self._plan.longest * WARM_UP, deadline):
            turn = int(supernet.steps[0])  # every subnet has the first weight
            rng = np.random.default_rng([space.study.seed, 1, turn])
            favourite = space.pool.shrink(space.favourites()[0], rng)
            genomes = [
                space.pool.draw(rng) if (turn * groups + group) % _FAVOURITE_EVERY else favourite
                for group in range(groups)
            ]
            self._train_subnets(supernet, genomes)
            weights = supernet.average[space.positions(genomes[0])]
            model = functools.partial(space.model, genomes[0], weights)
            yield Note(stint.done * WARM_UP / (WARM_UP + GENERATIONS), model=model)

    def _train_subnets(self, supernet: Adam, genomes: Sequence[Genome]) -> None:
        """A kernel's step is orthogonalised in its subnet's shape, so each subnet takes its own."""
        space, plan = self._space, self._plan
        places = list(map(space.positions, genomes))
        parts = [
            training(genome, supernet.weights[at][None], _HELD_OUT, space, plan)
            for genome, at in zip(genomes, places, strict=True)
        ]
        updates, _ = self._federation.train_subnets(parts, [], None)
        overlap, gradient = Overlap(places, updates), np.zeros_like(supernet.weights)
        gradient[overlap.touched] = overlap.gradient
        starts = [
            Adam(moments=supernet.moments.take(at, 1), steps=supernet.steps[at]) for at in places
        ]
        for own, at, part, update in zip(starts, places, parts, updates, strict=True):
            if update.share:
                own.step(gradient[at], part.network, plan.recipe)
                supernet.moments[:, at], supernet.steps[at] = own.moments, own.steps

    def _line_up(self, state: Search, supernet: Adam) -> None:
        """The baselines start afresh; the others inherit the supernet's weights."""
        space, entrants = self._space, self._fit.entrants
        for name, genome in space.baselines().items():
            entrants.append(Entrant(genome=genome, recipe=self._plan.recipe, baseline=name))
            entrants[-1].start(space, 1)
        leaders = [candidate.genome for candidate in front(state.candidates)]
        favourite = space.pool.shrink(space.favourites()[0], np.random.default_rng(0))
        for genome in dict.fromkeys([favourite, leaders[0], leaders[len(leaders) // 2]]):
            inherited = Adam.start(supernet.average[space.positions(genome)][None])
            entrants.append(Entrant(genome=genome, recipe=self._plan.recipe, optimiser=inherited))
        for number, entrant in enumerate(entrants):
            entrant.number = number
        self._fit.heats = self._fit.folds = 1

    def _pick_runner(self) -> Rounds:
        """The linear model learns soonest, but has no use for the long run."""
        space, entrants = self._space, self._fit.entrants
        networks = [one for one in entrants if one.baseline != "linear"]
        runner = choice.choose(networks, space)
        if has_flips := isinstance(space, ImageSpace):
            validation = self._plan.validation(0, self._plan.final_rows)
            flips = harmless_flips(runner.model(space), validation, self._federation)
            runner.genome = runner.genome.changed(**dict.fromkeys(flips, True))
        for entrant in networks:
            entrant.optimiser = entrant.optimiser if entrant is runner else None
        self._progress.runner = runner.number
        if has_flips:
            yield self._note()

    def _train(
        self,
        entrants: Sequence[Entrant],
        splits: tuple[Split, ...],
        share: float,
        *,
        check: bool = False,
    ) -> None:
        """One round at this share of the full rate. Each entrant keeps its best check."""
        space, plan = self._space, self._plan
        scoring = [one.check(space, plan) for one in entrants if check]
        slowed = plan.recipe.model_copy(update={"rate": share * plan.recipe.rate})
        running = [one.model_copy(update={"recipe": slowed}) for one in entrants]
        results = train_round(running, splits, self._federation, space, plan, scoring)
        for entrant, part, scores in zip(entrants, scoring, results, strict=False):
            # The later of two checks that cannot be told apart has learnt more.
            if entrant.scores is None or scores.loss < entrant.loss + scores.loss_error / 2:
                entrant.rounds, entrant.scores, entrant.weights = entrant.age, scores, part.weights

    def _note(self) -> Note:
        progress, entrants, space = self._progress, self._fit.entrants, self._space
        done = (progress.heat.done * HEAT + progress.long.done * LONG) / (HEAT + LONG)
        if not progress.heat.finished:
            return Note(done)
        leader = choice.choose(entrants, space)
        count = len(choice.trade_offs(entrants, space))
        return Note(done, leader.scores, count, functools.partial(leader.model, space))
