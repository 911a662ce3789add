"""What runs a simulation's sites."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fednas.study.roster import host_and_port
from fednas.study.settings import Settings


class EngineOptions(Settings):
    engine: Literal["local", "ray"] = Field("local", description="What runs the simulated sites.")
    ray_address: str | None = Field(
        None, description="HOST:PORT of a Ray cluster's head. By default RAY_ADDRESS, or a new Ray."
    )
    site_gpus: float | None = Field(
        None,
        ge=0.001,
        le=1,
        description="The share of a GPU that a site at work takes on Ray. By default even shares.",
    )

    @field_validator("ray_address")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        if address is not None:
            host_and_port(address)
        return address

    @model_validator(mode="after")
    def _ray_is_asked_for(self) -> Self:
        if self.engine != "ray" and (self.ray_address or self.site_gpus):
            raise ValueError("--ray-address and --site-gpus are for Ray. Add --engine ray")
        return self
