"""From a study's sources to each site's rows: read, deal, split, and only then draft the schema.

In that order no test row has a say in which columns and categories the model gets.
"""

import secrets
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas import plugins
from fednas.data.drafting import RARE, with_columns, with_target
from fednas.data.encoding import as_matrix, report_unseen, unseen_labels
from fednas.data.findings import Finding, counted, listed, log, require_settled
from fednas.data.images import loading as images
from fednas.data.images.catalogue import Catalogue
from fednas.data.labels import is_labelled
from fednas.data.partitions import Indices, deal, members, units
from fednas.data.pool import Pool
from fednas.data.review import compare_sites, review
from fednas.data.sample import natural_order
from fednas.data.sources import Source, path_of, read_table
from fednas.data.splits import Folds, Splitter, row_identities
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.rows import FOLDS, TEST, UNLABELLED, UNUSED, SiteRows
from fednas.study import Study
from fednas.study.data_options import MAX_SITES
from fednas.study.schema import fold

DEFAULT_SITES = 5
_ASSUMED_PUBLIC = Finding(
    "Assumed public, and not covered by epsilon: the columns' names and kinds, the classes, and "
    f"the categories that {RARE} or more people share. Other findings about the data stay out of "
    "the run's files; `fednas check` shows them."
)


@dataclass(frozen=True)
class Simulation:
    study: Study  # resolved
    sites: list[SiteRows]
    findings: list[Finding]  # fit for the run's files
    withheld: list[Finding] = field(default_factory=list)  # with epsilon: for the terminal only


def load_simulation(
    data: Sequence[Source], study: Study, *, test: Source | None = None, secret: bytes | None = None
) -> Simulation:
    """Read one source to deal to simulated sites, or several that are a site each.

    With epsilon the folds are drawn from `secret`, so a resumed run must give the same one.
    """
    test = study.test if test is None else test
    tables = read_tables(data, study)
    held_out = read_held_out(data, tables, study, test)
    findings: list[Finding] = []
    study, sites = federate(tables, held_out, study, findings, secret)
    findings = [one for table in [*tables, *held_out] for one in table.findings] + findings
    require_settled(findings)

    paths = [path.absolute() for path in map(path_of, data) if path]
    test_path = path_of(test)
    study = study.replace(
        data=paths if len(paths) == len(data) else (), test=test_path and test_path.absolute()
    )
    if study.epsilon is not None:
        return Simulation(study, sites, [_ASSUMED_PUBLIC], withheld=findings)
    return Simulation(study, sites, findings)


def load_site(
    source: Source, study: Study, name: str, *, secret: bytes | None = None
) -> tuple[SiteRows, list[Finding]]:
    """Read a deployed site's rows by the study's schema. The findings are for its operator only."""
    if not (study.columns or study.image) or not study.task:
        raise UsageError("The study has no schema. Draft one with `fednas study init`.")
    table = read_table(source, study, f"The data of site {name}")
    pool = Pool([table], study)
    rows = np.arange(len(pool.targets))
    if study.image:
        matrix, (kept,) = images.pixels(pool, [rows], study)
        pool.keep(kept)
        rows = np.arange(len(kept))
    else:
        inputs = pool.inputs(study.columns)
        matrix = as_matrix(inputs, rows)
    splitter = _splitter(pool, study, study.test_fraction, secret)
    identities = row_identities(matrix, pool.targets)
    folds = _folds(splitter, pool, [rows], study, zlib.crc32(name.encode()), identities)
    require_settled(table.findings)
    target = study.classes and table.find(study.target or "")
    if target and (labels := unseen_labels(table, target, study.classes)):
        table.note(f"the study's classes lack {listed(labels)}.")
    findings = table.findings
    if study.columns:
        report_unseen(table, study.columns, inputs)
        findings = findings + review(study, table, inputs, pool.targets, rows)
    require_settled(findings)
    return SiteRows(name, matrix, _finite(pool, folds), folds, splitter.groups), findings


