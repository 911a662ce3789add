"""How each file is read and what is wrong with it, without stopping at the first fault."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fednas.data.findings import Finding
from fednas.data.images.catalogue import Catalogue
from fednas.data.loading import federate, read_held_out, read_tables
from fednas.data.sample import Sample
from fednas.data.sources import Source
from fednas.data.table import Table
from fednas.errors import UsageError
from fednas.study import Study


@dataclass(frozen=True)
class FileCheck:
    path: str
    form: str
    rows: int
    columns: dict[str, str]  # number, category, date or ignored
    findings: list[Finding]


@dataclass(frozen=True)
class Check:
    study: Study
    files: list[FileCheck]  # a test file comes last
    findings: list[Finding]  # those that concern no one file


def check(data: Sequence[Source], study: Study) -> Check:
    """Raises only if a file cannot be read at all."""
    tables = read_tables(data, study)
    held_out = read_held_out(data, tables, study, study.test)
    findings: list[Finding] = []
    try:
        study = federate(tables, held_out, study, findings)[0]
    except UsageError as error:
        if not any(str(error) == one.message for table in tables for one in table.findings):
            findings.append(Finding(str(error), "error"))
    files = [
        FileCheck(table.label, table.form, len(table), _kinds(table, study), table.findings)
        for table in [*tables, *held_out]
    ]
    return Check(study, files, findings)


def _kinds(table: Table, study: Study) -> dict[str, str]:
    if isinstance(table, Catalogue):
        return {}
    if not study.columns:  # no schema came about, so show what the cells look like
        rows = np.arange(len(table))
        names = table.names if len(set(table.names)) == len(table.names) else []
        return {name: Sample(name, [(table, rows)]).kind() or "ignored" for name in names}
    kinds: dict[str | None, str] = {table.find(one.name): one.kind for one in study.columns}
    if study.target and study.task != "reconstruct":
        kinds[table.find(study.target)] = "number" if study.task == "regress" else "category"
    return {name: kinds.get(name, "ignored") for name in table.names}
