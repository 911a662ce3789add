"""How much of a batch a site computes at once."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from fednas.networks.convolution import Conv
from fednas.networks.network import Network

Answer = TypeVar("Answer")

_BYTES_A_CELL = 12  # a layer's output, its activation and a gradient
_USUAL_MEGABYTES = {"cpu": 128, "cuda": 4096, "mps": 1024}
# Only CUDA's allocator has an error type of its own.
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")


@dataclass(frozen=True)
class Tiling:
    """Cuts a stack's batches into micro-batches."""

    rows: int  # at once, over all members
    stacked: bool  # whether members may share a micro-batch

    def tiles(self, counts: Sequence[int]) -> Iterator[tuple[slice, list[slice]]]:
        """Some members, and the pieces of their rows: at least one, even of padding."""
        together = max(1, self.rows // max(*counts, 1)) if self.stacked else 1
        for first in range(0, len(counts), together):
            members = slice(first, first + together)
            count = max(*counts[members], 1)
            size = -(-count // -(-count // self.rows))  # even pieces
            yield members, [slice(at, min(at + size, count)) for at in range(0, count, size)]


class Room:
    """The memory that micro-batches may take. It shrinks for good when the device runs out."""

    def __init__(self, device: torch.device, megabytes: int | None = None) -> None:
        self._bytes = (megabytes or _USUAL_MEGABYTES[device.type]) << 20
        self._is_cpu = device.type == "cpu"

    def tiling(self, network: Network, *, private: bool = False) -> Tiling:
        convolutions = [layer for layer in network.leaves() if isinstance(layer, Conv)]
        cells = network.cells()
        if private:
            cells += max((layer.row_cells() for layer in convolutions), default=0)
        # Private samples differ in size, and a processor would pay in full for their padding.
        stacked = not (private and convolutions and self._is_cpu)
        return Tiling(max(1, self._bytes // (_BYTES_A_CELL * max(cells, 1))), stacked)

    def fit(
        self, compute: Callable[[Tiling], Answer], network: Network, *, private: bool = False
    ) -> Answer:
        """Compute, and again in smaller pieces for as long as memory runs out."""
        while True:
            tiling = self.tiling(network, private=private)
            try:
                return compute(tiling)
            except RuntimeError as error:
                if not _NO_MEMORY.search(str(error)) or tiling.rows == 1:
                    raise
            self._bytes //= 2
            logging.getLogger("fednas").warning(
                "Out of memory: going on with micro-batches of %.0f MB.", self._bytes / 2**20
            )
