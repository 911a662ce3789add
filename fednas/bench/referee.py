"""Judges what a search found: a few genomes train from scratch, all alike, and meet the test rows.

Nothing enters that the strategy did not propose, and nothing is bred, tuned or compressed.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import moocore
import numpy as np

from fednas.bench.design import BenchStudy
from fednas.bench.sites import Unreliable
from fednas.channel import Unmasked
from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.plan import Plan
from fednas.coordinator.private.allotment import Allotment
from fednas.evolution.genome import Genome
from fednas.evolution.strategy import Candidate, loss
from fednas.privacy.ledger import Ledger
from fednas.requests.learning import Score
from fednas.requests.part import LEARNING_FOLDS, Split
from fednas.rows import TEST, SiteRows
from fednas.spaces.space import Cost, Space
from fednas.tasks import Classify
from fednas.tasks.scores import Scores

FINALISTS = 4


@dataclass(frozen=True)
class Verdict:
    cost: Cost
    validation: float  # the loss; under privacy there is none, and it is infinite
    test: Scores
    test_loss: float  # at the model's own temperature
    epsilon: float | None  # of the search, and then of training this model


@dataclass(frozen=True)
class Cube:
    """Loss up to a constant prediction's, and log cost and log columns up to the space's most."""

    constant_loss: float
    most_macs: int
    most_columns: int

    @classmethod
    def of(cls, space: Space) -> Self:
        constant = 1.0
        if isinstance(space.task, Classify):
            constant = (1 - sum(prior**2 for prior in space.task.priors)) / 2
        return cls(max(constant, 1e-12), space.supernet.macs(), len(space.study.columns))

    def hypervolume(self, models: Sequence[Sequence[float]]) -> float:
        """The share that models of this loss, multiply-accumulates and columns dominate."""
        points = np.nan_to_num(np.array(models, float), nan=self.constant_loss)
        points[:, 0] = points[:, 0].clip(max=self.constant_loss) / self.constant_loss
        points[:, 1:] = np.log1p(points[:, 1:]) / np.log1p(
            [self.most_macs + 1, self.most_columns + 1]
        )
        return float(moocore.hypervolume(points.clip(0, 1), ref=np.ones(3)))

    def finalists(self, found: Sequence[Candidate]) -> list[Genome]:
        """By the search's own scores: the lowest loss, then each that adds the most volume."""
        waiting = sorted(found, key=loss)
        taken = [waiting.pop(0)]
        while waiting and len(taken) < FINALISTS:
            volumes = [
                self.hypervolume([one.objectives for one in (*taken, new)]) for new in waiting
            ]
            taken.append(waiting.pop(int(np.argmax(volumes))))
        return [one.genome for one in taken]


@dataclass(frozen=True)
class Referee:
    study: BenchStudy
    sites: Sequence[SiteRows]
    space: Space
    plan: Plan
    ledger: Ledger | None = None  # of a private search that has ended

    def judge(self, genomes: Sequence[Genome]) -> dict[Genome, Verdict]:
        entrants = [Entrant(genome=one, recipe=self.plan.recipe) for one in dict.fromkeys(genomes)]
        for entrant in entrants:
            entrant.start(self.space, 1)
        federation = Federation(self._channel(self.study.replace(epsilon=None)))
        if not self.ledger:
            self._train(entrants, federation)
        return {
            one.genome: self._test(
                one, federation, self._train_privately(one) if self.ledger else None
            )
            for one in entrants
        }

    def _channel(self, study: BenchStudy) -> Unmasked:
        return Unmasked(Unreliable(study, self.sites, study.site_dropout), len(self.sites))

    def _train(self, entrants: list[Entrant], federation: Federation) -> None:
        """Each keeps the weights of its best check, and stops once it has long not had one."""
        space, plan = self.space, self.plan
        while running := [one for one in entrants if one.optimiser]:
            age = running[0].age
            is_due = age and not age % plan.check_every
            scoring = [one.check(space, plan) for one in running if is_due]
            results = train_round(running, (Split.without(0),), federation, space, plan, scoring)
            for one, part, scores in zip(running, scoring, results, strict=False):
                if one.scores is None or scores.loss < one.loss:
                    one.rounds, one.scores, one.weights = age, scores, part.weights
                if age >= min(plan.longest, one.rounds + 3 * plan.check_every):
                    one.optimiser = None

    def _train_privately(self, entrant: Entrant) -> float:
        """As if it were the run's one choice, with all the budget that the search left."""
        assert self.ledger is not None and entrant.optimiser is not None
        federation = PrivateFederation(self._channel(self.study), 0, copy.deepcopy(self.ledger))
        allotment = Allotment.of(self.study, self.plan.rows, self.plan.sites)
        cost = self.space.cost(entrant.genome)
        entrant.recipe = allotment.recipe(entrant.recipe, cost)
        federation.price = self.ledger.left(LEARNING_FOLDS) / allotment.fit_steps
        splits = (Split(share=allotment.rate(cost)),)
        for _ in range(allotment.fit_steps):
            train_round([entrant], splits, federation, self.space, self.plan)
        entrant.weights = entrant.optimiser.average
        entrant.scores = Scores(rows=0, loss=math.inf, loss_error=0, metrics={})
        return federation.ledger.epsilon()

    def _test(self, entrant: Entrant, federation: Federation, epsilon: float | None) -> Verdict:
        space = self.space
        full = Score.of(entrant.model(space), Split(folds=(TEST,)))
        # Full scores give the loss at the temperature that suits the rows scored.
        plain = full.model_copy(update={"full": False})
        scores, untuned = federation.sum([full, plain], space.features)
        return Verdict(space.cost(entrant.genome), entrant.loss, scores, untuned.loss, epsilon)
