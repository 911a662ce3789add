"""Simulated sites that may miss rounds, and a way to them for the referee."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas.channel import Total
from fednas.requests.learning import Train
from fednas.rows import SiteRows
from fednas.site.stack import Stack
from fednas.study import Study

_FEWEST_PRESENT = 3  # a sum over two would show each the other's part


class Unreliable(Stack):
    """A site that misses a round adds nothing, as when the round is asked again without it."""

    def __init__(self, study: Study, sites: Sequence[SiteRows], dropout: float) -> None:
        super().__init__(study, sites)
        self.count, self._dropout = len(sites), dropout

    def answer(self, request: bytes, site: int) -> NDArray[np.floating[Any]]:
        answer, parsed = super().answer(request, site), self.parse(request)
        if not self._dropout or not any(isinstance(part, Train) for part in parsed.parts):
            return answer
        luck = np.random.default_rng([self._study.seed, parsed.round]).random(self.count)
        is_absent = luck[site] < self._dropout and (luck > luck[site]).sum() >= _FEWEST_PRESENT
        return np.zeros_like(answer) if is_absent else answer

    def sum(self, request: bytes, size: int, *, everyone: bool = False, coarse: int = 0) -> Total:
        """As a channel without masks, which would change nothing but the time."""
        answers = (self.answer(request, site).astype(np.float64) for site in range(self.count))
        return Total(sum(answers, np.zeros(size)), self.count, 0, 0)
