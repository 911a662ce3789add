"""Options of the tasks that need no labels."""

from typing import Literal

from pydantic import Field

from fednas.study.settings import Settings

MAX_CODE_WIDTH = 512

Kind = Literal["plain", "sparse", "denoising", "contractive", "variational", "masked"]


class AutoencoderOptions(Settings):
    code_width: int | None = Field(
        None,
        ge=1,
        le=MAX_CODE_WIDTH,
        description="Values in an autoencoder's code; by default searched. To classify or regress, "
        "it has such a code learnt as a feature, also from rows without a label.",
    )
    kind: Kind | None = Field(None, description="The kind of autoencoder. By default searched.")
    error_scale: Literal["standard", "raw"] = Field(
        "standard",
        description="Measure a table's reconstruction error on standardised columns, or in the "
        "file's units.",
    )
    false_alarm: float = Field(
        0.05,
        ge=0.0001,
        le=0.5,
        description="The share of rows like the sites' own that a detector flags.",
    )
