"""`fednas plan`: rounds, traffic, time and privacy cost, before anything runs."""

from typing import Annotated

import typer

from fednas.cli import app
from fednas.cli.options import study_flags
from fednas.cli.simulate import Data
from fednas.errors import UsageError
from fednas.study import Study
from fednas.study.data_options import DataOptions
from fednas.study.privacy_options import PrivacyOptions
from fednas.study.search_options import SearchOptions

_EXCHANGE = 0.3  # seconds that a deployed round takes with nothing to carry
_LINK = 100e6 / 8  # bytes a second


@app.command()
@study_flags(DataOptions, SearchOptions, PrivacyOptions)
def plan(
    data: Data = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help="Without DATA: the rows that all sites hold together.")
    ] = None,
    *,
    study: Study,
) -> None:
    """Estimate a run's rounds, traffic, time and privacy cost."""
    from fednas.coordinator.forecast import forecast
    from fednas.coordinator.private.allotment import Allotment

    study, rows, sites = _sizes(data, rows, study)
    ahead = forecast(study, rows, sites)
    deployed = (
        ahead.seconds + ahead.rounds * _EXCHANGE + (ahead.bytes_up + ahead.bytes_down) / _LINK
    )
    lines = [
        f"Study    {study.task}, {rows:,} rows to learn from at {sites} sites",
        f"Rounds   at most {ahead.rounds:,}",
        f"Traffic  about {_megabytes(ahead.bytes_up)} from each site and "
        f"{_megabytes(ahead.bytes_down)} to it",
        f"Time     about {_duration(ahead.seconds)} simulated on 2 cores; "
        f"{_duration(min(deployed, study.time_limit or deployed))} deployed, at 100 Mbit/s",
    ]
    if study.image and study.time_limit and study.epsilon is None:
        limit = _duration(study.time_limit)
        lines[1:] = [f"Time     up to {limit}; rounds and traffic then follow the sites' speed"]
    if study.epsilon is None:
        lines.append("Privacy  secure sums only: without --epsilon nothing bounds what they reveal")
    else:
        lines += Allotment.of(study, rows, sites).describe()
    typer.echo("\n".join(lines))


def _sizes(data: Data, rows: int | None, study: Study) -> tuple[Study, int, int]:
    """The resolved study, its rows outside the test (or its people, with epsilon), its sites."""
    from fednas.data import load_simulation
    from fednas.rows import TEST

    if sources := data or study.data:
        simulation = load_simulation(sources, study)
        units = 0
        for site in simulation.sites:
            learning, people = site.folds > TEST, site.groups if study.epsilon else None
            units += int(learning.sum()) if people is None else len(set(people[learning]))
        return simulation.study, max(units, 1), len(simulation.sites)
    sites = len(study.roster) or study.sites
    if not (rows and sites and study.task):
        raise UsageError("Give DATA, or a --study with a schema and sites, and its --rows.")
    return study, max(round(rows * (1 - study.test_fraction)), 1), sites


def _megabytes(count: int) -> str:
    return f"{float(f'{count / 1e6:.2g}'):,g} MB"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
