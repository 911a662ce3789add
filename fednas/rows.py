"""A site's rows, typed by the study's schema: what readers produce and sites answer from."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

FOLDS = 5
TEST = -1  # the fold of test rows
UNLABELLED = -2  # the fold of rows that a supervised study can only learn a code from
UNUSED = -3  # and of such rows of a person who is tested
NO_LABEL = -1  # in place of a class, where the task needs none
UNSEEN = -1  # the code of a category that the schema lacks


@dataclass(frozen=True)
class SiteRows:
    """One site's data.

    A table's `inputs` are float64, a column for each of `study.columns`: a category is its index
    in the schema, and a missing cell is NaN. Images are uint8, [rows, channels, height, width].
    """

    name: str
    inputs: NDArray[Any]
    targets: NDArray[Any]  # int64 indices into `study.classes`, or finite float64 values
    folds: NDArray[np.int8]  # one of FOLDS that take turns to validate, TEST, or a fold below it
    groups: NDArray[np.int64] | None = None  # the person that each row belongs to

    def __len__(self) -> int:
        return len(self.folds)


def digest(sites: Iterable[SiteRows], secret: bytes = b"") -> str:
    """Changes with any row, and with how the rows are split."""
    hashed = hashlib.sha256(secret)
    for site in sites:
        for array in site.inputs, site.targets, site.folds:
            hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
