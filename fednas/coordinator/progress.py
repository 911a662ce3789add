"""How far a run has come, and how long it may still take."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from fednas.model import TrainedModel
from fednas.records import Record
from fednas.tasks.scores import Scores


@dataclass(frozen=True)
class Note:
    """What a stage says after a round."""

    done: float = 0.0  # the share of the stage that is behind it
    best: Scores | None = None  # on validation rows
    front: int | None = None
    model: Callable[[], TrainedModel] | None = None  # the best so far


Rounds = Iterator[Note]


@dataclass(frozen=True)
class Deadline:
    at: float = math.inf  # on the monotonic clock
    reserve: Callable[[], float] = field(default=lambda: 0.0)  # seconds to keep back, as of now

    def left(self) -> float:
        return max(0.0, self.at - self.reserve() - time.monotonic())

    def passed(self) -> bool:
        return not self.left()

    def share(self, share: float) -> "Deadline":
        """A deadline after this share of the time that is left."""
        at = time.monotonic() + self.reserve() + share * self.left()
        return replace(self, at=min(at, self.at))  # the reserve may yet shrink


class Stint(Record):
    """A stretch of training that ends with its rounds or its time, whichever runs out first.

    A falling rate follows `done`, so it lands at its end however long the rounds take.
    """

    done: float = 0.0

    @property
    def finished(self) -> bool:
        return self.done == 1

    def turns(self, rounds: float, deadline: Deadline) -> Iterator[float]:
        """Before each round: the share that was done. `done` already counts that round."""
        began, took = time.monotonic(), 0.0
        while not self.finished:
            before = self.done
            by_time = (1 - before) * took / deadline.left() if not deadline.passed() else 1.0
            self.done = min(1.0, round(before + max(1 / rounds, by_time), 12) + 1e-12)
            yield before
            now = time.monotonic()
            began, took = now, now - began
