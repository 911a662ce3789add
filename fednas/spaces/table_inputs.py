"""Every way that a table's features can be encoded, and the part of that which a genome picks."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from fednas.features.summary import TableSummary
from fednas.features.table import MISSING, USUAL
from fednas.networks.encode import Embedding, Encode

_MOST_INDICATORS = 48  # a category with more values is embedded
_FLAG = -1  # the tier of a missing-value flag; a plain value's is 0


class TableInputs:
    def __init__(
        self, summary: TableSummary, widest_embedding: int, without: Collection[str] = ()
    ) -> None:
        numbers = np.flatnonzero(summary.usable & (summary.levels == 0))
        flagged = summary.features.flagged
        flags = np.flatnonzero((summary.levels[flagged] == 0) & ("flags" not in without))
        binned, tier, start, end, mean = summary.ramps[: 0 if "bins" in without else None].T
        self._features = np.concatenate([numbers, flagged[flags], binned]).astype(np.int32)
        self._tiers = np.concatenate([np.zeros(len(numbers)), np.full(len(flags), _FLAG), tier])
        self._sources = self._features.copy()
        self._sources[self._tiers == _FLAG] = len(summary.levels) + flags
        plain = np.tile([[1], [0], [-USUAL], [USUAL]], len(numbers) + len(flags))
        gain = 1 / (end - start)
        self._ramps = np.hstack([plain, [gain, -start * gain - mean, -mean, 1 - mean]]).astype("f4")

        categories = np.flatnonzero(summary.usable & (summary.levels > 0))
        many = (summary.levels[categories] > _MOST_INDICATORS) & ("embeddings" not in without)
        indicators = [
            (feature, level)
            for feature in categories[~many]
            for level in [*range(summary.levels[feature]), *[MISSING] * int(feature in flagged)]
        ]
        self._level_sources, self._levels = np.array(indicators, np.int32).reshape(-1, 2).T
        self._embedded = {int(at): int(summary.levels[at]) - MISSING for at in categories[many]}
        self._widest = widest_embedding
        self.owners = np.concatenate(
            [self._features, self._level_sources, np.repeat(categories[many], widest_embedding)]
        )  # the feature behind each input of the supernet

    def pick(
        self, features: NDArray[np.int64], *, bins: int, flags: bool, embedding: int
    ) -> tuple[Encode, NDArray[np.int64]]:
        """The layer, and which of the supernet's inputs it gives."""
        wanted = (self._tiers <= bins) & ((self._tiers != _FLAG) | flags)
        ramps = np.flatnonzero(wanted & np.isin(self._features, features))
        levels = np.flatnonzero(np.isin(self._level_sources, features))
        rows, embeddings = [ramps, len(self._features) + levels], []
        for position, (source, count) in enumerate(self._embedded.items()):
            if source in features:
                embeddings.append(Embedding(source=source, levels=count, width=embedding))
                first = len(self._features) + len(self._levels) + position * self._widest
                rows.append(first + np.arange(embedding))
        layer = Encode(
            ramp_sources=self._sources[ramps],
            ramps=self._ramps[:, ramps],
            level_sources=self._level_sources[levels],
            levels=self._levels[levels].astype(np.float32),
            embeddings=tuple(embeddings),
        )
        return layer, np.concatenate(rows)

    def options(self) -> dict[str, bool]:
        """Which encoding genes make any difference to this table."""
        return {
            "bins": bool((self._tiers > 0).any()),
            "flags": bool((self._tiers == _FLAG).any()),
            "embedding": bool(self._embedded),
        }
