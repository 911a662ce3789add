"""Drafting a study's schema from its tables: the task, the classes, and each column's kind."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from fednas.data.encoding import measure
from fednas.data.findings import Finding, columns_named, listed
from fednas.data.identifiers import grouping, is_naming, is_numbering
from fednas.data.labels import with_optional_target
from fednas.data.pool import column_and_pattern
from fednas.data.sample import Parts, Sample, natural_order, usual_spelling
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.schema import MAX_CATEGORIES, Column, Kind, fold, tidy

RARE = 20  # under differential privacy, a category needs this many rows to be listed

_EMPTY = "Left out the empty {}."
_IDENTIFIER = (
    "Left out the {}: identifiers and free text tell nothing of new rows, and must not reach a "
    "model. If that is wrong, use --categorical or --numeric."
)
_CROWDED = f"Left out the {{}}, with more than the limit of {MAX_CATEGORIES:,} categories."
_RARE = "Left out the {}, where every category is rare."
_MIXED = "Read the {} as categories, as other text stands among the numbers or dates."
_CODES = "Read the {} as categories, for the leading zeros. If that is wrong, use --numeric."
_RESPELLED = "Merged labels that differ only in letter case or the like in the {}."


def with_target(
    tables: Sequence[Table], study: Study, findings: list[Finding], held_out: Sequence[Table] = ()
) -> Study:
    """The study with its target's name, its task and its classes settled."""
    if study.unsupervised:
        return with_optional_target([*tables, *held_out], study, findings)
    if study.learns_code:  # a whole site may be without labels
        tables = [one for one in tables if one.find(one.target or study.target or "")] or tables
    first = tables[0]
    wanted = first.target or study.target
    if wanted is None:
        raise UsageError(
            f"Name the column to predict with --target. {first.label} has {listed(first.names)}. "
            "Without labels, use --task reconstruct or --task detect."
        )
    name = usual_spelling(Counter(table.require(wanted, "the target") for table in tables))
    study = study.replace(target=name, width=len(first.names) if first.positional else study.width)
    if study.classes and study.task != "regress":
        return study.replace(task="classify")

    sample = Sample(name, [(table, np.arange(len(table))) for table in tables])
    is_number = fold(name) not in map(fold, study.categorical) and sample.kind() == "number"
    task = study.task or (_task(name, sample, findings) if is_number else "classify")
    if task == "regress":
        if len(sample.numbers) and not np.ptp(sample.numbers):
            message = f"The target {name!r} has one value only, so there is nothing to learn."
            findings.append(Finding(f"{message} Choose another --target.", "error"))
        return study.replace(task=task, classes=())

    for table in tables if is_number else ():  # a "yes" among 0 and 1 is no third class
        if len(table.cells(name).numbers.foreign):
            measure(table, name, "number", np.arange(len(table)))
    distinct = sample.texts.nunique()
    if distinct > MAX_CATEGORIES or distinct > max(20, len(sample.texts) / 2):
        raise UsageError(
            f"The target {name!r} has {distinct:,} different values in {len(sample.texts):,} rows, "
            f"too many for classes (the limit is {MAX_CATEGORIES:,}, with two rows each). "
            "Choose another --target, or --task regress for numbers."
        )
    classes = list(sample.labels())
    if len(classes) == 1:
        message = f"The target {name!r} has only one class, {listed(classes)}."
        findings.append(Finding(f"{message} Add rows or sites that have another.", "error"))
    is_text = first.in_memory and first.cells(name).is_text
    looks_numeric = is_text and len(sample.numbers) == len(sample.texts)
    return study.replace(task=task, classes=classes, text_classes=looks_numeric or None)


def _task(name: str, sample: Sample, findings: list[Finding]) -> str:
    """What a target of numbers calls for."""
    values, counts = np.unique(sample.numbers, return_counts=True)
    if len(values) <= 2 or sample.has_leading_zeros():
        return "classify"
    if sample.has_fractions or len(values) > 200:
        return "regress"
    is_numbered = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    is_even = counts.min() >= max(5, counts.max() / 3)
    is_classes = (len(values) <= 15 and counts.mean() >= 3) or (is_numbered and is_even)
    task, other = ("classify", "regress") if is_classes else ("regress", "classify")
    if is_classes or len(values) <= 30:
        findings.append(
            Finding(
                f"The target {name!r} has {len(values)} different whole numbers, and was taken as "
                f"{'classes' if is_classes else 'a quantity'}. Otherwise, use --task {other}."
            )
        )
    return task


