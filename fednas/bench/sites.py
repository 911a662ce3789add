"""Simulated sites that may miss rounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas.requests.learning import Train
from fednas.rows import SiteRows
from fednas.site.stack import Stack
from fednas.study import Study

_FEWEST_PRESENT = 3  # a sum over two would show each the other's part


class Unreliable(Stack):
    """A site that misses a round adds nothing, as when the round is asked again without it."""

    def __init__(self, study: Study, sites: Sequence[SiteRows], dropout: float) -> None:
        super().__init__(study, sites)
        self._count, self._dropout = len(sites), dropout

    def answer(self, request: bytes, site: int) -> NDArray[np.floating[Any]]:
        answer, parsed = super().answer(request, site), self.parse(request)
        if not self._dropout or not any(isinstance(part, Train) for part in parsed.parts):
            return answer
        luck = np.random.default_rng([self._study.seed, parsed.round]).random(self._count)
        is_absent = luck[site] < self._dropout and (luck > luck[site]).sum() >= _FEWEST_PRESENT
        return np.zeros_like(answer) if is_absent else answer
