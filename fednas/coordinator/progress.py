"""How far a run has come, and how long it may still take."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from fednas.model import TrainedModel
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
    pace: Callable[[], float] = field(default=lambda: 0.0)  # a round's seconds, as of now
    kept: float = 0.0  # rounds that must follow it

    def reserve(self) -> float:
        return self.kept * self.pace()

    def keeping(self, rounds: float) -> "Deadline":
        return replace(self, kept=self.kept + rounds)

    def left(self) -> float:
        return max(0.0, self.at - self.reserve() - time.monotonic())

    def passed(self) -> bool:
        return not self.left()

    def share(self, share: float) -> "Deadline":
        """A deadline after this share of the time that is left."""
        return replace(self, at=time.monotonic() + self.reserve() + share * self.left())