def with_columns(parts: Parts, study: Study, findings: list[Finding]) -> Study:
    """The study with its inputs settled. A schema that it already has is kept."""
    tables = [table for table, _ in parts]
    excluded = {(table, table.find(name)) for table in tables for name in _no_inputs(tables, study)}

    def is_input(name: str) -> bool:
        spellings = ((table, table.find(name)) for table in tables)
        return not any(spelling[1] and spelling in excluded for spelling in spellings)

    _check_settings(tables, study)
    if study.columns:
        columns = [column for column in study.columns if is_input(column.name)]
    else:
        columns = _draft_columns(list(filter(is_input, _names(tables))), parts, study, findings)
    if not columns:
        message = "No column is left to predict from."
        raise UsageError(" ".join([message, *(finding.message for finding in findings)]))
    return study.replace(columns=columns)


def _no_inputs(tables: Sequence[Table], study: Study) -> list[str]:
    names = [*filter(None, [study.target]), *study.ignore]
    if study.group:
        names.append(column_and_pattern(tables[0], study.group, "--group")[0])
    if study.partition.startswith("column:"):
        names.append(study.partition.removeprefix("column:"))
    return names


def _asked_kinds(study: Study) -> dict[str, Kind]:
    asked: dict[str, Kind] = dict.fromkeys(map(fold, study.categorical), "category")
    return asked | dict.fromkeys(map(fold, study.numeric), "number")


def _check_settings(tables: Sequence[Table], study: Study) -> None:
    """No setting may stay without effect, for a misspelt name or a schema that is fixed."""
    asked = _asked_kinds(study)
    for column in study.columns if asked else ():
        if asked.get(fold(column.name), column.kind) != column.kind:
            raise UsageError(
                f"The study has {column.name!r} as a {column.kind}, against --categorical or "
                "--numeric. Change it in the study file, or delete the columns there."
            )
    for option in "ignore", "categorical", "numeric", "missing", "not_missing":
        for name in getattr(study, option):
            if option.endswith("missing"):
                name = name.rpartition("=")[0] if re.match(r"\w.*=", name) else None
            if name and not any(table.find(name) for table in tables):
                tables[0].require(name, f"--{option.replace('_', '-')}")


def _names(tables: Sequence[Table]) -> list[str]:
    """Every site's columns, in an order and spelling that the order of sites does not affect."""
    counts = (Counter(map(fold, table.names)) for table in tables)
    twins = {key for count in counts for key in count if count[key] > 1}  # such as T and t
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        for name in table.names:
            spellings[name if fold(name) in twins else fold(name)][name] += 1
    return sorted(map(usual_spelling, spellings.values()), key=natural_order)


def _draft_columns(
    names: list[str], parts: Parts, study: Study, findings: list[Finding]
) -> list[Column]:
    asked, columns, remarks = _asked_kinds(study), [], defaultdict(list)
    for name in names:
        sample = Sample(name, parts)
        may_number = len(names) > 1 and fold(name) != fold(study.time or "")
        column, remark = _draft_column(name, sample, asked.get(fold(name)), study, may_number)
        if column:
            columns.append(column)
        if remark:
            remarks[remark].append(name)
        if remark == _IDENTIFIER and not study.group and (group := grouping(name, sample.texts)):
            findings.append(
                Finding(
                    f"Column {name!r} suggests that one person has several rows. Split by row, the "
                    f"score would be too good: add --group {shlex.quote(group)}"
                )
            )
    findings += [Finding(remark.format(columns_named(names))) for remark, names in remarks.items()]
    return columns


def _draft_column(
    name: str, sample: Sample, asked: Kind | None, study: Study, may_number: bool
) -> tuple[Column | None, str | None]:
    """The column, unless it is left out, and what the user should know of it."""
    kind, remark = asked or sample.kind(), None
    if kind == "number" and not asked and not sample.has_fractions:
        if may_number and is_numbering(name, sample.numbers):
            return None, _IDENTIFIER
        if sample.has_leading_zeros():
            kind, remark = "category", _CODES
    if kind in ("number", "date"):
        return Column(name=name, kind=kind), None
    texts = sample.texts
    if not kind or texts.empty:
        return None, _EMPTY

    distinct = texts.str.lower().nunique()
    if not asked and is_naming(name, len(texts), distinct, texts.str.len().mean()):
        return None, _IDENTIFIER
    if distinct > MAX_CATEGORIES:
        if asked:
            raise UsageError(
                f"Column {name!r} has {distinct:,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Merge some, or take it out of --categorical."
            )
        return None, _CROWDED
    labels = sample.labels()
    categories = tuple(one for one in labels if study.epsilon is None or labels[one] >= RARE)
    if not categories:
        return None, _RARE if labels else _EMPTY
    if sample.is_mixed:
        remark = _MIXED
    elif len(set(map(fold, spellings := texts.unique()))) < len(set(map(tidy, spellings))):
        remark = _RESPELLED
    return Column(name=name, kind="category", categories=categories), remark
