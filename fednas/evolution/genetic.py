"""A genetic algorithm of pymoo's: its selection and survival, with the gene pool's variation."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from pymoo.core.population import Population
from pymoo.core.problem import Problem

from fednas.evolution.genome import GenePool, Genome
from fednas.evolution.strategy import Candidate, distinct, draws

_CROSSOVER_RATE = 0.5


class Genetic:
    algorithm: ClassVar[Any]
    objectives: ClassVar[int | None] = None  # how many it selects on, if not all
    immigration: ClassVar[float] = 1 / 6  # of the offspring's places
    keeps_best = True

    def __init__(self, pool: GenePool, population: int, rng: Generator) -> None:
        self._pool, self._size, self._rng = pool, population, rng
        self._algorithm = type(self).algorithm(pop_size=population)
        self._algorithm.random_state = rng
        self._parents = Population.empty()
        self._favourites = itertools.cycle(pool.favourites)

    def ask(self) -> list[Genome]:
        parents = [parent.get("genome") for parent in self._parents]
        if not parents:
            return self._start()
        arrivals = self._arrivals(parents)
        return parents + arrivals + self._offspring(self._size - len(arrivals), parents + arrivals)

    def tell(self, candidates: Sequence[Candidate]) -> None:
        objectives = np.array([one.objectives[: self.objectives] for one in candidates])
        scored = Population.new(F=objectives)
        for individual, candidate in zip(scored, candidates, strict=True):
            individual.set("genome", candidate.genome)
        self._parents = self._algorithm.survival.do(
            Problem(n_obj=objectives.shape[1]), scored, n_survive=self._size, random_state=self._rng
        )

    def _start(self) -> list[Genome]:
        return draws(self._pool, 2 * self._size, self._rng)

    def _arrivals(self, parents: list[Genome]) -> list[Genome]:
        """The next favourite in turn, and fresh draws.

        Untrained weights score all alike, so early selection keeps only the cheapest genomes.
        What it lost then has to be able to come back.
        """
        pool, rng = self._pool, self._rng
        due = [pool.shrink(one, rng) for one in itertools.islice(self._favourites, 1)]
        count = math.ceil(self._size * self.immigration)
        return distinct(lambda: due.pop() if due else pool.draw(rng), count, parents)

    def _offspring(self, count: int, besides: list[Genome]) -> list[Genome]:
        return distinct(self._breed, count, besides)

    def _breed(self) -> Genome:
        child, father = self._select()
        if self._rng.random() < _CROSSOVER_RATE:
            child = self._pool.cross(child, father, self._rng)
        return self._pool.mutate(child, self._rng)

    def _select(self) -> tuple[Genome, Genome]:
        ((mother, father),) = self._algorithm.mating.selection.do(
            None, self._parents, 1, 2, algorithm=self._algorithm, random_state=self._rng
        )
        return mother.get("genome"), father.get("genome")
