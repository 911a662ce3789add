"""Subnets that were trained in one round, and share some of a supernet's weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fednas.networks.network import Weights
from fednas.records import Array


@dataclass(frozen=True)
class Update:
    gradient: Weights
    share: float  # of the federation's rows, held by the sites that trained this subnet


class Overlap:
    def __init__(self, positions: Sequence[Array], updates: Sequence[Update]) -> None:
        self._everywhere = np.concatenate(positions)
        self._shares = np.repeat([update.share for update in updates], list(map(len, positions)))
        self._held = np.bincount(self._everywhere, self._shares)
        self.touched = np.flatnonzero(self._held)
        self.gradient = self.mean([update.gradient for update in updates])

    def mean(self, values: Sequence[Weights]) -> Weights:
        """For each touched weight: by rows, over the subnets that hold it and no others."""
        total = np.bincount(self._everywhere, self._shares * np.concatenate(values))
        return (total[self.touched] / self._held[self.touched]).astype(np.float32)
