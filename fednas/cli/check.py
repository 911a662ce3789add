"""`fednas check`: how the files were read, and what is wrong with them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fednas.cli import app
from fednas.cli.options import study_flags
from fednas.study import Study
from fednas.study.data_options import DataOptions

if TYPE_CHECKING:
    from fednas.data.checking import Check
    from fednas.data.findings import Finding

_MARKS = {"note": "Note", "question": "To settle before a run", "error": "Error"}


@app.command()
@study_flags(DataOptions)
def check(
    data: Annotated[list[Path], typer.Argument(help="One data set, or one for each site.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    *,
    study: Study,
) -> None:
    """Show how the files are read, and what would spoil a study."""
    from fednas.data import checking
    from fednas.data.findings import require_settled

    result = checking.check(data, study)
    typer.echo(_as_json(result) if as_json else _as_text(result))
    findings = [one for file in result.files for one in file.findings] + result.findings
    require_settled(one for one in findings if one.level == "error")


def _as_json(result: "Check") -> str:
    sites = [
        {
            "path": file.path,
            "rows": file.rows,
            "columns": file.columns,
            "problems": [_in_full(finding) for finding in file.findings + result.findings],
        }
        for file in result.files
    ]
    return json.dumps({"format": 1, "sites": sites}, indent=2)


def _as_text(result: "Check") -> str:
    from fednas.data.findings import counted, listed

    def marked(findings: "list[Finding]") -> list[str]:
        return [f"{_MARKS[finding.level]}: {_in_full(finding)}" for finding in findings]

    lines = []
    for file in result.files:
        size = counted(file.rows, "row")
        size += f", {counted(len(file.columns), 'column')}" if file.columns else ""
        lines.append(f"{file.path}: {size} ({file.form})")
        for kind in "number", "category", "date", "ignored":
            if names := [name for name in file.columns if file.columns[name] == kind]:
                lines.append(f"  {kind:<9} {listed(names, 30)}")
        lines.append("")
    study = result.study
    if study.columns or study.image:
        classes = f" as {listed(study.classes)}" if study.classes else ""
        inputs = study.image.describe() if study.image else counted(len(study.columns), "column")
        goal = "" if study.unsupervised else f" {study.target!r}{classes}"
        lines.append(f"Task: {study.task}{goal}, from {inputs}.")
    findings = [one for file in result.files for one in file.findings] + result.findings
    return "\n".join(lines + (marked(findings) or ["No problems found."]))


def _in_full(finding: "Finding") -> str:
    if len(finding.lines) <= 8:
        return finding.message
    return f"{finding.message} All of them: {', '.join(map(str, finding.lines))}."
