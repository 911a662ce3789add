"""The two ends of the one seam: a request goes to every site, and only the sum comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

MOST_COARSE_SITES = 128  # past this, a site's share of a gradient is too small for 32 bits


@dataclass(frozen=True)
class Total:
    """The sum of the sites' answers to one request, and the traffic it took."""

    values: NDArray[np.float64]
    sites: int
    bytes_down: int  # to one site
    bytes_up: int  # from one site


class Channel(Protocol):
    """The coordinator's end."""

    def sum(self, request: bytes, size: int, *, everyone: bool = False, coarse: int = 0) -> Total:
        """Add up the sites' answers, each `size` long. `everyone` waits for absent sites.

        The first `coarse` values are gradients, which may be rounded more coarsely.
        """


@runtime_checkable
class GroupChannel(Protocol):
    """A channel to sites that have agreed to sums within fixed groups."""

    groups: int

    def sum_groups(self, asked: Sequence[tuple[bytes, int, int]]) -> dict[int, Total]:
        """One round, with a request, a size and `coarse` for each group. Whole groups answer."""


class Responder(Protocol):
    """The sites' end: the rows of one site, or of a stack of simulated ones."""

    def answer(self, request: bytes, site: int) -> NDArray[np.floating[Any]]:
        """The vector that the stack's `site`-th member adds to the sum, before masking."""


@dataclass(frozen=True)
class Unmasked:
    """A channel for one who holds all the rows anyway: a site alone, or a simulation's referee."""

    responder: Responder
    sites: int

    def sum(self, request: bytes, size: int, *, everyone: bool = False, coarse: int = 0) -> Total:
        answers = (self.responder.answer(request, site).astype(float) for site in range(self.sites))
        return Total(sum(answers, np.zeros(size)), self.sites, 0, 0)