def draft_schema(data: Sequence[Source], study: Study) -> Study:
    """The study with a task, columns and classes drafted from samples. Findings are logged."""
    tables = read_tables(data, study)
    findings: list[Finding] = []
    study = with_target(tables, images.with_task(tables, study), findings)
    pool = Pool(tables, study)
    rows = np.arange(len(pool.targets))
    if isinstance(tables[0], Catalogue):
        study = images.with_format(pool, rows, study, findings)
    else:
        study = with_columns(list(pool), study, findings)
        findings += review(study, tables[0], pool.inputs(study.columns), pool.targets, rows)
    findings = [one for table in tables for one in table.findings] + findings
    require_settled(findings)
    log(findings)
    return study


def read_tables(data: Sequence[Source], study: Study) -> list[Table]:
    if not data:
        raise UsageError("There is no data. Give one table to deal to sites, or one for each site.")
    paths = [path.resolve() for path in map(path_of, [*data, study.test]) if path]
    if len(set(paths)) < len(paths):
        twice = max(paths, key=paths.count)
        raise UsageError(f"{twice} is given twice, so tests would use training rows. Give it once.")
    data = [_loaded(one, study) for one in data]
    return [read_table(one, study, f"The data of site-{at + 1}") for at, one in enumerate(data)]


def read_held_out(
    data: Sequence[Source], tables: Sequence[Table], study: Study, test: Source | None
) -> list[Table]:
    """The test data that the user gave; or else those that all the sources set apart."""
    has_own = study.test_fraction and all(isinstance(t, Catalogue) and t.has_test for t in tables)
    sources = [test] if test is not None else data if has_own else []
    return [
        read_table(_loaded(one, study), study, "The test data", held_out=True) for one in sources
    ]


def federate(
    tables: list[Table],
    held_out: list[Table],
    study: Study,
    findings: list[Finding],
    secret: bytes | None = None,
) -> tuple[Study, list[SiteRows]]:
    """The resolved study and its sites. Faults that allow it are recorded, and not raised."""
    study = with_target(tables, images.with_task([*tables, *held_out], study), findings, held_out)
    pool = Pool(tables, study, held_out)
    splitter = _splitter(pool, study, 0 if held_out else study.test_fraction, secret)
    groups, own = splitter.groups, int(np.sum(pool.origin < len(tables)))
    names, site_of = _place(pool, tables, own, study, groups)
    own_rows = members(site_of, len(names))
    folds = _folds(splitter, pool, own_rows, study)
    learning = np.flatnonzero(folds > TEST)
    if (count := len(learning if groups is None else np.unique(groups[learning]))) < FOLDS:
        what = counted(count, "row" if groups is None else "group")
        raise UsageError(f"There is too little to learn from: {what}. It takes at least {FOLDS}.")

    if groups is not None and (shared := len(np.intersect1d(groups[:own], groups[own:]))):
        held_out[0].note(
            f"{counted(shared, 'group')} also in the training data: a flattering test."
        )
    test_units = units(None if groups is None else groups[own:], len(folds) - own)[1]
    site_of = np.append(site_of, test_units % len(names))

    drafted_from = folds != TEST
    if study.epsilon is not None:  # a category is rare by its people, however many rows they have
        drafted_from &= np.isin(np.arange(len(folds)), units(groups, len(folds))[0])
    at_sites = members(site_of)
    if isinstance(tables[0], Catalogue):
        study = images.with_format(pool, np.flatnonzero(drafted_from), study, findings)
        matrix, at_sites = images.pixels(pool, at_sites, study)
    else:
        study = with_columns(pool.select(drafted_from), study, findings)
        inputs = pool.inputs(study.columns)
        findings += review(study, tables[0], inputs, pool.targets, learning)
        if len(tables) > 1 or study.partition.startswith("column:"):
            findings += compare_sites(
                study, inputs, pool.targets, dict(zip(names, own_rows, strict=True))
            )
        matrix = as_matrix(inputs, np.concatenate(at_sites))
    matrices = np.split(matrix, np.cumsum(list(map(len, at_sites)))[:-1])
    targets = _finite(pool, folds)
    sites = [
        SiteRows(name, part, targets[rows], folds[rows], None if groups is None else groups[rows])
        for name, part, rows in zip(names, matrices, at_sites, strict=True)
    ]
    return study.replace(sites=len(sites), date_order=_date_order(tables, study)), sites


