"""Tasks: a loss for each row, and statistics that add across sites and become metrics last."""

from typing import Annotated

from pydantic import Field

from fednas.tasks.classify import Classify
from fednas.tasks.detect import Detect
from fednas.tasks.reconstruct import Rebuilding, Reconstruct
from fednas.tasks.regress import Regress

__all__ = ["Classify", "Detect", "Rebuilding", "Reconstruct", "Regress", "Supervised", "Task"]

Supervised = Annotated[Classify | Regress, Field(discriminator="kind")]
Task = Annotated[Classify | Regress | Reconstruct | Detect, Field(discriminator="kind")]
