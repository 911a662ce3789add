"""Real numbers as 64-bit words, whose sums are exact and so do not depend on order or masks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORD = np.dtype("<i8")
Words = NDArray[np.int64]
CHUNK = 1 << 15  # values that stay in the cache while they are worked on

_HALF, _UNSIGNED = np.dtype("<i4"), np.dtype("<u4")
_ONE = {WORD: 2.0**30, _HALF: 2.0**24}


class TooWide(OverflowError):
    """A value does not fit half a word, but might fit a whole one."""


@dataclass(frozen=True)
class Layout:
    """How `size` values from each of `sites` lie in words, followed by the sum of those words.

    The first `coarse` values take half a word each. They are shifted to be positive, so that no
    half carries into the other when words are added.
    """

    size: int
    sites: int
    coarse: int = 0

    @property
    def words(self) -> int:
        return self.size - self.coarse // 2 + 1

    def limit(self, kind: np.dtype[Any] = WORD) -> float:
        """The magnitude that each site's values must stay below, so that no sum can wrap."""
        return self._bound(kind) / _ONE[kind]

    def encode(self, values: NDArray[np.floating[Any]], out: Words) -> None:
        """Round `values` into zeroed words. Raises OverflowError if one is out of range."""
        halves, wholes = self._split(out)
        if not self._round(values[self.coarse :], wholes):
            raise OverflowError(f"a value is not finite, or not within ±{self.limit():.3g}")
        if not self._round(values[: self.coarse], halves):
            raise TooWide
        shifted = halves.view(_UNSIGNED)
        shifted += self._bound(_HALF)
        out[-1] = np.add.reduce(out[:-1])

    def decode(self, total: Words) -> NDArray[np.float64]:
        """Raises ValueError unless the sites' words add up to their sums."""
        if total[:-1].sum() != total[-1]:
            raise ValueError("the masks did not cancel")
        halves, wholes = self._split(total)
        centred = (halves.view(_UNSIGNED) - self.sites * self._bound(_HALF) % 2**32).view(_HALF)
        values = np.empty(self.size)
        np.multiply(centred, 1 / _ONE[_HALF], out=values[: self.coarse])
        np.multiply(wholes, 1 / _ONE[WORD], out=values[self.coarse :])
        return values

    def _bound(self, kind: np.dtype[Any]) -> int:
        return 1 << (8 * kind.itemsize - 1 - (self.sites - 1).bit_length())

    def _split(self, words: Words) -> tuple[NDArray[np.int32], Words]:
        return words.view(_HALF)[: self.coarse], words[(self.coarse + 1) // 2 : -1]

    def _round(self, values: NDArray[np.floating[Any]], out: NDArray[Any]) -> bool:
        """Whether all were in range."""
        one = _ONE[out.dtype]
        limit = (self._bound(out.dtype) - 0.5) / one  # what rounds to the bound is out of range too
        for start in range(0, len(values), CHUNK):
            chunk = values[start : start + CHUNK]
            if not float(np.abs(chunk).max()) < limit:  # NaN fails too
                return False
            scaled = chunk * one  # exact in float32 too: only the exponent changes
            out[start : start + CHUNK] = np.rint(scaled, out=scaled)
        return True
