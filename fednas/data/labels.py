"""Targets where a row, or a whole site, may have none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas.data.encoding import encode_inputs, report_broken
from fednas.data.findings import Finding
from fednas.data.partitions import Indices
from fednas.data.sample import Sample
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.rows import NO_LABEL, UNSEEN
from fednas.study import Study
from fednas.study.schema import Column, Schema

_MOST_LABELS = 200


def with_optional_target(tables: Sequence[Table], study: Study, findings: list[Finding]) -> Study:
    """For a task without labels. Its classes, the commonest first, only deal and score rows."""
    first = tables[0]
    study = study.replace(width=len(first.names) if first.positional else study.width)
    wanted = first.target or study.target or ""
    having = [table for table in tables if table.find(wanted)]
    if not having:
        if study.target:
            first.require(wanted, "the target")
        return study
    name = having[0].require(wanted, "the target")
    sample = Sample(name, [(table, np.arange(len(table))) for table in having])
    if study.classes or sample.texts.nunique() > _MOST_LABELS:
        if study.task == "detect" and study.target and not study.classes:
            raise UsageError(
                f"The target {name!r} has over {_MOST_LABELS} values, so it does not say which "
                "rows are anomalies. Give one that does, or leave the column out with --ignore."
            )
        return study.replace(target=name)
    labels = sample.labels()
    classes = sorted(labels, key=lambda label: -labels[label])
    if study.task == "detect" and len(classes) > 1:
        findings.append(
            Finding(
                f"The test takes {classes[0]!r}, the commonest {name!r}, as normal and all else as "
                "anomalies. No label is learnt from."
            )
        )
    return study.replace(target=name, classes=classes)


def optional_targets(table: Table, schema: Schema) -> tuple[Indices, NDArray[Any]]:
    """Every row, and its target: a class or NO_LABEL, or else a number or NaN."""
    rows, is_number = np.arange(len(table)), schema.task == "regress"
    report_broken(table)
    targets = np.full(len(table), np.nan)
    if (name := table.find(schema.target or "")) and (is_number or schema.classes):
        kind = "number" if is_number else "category"
        column = Column.model_validate({"name": name, "kind": kind, "categories": schema.classes})
        (targets,) = encode_inputs(table, [column], rows)
    if schema.task == "detect":  # whatever is not normal is an anomaly
        targets[targets == UNSEEN] = len(schema.classes)
    return rows, targets if is_number else np.nan_to_num(targets, nan=NO_LABEL).astype(np.int64)


def is_labelled(targets: NDArray[Any]) -> NDArray[np.bool_]:
    return ~np.isnan(targets) if targets.dtype.kind == "f" else targets != NO_LABEL
