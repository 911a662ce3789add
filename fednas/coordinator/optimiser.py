"""The coordinator's half of training: Adam on the sites' mean gradient, and an average of weights.

With one local step that gradient is the pooled data's own, so no skew between sites can bend it.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fednas.coordinator.orthogonal import orthogonalise
from fednas.networks.network import Network, Weights
from fednas.records import Array, Record
from fednas.requests.learning import LocalTraining

_MOMENTUM, _MEMORY = 0.9, 0.95
_WARM_UP = 5  # rounds
_AVERAGING = 6  # the average spans about a sixth of the rounds so far


class Recipe(Record):
    """The training choices. Each is a gene."""

    rate: float = 0.02
    decay: float = 0.3
    dropout: float = 0.0
    input_noise: float = 0.0
    steps: int = 1
    correct_drift: bool = False

    def local(self, batch: int) -> LocalTraining:
        """A round reads as many rows however many steps it takes."""
        return LocalTraining(
            batch=-(-batch // self.steps),
            steps=self.steps,
            dropout=self.dropout,
            input_noise=self.input_noise,
            correct_drift=self.correct_drift,
        )


class Adam(Record):
    moments: Array  # [4, ..., parameters]: weights, their average, mean gradient, mean square
    steps: Array  # one count, or one for each weight of a supernet

    @classmethod
    def start(cls, weights: Weights, *, count_each: bool = False) -> Self:
        moments = np.stack([weights, weights, np.zeros_like(weights), np.zeros_like(weights)])
        return cls(moments=moments, steps=np.zeros(weights.shape if count_each else (), np.float32))

    @property
    def weights(self) -> Weights:
        return self.moments[0]

    @property
    def average(self) -> Weights:
        return self.moments[1]

    def step(self, gradient: Weights, network: Network, recipe: Recipe) -> None:
        self.steps = self.steps + np.ones((), np.float32)
        _advance(self.moments, self.steps, gradient, paces(network), recipe, network)

    def step_some(
        self, positions: NDArray[np.int64], gradient: Weights, pace: Weights, recipe: Recipe
    ) -> None:
        """Move these weights alone. The others neither drift on old momentum nor decay."""
        self.steps[positions] += 1
        moments = self.moments.take(positions, axis=1)
        _advance(moments, self.steps[positions], gradient, pace, recipe)
        self.moments[:, positions] = moments


def paces(network: Network) -> Weights:
    """For each weight, its layer's pace; 0 for a bias."""
    vector = np.zeros(network.parameters(), np.float32)
    tensors = network.tensors(vector)
    for name, pace in network.paces().items():
        tensors[name][...] = pace
    return vector


def _advance(
    moments: Weights,
    steps: NDArray[Any],
    gradient: Weights,
    pace: Weights,
    recipe: Recipe,
    network: Network | None = None,
) -> None:
    weights, average, mean, square = moments
    mean += (1 - _MOMENTUM) * (gradient - mean)
    square += (1 - _MEMORY) * (gradient * gradient - square)
    rate, decays = recipe.rate * np.minimum(steps / _WARM_UP, 1), pace > 0
    unbiased = np.sqrt(1 - _MEMORY**steps) / (1 - _MOMENTUM**steps)
    direction = mean / (np.sqrt(square) + 1e-7)
    direction *= unbiased * (pace + ~decays)
    if network is not None:
        orthogonalise(direction, mean, gradient, _MOMENTUM, network)
    weights *= 1 - rate * recipe.decay * decays
    weights -= rate * direction
    average += _AVERAGING / (steps + _AVERAGING - 1) * (weights - average)
