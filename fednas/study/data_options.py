"""Options that say how rows are read, dealt to simulated sites and split."""

import os
import re
from numbers import Real
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from fednas.plugins import by_name
from fednas.study.autoencoder_options import AutoencoderOptions
from fednas.study.image_format import MAX_SIDE
from fednas.study.settings import Settings

MAX_SITES = 10_000


def _as_text(value: object) -> object:
    """From Python, a column may be named by a number and a file by a Path."""
    return str(value) if isinstance(value, Real | os.PathLike) else value


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, Real) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class ReadingOptions(Settings):
    """How files are spelled. A model remembers these, and `predict` may override them."""

    header: bool = Field(
        True, description="Whether files name their columns. If not: column_1, column_2, ..."
    )
    sheet: Text | None = Field(None, description="The sheet of a workbook to read.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, for files that leave it open, as 1,234 does."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order in dates, for files that leave it open, as 03/04/2020 does."
    )
    missing: Texts = Field(
        (), description="More values that mean missing: VALUE or COLUMN=VALUE, with commas between."
    )
    not_missing: Texts = Field(
        (), description="Values that are real though they look missing, given in the same way."
    )


class TargetOptions(ReadingOptions):
    target: Text | None = Field(
        None, description="The column to predict. To detect, it only scores the test."
    )
    task: Literal["classify", "regress", "reconstruct", "detect"] | None = Field(
        None, description="What to learn. By default it follows from the target."
    )
    categorical: Texts = Field(
        (), description="Columns to read as categories, though they look like numbers or names."
    )

    @property
    def unsupervised(self) -> bool:
        return self.task in ("reconstruct", "detect")


class TableOptions(AutoencoderOptions, TargetOptions):
    """What each column is for."""

    ignore: Texts = Field((), description="Columns that are not inputs, with commas between.")
    numeric: Texts = Field(
        (), description="Columns to read as numbers, though they look like codes or identifiers."
    )
    group: Text | None = Field(
        None,
        description="Keep one person's rows together: COLUMN, or COLUMN:PATTERN for the part of "
        "each cell that a regular expression finds.",
    )
    time: Text | None = Field(None, description="Hold out the rows that are latest by this column.")
    image_size: int | None = Field(
        None,
        ge=1,
        le=MAX_SIDE,
        description="Resize images to this longer side. By default their own, up to 64.",
    )
    test_fraction: float = Field(
        0.2, ge=0, lt=1, description="The share of rows kept for the test."
    )


class DataOptions(TableOptions):
    """Adds what only a simulation has."""

    data: tuple[Text, ...] = ()  # the paths that a simulation read
    test: Text | None = Field(None, description="A file of test rows, in place of a share.")
    loader: Annotated[str | None, by_name("loader")] = Field(
        None, description="A loader that you have installed, to read each path with."
    )
    sites: int | None = Field(
        None, ge=1, le=MAX_SITES, description="Simulated sites to deal one file to. By default 5."
    )
    partition: str = Field(
        "iid", description="How to deal one file: iid, dirichlet:ALPHA, classes:K or column:NAME."
    )

    @field_validator("partition")
    @classmethod
    def _is_a_partition(cls, value: str) -> str:
        forms = r"iid|dirichlet:(\d+\.?\d*|\.\d+)(e-?\d\d?)?|classes:[1-9]\d{0,8}|column:.+"
        kind, _, setting = value.partition(":")
        if not re.fullmatch(forms, value) or (kind == "dirichlet" and not float(setting)):
            raise ValueError(
                "Use iid, dirichlet:ALPHA, classes:K or column:NAME, with numbers above 0"
            )
        return value
