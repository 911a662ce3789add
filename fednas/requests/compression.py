"""What compression asks of sites: how a network's values vary, and training with a teacher."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import Tensor

from fednas.networks.convolution import Conv
from fednas.networks.dense import Dense
from fednas.networks.network import Network
from fednas.records import Array, Record
from fednas.requests.learning import Learn, Score, Train
from fednas.requests.part import Sums
from fednas.tasks import Classify, Rebuilding, Task
from fednas.tasks.scores import Scores

WIDEST_IN_PAIRS = 1280  # of a wider layer, sites multiply each input only by itself
_TEMPERATURE = 2.0
_TEACHER_SHARE = 0.5  # of the loss


def mixers(network: Network) -> dict[str, Dense | Conv]:
    """The layers that make each of their outputs from all their inputs."""
    return {
        layer.name: layer
        for layer in network.leaves()
        if isinstance(layer, Dense) or (isinstance(layer, Conv) and not layer.depthwise)
    }


class Activity(Record):
    """Of a layer's inputs, over rows and over places in an image."""

    means: Array
    products: Array  # mean products: a matrix, or only its diagonal


class Survey(Learn[dict[str, Activity]]):
    """The activity that each mixing layer reads, under the first replica's weights."""

    kind: Literal["survey"] = "survey"
    rows: PositiveInt  # roughly the federation's, to keep the sum within fixed point's range

    def size(self) -> int:
        return sum(self._layout())

    def read(self, sums: Sums) -> dict[str, Activity]:
        means = (sums / max(sums[0], 1e-9)).astype(np.float32)
        _, *pieces = np.split(means, np.cumsum(self._layout())[:-1])
        activities = {}
        for name, first, second in zip(
            mixers(self.network), pieces[::2], pieces[1::2], strict=True
        ):
            products = second
            if len(first) <= WIDEST_IN_PAIRS:
                upper = np.triu_indices(len(first))
                products = np.zeros((len(first), len(first)), np.float32)
                products[upper] = products.T[upper] = second
            activities[name] = Activity(means=first, products=products)
        return activities

    def _layout(self) -> list[int]:
        """The rows; then for each layer its inputs, and their products on or above the diagonal."""
        sizes = [1]
        for width in (layer.inputs for layer in mixers(self.network).values()):
            sizes += [width, width * (width + 1) // 2 if width <= WIDEST_IN_PAIRS else width]
        return sizes


class Distil(Train):
    """Training towards a teacher's outputs as well as the targets."""

    kind: Literal["distil"] = "distil"  # type: ignore[assignment]
    teacher: Network
    teacher_weights: Array  # [parameters]

    def sensitivity(self) -> None:
        """A private run has no budget left for this, so sites need not vouch for a bound."""


class Mimic(Score):
    """The loss against a teacher's outputs. On few rows it is far steadier than against targets."""

    kind: Literal["mimic"] = "mimic"  # type: ignore[assignment]
    teacher: Network
    teacher_weights: Array  # [parameters]

    def size(self) -> int:
        return 2

    def sensitivity(self) -> None:
        """As for `Distil`."""

    def read(self, sums: Sums) -> Scores:
        rows, total = sums
        return Scores(rows=round(rows), loss=total / max(rows, 1), loss_error=0, metrics={})


def apart(outputs: Tensor, taught: Tensor, task: Task) -> Tensor:
    """For each row, how far its outputs are from the teacher's."""
    if isinstance(task, Classify):
        wanted, given = ((one / _TEMPERATURE).log_softmax(-1) for one in (taught, outputs))
        return _TEMPERATURE**2 * (wanted.exp() * (wanted - given)).sum(-1)
    if isinstance(task, Rebuilding):
        return task.losses(outputs, taught)
    return (outputs - taught).square().mean(-1)


def distilled(losses: Tensor, outputs: Tensor, taught: Tensor, task: Task) -> Tensor:
    return losses.lerp(apart(outputs, taught, task), _TEACHER_SHARE)
