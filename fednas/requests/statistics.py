"""Requests for statistics of the rows, before any network is trained."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from fednas.features.table import Scaled, Terms
from fednas.records import Array
from fednas.requests.part import Part, Result, Split, Sums
from fednas.rows import FOLDS, TEST
from fednas.tasks import Supervised

TARGET = -1  # among the columns of a histogram's or a moment's terms


class Census(Part[tuple[Sums, Sums]]):
    """The rows in each fold, test rows last; and the rows of each class outside the test."""

    kind: Literal["census"] = "census"
    needs_everyone = True
    classes: NonNegativeInt

    def size(self) -> int:
        return FOLDS + 1 + self.classes

    def sensitivity(self) -> float:
        return math.sqrt(1 + bool(self.classes))

    def releases(self) -> tuple[Split, ...]:
        return Split(), Split(folds=(TEST,))

    def read(self, sums: Sums) -> tuple[Sums, Sums]:
        return sums[: FOLDS + 1], sums[FOLDS + 1 :]


class Statistic(Part[Result]):
    needs_everyone = True
    split: Split

    def reads(self) -> tuple[Split, ...]:
        return (self.split,)


class Histogram(Statistic[Sums]):
    """[terms, bins + 1, 1 + outputs]: rows by bin, missing ones last, and their targets' sums.

    A bin reaches up to its edge; the last also takes all beyond. In a private answer the
    encoded targets are held to [-1, 1].
    """

    kind: Literal["histogram"] = "histogram"
    terms: Terms
    edges: Array  # [terms, bins], rising; or [1, bins] for all alike
    task: Supervised | None = None

    def size(self) -> int:
        return len(self.terms) * (self.edges.shape[1] + 1) * self._depth()

    def sensitivity(self) -> float:
        return math.sqrt(len(self.terms) * (1 + bool(self.task)))

    def read(self, sums: Sums) -> Sums:
        return sums.reshape(len(self.terms), self.edges.shape[1] + 1, self._depth())

    def _depth(self) -> int:
        return 1 + (self.task.outputs if self.task else 0)


class Moments(Statistic[Sums]):
    """[4, terms]: values present and missing; their sum and squares, scaled and held to [-1, 1]."""

    kind: Literal["moments"] = "moments"
    scaled: Scaled

    def size(self) -> int:
        return 4 * len(self.scaled.terms)

    def sensitivity(self) -> float:
        return math.sqrt(3 * len(self.scaled.terms))

    def read(self, sums: Sums) -> Sums:
        return sums.reshape(4, -1)


class Products(Statistic[Sums]):
    """[buckets, terms]: sums of each term times each bucket, a signed sum of a few terms.

    With a task, each row is weighted by its target, which shows terms that matter only together.
    A bucket of one term gives a row of the covariance matrix; no request is for the whole of a
    large one.
    """

    kind: Literal["products"] = "products"
    scaled: Scaled
    buckets: PositiveInt
    bucket_of: Array
    signs: Array  # 0 for a term in no bucket
    task: Supervised | None = None
    contrast: tuple[float, ...] = ()  # turns an encoded target into a row's weight

    def size(self) -> int:
        return self.buckets * len(self.scaled.terms)

    def read(self, sums: Sums) -> Sums:
        return sums.reshape(self.buckets, -1)


@dataclass(frozen=True)
class Gram:
    """The normal equations of the target on a base, and on the base with each candidate.

    `base` has a constant, the base's ramps and the encoded target along both axes.
    """

    base: Sums
    across: Sums  # [candidates, ramps, as `base`]
    within: Sums  # [candidates, ramps, ramps]


class Additive(Statistic[Gram]):
    """The sums to fit the target by piecewise-linear functions of terms, by least squares."""

    kind: Literal["additive"] = "additive"
    terms: Terms
    knots: Array  # [terms, ramps + 1]
    base: NonNegativeInt  # the leading terms, that every fit has; the rest are candidates
    task: Supervised

    def size(self) -> int:
        candidates, ramps, side = self._dimensions()
        return side**2 + candidates * ramps * (side + ramps)

    def read(self, sums: Sums) -> Gram:
        candidates, ramps, side = self._dimensions()
        base, across, within = np.split(sums, [side**2, side**2 + candidates * ramps * side])
        return Gram(
            base.reshape(side, side),
            across.reshape(candidates, ramps, side),
            within.reshape(candidates, ramps, ramps),
        )

    def _dimensions(self) -> tuple[int, int, int]:
        ramps = self.knots.shape[1] - 1
        return len(self.terms) - self.base, ramps, 1 + self.base * ramps + self.task.outputs
