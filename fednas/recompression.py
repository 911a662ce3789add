"""Other limits for a finished run: a copy of it, taken back to before its compression."""

import itertools
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fednas.coordinator.compression.stages import Compression
from fednas.coordinator.folder import CHECKPOINT, EVENTS, SIMULATION, RunFolder
from fednas.coordinator.pipeline import load_state
from fednas.coordinator.stages import RunState
from fednas.data import Source
from fednas.errors import UsageError
from fednas.result import Result
from fednas.simulation import Observer, run_again
from fednas.study import Study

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
    if unknown := limits.keys() - LIMITS:
        raise UsageError(f"{min(unknown)} needs a new search. Give only {', '.join(LIMITS)}.")
    study = old.study().replace(**limits, compress=True, time_limit=None)
    sources: Sequence[Source] = [] if data is None else data if isinstance(data, list) else [data]
    _check_possible(old, study, sources)
    state = _before_compression(old)
    new = RunFolder.create(out or beside(old.path), study)
    try:
        for name in EVENTS, SIMULATION:
            new.write(name, (old.path / name).read_bytes())
        new.write(CHECKPOINT, state.to_bytes())
        return run_again(new, sources, test, on_round, started)
    except UsageError:  # leave no folder to be in the way of the remedy
        shutil.rmtree(new.path)
        raise


def beside(run: Path) -> Path:
    run = run.resolve() if run.name in ("", "..") else run
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (run.with_name(f"{run.name}-compressed{ending}") for ending in endings)
    return next(path for path in paths if not path.exists())


def _check_possible(old: RunFolder, study: Study, sources: Sequence[Source]) -> None:
    old.result()
    if study.epsilon is not None:
        raise UsageError(
            f"{old.path} has spent its privacy budget, so no other model can be tried or tested. "
            "Start a new run with these limits."
        )
    if study.roster or not (old.path / SIMULATION).exists():
        raise UsageError(
            f"{old.path} ran at sites that approved other limits. Start a new study with these."
        )
    if not (sources or study.data):
        raise UsageError(
            f"The data of {old.path} came from Python, and a run keeps no rows. "
            "Give them again with fednas.compress(run, data)."
        )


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
