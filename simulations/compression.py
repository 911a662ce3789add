"""What compression gains, and its cuts beside uniform pruning with int8, as means over seeds.

    python simulations/compression.py TRAIN TEST [--target COL] [--effort E] [--no-uniform]

Ratios are to the model that the same seed gives with --no-compress. Time is processor time.

The peer keeps the same share of every layer, by the size of its weights, in the smallest file that
is no smaller than the evolved one. Both start from the refitted model and recover in the same way.
"""

import argparse
import bisect
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

import fednas
from fednas.channel import Channel
from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.shrinker import Shrinker
from fednas.compression.size import file_bytes
from fednas.compression.wiring import Wiring
from fednas.coordinator.compression.schedule import Schedule
from fednas.coordinator.compression.teaching import Student, Teaching
from fednas.coordinator.federation import Federation
from fednas.coordinator.folder import RunFolder
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.state import load_state
from fednas.data import load_simulation
from fednas.flower.engines import federate
from fednas.model import TrainedModel
from fednas.requests.learning import Score
from fednas.requests.part import Split
from fednas.rows import TEST
from fednas.site.stack import Stack
from fednas.study import Study

STAGES = ("compress", "recover")


def gains(train: str, options: dict, out: Path) -> dict:
    spent, started = Counter(), time.process_time()

    def count(event: dict) -> None:
        spent[event["stage"]] += time.process_time() - started - spent.total()

    result = fednas.simulate(train, out=out, on_round=count, **options).summary
    own, whole = sum(spent[stage] for stage in STAGES), time.process_time() - started
    stages, metric = result["compression"]["stages"], result["metric"]
    first, last = stages[0], stages[-1]
    return {
        "bytes before": first["bytes"],
        "bytes after": last["bytes"],
        "bytes x": first["bytes"] / last["bytes"],
        "macs x": first["macs"] / last["macs"],
        "latency x": first["latency_seconds"] / last["latency_seconds"],
        "test before": first["test"][metric],
        "test after": last["test"][metric],
        "seconds": whole,
        "added time": own / (whole - own),
    }


def uniform(model: TrainedModel, least_bytes: int, study: Study) -> TrainedModel:
    shrinker, whole = Shrinker(model, {}), Cuts.of(model.network).uniform(bits=8)
    widths = Wiring(model.network).widths

    def cut(percent: int) -> TrainedModel:
        kept = {f"keep {name}": -(-width * percent // 100) for name, width in widths.items()}
        return shrinker.cut(whole.changed(**kept))

    return cut(
        bisect.bisect_left(range(100), least_bytes, 1, key=lambda at: file_bytes(cut(at), study))
    )


def beside_uniform(folder: RunFolder, study: Study, channel: Channel) -> Iterator[dict]:
    outcome, state, metric = folder.outcome(), load_state(folder), folder.result()["metric"]
    if study.image:
        sizing = state.images.sizing
        plan = replace(sizing.plan(study, state.profile), longest=sizing.rounds)
    else:
        plan = plan_for_table(study, state.profile.rows, state.profile.sites)
    federation, original = Federation(channel), outcome.uncompressed
    teaching, rounds = Teaching(federation, plan), Schedule.of(study, plan).trial
    teacher = inputs.with_rounded_preparation(original.model)
    shrinker = Shrinker(teacher, teaching.survey(teacher, None))
    evolved = [shrinker.cut(trial.genome) for trial in outcome.compression.trials[1:]]
    peers = [uniform(teacher, file_bytes(model, study), study) for model in evolved]
    pairs = [(Student.of(model, None), teacher) for model in evolved + peers]
    for done in range(rounds):
        teaching.teach(pairs, original.recipe, 1 - done / rounds)
    parts = [Score.of(student.model(), Split(folds=(TEST,))) for student, _ in pairs]
    tests = [scores.metrics[metric] for scores in federation.sum(parts, teacher.features)]
    for rung, (own, peer) in enumerate(zip(evolved, peers, strict=True)):
        yield {
            "rung": rung,
            "evolved bytes": file_bytes(own, study),
            "evolved test": tests[rung],
            "uniform bytes": file_bytes(peer, study),
            "uniform test": tests[len(evolved) + rung],
        }


def fronts(folder: RunFolder) -> list[dict]:
    study, found = folder.study().replace(secure_aggregation=False), []
    sites = load_simulation(study.data, study).sites
    federate(
        study, sites, Stack, lambda channel: found.extend(beside_uniform(folder, study, channel))
    )
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--target")
    parser.add_argument("--task")
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--partition", default="iid")
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    parser.add_argument("--uniform", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    names = "test", "target", "task", "sites", "partition", "effort"
    options, runs, rungs = {name: getattr(given, name) for name in names}, {}, []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in given.seeds:
            out = (given.out or Path(scratch)) / f"seed-{seed}"
            runs[seed] = gains(given.train, options | {"seed": seed}, out)
            print(f"seed {seed}: {runs[seed]}", flush=True)
            rungs += fronts(RunFolder.open(out)) if given.uniform else []
    print(pd.DataFrame(runs).assign(mean=lambda table: table.mean(axis=1)).round(4).to_string())
    if rungs:
        print(pd.DataFrame(rungs).groupby("rung").mean().round(4).to_string())
