"""What the search needs of a space."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fednas.compression.size import assured_bytes, will_fit
from fednas.errors import UsageError
from fednas.evolution.genome import GenePool, Genome
from fednas.features.table import Features
from fednas.model import TrainedModel
from fednas.networks.network import Network, Weights
from fednas.study import Study
from fednas.tasks import Task


@dataclass(frozen=True)
class Cost:
    macs: int
    parameters: int
    columns: int


class Space(ABC):
    study: Study
    task: Task
    features: Features | None
    pool: GenePool
    supernet: Network

    @abstractmethod
    def network(self, genome: Genome) -> Network:
        """The subnet that a genome stands for, as a network of its own."""

    @abstractmethod
    def positions(self, genome: Genome) -> NDArray[np.int64]:
        """Where the subnet's weights lie in the supernet's."""

    @abstractmethod
    def baselines(self) -> dict[str, Genome]:
        """The "linear" and the "fixed" network: what a user would get without a search."""

    @abstractmethod
    def describe(self, genome: Genome) -> str:
        """The architecture in a few words."""

    def start(self, network: Network, fold: int | None) -> Weights:
        """First weights for the supernet or a subnet that never trains on `fold`."""
        return network.start(np.random.default_rng(self.study.seed))

    def favourites(self) -> list[Genome]:
        """Genomes to train in full however the search ranks them, the likeliest first."""
        return []

    def neighbours(self, genome: Genome) -> list[Genome]:
        """The changes to a trained leader that are most worth a try, the likeliest first."""
        return []

    def columns(self, genome: Genome) -> tuple[int, ...]:
        """The study's columns that the subnet needs."""
        return ()

    def inputs(self, genome: Genome) -> list[str]:
        """The names of the features in the genome's mask."""
        return []

    def freedom(self, genome: Genome) -> float:
        """The log of the number of other ways to choose as many columns."""
        return 0.0

    def toll(self, genome: Genome) -> float:
        """What a genome must save in loss to be worth its size."""
        return 0.0

    def importance(self, supernet_weights: Weights) -> NDArray[np.float64] | None:
        """What the supernet has learnt about each feature, as log-odds."""
        return None

    def cost(self, genome: Genome) -> Cost:
        network = self.network(genome)
        return Cost(network.macs(), network.parameters(), len(self.columns(genome)))

    def within_limits(self, genome: Genome) -> bool:
        most_macs, most_columns = self.study.max_macs, self.study.max_features
        if most_columns and len(self.columns(genome)) > most_columns:
            return False
        if most_macs and self.cost(genome).macs > most_macs:
            return False
        return not self.study.max_bytes or self._will_fit(genome)

    def check_limits(self) -> None:
        smallest = self.pool.smallest()
        if self.study.max_bytes and not self._will_fit(smallest):
            raise UsageError(
                f"No model fits --max-bytes {self.study.max_bytes}: the smallest takes "
                f"{assured_bytes(self._blank(smallest), self.study)} bytes. Raise the limit."
            )
        if not self.within_limits(smallest):
            raise UsageError(
                f"No model fits --max-macs {self.study.max_macs}: the smallest takes "
                f"{self.cost(smallest).macs} multiply-accumulates. Raise the limit."
            )

    def model(self, genome: Genome, weights: Weights, task: Task | None = None) -> TrainedModel:
        return TrainedModel(
            columns=self.columns(genome),
            features=self.features,
            network=self.network(genome),
            weights=weights,
            task=task or self.task,
        )

    @functools.cached_property
    def _will_fit(self) -> Callable[[Genome], bool]:
        return functools.lru_cache(4096)(lambda genome: will_fit(self._blank(genome), self.study))

    def _blank(self, genome: Genome) -> TrainedModel:
        return self.model(genome, np.zeros(self.network(genome).parameters(), np.float32))
