"""A whole federation on this machine."""

import json
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fednas.coordinator.folder import MODEL, SIMULATION, SPLITS, RunFolder
from fednas.data import Simulation, Source, as_list, load_simulation
from fednas.data.findings import log
from fednas.errors import UsageError
from fednas.files import write_whole
from fednas.result import Result
from fednas.rows import digest
from fednas.study import Study
from fednas.study.research_options import DEFAULT_STRATEGY

if TYPE_CHECKING:
    from fednas.coordinator.outcome import Finalist
    from fednas.coordinator.progress import Deadline

Observer = Callable[[dict[str, Any]], None]


def simulate(
    data: Source | list[Source] | None = None,
    *,
    out: str | Path,
    study: Study | str | Path | None = None,
    test: Source | None = None,
    on_round: Observer | None = None,
    **options: Any,
) -> Result:
    """Search for a model, and write the run to the new folder `out`.

    `data` is one table to deal to simulated sites, or a list with one for each site: paths,
    DataFrames, arrays or `(X, y)` pairs. `options` are the keys of a study, and win over `study`.
    `on_round` is given each line of events.jsonl as it happens.
    """
    study = Study.given(study).replace(**options)
    return run_new(as_list(data), study, out, test, on_round, time.monotonic())


def resume(
    run: str | Path,
    data: Source | list[Source] | None = None,
    *,
    test: Source | None = None,
    on_round: Observer | None = None,
) -> Result:
    """Go on from a simulation's last checkpoint. Data that were not files must be given again."""
    return run_again(RunFolder.open(run), as_list(data), test, on_round, time.monotonic())


def run_new(
    sources: Sequence[Source],
    study: Study,
    out: str | Path,
    test: Source | None,
    on_round: Observer | None,
    started: float,
    engine: Callable[..., None] | None = None,
) -> Result:
    """`engine` stands in for `federate`, as a rehearsal's real processes do."""
    RunFolder.check_free(out)
    secret = b"" if study.epsilon is None else secrets.token_bytes(32)
    if study.epsilon is None:
        study = study.replace(strategy=study.strategy or DEFAULT_STRATEGY)
    simulation = load_simulation(sources or study.data, study, test=test, secret=secret)
    log(simulation.withheld)
    _check_options(simulation.study)
    existed = Path(out).exists()
    folder = RunFolder.create(out, simulation.study)
    try:
        return _run(folder, simulation, secret, on_round, started, engine)
    except UsageError:  # found by the profile: leave no folder to be in the way of the remedy
        if not (folder.path / MODEL).exists():
            shutil.rmtree(folder.path)
            if existed:
                folder.path.mkdir()
        raise


def run_again(
    folder: RunFolder,
    sources: Sequence[Source],
    test: Source | None,
    on_round: Observer | None,
    started: float,
) -> Result:
    if folder.finished:
        return Result(folder.path)
    study = folder.study()
    if not (sources := sources or study.data):
        raise UsageError(
            f"The data of {folder.path} came from Python, and a run keeps no rows. "
            "Give them again with fednas.resume(run, data)."
        )
    secret = b"" if study.epsilon is None else secrets.token_bytes(32)
    if (folder.path / SPLITS).exists():
        secret = (folder.path / SPLITS).read_bytes()
    simulation = load_simulation(sources, study, test=test, secret=secret)
    return _run(folder, simulation, secret, on_round, started)


def _run(
    folder: RunFolder,
    simulation: Simulation,
    secret: bytes,
    on_round: Observer | None,
    started: float,
    engine: Callable[..., None] | None = None,
) -> Result:
    from fednas.coordinator.pipeline import conduct
    from fednas.flower.engines import federate
    from fednas.site.stack import Stack
    from fednas.worth import appraise_simulation

    _pin_rows(folder, simulation, secret)

    def extras(winner: "Finalist", deadline: "Deadline") -> dict[str, Any]:
        worth = appraise_simulation(simulation.study, simulation.sites, winner, deadline)
        return worth | {"findings": [finding.message for finding in simulation.findings]}

    (engine or federate)(
        simulation.study,
        simulation.sites,
        Stack,
        lambda channel: conduct(folder, channel, observe=on_round, started=started, extras=extras),
    )
    (folder.path / SPLITS).unlink(missing_ok=True)
    return Result(folder.path)


def _pin_rows(folder: RunFolder, simulation: Simulation, secret: bytes) -> None:
    """A run must go on with the very rows and splits that it began with.

    A private run's `secret` draws its splits and hides this digest, and is deleted at its end.
    """
    path = folder.path / SIMULATION
    pinned = {"format": 1, "rows_sha256": digest(simulation.sites, secret)}
    if not path.exists():
        if secret:
            write_whole(folder.path / SPLITS, secret, private=True)
        folder.write(SIMULATION, json.dumps(pinned).encode())
    elif json.loads(path.read_bytes()) != pinned:
        raise UsageError(
            f"The data, or how they are read and split, have changed since {folder.path} began. "
            "Put them back, or start a new run."
        )


def _check_options(study: Study) -> None:
    """What the Study cannot judge without importing the heavy libraries."""
    from fednas.evolution import strategy_named
    from fednas.flower.engines import check_engine
    from fednas.site.device import device_named

    strategy_named(study.strategy)
    device_named(study.device)
    check_engine(study)
