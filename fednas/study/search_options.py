"""Options that steer the search and say where it runs."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from fednas.study.compression_options import CompressionOptions
from fednas.study.engine_options import EngineOptions
from fednas.study.research_options import ResearchOptions

Metric = Literal[
    "accuracy", "balanced_accuracy", "f1", "auroc", "average_precision", "log_loss", "r2", "mse"
]
Ingredient = Literal[
    "mutation",
    "crossover",
    "links",
    "screening",
    "formulas",
    "components",
    "bins",
    "flags",
    "embeddings",
    "tuning",
    "folds",
    "averaging",
    "ensemble",
]


class SearchOptions(ResearchOptions, CompressionOptions, EngineOptions):
    metric: Metric | None = Field(
        None, description="What the final choice goes by. By default accuracy, or r2."
    )
    effort: float = Field(
        1.0,
        ge=0.01,
        le=100,
        description="Scales all the work: 0.2 for a quick look, 4 to be thorough.",
    )
    generations: int | None = Field(
        None, ge=1, le=100_000, description="Rounds of search. By default set by the data's size."
    )
    population: int | None = Field(
        None, ge=2, le=256, description="Candidates kept. By default set by the data's size."
    )
    without: tuple[Ingredient, ...] = Field(
        (),
        description="Parts of the search to leave out, with commas between: "
        f"{', '.join(get_args(Ingredient))}.",
    )
    time_limit: float | None = Field(
        None, gt=0, description="End within this many seconds, files written."
    )
    max_macs: int | None = Field(
        None, ge=1, description="Most multiply-accumulates that the model may spend on a row."
    )
    max_features: int | None = Field(None, ge=1, description="Most columns that the model may use.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same model.")
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="Where sites train: auto, cpu, cuda, cuda:N or mps.",
    )
    batch_memory: int | None = Field(
        None, ge=1, description="Megabytes that a site's micro-batches may take."
    )
    secure_aggregation: bool = Field(
        True, description="Mask what sites send. Only a simulation may turn this off."
    )

    @field_validator("without", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [part.strip() for part in value.split(",")] if isinstance(value, str) else value
