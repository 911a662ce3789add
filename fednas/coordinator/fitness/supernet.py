"""Shared weights: in one round, sites score every candidate as a subnet and train a few."""

from collections.abc import Sequence

import numpy as np

from fednas.coordinator.entrant import training
from fednas.coordinator.fitness.estimator import Estimate, Estimator
from fednas.coordinator.optimiser import Adam, Recipe, paces
from fednas.coordinator.subnets import Overlap, Update
from fednas.evolution.genome import Genome
from fednas.networks.network import Weights
from fednas.records import Array


class SharedWeights(Estimator):
    rounds = 1

    def advance(self, genomes: Sequence[Genome], generation: int) -> list[Estimate]:
        """A subnet is trained by all sites or by a group, so no sum is one site's alone."""
        space, plan, seed = self._space, self._plan, self._space.study.seed
        if self._state.supernet is None:
            self._state.supernet = Adam.start(space.start(space.supernet, 0), count_each=True)
        supernet, rng = self._state.supernet, np.random.default_rng([seed, generation])
        weights = [supernet.average[space.positions(genome)] for genome in genomes]
        # One large subnet that trains in every round keeps the small ones' shared weights in step.
        anchor = [space.pool.shrink(genome, rng) for genome in space.favourites()[:1]]
        count = max(plan.subnets, self._federation.groups - 1)
        trained = anchor + [genomes[at] for at in rng.permutation(len(genomes))[:count]]
        places = [space.positions(genome) for genome in trained]
        scoring = list(map(self._scoring, genomes, weights))
        parts = [
            training(genome, supernet.weights[at][None], self._training, space, plan)
            for genome, at in zip(trained, places, strict=True)
        ]
        updates, scores = self._federation.train_subnets(parts, scoring, space.features)
        step_supernet(supernet, places, updates, [paces(one.network) for one in parts], plan.recipe)
        self._count(trained, len(scoring))
        return list(map(Estimate, scores, weights))


def step_supernet(
    supernet: Adam,
    positions: list[Array],
    updates: list[Update],
    subnet_paces: list[Weights],
    recipe: Recipe,
) -> None:
    overlap = Overlap(positions, updates)
    supernet.step_some(overlap.touched, overlap.gradient, overlap.mean(subnet_paces), recipe)
