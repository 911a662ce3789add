"""The privacy that a study promises."""

from typing import Self

from pydantic import Field, model_validator

from fednas.privacy.budget import Budget
from fednas.study.settings import Settings


class PrivacyOptions(Settings):
    epsilon: float | None = Field(
        None,
        ge=0.01,
        le=1000,
        description="Differential privacy for the whole run. Smaller is more private; try 3.",
    )
    delta: float = Field(
        1e-5,
        ge=1e-12,
        le=0.01,
        description="The chance that the bound of --epsilon fails. Keep it below 1 / rows.",
    )
    site_groups: int = Field(
        1,
        ge=1,
        le=1000,
        description="Double sampling: this many fixed groups, of three sites or more, each train "
        "other subnets in the search. The coordinator then sees each group's sum.",
    )

    @model_validator(mode="after")
    def _groups_have_a_use(self) -> Self:
        if self.site_groups > 1 and self.epsilon is not None:
            raise ValueError(
                "A search with --epsilon has no subnets to deal to groups. Leave out --site-groups"
            )
        return self

    def budget(self) -> Budget | None:
        return None if self.epsilon is None else Budget(epsilon=self.epsilon, delta=self.delta)
