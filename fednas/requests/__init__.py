"""All that a coordinator can ask of a site: typed, versioned, and data only."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from fednas.features.table import Features
from fednas.privacy.ledger import Charge
from fednas.records import Record
from fednas.requests.compression import Distil, Mimic, Survey
from fednas.requests.learning import Deliver, Score, Train
from fednas.requests.statistics import Additive, Census, Histogram, Moments, Products

_Statistics = Census | Histogram | Moments | Products | Additive
AnyPart = Annotated[
    _Statistics | Train | Distil | Score | Mimic | Survey | Deliver,
    Field(discriminator="kind"),
]


class Request(Record):
    """One round. A site's answer is its parts' answers, end to end."""

    format: Literal[1] = 1
    round: NonNegativeInt  # with `attempt` and the study's seed, it decides the batches
    attempt: NonNegativeInt = 0
    features: Features | None = None  # what the parts' networks read of a table
    parts: tuple[AnyPart, ...] = Field(min_length=1)

    def size(self) -> int:
        return sum(part.size() for part in self.parts)

    def needs_everyone(self) -> bool:
        return any(part.needs_everyone for part in self.parts)

    def charges(self) -> list[Charge]:
        return [charge for part in self.parts for charge in part.charges()]

    def describe(self) -> str:
        """One line for a site's audit log."""
        counts = Counter(part.describe() for part in self.parts)
        return "; ".join(f"{count} x {what}" for what, count in counts.items())
