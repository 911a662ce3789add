"""Which rows an answer reads: a split's members, public batches, or secret samples."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fednas.networks.layer import on_device
from fednas.privacy.noise import poisson_sample
from fednas.requests.part import Split
from fednas.rows import SiteRows

Rows = NDArray[np.int64]

_SPLITS_KEPT = 64


@dataclass(frozen=True)
class Batches:
    """A batch for each step, site and replica, padded with rows of no weight."""

    rows: Tensor  # [steps, sites * replicas, batch]
    weights: Tensor  # [sites * replicas, batch], adding up to 1 where there are rows
    sizes: Tensor  # [sites * replicas]: the rows that each was drawn from
    counts: list[int]  # the rows of each batch that are not padding
    seed: int  # of the noise and dropout that go with them


@dataclass(frozen=True)
class Samples:
    """A secret sample for each site and replica, padded likewise."""

    rows: Tensor  # [sites * replicas, the largest count]
    real: Tensor
    counts: list[int]


@dataclass(frozen=True)
class _Deck:
    """The rows of some splits: shuffled for each site and split, and laid end to end."""

    rows: Rows
    starts: Rows  # [sites * splits, 1]
    cycles: Rows  # the rows of each, or 1 for none
    taken: Rows  # in a batch
    weights: Tensor
    sizes: Tensor


class Sampler:
    """Batches and samples number the rows of all sites end to end."""

    def __init__(self, sites: Sequence[SiteRows], device: torch.device, seed: int) -> None:
        self._sites, self._device, self._seed = sites, device, seed
        self.starts = np.cumsum([0, *map(len, sites[:-1])])
        self.members = functools.lru_cache(_SPLITS_KEPT)(self._members)
        self._deck = functools.lru_cache(_SPLITS_KEPT)(self._shuffle)

    def sample(self, split: Split) -> list[Rows]:
        """As `members`, for a private answer: drawn afresh, in secret, and one row to a person."""
        pools = self.members(Split(folds=split.folds))
        return [
            poisson_sample(pool, split.share, None if site.groups is None else site.groups[pool])
            for site, pool in zip(self._sites, pools, strict=True)
        ]

    def end_to_end(self, chosen: Sequence[Rows]) -> list[Rows]:
        """From rows' positions at each site to their numbers in the stack."""
        return [start + own for start, own in zip(self.starts, chosen, strict=True)]

    def draw(
        self, splits: tuple[Split, ...], batch: int, steps: int, seed: Sequence[int]
    ) -> Batches:
        """Rows are shuffled once. A round starts anywhere among them and strides on, by a step
        that brings none again before all have been used.
        """
        deck = self._deck(splits, batch)
        start, stride, noise = np.random.default_rng(seed).integers(1 << 31, size=3).tolist()
        strides = np.where(np.gcd(stride | 1, deck.cycles) == 1, stride | 1, 1)
        turns = np.arange(steps)[:, None, None] * deck.taken + np.arange(deck.weights.shape[1])
        rows = on_device(
            deck.rows[deck.starts + (start + turns * strides) % deck.cycles], self._device
        )
        return Batches(rows, deck.weights, deck.sizes, deck.taken[:, 0].tolist(), noise)

    def draw_secretly(self, splits: Sequence[Split]) -> Samples:
        """An empty sample is a row of padding, so that a faulty network fails whatever is drawn."""
        by_site = zip(*(self.end_to_end(self.sample(split)) for split in splits), strict=True)
        samples = [sample for own in by_site for sample in own]
        sizes = np.array([len(sample) for sample in samples])
        real = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        rows = np.zeros(real.shape, np.int64)
        rows[real] = np.concatenate(samples)
        return Samples(on_device(rows, self._device), on_device(real, self._device), sizes.tolist())

    def _members(self, split: Split) -> list[Rows]:
        """Each site's rows in a split, by their position at the site."""
        chosen = []
        for site in self._sites:
            rows = np.flatnonzero(np.isin(site.folds, split.folds))
            if split.share < 1:
                rows = np.sort(self._shuffled(rows, site)[: math.ceil(split.share * len(rows))])
            chosen.append(rows)
        return chosen

    def _shuffle(self, splits: tuple[Split, ...], batch: int) -> _Deck:
        by_split = (self.end_to_end(self.members(split)) for split in splits)
        pools = [
            self._shuffled(rows, site)
            for site, *own in zip(self._sites, *by_split, strict=True)
            for rows in own
        ]
        sizes = np.array([[len(pool)] for pool in pools])
        taken = np.minimum(sizes, batch)
        weights = (np.arange(max(taken.max(), 1)) < taken) / np.maximum(taken, 1)
        return _Deck(
            np.concatenate([*pools, [0]]),  # a last site without a row in its split pads with this
            sizes.cumsum(axis=0) - sizes,
            np.maximum(sizes, 1),
            taken,
            on_device(weights.astype(np.float32), self._device),
            on_device(sizes[:, 0].astype(np.float32), self._device),
        )

    def _shuffled(self, rows: Rows, site: SiteRows) -> Rows:
        return np.random.default_rng([self._seed, len(site)]).permutation(rows)
