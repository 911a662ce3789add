"""Training a network from scratch on one holder's rows, as a federation of one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fednas.channel import Unmasked
from fednas.coordinator.federation import Federation
from fednas.coordinator.optimiser import Adam, Recipe
from fednas.model import TrainedModel
from fednas.requests.learning import Score, Train
from fednas.requests.part import Split
from fednas.rows import SiteRows
from fednas.site.stack import Stack
from fednas.study import Study
from fednas.worth.skew import learning_rows

_CHECKS = 8


@dataclass(frozen=True)
class Course:
    """How to train."""

    recipe: Recipe
    rounds: int
    batch: int

    def seconds(self, model: TrainedModel, rows: int, replicas: int) -> float:
        """About what two cores take. It follows from sizes alone, so a seed fixes what is run."""
        arithmetic = min(self.batch, rows) * (2e-7 + model.network.macs() * 8e-11)
        one_round = 1e-3 * self.recipe.steps + replicas * (arithmetic + model.weights.size * 2e-8)
        assert model.features is not None
        return self.rounds * one_round + rows * len(model.features.fill) * 2e-8


def train(model: TrainedModel, site: SiteRows, study: Study, course: Course) -> TrainedModel:
    """On all rows but the test's, for the whole course."""
    trainer = _Trainer(model, site, study, course, (Split(),))
    for _ in range(course.rounds):
        trainer.step()
    return trainer.snapshot()


def train_with_care(
    model: TrainedModel, site: SiteRows, study: Study, course: Course
) -> TrainedModel:
    """Few rows overfit sooner than many. So a twin that lacks one fold shows when to stop."""
    trainer = _Trainer(model, site, study, course, (Split(), Split.without(0)))
    best, lowest = model, np.inf
    for left in reversed(range(course.rounds)):
        trainer.step()
        if not left % max(course.rounds // _CHECKS, 1) and (loss := trainer.twin_loss()) <= lowest:
            best, lowest = trainer.snapshot(), loss
    return best


class _Trainer:
    def __init__(
        self,
        model: TrainedModel,
        site: SiteRows,
        study: Study,
        course: Course,
        splits: tuple[Split, ...],
    ) -> None:
        self._model, self._course, self._splits = model, course, splits
        self._federation = Federation(Unmasked(Stack(study, [site]), 1))
        self._rows = learning_rows(site)
        start = model.network.start(np.random.default_rng(study.seed))
        self._optimiser = Adam.start(np.tile(start, (len(splits), 1)))

    def step(self) -> None:
        recipe = self._course.recipe
        part = Train(
            network=self._model.network,
            weights=self._optimiser.weights,
            splits=self._splits,
            task=self._model.task,
            local=recipe.local(self._course.batch),
            rows=self._rows,
        )
        self._optimiser.step(self._ask(part), part.network, recipe)

    def twin_loss(self) -> float:
        part = Score.of(self.snapshot(replica=1), Split(folds=(0,)))
        return self._ask(part.model_copy(update={"full": False})).loss

    def snapshot(self, replica: int = 0) -> TrainedModel:
        return self._model.model_copy(update={"weights": self._optimiser.average[replica].copy()})

    def _ask(self, part: Train | Score) -> Any:
        return self._federation.sum([part], self._model.features)[0]
