"""From the profile to what an autoencoder is to rebuild, and how its errors count."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from fednas.coordinator.profile import Profile, levels_of
from fednas.errors import UsageError
from fednas.features.table import USUAL, Features, Scaled, Terms
from fednas.networks.autoencoding import Columns
from fednas.networks.pixels import Pixels
from fednas.records import Array
from fednas.spaces.autoencoder import Subject
from fednas.study import Study
from fednas.tasks import Detect, Reconstruct

MOST_VALUES = 50_000  # in a row: its numbers and the values of its categories, or its pixels
REACH = 1000.0  # standard deviations; a wilder number is read as this far out

_CORRUPTED = 0.3  # the share of a row's cells
_PATTERNS, _FEWEST_PATTERNS, _DECOY_CELLS = 251, 13, 8000


def check_width(study: Study) -> None:
    values = math.prod(study.image.shape) if study.image else levels_of(study).clip(min=1).sum()
    if values > MOST_VALUES:
        remedy = "Lower --image-size." if study.image else "Leave some columns out with --ignore."
        raise UsageError(
            f"A row has {values:,} values to rebuild, and the limit is {MOST_VALUES:,}. {remedy}"
        )


def of_images(study: Study, pixels: Pixels) -> Subject:
    """Errors are stated on pixels from 0 to 1."""
    assert study.image is not None
    values = math.prod(study.image.shape)
    shared = {"reader": pixels, "outputs": values, "emphasis": np.array([1 / values], np.float32)}
    task: Reconstruct | Detect
    if study.task == "detect":
        decoys = _blots(study.image.shape, np.random.default_rng(study.seed))
        task = _detect(study, shared, decoys)
    else:
        task = Reconstruct.model_validate(shared | {"unit": (pixels.scale / 255) ** 2})
    low, high = (np.array([[0], [255]], np.float32) - pixels.centre) / pixels.scale
    return Subject(features=None, task=task, columns=values, low=low, high=high)


def of_table(study: Study, profile: Profile, scaled: Scaled) -> Subject:
    """`scaled` standardises the numeric columns."""
    assert profile.numbers is not None
    levels, numeric = levels_of(study), scaled.terms.columns
    categorical = np.flatnonzero(levels)
    shares = list(map(profile.known_shares, categorical.tolist()))
    # An indicator's error counts by half, so a wrong category is an error of 1 in the file's units.
    variances, varies = np.zeros(len(levels)), np.zeros(len(levels), bool)
    variances[numeric] = scaled.scale**2
    variances[categorical] = [(1 - own @ own) / 2 for own in shares]
    varies[numeric], varies[categorical] = profile.numbers.varies, variances[categorical] > 1e-9
    if not varies.any():
        raise UsageError("Every input column is constant or empty. Add one that varies.")
    is_raw = study.error_scale == "raw"
    total = variances[varies].sum() if is_raw else varies.sum()
    # A constant has no spread to go by, so a row that departs from it counts as elsewhere.
    variances[~varies] = total / varies.sum()
    centre, scale = np.zeros(len(levels)), np.where(levels, 1.0, np.sqrt(variances))
    centre[numeric] = scaled.centre
    weights = np.where(levels, 0.5, variances) / (1 if is_raw else variances) / total

    reader = Columns(
        sources=np.concatenate([numeric, np.repeat(categorical, levels[categorical])]),
        levels=_joined([np.arange(len(own)) for own in shares]),
        shares=_joined(shares),
        reach=REACH if study.epsilon is None else USUAL,
    )
    features = _with_gaps(
        Scaled(terms=Terms(columns=np.arange(len(levels))), centre=centre, scale=scale)
    )
    by_value = weights[reader.sources].astype(np.float32)
    shared = {"reader": reader, "outputs": len(reader.sources), "emphasis": by_value}
    task: Reconstruct | Detect
    if study.task == "detect":
        decoys = _swaps(profile, features.scaled, np.random.default_rng(study.seed))
        task = _detect(study, shared, decoys)
    else:
        task = Reconstruct.model_validate(shared | {"unit": total / len(levels)})
    ends = np.reshape([(one.low[0], one.high[-1]) for one in profile.numbers.cells()], (-1, 2)).T
    low, high = ((ends - centre[numeric]) / scale[numeric]).clip(-REACH, REACH) * varies[numeric]
    return Subject(
        features=features,
        task=task,
        columns=varies.sum(),
        low=_joined([low, -reader.shares]),
        high=_joined([high, 1 - reader.shares]),
    )


def of_numbers(study: Study, profile: Profile) -> Subject:
    """A table's numeric columns, just as a supervised study prepares them."""
    assert profile.numbers is not None and profile.numbers.scaled is not None
    count = int((levels_of(study) == 0).sum())
    none, reach = np.zeros(0, np.float32), np.array([USUAL], np.float32)
    reader = Columns(sources=np.arange(count), levels=none, shares=none, reach=USUAL)
    if not count:
        raise UsageError("A code is learnt from numbers, and no column has any. Drop --code-width.")
    return Subject(
        features=_with_gaps(profile.numbers.scaled.only(np.arange(count))),
        task=Reconstruct(reader=reader, outputs=count, emphasis=np.array([1 / count], np.float32)),
        columns=count,
        low=-reach,
        high=reach,
    )


def _with_gaps(scaled: Scaled) -> Features:
    """Missing cells stay NaN."""
    none = np.zeros(0, np.int64)
    return Features(
        scaled=scaled,
        fill=np.full(len(scaled.terms), np.nan, np.float32),
        mixed=none,
        components=np.zeros((0, 0), np.float32),
        flagged=none,
    )


def _detect(study: Study, shared: dict[str, Any], decoys: Array) -> Detect:
    has_labels = len(study.classes) > 1
    return Detect(**shared, decoys=decoys, false_alarm=study.false_alarm, has_labels=has_labels)


def _swaps(profile: Profile, scaled: Scaled, rng: Generator) -> Array:
    """Some cells are drawn anew, each as its column has them: usual alone, but not together."""
    assert profile.numbers is not None
    columns = len(scaled.centre)
    decoys = np.zeros((_patterns(columns), columns))
    for column, cells in zip(profile.numbers.terms.columns, profile.numbers.cells(), strict=True):
        decoys[:, column] = cells.quantiles(rng.random(len(decoys)))
    for column in profile.shares:
        shares = profile.known_shares(column)
        decoys[:, column] = rng.choice(len(shares), len(decoys), p=shares)
    is_kept = rng.random(decoys.shape).argsort(axis=1) >= math.ceil(_CORRUPTED * columns)
    return np.where(is_kept, np.nan, (decoys - scaled.centre) / scaled.scale).astype(np.float32)


def _blots(shape: tuple[int, int, int], rng: Generator) -> Array:
    """A patch of each image is painted over in one colour."""
    decoys = np.full((_patterns(math.prod(shape)), *shape), np.nan, np.float32)
    for decoy in decoys:
        starts = [(rng.integers(side - side // 3), side // 3 + 1) for side in shape[1:]]
        down, across = (slice(start, start + length) for start, length in starts)
        decoy[:, down, across] = rng.integers(256, size=(shape[0], 1, 1))
    return decoys.reshape(len(decoys), -1)


def _patterns(cells: int) -> int:
    """An odd number, as whole values leave a row's lowest bits at zero."""
    return min(max(_DECOY_CELLS // cells, _FEWEST_PATTERNS), _PATTERNS) | 1


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([[], *parts]).astype(np.float32)
