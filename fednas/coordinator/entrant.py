"""A genome that is trained in full, with its own weights and its own training choices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fednas.coordinator.federation import Federation
from fednas.coordinator.optimiser import Adam, Recipe
from fednas.coordinator.plan import Plan
from fednas.evolution.genome import Genome
from fednas.evolution.masks import Mask
from fednas.model import TrainedModel
from fednas.networks.network import Weights
from fednas.records import Array, Record
from fednas.requests.learning import Score, Train
from fednas.requests.part import Split
from fednas.spaces.space import Space
from fednas.tasks.scores import Scores


class Entrant(Record):
    genome: Genome
    recipe: Recipe
    number: int = 0  # in the order of entry
    parent: int | None = None
    baseline: str | None = None
    members: tuple[int, ...] = ()  # of an ensemble, which never trains as one
    panels: tuple[Mask, ...] = ()  # if screened, the part of the mask that each fold may use
    presumed: bool = False  # to be the best, unless another is clearly better
    optimiser: Adam | None = None  # while it trains
    gates: Array | None = None  # [replicas, parameters]: the weights that its panels let train
    # At its best check:
    rounds: int = 0
    scores: Scores | None = None  # out of fold
    weights: Array | None = None  # [replicas, parameters]

    @property
    def loss(self) -> float:
        return self.scores.loss if self.scores else float("inf")

    @property
    def age(self) -> int:
        return int(self.optimiser.steps) if self.optimiser else 0

    def start(self, space: Space, replicas: int, *, refit: bool = False) -> None:
        """Each replica leaves out the fold of its number; a refit leaves out none."""
        network = space.network(self.genome)
        weights = np.stack([space.start(network, None if refit else at) for at in range(replicas)])
        self.gates = None
        if self.panels and not refit:
            whole = space.positions(self.genome)
            parts = (space.positions(replace(self.genome, mask=panel)) for panel in self.panels)
            self.gates = np.stack([np.isin(whole, part) for part in parts])
            weights *= self.gates
        self.optimiser = Adam.start(weights)

    def check(self, space: Space, plan: Plan) -> Score:
        """The request to score it as it now stands."""
        assert self.optimiser is not None
        return validating(self.genome, self.optimiser.average.copy(), space, plan)

    def model(self, space: Space) -> TrainedModel:
        assert self.scores is not None and self.weights is not None
        task = space.task.tuned(self.scores, space.study.judged_by)
        return space.model(self.genome, self.weights[0], task)


def validating(genome: Genome, replicas: Weights, space: Space, plan: Plan) -> Score:
    """Each replica on the fold that it leaves out."""
    splits = tuple(plan.validation(fold, plan.final_rows) for fold in range(len(replicas)))
    return Score(network=space.network(genome), weights=replicas, splits=splits, task=space.task)


def training(
    genome: Genome,
    replicas: Weights,
    splits: tuple[Split, ...],
    space: Space,
    plan: Plan,
    recipe: Recipe | None = None,
) -> Train:
    return Train(
        network=space.network(genome),
        weights=replicas,
        splits=splits,
        task=space.task,
        local=(recipe or plan.recipe).local(plan.batch),
        rows=plan.rows,
    )


def train_round(
    entrants: Sequence[Entrant],
    splits: tuple[Split, ...],
    federation: Federation,
    space: Space,
    plan: Plan,
    scoring: Sequence[Score] = (),
) -> list[Scores]:
    """Train each entrant's replicas for one round. Any `scoring` shares that round."""
    optimisers = [entrant.optimiser for entrant in entrants if entrant.optimiser]
    parts = [
        training(entrant.genome, optimiser.weights, splits, space, plan, entrant.recipe)
        for entrant, optimiser in zip(entrants, optimisers, strict=True)
    ]
    answers: list[Any] = federation.sum([*parts, *scoring], space.features)
    for entrant, optimiser, part, gradient in zip(
        entrants, optimisers, parts, answers, strict=False
    ):
        if entrant.gates is not None:
            gradient *= entrant.gates
        optimiser.step(gradient, part.network, entrant.recipe)
        if "averaging" in space.study.without:
            optimiser.average[...] = optimiser.weights
    return answers[len(parts) :]
