"""The parts that a request is made of."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, field_validator

from fednas.privacy.budget import Gaussian
from fednas.records import Record
from fednas.rows import FOLDS, TEST, UNLABELLED

Result = TypeVar("Result", covariant=True)
Sums = NDArray[np.float64]

LEARNING_FOLDS = tuple(range(FOLDS))


class Split(Record):
    """Which of its rows a site reads: some folds, and a share of their rows.

    The share is a fixed subset; under differential privacy, a fresh and secret Poisson sample.
    """

    model_config = ConfigDict(frozen=True)

    folds: tuple[int, ...] = LEARNING_FOLDS
    share: float = Field(1.0, gt=0, le=1)

    @field_validator("folds")
    @classmethod
    def _exist(cls, folds: tuple[int, ...]) -> tuple[int, ...]:
        if folds != (TEST,) and not (folds and set(folds) <= {*LEARNING_FOLDS, UNLABELLED}):
            raise ValueError("a split is the test rows or some of the other folds")
        return folds

    @classmethod
    def without(cls, fold: int) -> "Split":
        return cls(folds=tuple(other for other in LEARNING_FOLDS if other != fold))


class Part(Record, Generic[Result]):
    """Something to add up over sites. Its layout never depends on a site's rows."""

    # A statistic that does not change between rounds would reveal an absent site's share exactly.
    needs_everyone: ClassVar[bool] = False
    # Under differential privacy, the standard deviation of a site's noise over the sensitivity.
    noise: float | None = Field(None, ge=0.01, le=1e6)

    def sensitivity(self) -> float | None:
        """The farthest (L2) that one row can move a private answer. None: it has no such bound."""
        return None

    def deviation(self) -> float:
        """The standard deviation of the noise on each value of a site's private answer."""
        sensitivity = self.sensitivity()
        assert self.noise is not None and sensitivity is not None
        return self.noise * sensitivity

    def releases(self) -> tuple[Split, ...]:
        """The samples that a private answer draws, each of which is charged."""
        return self.reads()

    def charges(self) -> list[tuple[int, Gaussian]]:
        """What a private answer adds to a ledger."""
        return [
            (fold, Gaussian(split.share, self.noise))
            for split in self.releases()
            for fold in split.folds
            if self.noise
        ]

    def reads(self) -> tuple[Split, ...]:
        """The rows that the answer is a sum over."""
        return ()

    def describe(self) -> str:
        folds = sorted({fold for split in self.reads() for fold in split.folds})
        rows = " of test rows" if TEST in folds else f" of folds {folds}" if folds else ""
        return type(self).__name__.lower() + rows

    @abstractmethod
    def size(self) -> int:
        """The length of a site's answer."""

    @abstractmethod
    def read(self, sums: Sums) -> Result:
        """What the summed answers mean."""
