"""All that a run knows. A checkpoint is this value, saved."""

from typing import Literal

from pydantic import Field

from fednas.coordinator.autoencoding.pretraining import Pretraining
from fednas.coordinator.compression.stages import Compression
from fednas.coordinator.construct import Construction
from fednas.coordinator.finish import Finish
from fednas.coordinator.fit import Fit
from fednas.coordinator.folder import CHECKPOINT, RunFolder
from fednas.coordinator.images.course import Progress
from fednas.coordinator.images.sizing import Sizing
from fednas.coordinator.insight import Insight
from fednas.coordinator.private.course import Spending
from fednas.coordinator.profile import Profile
from fednas.coordinator.search import Search
from fednas.errors import UsageError
from fednas.features.pca import Components
from fednas.records import Record
from fednas.spaces.autoencoder import Subject


class Images(Record):
    sizing: Sizing = Field(default_factory=Sizing)
    progress: Progress = Field(default_factory=Progress)


class Autoencoding(Record):
    subject: Subject | None = None
    narrowings: int = 0
    components: Components | None = None
    pca: dict[int, float | None] = Field(default_factory=dict)  # its validation score, by width


class RunState(Record):
    format: Literal[1] = 1
    settings: dict[str, str] = Field(default_factory=dict)  # a digest of each, from the study
    rounds: int = 0
    seconds: float = 0.0
    profile: Profile = Field(default_factory=Profile)
    construction: Construction = Field(default_factory=Construction)
    pretraining: Pretraining = Field(default_factory=Pretraining)
    search: Search = Field(default_factory=Search)
    fit: Fit = Field(default_factory=Fit)
    insight: Insight = Field(default_factory=Insight)
    compression: Compression = Field(default_factory=Compression)
    finish: Finish = Field(default_factory=Finish)
    images: Images = Field(default_factory=Images)
    autoencoding: Autoencoding = Field(default_factory=Autoencoding)
    spending: Spending = Field(default_factory=Spending)


def load_state(folder: RunFolder) -> RunState:
    path = folder.path / CHECKPOINT
    try:
        return RunState.from_bytes(path.read_bytes()) if path.exists() else RunState()
    except ValueError:
        raise UsageError(
            f"{path} is damaged, or from a later fednas. Upgrade, or delete it to start over."
        ) from None
