"""Any pymoo algorithm, with its own operators, on genomes as points of the unit cube."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from pymoo.core.individual import Individual
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination

from fednas.evolution.genome import GenePool, Genome
from fednas.evolution.strategy import Candidate, draws, loss
from fednas.evolution.vectors import decode, encode


class Continuous:
    """An algorithm that wants more scores than a generation holds gets them over several."""

    def __init__(self, algorithm: Any, pool: GenePool, population: int, rng: Generator) -> None:
        self._algorithm = copy.deepcopy(algorithm)
        self._pool, self._most, self._rng = pool, 2 * population, rng
        self._infills: Any = None
        self._waiting: list[Any] = []  # pymoo's individuals, each with its genome

    def ask(self) -> list[Genome]:
        genomes = list(dict.fromkeys(one.get("genome") for one in self._waiting))
        return genomes[: self._most] or draws(self._pool, self._most, self._rng)

    def tell(self, candidates: Sequence[Candidate]) -> None:
        if self._algorithm.problem is None:
            self._start(candidates)
        scores = {one.genome: one.objectives[: self._algorithm.problem.n_obj] for one in candidates}
        for one in self._waiting:
            if one.get("genome") in scores:
                one.set("F", np.array(scores[one.get("genome")]))
        self._waiting = [one for one in self._waiting if one.get("genome") not in scores]
        if self._waiting:
            return
        if self._infills is not None:
            with np.errstate(over="ignore"):  # harmless, in the inertia of a swarm that has met
                self._algorithm.tell(infills=self._infills)
        self._waiting = self._next()
        if len(self._waiting) + len(self._algorithm.pop) <= self._most:
            self._waiting += [one for one in self._algorithm.pop if one.get("genome")]

    def _start(self, candidates: Sequence[Candidate]) -> None:
        """The first population is the best of the first draws, and more draws if it is larger."""
        pool, rng = self._pool, self._rng
        kinds = type(self._algorithm).__mro__
        is_single = any(kind.__module__.startswith("pymoo.algorithms.soo") for kind in kinds)
        problem = Problem(
            n_var=len(pool.choices) + pool.features,
            n_obj=1 if is_single else len(candidates[0].objectives),
            xl=0.0,
            xu=1.0,
        )
        self._algorithm.setup(
            problem, seed=int(rng.integers(1, 2**31)), termination=NoTermination()
        )
        self._waiting = self._next()
        best = (one.genome for one in sorted(candidates, key=loss))
        for one in self._waiting:
            genome = next(best, None) or pool.draw(rng)
            # Points that coincide on an axis would give the algorithm no step along it.
            point = encode(genome, pool) + rng.uniform(-0.05, 0.05, problem.n_var)
            one.set("X", point.clip(0, 1)).set("genome", genome)

    def _next(self) -> list[Any]:
        self._infills = infills = self._algorithm.ask()
        if infills is None:
            return []
        individuals = [infills] if isinstance(infills, Individual) else list(infills)
        return [one.set("genome", decode(one.X, self._pool, self._rng)) for one in individuals]
