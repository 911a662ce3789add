"""What compression gained in finished runs, and its cuts beside uniform pruning with int8.

    fednas simulate DATA/semeion/train.csv.gz --test DATA/semeion/test.csv.gz ... --out RUN
    python simulations/compression.py RUN [RUN ...]

The peer keeps the same share of every layer, by the size of its weights, in the smallest file that
is no smaller than the evolved one. Both start from the refitted model and recover in the same way.
"""

import argparse
import bisect
from pathlib import Path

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
from fednas.coordinator.pipeline import load_state
from fednas.coordinator.plan import plan_for_table
from fednas.data import load_simulation
from fednas.flower.engines import federate
from fednas.model import TrainedModel
from fednas.requests.learning import Score
from fednas.requests.part import Split
from fednas.rows import TEST
from fednas.site.stack import Stack
from fednas.study import Study

STAGES = ("compress", "recover")


def gains(folder: RunFolder) -> str:
    result = folder.result()
    stages, metric = result["compression"]["stages"], result["metric"]
    first, last = stages[0], stages[-1]
    ratios = [
        f"{first[key] / last[key]:.1f}x {key}" for key in ("bytes", "macs", "latency_seconds")
    ]
    own = sum(stage["seconds"] for stage in result["stages"] if stage["name"] in STAGES)
    return (
        f"{folder.path}: {first['bytes']:,} -> {last['bytes']:,} bytes; {', '.join(ratios)}; "
        f"test {metric} {first['test'][metric]:.4f} -> {last['test'][metric]:.4f}; "
        f"{own / (result['seconds'] - own):+.0%} time"
    )


def uniform(model: TrainedModel, least_bytes: int, study: Study) -> TrainedModel:
    shrinker, whole = Shrinker(model, {}), Cuts.of(model.network).uniform(bits=8)
    widths = Wiring(model.network).widths

    def cut(percent: int) -> TrainedModel:
        kept = {f"keep {name}": -(-width * percent // 100) for name, width in widths.items()}
        return shrinker.cut(whole.changed(**kept))

    return cut(
        bisect.bisect_left(range(100), least_bytes, 1, key=lambda at: file_bytes(cut(at), study))
    )


def beside_uniform(folder: RunFolder, study: Study, channel: Channel) -> None:
    outcome, state, metric = folder.outcome(), load_state(folder), folder.result()["metric"]
    assert outcome.compression is not None
    if study.image:
        plan = state.images.sizing.plan(study, state.profile)
    else:
        plan = plan_for_table(study, state.profile.rows, state.profile.sites)
    federation, original = Federation(channel), outcome.uncompressed
    teaching, rounds = Teaching(federation, plan), Schedule.of(study, plan).recovery
    teacher = inputs.with_rounded_preparation(original.model)
    shrinker = Shrinker(teacher, teaching.survey(teacher, None))
    for trial in outcome.compression.trials[1:]:
        evolved = shrinker.cut(trial.genome)
        peer = uniform(teacher, file_bytes(evolved, study), study)
        students = [Student.of(model, None) for model in (evolved, peer)]
        for done in range(rounds):
            teaching.teach([(one, teacher) for one in students], original.recipe, done / rounds)
        parts = [Score.of(student.model(), Split(folds=(TEST,))) for student in students]
        results = federation.sum(parts, teacher.features)
        for name, model, scores in zip(
            ("evolved", "uniform"), (evolved, peer), results, strict=True
        ):
            size = f"{file_bytes(model, study):,} bytes"
            print(f"  {name} {size}: {scores.metrics[metric]:.4f}, loss {scores.loss:.4f}", end="")
        print(flush=True)


def compare(folder: RunFolder) -> None:
    study = folder.study().replace(secure_aggregation=False)
    sites = load_simulation(study.data, study).sites
    federate(study, sites, Stack, lambda channel: beside_uniform(folder, study, channel))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    for run in map(RunFolder.open, parser.parse_args().runs):
        print(gains(run), flush=True)
        compare(run)
