"""What loading does for images where, for a table, it drafts and encodes columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fednas.data.findings import Finding
from fednas.data.images.catalogue import LABEL, Catalogue
from fednas.data.images.decoding import Chosen, decode
from fednas.data.images.pictures import BrokenImage, levels_of, load
from fednas.data.partitions import Indices
from fednas.data.pool import Pool
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.image_format import ImageFormat

DEFAULT_SIDE = 64
_SAMPLE = 128
_TINT = 12  # between a pixel's channels; JPEG leaves less in a grey image
_FOR_TABLES = ("ignore", "categorical", "numeric", "time", "max_features")


def with_task(tables: Sequence[Table], study: Study) -> Study:
    """Labels of images are classes, unless they have fractions. No option may be left idle."""
    images = [table for table in tables if isinstance(table, Catalogue)]
    if not images:
        if study.image_size:
            raise UsageError(f"--image-size is for images, and {tables[0].label} is a table.")
        return study
    if other := next((table for table in tables if not isinstance(table, Catalogue)), None):
        raise UsageError(
            f"{images[0].label} holds images and {other.label} a table. Give one kind."
        )
    for option in _FOR_TABLES:
        if getattr(study, option):
            raise UsageError(f"--{option.replace('_', '-')} is for tables, not images. Drop it.")
    if study.unsupervised:
        return study
    labels = images[0].cells(LABEL).array
    has_fractions = pa.types.is_floating(labels.type) and (labels.to_numpy() % 1 > 0).any()
    task = study.task or ("regress" if has_fractions else "classify")
    return study.replace(task=task)


def with_format(pool: Pool, rows: Indices, study: Study, findings: list[Finding]) -> Study:
    """The study with its format drafted from a sample. One that it already has is kept."""
    if study.image:
        if study.image_size not in (None, max(study.image.height, study.image.width)):
            raise UsageError("The study has its image size. Change it there, or drop --image-size.")
        return study
    sizes, has_colour, extremes = [], False, []
    chosen = _located(pool, np.unique(rows[np.linspace(0, len(rows) - 1, _SAMPLE).astype(int)]))
    for catalogue, row in chosen:
        try:
            values = load(catalogue.pictures[row])
        except BrokenImage:
            continue
        sizes.append(values.shape[:2])
        if values.dtype != np.uint8:
            extremes.append(np.array([values.min(), values.max()]))
        if values.shape[2] >= 3 and not has_colour:
            tint = _TINT if values.dtype == np.uint8 else 0
            has_colour = np.ptp(values[..., :3].astype(np.float32), axis=2).max() > tint
    if not sizes:
        catalogue, row = chosen[0]
        raise UsageError(
            f"{catalogue.label}: no image can be read, {catalogue.at([row + 1])} for one. "
            "Copy or export them again."
        )
    usual: NDArray[np.float64] = np.median(np.array(sizes), axis=0)
    side = study.image_size or min(DEFAULT_SIDE, usual.max())
    height, width = (usual * side / usual.max()).round().clip(min=1).astype(int).tolist()
    form = ImageFormat(
        height=height,
        width=width,
        channels=3 if has_colour else 1,
        levels=levels_of(extremes) if extremes else None,
    )
    if not study.image_size and set(sizes) != {(height, width)}:
        findings.append(
            Finding(f"Resized to {form.describe()}. --image-size sets the longer side.")
        )
    return study.replace(image=form)


def pixels(
    pool: Pool, at_sites: Sequence[Indices], study: Study
) -> tuple[NDArray[Any], list[Indices]]:
    """The sites' images end to end, and each site's rows less those that are broken."""
    assert study.image is not None
    values, kept = decode(_located(pool, np.concatenate(at_sites)), study.image, skip_broken=True)
    masks = np.split(kept, np.cumsum(list(map(len, at_sites)))[:-1])
    return values, [rows[mask] for rows, mask in zip(at_sites, masks, strict=True)]


def _located(pool: Pool, rows: Indices) -> Chosen:
    catalogues = [table for table in pool.tables if isinstance(table, Catalogue)]
    places = zip(pool.origin[rows].tolist(), np.concatenate(pool.rows)[rows].tolist(), strict=True)
    return [(catalogues[origin], row) for origin, row in places]
