"""The rows of a stack of sites: prepared and moved to the device once, then read by split."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fednas.features.table import Features
from fednas.networks.layer import on_device
from fednas.privacy.noise import poisson_sample
from fednas.requests.learning import Train
from fednas.requests.part import Split
from fednas.rows import SiteRows
from fednas.site.encoded import EncodedTables
from fednas.site.room import Room
from fednas.tasks import Rebuilding, Task

_CELLS_AT_ONCE = 1 << 22
Rows = NDArray[np.int64]
Reader = Callable[[Tensor], Tensor]  # from the numbers of rows, in any shape, to their inputs


@dataclass(frozen=True)
class Batches:
    """A batch for each step, site and replica, padded with rows of no weight."""

    rows: Tensor  # [steps, sites * replicas, batch]
    weights: Tensor  # [sites * replicas, batch], adding up to 1 where there are rows
    sizes: Tensor  # [sites * replicas]: the rows that each was drawn from
    counts: list[int]  # the rows of each batch that are not padding


@dataclass(frozen=True)
class Samples:
    """A secret sample for each site and replica, padded likewise."""

    rows: Tensor  # [sites * replicas, the largest count]
    real: Tensor
    counts: list[int]


class RowStore:
    def __init__(
        self,
        sites: Sequence[SiteRows],
        device: torch.device,
        seed: int,
        batch_memory: int | None = None,
    ) -> None:
        self.sites, self.device, self.seed = sites, device, seed
        self.room = Room(device, batch_memory)
        # Images stay in the sites' own arrays, which may lie on disk, unless a GPU has the room.
        self._resident = sites[0].inputs.ndim == 2 or (
            device.type == "cuda"
            and 2 * sum(site.inputs.nbytes for site in sites) < torch.cuda.mem_get_info(device)[0]
        )
        self.starts = np.cumsum([0, *map(len, sites)])
        self._raw_targets = torch.from_numpy(np.concatenate([site.targets for site in sites]))
        self._encoded = EncodedTables()
        self._members: dict[Split, list[Rows]] = {}
        self._inputs: tuple[Features | None, Tensor] | None = None
        self._targets: tuple[Task, Tensor] | None = None

    def members(self, split: Split) -> list[Rows]:
        """Each site's rows in a split, by their position at the site."""
        if split not in self._members:
            if len(self._members) > 64:
                self._members.clear()
            self._members[split] = [self._choose(site, split) for site in self.sites]
        return self._members[split]

    def sample(self, split: Split) -> list[Rows]:
        """As `members`, for a private answer: drawn afresh, in secret, and one row to a person."""
        pools = self.members(Split(folds=split.folds))
        return [
            poisson_sample(pool, split.share, None if site.groups is None else site.groups[pool])
            for site, pool in zip(self.sites, pools, strict=True)
        ]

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

    def draw(self, splits: Sequence[Split], batch: int, steps: int, seed: Sequence[int]) -> Batches:
        by_replica = [self.members(split) for split in splits]
        sizes = np.array([[len(pool) for pool in pools] for pools in by_replica]).T
        taken = np.minimum(sizes, batch)
        rows = np.zeros((steps, *sizes.shape, max(taken.max(), 1)), np.int64)
        for site, pools in enumerate(zip(*by_replica, strict=True)):
            rng = np.random.default_rng([*seed, len(self.sites[site])])
            for replica, pool in enumerate(pools):
                count = taken[site, replica]
                chosen = _cycle(pool, steps * count, rng).reshape(steps, count)
                rows[:, site, replica, :count] = self.starts[site] + chosen
        real = np.arange(rows.shape[-1]) < taken.reshape(-1, 1)
        weights = real / np.maximum(taken.reshape(-1, 1), 1)
        return Batches(
            on_device(rows, self.device).flatten(1, 2),
            on_device(weights.astype(np.float32), self.device),
            on_device(sizes.ravel().astype(np.float32), self.device),
            taken.ravel().tolist(),
        )

    def draw_secretly(self, splits: Sequence[Split]) -> Samples:
        """An empty sample is a row of padding, so that a faulty network fails whatever is drawn."""
        by_site = zip(self.starts, *map(self.sample, splits), strict=False)
        samples = [start + sample for start, *own in by_site for sample in own]
        sizes = np.array([len(sample) for sample in samples])
        real = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        rows = np.zeros(real.shape, np.int64)
        rows[real] = np.concatenate(samples)
        return Samples(on_device(rows, self.device), on_device(real, self.device), sizes.tolist())

    def _fetch(self, wanted: Tensor) -> Tensor:
        rows, like = wanted.cpu().numpy(), self.sites[0].inputs
        owners = np.searchsorted(self.starts, rows, "right") - 1
        values = np.empty((*rows.shape, *like.shape[1:]), like.dtype)
        for at in np.unique(owners):
            values[owners == at] = self.sites[at].inputs[rows[owners == at] - self.starts[at]]
        return torch.from_numpy(values).to(self.device)

    def _choose(self, site: SiteRows, split: Split) -> Rows:
        rows = np.flatnonzero(np.isin(site.folds, split.folds))
        if split.share == 1:
            return rows
        shuffled = np.random.default_rng([self.seed, len(site)]).permutation(rows)
        return np.sort(shuffled[: math.ceil(split.share * len(rows))])

    def _prepare(self, features: Features | None) -> Tensor:
        prepared, done = torch.empty(0), 0
        for site in self.sites:
            for rows in in_chunks(np.arange(len(site)), math.prod(site.inputs.shape[1:])):
                chunk = torch.from_numpy(site.inputs[rows])
                chunk = features.prepare(chunk) if features else chunk
                if not done:
                    shape = (int(self.starts[-1]), *chunk.shape[1:])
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


def _cycle(pool: Rows, count: int, rng: np.random.Generator) -> Rows:
    """`count` rows at random, none repeated before all have been used."""
    if count == len(pool):
        return pool
    if count < len(pool):
        return pool[rng.choice(len(pool), count, replace=False)]
    return np.concatenate([rng.permutation(pool) for _ in range(-(-count // len(pool)))])[:count]
