"""Looking over the typed rows for what would spoil a study."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fednas.data.encoding import as_matrix
from fednas.data.findings import Finding, columns_named, counted, listed
from fednas.data.labels import is_labelled
from fednas.data.missing_codes import missing_codes
from fednas.data.numbers import Floats
from fednas.data.partitions import Indices
from fednas.data.table import Table
from fednas.study import Study

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 4_000_000
_RARE_CLASS = 10
_OTHER_UNITS = "may be in other units: the values are of another size than elsewhere."
_OTHER_WORDS = "may be coded in another way: no label is shared with another site."


def review(
    study: Study, table: Table, inputs: Sequence[Floats], targets: NDArray[Any], rows: Indices
) -> list[Finding]:
    """What stands out in these rows. `table` is any one of those that they came from."""
    names = [column.name for column in study.columns]
    numeric = [at for at, column in enumerate(study.columns) if column.kind == "number"]
    measured = {names[at]: inputs[at] for at in numeric}
    if study.task == "regress":
        measured[str(study.target)] = targets
    elif study.task == "classify" and all(x.removeprefix("-").isdecimal() for x in study.classes):
        measured[str(study.target)] = np.array([float(one) for one in study.classes])[targets]
    findings = missing_codes(
        ((name, values[rows]) for name, values in measured.items() if table.find(name)),
        lambda name, code: code in table.cells(name).conventions.not_missing,
    )

    if not study.unsupervised:
        findings += _of_target(study, inputs, targets, rows[is_labelled(targets[rows])])
    if repeats := _repeats(inputs, targets):
        findings.append(
            Finding(
                f"Found {counted(repeats, 'duplicate row')}, equal to an earlier one in every "
                "input and the target. If they are copies, remove them: they flatter the score."
            )
        )
    dates = [column.name for column in study.columns if column.kind == "date"]
    if dates and not study.time and not study.test:
        findings.append(
            Finding(
                f"Rows are dated by the {columns_named(dates)}. If the model is meant for the "
                f"future, test it on the latest rows: add --time {shlex.quote(dates[0])}"
            )
        )
    return findings


def _of_target(
    study: Study, inputs: Sequence[Floats], targets: NDArray[Any], rows: Indices
) -> Iterator[Finding]:
    sample = _some(rows, len(inputs))
    giveaways = _giveaways(as_matrix(inputs, sample), targets[sample]) if len(rows) else ()
    if telling := [study.columns[at].name for at in giveaways]:
        yield Finding(
            f"The {columns_named(telling)} may give away the target {study.target!r}. What is "
            f"known only after the outcome should go: --ignore {shlex.quote(telling[0])}"
        )
    if study.classes:
        counts = np.bincount(targets[is_labelled(targets)], minlength=len(study.classes))
        is_rare = (counts < _RARE_CLASS) | (counts < counts.sum() / len(counts) / 100)
        if rare := [study.classes[at] for at in np.flatnonzero(is_rare & (counts > 0))]:
            yield Finding(
                f"Very rare among the classes of {study.target!r}: {listed(rare)}, with at most "
                f"{counted(counts[is_rare].max(), 'row')}. Look for a misspelt label, or merge "
                "classes."
            )


def compare_sites(
    study: Study, inputs: Sequence[Floats], targets: NDArray[Any], sites: dict[str, Indices]
) -> list[Finding]:
    """Columns that one site seems to measure in other units, or to code in other words."""
    columns = [(column.name, column.kind) for column in study.columns]
    if not study.unsupervised:
        columns.append((str(study.target), "category" if study.classes else "number"))
        inputs = [*inputs, targets]
    chosen = {name: _some(rows, len(columns) * len(sites)) for name, rows in sites.items()}
    names = [name for name, rows in chosen.items() if len(rows) >= 10]
    if len(names) < 2:
        return []
    matrix = as_matrix(inputs, np.concatenate([chosen[name] for name in names]))
    samples = np.split(matrix, np.cumsum([len(chosen[name]) for name in names])[:-1])
    found = defaultdict(list)
    for site, at in _rescaled(samples):
        if columns[at][1] == "number":
            found[names[site], _OTHER_UNITS].append(columns[at][0])
    for at, (column, kind) in enumerate(columns):
        if kind == "category":
            seen = [set(np.unique(values[values[:, at] >= 0, at])) for values in samples]
            sites_with = Counter(code for codes in seen for code in codes)
            for name, codes in zip(names, seen, strict=True):
                if len(codes) > 1 and all(sites_with[code] == 1 for code in codes):
                    found[name, _OTHER_WORDS].append(column)
    return [
        Finding(f"At {site}, the {columns_named(those)} {trouble}")
        for (site, trouble), those in found.items()
    ]


def _rescaled(samples: list[Floats]) -> Indices:
    """The sites and columns whose middle half lies apart from the median site's, by a factor."""
    low, middle, high = np.stack([_quartiles(values) for values in samples], axis=1)
    columns = np.arange(middle.shape[1])
    usual = np.argsort(middle, axis=0)[np.isfinite(middle).sum(axis=0) // 2, columns], columns
    is_apart = (low > high[usual]) | (high < low[usual])
    is_scaled = (middle > 1.8 * middle[usual]) | (middle * 1.8 < middle[usual])
    is_measured = (low > 0) & (low[usual] > 0) & (low < high) & (low[usual] < high[usual])
    return np.argwhere(is_apart & is_scaled & is_measured)


def _some(rows: Indices, columns: int) -> Indices:
    size = min(len(rows), _SAMPLE_ROWS, max(100, _SAMPLE_CELLS // columns))
    return np.random.default_rng(0).choice(rows, size, replace=False)


def _quartiles(values: Floats) -> Floats:
    """Of each column, without its NaNs. numpy's nanquantile would loop over the columns."""
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    return np.take_along_axis(ordered, last * np.array([[1], [2], [3]]) // 4, axis=0)


def _giveaways(inputs: Floats, targets: NDArray[Any]) -> Sequence[int]:
    """Columns by whose order neighbouring rows nearly always share their target.

    The rows come shuffled, so a column that tells nothing leaves as many changes as chance does.
    """
    order = np.argsort(inputs, axis=0, kind="stable")
    if targets.dtype.kind == "f":
        ranks = pd.Series(targets).rank().to_numpy()
        changes = np.square(np.diff(ranks[order], axis=0)).sum(axis=0)
        is_telling = changes < 0.02 * 2 * len(ranks) * ranks.var()
        return np.flatnonzero(is_telling & (len(ranks) >= 30)).tolist()
    shares = np.bincount(targets) / len(targets)
    by_chance = len(targets) * (1 - np.square(shares).sum())
    changes = np.count_nonzero(np.diff(targets[order], axis=0), axis=0)
    is_telling = (changes < 0.15 * by_chance) & (by_chance >= 15)
    # So does a column that is filled in for one class only, as a cause of death is.
    filled = ~np.isnan(inputs)
    first = targets[filled.argmax(axis=0)]
    is_one_class = ~(filled & (targets[:, None] != first)).any(axis=0)
    is_telling |= is_one_class & (shares[first] ** filled.sum(axis=0) < 1e-9)
    return np.flatnonzero(is_telling).tolist()


def _repeats(inputs: Sequence[Floats], targets: NDArray[Any]) -> int:
    digests = pd.util.hash_array(targets)
    for values in inputs:
        digests ^= values.view(np.uint64)
        digests *= np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(32)
    return len(digests) - len(pd.unique(digests))
