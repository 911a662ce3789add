"""Other limits for a finished run: a copy of it, taken back to before its compression."""

import itertools
import shutil
import time
from pathlib import Path
from typing import Any

from fednas.coordinator.compression.stages import Compression
from fednas.coordinator.folder import CHECKPOINT, EVENTS, SIMULATION, STUDY, RunFolder
from fednas.coordinator.state import RunState, load_state
from fednas.data import Source, as_list
from fednas.errors import UsageError
from fednas.result import Result
from fednas.simulation import Observer, run_again

LIMITS = ("max_bytes", "max_macs", "tolerance")


def compress(
    run: str | Path,
    data: Source | list[Source] | None = None,
    *,
    out: str | Path | None = None,
    test: Source | None = None,
    on_round: Observer | None = None,
    **limits: Any,
) -> Result:
    """Compress a simulation's model afresh, into a new run: by default RUN-compressed.

    `limits` are `max_bytes`, `max_macs` and `tolerance`; those not given stay as they were. Data
    that were not files must be given again.
    """
    started, old = time.monotonic(), RunFolder.open(run)
    sources = as_list(data)
    if old.study().roster:
        raise UsageError(
            f"{old.path} ran at real sites. Use the command: fednas compress {old.path}"
        )
    if not (sources or old.study().data) and old.study().epsilon is None:
        raise UsageError(
            f"The data of {old.path} came from Python, and a run keeps no rows. "
            "Give them again with fednas.compress(run, data)."
        )
    new = _taken_back(old, out, limits)
    try:
        new.write(SIMULATION, (old.path / SIMULATION).read_bytes())
        return run_again(new, sources, test, on_round, started)
    except UsageError:  # leave no folder to be in the way of the remedy
        shutil.rmtree(new.path)
        raise


def propose(run: Path, out: Path | None = None, **limits: Any) -> RunFolder:
    """The same for real sites: a run that can be resumed once they have approved its study."""
    from fednas.deploy.coordinator import HOSTING, hosting_of

    hosting = hosting_of(run)
    new = _taken_back(RunFolder.open(run), out, limits)
    new.write(HOSTING, hosting.replace(study=(new.path / STUDY).absolute()).to_toml().encode())
    return new


def beside(run: Path) -> Path:
    run = run.resolve() if run.name in ("", "..") else run
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (run.with_name(f"{run.name}-compressed{ending}") for ending in endings)
    return next(path for path in paths if not path.exists())


def _taken_back(old: RunFolder, out: str | Path | None, limits: dict[str, Any]) -> RunFolder:
    if unknown := limits.keys() - LIMITS:
        raise UsageError(f"{min(unknown)} needs a new search. Give only {', '.join(LIMITS)}.")
    study = old.study().replace(**limits, compress=True, time_limit=None)
    old.result()
    if study.epsilon is not None:
        raise UsageError(
            f"{old.path} has spent its privacy budget, so no other model can be tried or tested. "
            "Start a new run with these limits."
        )
    state = _before_compression(old)
    new = RunFolder.create(out or beside(old.path), study)
    new.write(EVENTS, (old.path / EVENTS).read_bytes())
    new.write(CHECKPOINT, state.to_bytes())
    return new


def _before_compression(old: RunFolder) -> RunState:
    state = load_state(old)
    outcome = state.finish.outcome
    if outcome is None or state.compression.source is None:
        raise UsageError(f"{old.path / CHECKPOINT} is missing. Restore it, or start a new run.")
    if outcome.compression and outcome.compression.original is not None:
        del outcome.front[outcome.chosen]
        outcome.chosen = outcome.compression.original
    outcome.compression, state.finish.delivered, state.settings = None, False, {}
    state.compression = Compression(source=state.compression.source)
    return state
