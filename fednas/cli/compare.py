"""`fednas compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fednas.cli import app
from fednas.cli.options import study_flags
from fednas.cli.simulate import Data
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.data_options import DataOptions
from fednas.study.privacy_options import PrivacyOptions
from fednas.study.research_options import DEFAULT_STRATEGY
from fednas.study.search_options import SearchOptions

if TYPE_CHECKING:
    from fednas.bench.trial import TrialResult


@app.command()
@study_flags(DataOptions, SearchOptions, PrivacyOptions)
def compare(
    data: Data = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or one to go on with.")],
    strategies: Annotated[
        str | None,
        typer.Option(help="Names with commas between, or all. By default --strategy and random."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many, counting up from --seed.")] = 5,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B",
            help="Values of any option, such as epsilon=1,3,none, partition=iid,dirichlet:0.3, "
            "sites=5,20, site_dropout=0,0.3 or without=none,crossover. May be repeated.",
        ),
    ] = None,
    site_dropout: Annotated[
        float, typer.Option(help="The chance that a site misses a round of training.")
    ] = 0.0,
    jobs: Annotated[int | None, typer.Option(help="Trials at once. By default one a core.")] = None,
    study: Study,
) -> None:
    """Compare search strategies over seeds, at one budget: by default --effort 0.5."""
    from fednas import bench

    swept = dict(one.partition("=")[::2] for one in sweep or ())
    if len(swept) < len(sweep or ()):
        raise UsageError("An option is swept twice. Give all its values in one --sweep NAME=A,B.")
    named = study.strategy or DEFAULT_STRATEGY
    try:
        comparison = bench.compare(
            list(data or ()),
            out=out,
            strategies=[named, "random"] if strategies is None else strategies,
            seeds=seeds,
            sweep=swept,
            jobs=jobs,
            study=study,
            on_trial=_show,
            site_dropout=site_dropout,
        )
    except KeyboardInterrupt:
        typer.echo("Stopped. Give the same command again to go on.", err=True)
        raise typer.Exit(130) from None
    shown = comparison.summary.drop(columns=["gap_low", "gap_high"])
    typer.echo(shown.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    typer.echo(
        "\nlow to high: a 95% interval. gap: against the control. p: paired, and corrected.\n"
        "Scores are exact, on held-out rows, and outside any privacy guarantee.\n"
        f"Report: {out / 'report.html'}"
    )


def _show(result: "TrialResult", done: int, total: int) -> None:
    swept = "".join(f", {name}={value}" for name, value in result.setting.items())
    trial = f"{result.strategy}, seed {result.seed}{swept}"
    typer.echo(f"{done} of {total} | {trial} | {result.seconds:.0f} s", err=True)
