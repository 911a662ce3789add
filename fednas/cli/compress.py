"""`fednas compress`: other limits for a finished run."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fednas.cli import app
from fednas.cli.display import print_summary, progress
from fednas.study import Study


def _limit(name: str) -> Any:
    """Values pass on as text, so that the Study is the only judge of them."""
    return typer.Option(None, help=Study.model_fields[name].description, metavar="NUMBER")


@app.command()
def compress(
    run: Annotated[Path, typer.Argument(help="A finished run's folder. It is not changed.")],
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="NEW", help="A new folder. By default RUN-compressed.")
    ] = None,
    max_bytes: str | None = _limit("max_bytes"),
    max_macs: str | None = _limit("max_macs"),
    tolerance: str | None = _limit("tolerance"),
) -> None:
    """Compress a run's model to other limits, without searching again."""
    from fednas import recompression
    from fednas.coordinator.folder import STUDY, RunFolder
    from fednas.deploy.agreement import fingerprint

    limits = {"max_bytes": max_bytes, "max_macs": max_macs, "tolerance": tolerance}
    given: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
    out = out or recompression.beside(run)
    if RunFolder.open(run).study().roster:
        study = recompression.propose(run, out, **given).study()
        typer.echo(
            f"Send {out / STUDY} to every site to approve. Then run: fednas resume {out}\n"
            "Its fingerprint:",
            err=True,
        )
        typer.echo(fingerprint(study))
        return
    with progress(out) as show:
        result = recompression.compress(run, out=out, on_round=show, **given)
    print_summary(out, result.summary)
