"""The search and the fit: a few candidates train and are scored once, and the best trains on.

Scoring a population in every round, as the supernet search does, would leave only noise. The
candidates are the space's favourites, or those of a strategy that the study names.
"""

import functools
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.federation import PrivateFederation
from fednas.coordinator.fit import Fit
from fednas.coordinator.plan import Plan
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.coordinator.search import ask, unrepeatable
from fednas.evolution import strategy_named
from fednas.evolution.genome import Genome
from fednas.evolution.strategy import Candidate
from fednas.requests.learning import Score
from fednas.requests.part import LEARNING_FOLDS, Split
from fednas.spaces.objectives import DEFAULT_OBJECTIVE, objective_named
from fednas.spaces.space import Space

logger = logging.getLogger(__name__)

_LEARNABLE, _SAFE = 50, 100  # in clarity
_ATTEMPTS = 100


class Contest:
    def __init__(
        self,
        state: Fit,
        federation: PrivateFederation,
        space: Space,
        plan: Plan,
        allotment: Allotment,
    ) -> None:
        self._state, self._federation, self._space = state, federation, space
        self._plan, self._allotment = plan, allotment

    def search(self, deadline: Deadline) -> Rounds:
        state, allotment, study = self._state, self._allotment, self._space.study
        if study.fitness or (study.objective != DEFAULT_OBJECTIVE and not study.strategy):
            logger.warning(
                "With --epsilon each candidate trains from scratch and is scored once: --fitness "
                "has no effect, and --objective only with --strategy. fednas compare uses both."
            )
        price = allotment.search / allotment.generations
        while not state.done:
            if not (running := [one for one in state.entrants if one.scores is None]):
                self._next_generation(deadline)
                continue
            age = running[0].age
            if age < allotment.search_steps and not (age and deadline.passed()):
                self._train(running, Split.without(0).folds, price / allotment.search_steps)
            else:
                self._score(running, price)
            done = (state.heats - 1 + age / allotment.search_steps) / allotment.generations
            yield self._note(done)

    def fit(self, deadline: Deadline, folds: tuple[int, ...] = LEARNING_FOLDS) -> Rounds:
        """Spends all that these folds have left, in fewer and dearer steps if time is short."""
        winner, allotment = self.leader(), self._allotment
        last = allotment.search_steps + allotment.fit_steps
        started, first = time.monotonic(), winner.age
        while (steps := last - winner.age) > 0 and not deadline.passed():
            if winner.age > first:
                pace = (time.monotonic() - started) / (winner.age - first)
                steps = max(1, int(min(steps, deadline.left() / pace)))
            price = self._federation.ledger.left(folds) / steps
            self._train([winner], folds, _round_down(price))
            yield self._note(1 - (steps - 1) / allotment.fit_steps)
            if steps == 1:
                break

    def leader(self) -> Entrant:
        """The safe choice, which comes first, unless another wins by more than noise."""
        safe, *others = self._state.entrants
        size = self._space.cost(safe.genome).parameters

        def doubted(entrant: Entrant) -> float:
            # A brief and noisy trial flatters small networks, so they have more to prove.
            errors = 1 if self._space.cost(entrant.genome).parameters > size else 2.5
            return entrant.loss + errors * (entrant.scores.loss_error if entrant.scores else 0)

        best = min(others, key=doubted, default=safe)
        return best if doubted(best) < safe.loss else safe

    def _next_generation(self, deadline: Deadline) -> None:
        state, space, allotment = self._state, self._space, self._allotment
        genomes: list[Genome] = []
        if not state.heats or (state.heats < allotment.generations and not deadline.passed()):
            rng = np.random.default_rng([space.study.seed, state.heats])
            safe, tried = self._safe_choice(rng), {one.genome for one in state.entrants}
            others = self._asked(safe) if space.study.strategy else self._likely(safe, rng)
            genomes = [one for one in dict.fromkeys([safe, *others]) if one not in tried]
        for genome in genomes[: None if space.study.strategy else allotment.population]:
            recipe = allotment.recipe(self._plan.recipe, space.cost(genome))
            state.entrants.append(Entrant(genome=genome, recipe=recipe, number=len(state.entrants)))
            state.entrants[-1].start(space, 1)
        state.heats, state.folds, state.done = state.heats + 1, 1, not genomes

    def _safe_choice(self, rng: Generator) -> Genome:
        """Which columns to drop is itself a noisy guess, so it keeps them all."""
        space = self._space
        linear = space.pool.shrink(space.baselines()["linear"], rng)
        favourites = (space.pool.shrink(genome, rng) for genome in space.favourites())
        whole = (one for one in favourites if space.cost(one).columns >= space.cost(linear).columns)
        clear = (one for one in whole if self._clarity(one) >= _SAFE)
        return max(clear, key=self._clarity, default=linear)

    def _likely(self, safe: Genome, rng: Generator) -> list[Genome]:
        """Larger and smaller favourites; later the leader's neighbours."""
        space, clarity = self._space, self._clarity
        if self._state.entrants:
            leader = self.leader().genome
            wanted = [space.pool.shrink(one, rng) for one in space.neighbours(leader)]
        else:
            leader, usual = safe, [*space.favourites(), space.baselines()["linear"]]
            wanted = [space.pool.shrink(one, rng) for one in usual]
            wanted.sort(key=lambda one: (clarity(one) > clarity(safe), -clarity(one)))
        if self._state.entrants or space.study.population:
            wanted += [space.pool.mutate(leader, rng) for _ in range(_ATTEMPTS)]
        return [one for one in wanted if self._is_learnable(one, leader)]

    def _asked(self, safe: Genome) -> list[Genome]:
        """The strategy's next generation, once it has been told of the earlier ones again."""
        space, study = self._space, self._space.study
        pool = replace(
            space.pool,
            allowed=lambda one: space.within_limits(one) and self._is_learnable(one, safe),
            without=study.without,
        )
        size, objective = max(2, self._allotment.population // 2), objective_named(study.objective)
        strategy = strategy_named(study.strategy)(pool, size, np.random.default_rng(study.seed))
        known = {
            one.genome: Candidate.of(one.genome, objective(one.scores, space.cost(one.genome)))
            for one in self._state.entrants
            if one.scores
        }
        for _ in range(self._state.heats):
            if not known.keys() >= set(genomes := ask(strategy, pool, size, study)):
                raise unrepeatable(study)
            strategy.tell([known[genome] for genome in genomes])
        return ask(strategy, pool, size, study)

    def _clarity(self, genome: Genome) -> float:
        return self._allotment.clarity(self._space.cost(genome))

    def _is_learnable(self, genome: Genome, leader: Genome) -> bool:
        return self._clarity(genome) >= min(_LEARNABLE, self._clarity(leader) / 2)

    def _train(self, entrants: Sequence[Entrant], folds: tuple[int, ...], price: float) -> None:
        rate = min(self._allotment.rate(self._space.cost(one.genome)) for one in entrants)
        self._federation.price = price
        splits = (Split(folds=folds, share=rate),)
        train_round(entrants, splits, self._federation, self._space, self._plan)
        for entrant in entrants:
            assert entrant.optimiser is not None
            entrant.rounds, entrant.weights = entrant.age, entrant.optimiser.average.copy()

    def _score(self, entrants: Sequence[Entrant], price: float) -> None:
        space, federation = self._space, self._federation
        parts = [
            Score(
                network=space.network(one.genome),
                weights=np.array(one.weights),
                splits=(Split(folds=(0,)),),
                task=space.task,
                full=space.study.judged_by != space.study.usual_metric,
            )
            for one in entrants
        ]
        federation.price = price
        results = federation.sum(parts, space.features)
        rows = float(np.mean([scores.rows for scores in results]))
        for entrant, scores, noise in zip(entrants, results, federation.deviations, strict=True):
            # All saw the same rows, so the noise on each one's count of them need not part them.
            scores.loss = min(max(0.5 + (scores.loss - 0.5) * scores.rows / rows, 0.0), 1.0)
            scores.loss_error = noise / (2 * rows)
            entrant.scores = scores

    def _note(self, done: float) -> Note:
        leader = self.leader()
        assert leader.weights is not None
        model = functools.partial(self._space.model, leader.genome, leader.weights[0])
        return Note(done=done, best=leader.scores, model=model)


def _round_down(price: float) -> float:
    """To two digits, so that steps are alike and the ledger stays short."""
    unit = 10.0 ** (math.floor(math.log10(max(price, 1e-12))) - 1)
    return math.floor(price / unit) * unit
