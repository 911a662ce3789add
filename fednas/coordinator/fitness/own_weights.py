"""Each candidate trains weights of its own. They do not move afterwards, so its score keeps."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.fitness.estimator import Estimate, Estimator
from fednas.coordinator.optimiser import Adam
from fednas.evolution.genome import Genome
from fednas.networks.network import Weights

_PROMOTED = 1 / 3


class _OwnWeights(Estimator):
    rungs: ClassVar[tuple[int, ...]]  # the steps after which those still training are scored

    def advance(self, genomes: Sequence[Genome], generation: int) -> list[Estimate] | None:
        state = self._state
        known = {one.genome: one for one in state.memory}
        if not state.trainees:
            spared = known if self._space.study.fitness_memory else {}
            state.trainees = [spared.get(genome) or self._enter(genome) for genome in genomes]
        if running := [one for one in state.trainees if one.optimiser]:
            self._round(running)
        if any(one.optimiser for one in state.trainees):
            return None
        finished, state.trainees = state.trainees, []
        latest = {one.genome: one for one in finished}
        for genome in known.keys() - latest.keys():
            known[genome].weights = None
        state.memory = list((known | latest).values())
        return [
            Estimate(one.scores, None if one.weights is None else one.weights[0])
            for one in finished
            if one.scores
        ]

    def _enter(self, genome: Genome) -> Entrant:
        optimiser = Adam.start(self._starting_weights(genome)[None])
        return Entrant(genome=genome, recipe=self._plan.recipe, optimiser=optimiser)

    def _starting_weights(self, genome: Genome) -> Weights:
        return self._space.start(self._space.network(genome), 0)

    def _round(self, running: list[Entrant]) -> None:
        age = running[0].age
        scoring = [
            self._scoring(one.genome, one.optimiser.average[0].copy())
            for one in running
            if one.optimiser and age in self.rungs
        ]
        trained = running if age < self.rungs[-1] else []
        results = train_round(
            trained, self._training, self._federation, self._space, self._plan, scoring
        )
        self._count([one.genome for one in trained], len(scoring))
        for one, part, scores in zip(running, scoring, results, strict=False):
            one.rounds, one.scores, one.weights = age, scores, part.weights
        if scoring:
            ranked = sorted(running, key=lambda one: one.loss)
            for one in ranked[math.ceil(len(trained) * _PROMOTED) :]:
                one.optimiser = None


class Halving(_OwnWeights):
    """From scratch, and only the best third go on from each rung."""

    rungs = (4, 12, 36)
    rounds = rungs[-1] + 1


class Inheritance(_OwnWeights):
    """A few steps from the weights of the nearest genome of the last generation: its parent, as a
    rule. What that one lacks starts afresh.
    """

    rungs = (6,)
    rounds = rungs[-1] + 1

    def _starting_weights(self, genome: Genome) -> Weights:
        weights = super()._starting_weights(genome)
        if living := [one for one in self._state.memory if one.weights is not None]:
            parent = min(living, key=lambda one: (one.genome.distance(genome), one.loss))
            assert parent.weights is not None
            places = self._space.positions(genome), self._space.positions(parent.genome)
            _, own, inherited = np.intersect1d(*places, assume_unique=True, return_indices=True)
            weights[own] = parent.weights[0, inherited]
        return weights
