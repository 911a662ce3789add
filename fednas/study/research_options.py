"""Options that swap a part of the search. From Python, an object may stand in for a name."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fednas.plugins import by_name
from fednas.study.settings import Settings

DEFAULT_STRATEGY = "nsga2"


class ResearchOptions(Settings):
    strategy: Annotated[str | None, by_name("strategy")] = Field(
        None,
        description="How to search: nsga2, sms-emoa, ga, de, pso, ageing, coevolution, growth, "
        "surrogate, policy-gradient, random, or one that you have installed. By default "
        f"{DEFAULT_STRATEGY}; with --epsilon, a contest of a few likely networks.",
    )
    objective: Annotated[str, by_name("objective")] = Field(
        "loss-macs-columns",
        description="What the strategy minimises: loss-macs-columns, error-macs, or one that you "
        "have installed.",
    )
    space: Annotated[str | None, by_name("space")] = Field(
        None, description="A search space that you have installed, in place of the built-in one."
    )
    fitness: Literal["supernet", "inherit", "halving"] | None = Field(
        None,
        description="Where a candidate's weights come from when it is scored. By default the "
        "supernet; with --space, halving.",
    )
    fitness_rows: float = Field(
        1.0, gt=0, le=1, description="The share of its usual rows that a round of search reads."
    )
    fitness_memory: bool = Field(
        True, description="Spare a repeated genome while its score is valid: not with a supernet."
    )

    @model_validator(mode="after")
    def _has_supernet(self) -> Self:
        if self.space and self.fitness == "supernet":
            raise ValueError(
                "A space of your own has no supernet. Use --fitness inherit or halving"
            )
        return self
