"""Runs a design's trials over the cores, keeps each as it ends, and writes the results."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import torch

from fednas import plugins
from fednas.bench.design import CONTROL, Design, Trial
from fednas.bench.page import comparison_page
from fednas.bench.statistics import summarise
from fednas.bench.trial import TrialResult, load, run_trial
from fednas.coordinator.folder import REPORT, RunFolder
from fednas.data import Source, as_list
from fednas.data.findings import log
from fednas.data.writing import to_csv
from fednas.errors import UsageError
from fednas.evolution import strategy_named
from fednas.files import write_whole
from fednas.flower.engines import check_engine
from fednas.rows import TEST, digest
from fednas.spaces.objectives import objective_named
from fednas.study import Study
from fednas.study.engine_options import EngineOptions
from fednas.study.research_options import DEFAULT_STRATEGY

_PINNED, _TRIALS = "comparison.json", "trials"
_MAY_CHANGE = {"data", "test", "device", "batch_memory", "strategy", *EngineOptions.model_fields}
_LIBRARIES = ("fednas", "torch", "pymoo", "numpy")


@dataclass(frozen=True)
class Comparison:
    path: Path
    runs: pd.DataFrame  # a row for each trial
    curves: pd.DataFrame  # a row for each trial and budget
    summary: pd.DataFrame  # means, intervals and tests


def compare(
    data: Source | list[Source] | None = None,
    *,
    out: str | Path,
    strategies: str | Sequence[Any] = (DEFAULT_STRATEGY, CONTROL),
    seeds: int = 5,
    sweep: Mapping[str, str | Sequence[Any]] | None = None,
    jobs: int | None = None,
    study: Study | str | Path | None = None,
    test: Source | None = None,
    on_trial: Callable[[TrialResult, int, int], None] | None = None,
    **options: Any,
) -> Comparison:
    """Run strategies on the same partitions, splits and budget, and write the results to `out`.

    `strategies` are names, strategy classes or pymoo algorithm objects. `sweep` gives values for
    any options. The same call goes on from the trials that `out` holds, and a call with more
    strategies, seeds or values adds to them. `on_trial` is given each result, how many trials are
    done, and how many there are. The rest is as for `simulate`.
    """
    design = Design.of(Study.given(study), options, strategies, seeds, sweep or {})
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs cannot be {jobs}. Give 1 or more, or leave it out for all cores.")
    sources = as_list(data)
    trials, path = list(design.trials()), Path(out)
    _check(design)
    pinned, resolved = _pin(design, sources, test)
    files = {trial.name: path / _TRIALS / f"{trial.name}.json" for trial in trials}
    _claim(path, pinned, set(files.values()))
    with RunFolder(path).locked():
        waiting = [trial for trial in trials if not files[trial.name].exists()]
        workers = max(1, min(jobs or joblib.cpu_count(), len(waiting)))
        work = (joblib.delayed(_work)(one, sources, test, plugins.REGISTERED) for one in waiting)
        results = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(work)
        for done, (name, result) in enumerate(results, len(trials) - len(waiting) + 1):
            write_whole(files[name], result.model_dump_json(indent=1).encode())
            if on_trial:
                on_trial(result, done, len(trials))
        return _publish(path, design, resolved, list(map(_read, files.values())))


def _work(
    trial: Trial, data: Sequence[Source], test: Source | None, registered: Mapping[Any, Any]
) -> tuple[str, TrialResult]:
    """On one thread, so that the number of jobs changes no result."""
    plugins.REGISTERED.update(registered)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return trial.name, run_trial(trial, data, test)
    finally:
        torch.set_num_threads(threads)


def _check(design: Design) -> None:
    for name in design.strategies:
        strategy_named(name)
    for study in map(design.study_for, design.settings()):
        objective_named(study.objective)
        check_engine(study)
        if study.unsupervised:
            raise UsageError(
                f"Strategies are compared on predicting a target, not on --task {study.task}. "
                "Give --target, or run fednas simulate with each --strategy."
            )
        if study.time_limit:
            raise UsageError(
                "A time limit would give strategies unequal budgets. "
                "Use --generations or --effort in its place."
            )


def _pin(
    design: Design, data: Sequence[Source], test: Source | None
) -> tuple[dict[str, Any], Study]:
    """What later sittings must agree on. Loading every setting finds bad input before any trial."""
    simulation = load(data, test, design.study)
    log(simulation.withheld or simulation.findings)
    for setting in design.settings():
        sites = load(data, test, design.study_for(setting)).sites if setting else simulation.sites
        if not any(TEST in site.folds for site in sites):
            raise UsageError("Strategies are judged on test rows. Give --test or --test-fraction.")
    settings = design.study.model_dump(mode="json", exclude=_MAY_CHANGE, exclude_none=True)
    versions = {name: version(name) for name in _LIBRARIES}
    pinned = {**settings, "sweep": sorted(design.sweep), "versions": versions}
    return pinned | {"data": digest(simulation.sites)}, simulation.study


def _claim(path: Path, pinned: dict[str, Any], files: set[Path]) -> None:
    if finished := set((path / _TRIALS).glob("*.json")):
        before = _load(path / _PINNED, json.loads)
        changed = [name for name in pinned | before if before.get(name) != pinned.get(name)]
        if changed or finished - files:
            what = (
                f"another {changed[0]}" if changed else "strategies, seeds or values left out here"
            )
            raise UsageError(
                f"{path} holds a comparison with {what}, and nothing is overwritten. "
                "Repeat its command to go on with it, or choose another --out."
            )
        return
    if not (path / _PINNED).exists():
        RunFolder.check_free(path)
    try:
        (path / _TRIALS).mkdir(parents=True, exist_ok=True)
        write_whole(path / _PINNED, json.dumps(pinned, indent=1).encode())
    except OSError as error:
        raise UsageError(f"Cannot make {path}: {error.strerror}. Choose another --out.") from None


def _read(file: Path) -> TrialResult:
    return _load(file, TrialResult.model_validate_json)


def _load(file: Path, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse(file.read_bytes())
    except (OSError, ValueError):
        raise UsageError(
            f"{file} is missing, damaged or from a later fednas. "
            "Restore it, or choose another --out."
        ) from None


def _publish(path: Path, design: Design, study: Study, results: list[TrialResult]) -> Comparison:
    curves = pd.DataFrame(
        {
            "strategy": result.strategy,
            "seed": result.seed,
            **result.setting,
            "metric": result.metric,
            **standing.model_dump(),
            "seconds": result.seconds,
        }
        for result in results
        for standing in result.standings
    )
    runs = curves[curves["budget"] == 1].drop(columns="budget").reset_index(drop=True)
    curves, summary = curves.drop(columns="seconds"), summarise(runs, design)
    for name, table in {"runs": runs, "curves": curves, "summary": summary}.items():
        write_whole(path / f"{name}.csv", to_csv(table))
    write_whole(path / REPORT, comparison_page(design, study, curves, summary))
    return Comparison(path, runs, curves, summary)
