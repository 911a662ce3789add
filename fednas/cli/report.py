"""`fednas report`: draw a run's report again."""

from pathlib import Path
from typing import Annotated

import typer

from fednas.cli import app


@app.command()
def report(run: Annotated[Path, typer.Argument(help="A run's folder, finished or not.")]) -> None:
    """Draw report.html again, also during a run."""
    from fednas.coordinator.folder import REPORT, RunFolder
    from fednas.coordinator.state import load_state
    from fednas.coordinator.summary import summarise_stages
    from fednas.report import finished_page, unfinished_page

    folder = RunFolder.open(run)
    study = folder.study()
    if not folder.finished:
        events, candidates = folder.events(), load_state(folder).search.candidates
        folder.write(REPORT, unfinished_page(study, events, summarise_stages(events), candidates))
    # Also where the run has ended meanwhile, and its own report was just written over.
    if folder.finished:
        folder.write(
            REPORT, finished_page(study, folder.result(), folder.outcome(), folder.events())
        )
    typer.echo(folder.path / REPORT)