def _loaded(source: Source, study: Study) -> Source:
    """Only for a simulation: a deployed site names its own loader, whatever the study says."""
    if not (study.loader and (path := path_of(source))):
        return source
    try:
        return plugins.find("loader", study.loader)(str(path))
    except OSError as error:
        raise UsageError(f"The loader cannot read {path}: {error}. Check the path.") from None


def _splitter(pool: Pool, study: Study, test_fraction: float, secret: bytes | None) -> Splitter:
    if study.epsilon is not None and study.time:
        raise UsageError(
            "--time cannot go with --epsilon: which rows are latest depends on every other row, "
            "and the privacy guarantee does not cover that. Drop one of the two."
        )
    groups, people = pool.keys(study.group, "--group") if study.group else (None, [])
    return Splitter(
        np.zeros_like(pool.targets) if study.unsupervised else pool.targets,
        test_fraction,
        study.seed,
        groups=groups,
        group_names=list(map(fold, people)),
        times=pool.times(study.time) if study.time else None,
        secret=None if study.epsilon is None else secret or secrets.token_bytes(32),
    )


def _folds(
    splitter: Splitter,
    pool: Pool,
    sites: Sequence[Indices],
    study: Study,
    start: int = 0,
    identities: Iterable[bytes] | None = None,
) -> Folds:
    """A supervised study splits its labelled rows, and keeps the others in a fold of their own."""
    folds = splitter.split(sites, start, identities)
    if study.learns_code:
        people = units(splitter.groups, len(folds))[1]
        labelled = is_labelled(pool.targets)
        is_tested = np.isin(people, people[labelled & (folds == TEST)])
        folds[~labelled] = np.where(is_tested, UNUSED, UNLABELLED)[~labelled]
    return folds


def _finite(pool: Pool, folds: Folds) -> NDArray[Any]:
    return np.where(folds < TEST, 0, pool.targets)


def _place(
    pool: Pool, tables: list[Table], own: int, study: Study, groups: Indices | None
) -> tuple[list[str], Indices]:
    """The sites' names, and the site of each of the `own` rows that are not from a test file."""
    if len(tables) > 1:
        if study.partition != "iid":
            raise UsageError("--partition deals one table, but several are one site each. Drop it.")
        names, site_of = _site_names(tables), pool.origin[:own]
    elif study.partition.startswith("column:"):
        column = study.partition.removeprefix("column:")
        codes, values = pool.keys(column, "--partition", tables=1)
        if len(values) > min(MAX_SITES, own / 2):
            raise UsageError(
                f"--partition {study.partition} would make {len(values):,} sites of {own:,} rows. "
                "Choose a column that names the site."
            )
        names = sorted(values, key=natural_order)
        place = {name: at for at, name in enumerate(names)}
        site_of = np.array([place[value] for value in values])[codes]
    else:
        count = study.sites or DEFAULT_SITES
        together = None if groups is None else groups[:own]
        names = [f"site-{at + 1}" for at in range(count)]
        site_of = deal(
            np.nan_to_num(pool.targets[:own]), count, study.partition, study.seed, together
        )
    if study.sites not in (None, len(names)):
        raise UsageError(f"--sites is {study.sites}, but the data make {len(names)}. Drop --sites.")
    return names, site_of


def _site_names(tables: list[Table]) -> list[str]:
    """The files' names, or else their folders', or else numbers."""
    paths = [Path(table.label) for table in tables if not table.in_memory]
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in stems, [path.absolute().parent.name for path in paths]:
        if len(set(names)) == len(tables):
            return names
    return [f"site-{at + 1}" for at in range(len(tables))]


def _date_order(tables: list[Table], study: Study) -> str | None:
    """The order that the training files showed, so that `predict` can read a lone 03/04/2020."""
    dated = [column.name for column in study.columns if column.kind == "date"]
    shown = {t.cells(name).dates.convention for t in tables for name in dated if t.find(name)}
    shown.discard(None)
    return study.date_order or (shown.pop() if len(shown) == 1 else None)
