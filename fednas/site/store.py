"""The rows of a stack of sites: prepared and moved to the device once."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fednas.features.table import Features
from fednas.requests.learning import Train
from fednas.rows import SiteRows
from fednas.site.encoded import EncodedTables
from fednas.site.room import Room
from fednas.site.sampling import Rows, Sampler
from fednas.tasks import Rebuilding, Task

_CELLS_AT_ONCE = 1 << 22
Reader = Callable[[Tensor], Tensor]  # from the numbers of rows, in any shape, to their inputs


class RowStore:
    def __init__(
        self,
        sites: Sequence[SiteRows],
        device: torch.device,
        seed: int,
        batch_memory: int | None = None,
    ) -> None:
        self.sites, self.device = sites, device
        self.room, self.sampler = Room(device, batch_memory), Sampler(sites, device, seed)
        # Images stay in the sites' own arrays, which may lie on disk, unless a GPU has the room.
        self._resident = sites[0].inputs.ndim == 2 or (
            device.type == "cuda"
            and 2 * sum(site.inputs.nbytes for site in sites) < torch.cuda.mem_get_info(device)[0]
        )
        self._raw_targets = torch.from_numpy(np.concatenate([site.targets for site in sites]))
        self._encoded = EncodedTables()
        self._inputs: tuple[Features | None, Tensor] | None = None
        self._targets: tuple[Task, Tensor] | None = None

    def inputs(self, features: Features | None) -> Tensor:
        """What networks read, for all sites end to end."""
        if self._inputs is None or self._inputs[0] is not features:
            if self._inputs and _bytes_of(self._inputs[0]) == _bytes_of(features):
                self._inputs = features, self._inputs[1]
            else:
                self._inputs = None  # frees the old table before the new one is made
                self._inputs = features, self._prepare(features)
        return self._inputs[1]

    def reader(self, features: Features | None) -> Reader:
        return _reader_of(self.inputs(features)) if self._resident else self._fetch

    def shortcut(self, part: Train, features: Features | None, rows: int) -> tuple[Train, Reader]:
        """A part and a reader that give the same result sooner, if `rows` are to be drawn."""
        if not self._resident:
            return part, self._fetch
        part, inputs = self._encoded.shortcut(part, self.inputs(features), rows)
        return part, _reader_of(inputs)

    def wanted(self, task: Task) -> Callable[[Tensor, Tensor], Tensor]:
        """From the numbers of rows and their inputs to what a network is trained to give."""
        if isinstance(task, Rebuilding):
            return lambda rows, inputs: task.wanted(inputs)
        targets = self.targets(task)
        return lambda rows, inputs: targets[rows]

    def targets(self, task: Task) -> Tensor:
        if isinstance(task, Rebuilding):
            return self._raw_targets.to(self.device)
        if self._targets is None or self._targets[0] != task:
            self._targets = task, task.prepare(self._raw_targets).to(self.device)
        return self._targets[1]

    def _fetch(self, wanted: Tensor) -> Tensor:
        rows, like, starts = wanted.cpu().numpy(), self.sites[0].inputs, self.sampler.starts
        owners = np.searchsorted(starts, rows, "right") - 1
        values = np.empty((*rows.shape, *like.shape[1:]), like.dtype)
        for at in np.unique(owners):
            values[owners == at] = self.sites[at].inputs[rows[owners == at] - starts[at]]
        return torch.from_numpy(values).to(self.device)

    def _prepare(self, features: Features | None) -> Tensor:
        prepared, done = torch.empty(0), 0
        for site in self.sites:
            for rows in in_chunks(np.arange(len(site)), math.prod(site.inputs.shape[1:])):
                chunk = torch.from_numpy(site.inputs[rows])
                chunk = features.prepare(chunk) if features else chunk
                if not done:
                    shape = (sum(map(len, self.sites)), *chunk.shape[1:])
                    prepared = torch.empty(shape, dtype=chunk.dtype, device=self.device)
                prepared[done : done + len(rows)] = chunk
                done += len(rows)
        return prepared


def in_chunks(rows: Rows, cells_a_row: int) -> Iterator[Rows]:
    """Few enough rows at a time that memory stays flat."""
    size = max(1, _CELLS_AT_ONCE // max(cells_a_row, 1))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _bytes_of(features: Features | None) -> bytes:
    return features.to_bytes() if features else b""


def _reader_of(inputs: Tensor) -> Reader:
    return lambda rows: inputs.index_select(0, rows.ravel()).unflatten(0, rows.shape)
