"""A layer as a linear map of inputs with known moments: what it can lose, and at what price.

All of it is least squares on the layer's outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fednas.networks.network import Weights
from fednas.requests.compression import Activity

Units = NDArray[np.int64]

_RIDGE = 0.03  # of the mean variance: keeps few rows from making up a false stand-in for an input
_ANOTHER_FEATURE = 2.0  # what a feature's first slot costs in bytes, over a further one


@dataclass(frozen=True)
class Linear:
    weight: Weights  # [inputs, taps of a kernel, outputs]
    bias: Weights
    means: Weights
    covariance: Weights  # a matrix, or only its diagonal

    @classmethod
    def of(cls, weight: Weights, bias: Weights, activity: Activity | None) -> Self:
        """Without an activity, inputs count as alike and independent: weights alone decide."""
        is_kernel = weight.ndim == 4
        taps = weight.reshape(len(weight), -1, weight.shape[3]).T if is_kernel else weight[:, None]
        ones = np.ones(len(taps), np.float32)
        if activity is None:
            return cls(taps, bias, 0 * ones, ones)
        # A bias cannot stand in for a channel's mean where a kernel overlaps the padding.
        means, paired = activity.means * (not is_kernel), activity.products.ndim == 2
        ridge = _RIDGE * _diagonal(activity.products).mean() - _RIDGE * np.square(means).mean()
        ridge = np.float32(max(ridge, 1e-4 * np.square(means).max(), 1e-8))
        if paired:
            return cls(
                taps,
                bias,
                means,
                activity.products - np.outer(means, means) + ridge * np.diag(ones),
            )
        return cls(taps, bias, means, activity.products - means**2 + ridge)

    def tensor(self, shape: tuple[int, ...]) -> Weights:
        """The weight as a layer holds it."""
        return (self.weight.T if len(shape) == 4 else self.weight).reshape(shape)

    def pulls(self) -> Weights:
        """[inputs, taps * outputs]: each input's covariance with what the layer computes."""
        flat, covariance = self.weight.reshape(len(self.weight), -1), self.covariance
        return covariance @ flat if covariance.ndim == 2 else covariance[:, None] * flat

    def reading(self, kept: Units) -> "Linear":
        """From these inputs only, which stand in for the others as well as they can."""
        if len(kept) == len(self.weight):
            return self
        if self.covariance.ndim == 2:
            covariance = self.covariance[np.ix_(kept, kept)]
            flat = np.linalg.solve(covariance, self.pulls()[kept])
            weight = flat.reshape(len(kept), *self.weight.shape[1:])
        else:
            covariance, weight = self.covariance[kept], self.weight[kept]
        means = self.means[kept]
        return Linear(weight, self._mean_output() - means @ weight.sum(1), means, covariance)

    def writing(self, kept: Units) -> "Linear":
        return Linear(self.weight[..., kept], self.bias[kept], self.means, self.covariance)

    def factors(self, rank: int) -> tuple["Linear", "Linear"]:
        """Into the outputs' principal directions, and back, with weights of equal length."""
        outputs = len(self.bias)
        spread = self.weight.reshape(-1, outputs).T @ self.pulls().reshape(-1, outputs)
        directions = np.linalg.eigh(spread)[1][:, -rank:]
        down = self.weight @ directions
        balance = np.sqrt(np.linalg.norm(down.reshape(-1, rank), axis=0) + 1e-12)
        down, up = down / balance, (directions * balance).T
        zeros = np.zeros(rank, np.float32)
        return (
            Linear(down, -self.means @ down.sum(1), self.means, self.covariance),
            Linear(up[:, None], self._mean_output(), zeros, zeros + 1),
        )

    def _mean_output(self) -> Weights:
        return self.bias + self.means @ self.weight.sum(1)


@dataclass(frozen=True)
class Ranking:
    order: Units
    gains: NDArray[np.float64]  # in that order: the shares of its readers' outputs that each adds


def ranked(readers: Sequence[Linear], width: int, owners: NDArray[Any] | None = None) -> Ranking:
    """A group's units, each in turn the one that explains most of what its readers still lack.

    So of two units that say the same, one comes early and the other late. `owners` are the
    features behind a table's inputs.
    """
    lacks = [_Lack(reader, width) for reader in readers]
    costs = np.full(width, _ANOTHER_FEATURE)
    order: list[int] = []
    added = np.zeros(width)
    for place in range(width):
        gains = np.sum([lack.gains() for lack in lacks], axis=0)
        gains[order] = -1
        order.append(best := int((gains / costs).argmax()))
        added[place] = gains[best]
        for lack in lacks:
            lack.take(best)
        if owners is not None:
            costs[owners == owners[best]] = 1
    return Ranking(np.array(order), added)


def rows_of(units: Units, width: int, inputs: int) -> Units:
    """A dense layer that reads flattened maps has an input for each place in each channel."""
    return np.arange(inputs).reshape(width, -1)[units].ravel()


class _Lack:
    """What the units taken so far leave unexplained of one reader: a pivoted Cholesky factor."""

    def __init__(self, reader: Linear, width: int) -> None:
        self._covariance, self._width = reader.covariance, width
        self._pulls, self._variances = reader.pulls(), _diagonal(reader.covariance).copy()
        self._least = 1e-4 * self._variances.min()
        self._whole = float(self._pulls.ravel() @ reader.weight.ravel()) + 1e-12
        self._factor, self._taken = np.zeros_like(reader.covariance), 0
        self._gains = self._measure()

    def gains(self) -> Weights:
        return self._gains

    def take(self, unit: int) -> None:
        if self._covariance.ndim == 1:
            return
        for row in rows_of(np.array([unit]), self._width, len(self._variances)):
            earlier, root = self._factor[: self._taken], np.sqrt(self._variances[row])
            column = (self._covariance[row] - earlier[:, row] @ earlier) / root
            self._pulls -= np.outer(column, self._pulls[row] / root)
            self._variances = np.maximum(self._variances - column**2, self._least)
            self._factor[self._taken], self._taken = column, self._taken + 1
        self._gains = self._measure()

    def _measure(self) -> Weights:
        explained = np.einsum("io,io->i", self._pulls, self._pulls) / self._variances
        return explained.reshape(self._width, -1).sum(1) / self._whole


def _diagonal(matrix: Weights) -> Weights:
    return matrix.diagonal() if matrix.ndim == 2 else matrix
