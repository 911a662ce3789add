"""What an autoencoder is to rebuild, as the profile found it."""

from pydantic import Field

from fednas.features.table import Features
from fednas.records import Array, Record
from fednas.tasks import Detect, Reconstruct


class Subject(Record):
    features: Features | None  # images need no preparing
    task: Reconstruct | Detect = Field(discriminator="kind")
    columns: int  # that vary; of an image, its values
    low: Array  # of each value, or one for all; a constant's `high` is no higher
    high: Array
    # Of the rows within the task's radius: their share, and their mean loss from the centre.
    share: float = 1.0
    spread: float = 1.0
