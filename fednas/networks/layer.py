"""What every layer provides, and what it is handed when it runs."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from fednas.records import Record

Shapes = dict[str, tuple[int, ...]]
Tape = list[tuple["Weighted", Tensor, Tensor]]  # each layer that ran, its inputs and its outputs

_LARGEST_TAPED = 1e6


@dataclass
class Pass:
    """One forward pass of a stack of networks. Weights and values lead with the stack's axis."""

    weights: Mapping[str, Tensor]
    generator: torch.Generator | None = None
    input_noise: float = 0.0
    dropout: float = 0.0
    batch: int = 0  # the rows that randomness is drawn for, however many the stack holds
    rows: slice = field(default_factory=lambda: slice(None))  # those of the batch in this pass
    tape: Tape | None = None  # kept in private training
    penalty: Tensor | float = 0.0  # [stack, rows]: what layers add to each row's training loss

    @property
    def training(self) -> bool:
        return self.generator is not None

    def noised(self, values: Tensor, spreads: NDArray[np.float32]) -> Tensor:
        """Changes `values` in place, each in proportion to its spread."""
        noise = self.draw(torch.randn, values, values.shape[2:]) * on_device(spreads, values.device)
        return values.add_(noise, alpha=self.input_noise)

    def dropped(self, values: Tensor) -> Tensor:
        if not self.dropout:
            return values
        kept = self.draw(torch.rand, values, values.shape[2:]).ge_(self.dropout)
        return values * kept.div_(1 - self.dropout)

    def draw(self, draw: Any, values: Tensor, shape: Sequence[int]) -> Tensor:
        """Random numbers in `shape` for each row of the values.

        One draw serves the whole stack, so a site's answer does not depend on its company.
        """
        if self.tape is not None:  # privacy needs each row's draw to be independent of all others
            return draw((*values.shape[:2], *shape), generator=self.generator, device=values.device)
        whole = draw((1, self.batch, *shape), generator=self.generator, device=values.device)
        return whole[:, self.rows]


def on_device(array: NDArray[Any] | list[int], device: torch.device) -> Tensor:
    """A copy that does not make the host wait for a GPU."""
    return torch.from_numpy(np.array(array)).to(device, non_blocking=device.type == "cuda")


class Layer(Record):
    """Layers treat each row on its own: batch statistics would be wrong for skewed sites."""

    # Whether the number and order of the units that it reads are fixed, so that none may be pruned.
    rearranges: ClassVar[bool] = False

    def shapes(self) -> Shapes:
        return {}

    def macs(self) -> int:
        """Multiply-accumulates for one row."""
        return 0

    def cells(self) -> int:
        """The values that it computes for one row, which is what a batch takes memory for."""
        return 0

    def initial(self, rng: Generator) -> dict[str, NDArray[np.floating[Any]]]:
        """Starting values for the weights that do not start at zero."""
        return {}

    def paces(self) -> dict[str, float]:
        """How far an optimiser should move each weight matrix; biases are not listed."""
        return {}

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        return values


class Weighted(Layer):
    """A layer that has weights of its own. Private training refuses weights outside of one."""

    @abstractmethod
    def apply(self, values: Tensor, *weights: Tensor) -> Tensor:
        """Weights come in the order of `shapes`. No later layer may change the result in place."""

    @abstractmethod
    def row_squares(self, values: Tensor, gradient: Tensor) -> Tensor:
        """[stack, rows]: the squared length of each row's own gradient of the weights.

        `gradient` is that of the outputs. Privacy is lost if the answer is ever too small.
        """

    def forward(self, values: Tensor, run: Pass) -> Tensor:
        weights = (run.weights[name] for name in self.shapes())
        if run.tape is None:
            return self.apply(values, *weights)
        # A row that is left out is multiplied by zero, which only works while it is finite.
        # Autograd is not shown this, as its backward passes for it are slow.
        values = values.clone()
        values.detach().clamp_(-_LARGEST_TAPED, _LARGEST_TAPED).nan_to_num_()
        outputs = self.apply(values, *weights)
        run.tape.append((self, values, outputs))
        return outputs
