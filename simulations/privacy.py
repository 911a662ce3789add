"""What differential privacy costs on adult: accuracy against epsilon, and the time of a step.

    python simulations/privacy.py accuracy DATA [--plot docs/images/privacy.png]
    python simulations/privacy.py step DATA

DATA is a folder with adult/train.csv.gz and adult/test.csv.gz.
"""

import argparse
import logging
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fednas
from fednas.coordinator.folder import RunFolder
from fednas.coordinator.groundwork import table_space
from fednas.coordinator.state import load_state
from fednas.data import load_simulation
from fednas.requests import Request
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.site.stack import Stack

EPSILONS = (0.1, 0.3, 1, 3, 10)
RUNS, SITES, ROWS_A_STEP = 3, 10, 8192


def run(data: Path, out: str, **options: object) -> fednas.Result:
    train, test = data / "adult/train.csv.gz", data / "adult/test.csv.gz"
    return fednas.simulate(train, test=test, target="income", sites=SITES, out=out, **options)


def accuracy(data: Path, plot: Path | None) -> None:
    """The exported model is scored exactly, beside the noisy figure that the run reports."""
    exact: dict[float, list[float]] = {epsilon: [] for epsilon in EPSILONS}
    for epsilon, found in exact.items():
        reported = []
        for seed in range(RUNS):
            with tempfile.TemporaryDirectory() as out:
                result = run(data, out, epsilon=epsilon, seed=seed)
                found.append(100 * result.evaluate(data / "adult/test.csv.gz")["accuracy"])
                reported.append(100 * result.summary["test"]["accuracy"])
        print(
            f"epsilon {epsilon:<4g} exact {np.mean(found):.2f} {np.round(found, 2)}  "
            f"reported {np.mean(reported):.2f} {np.round(reported, 2)}",
            flush=True,
        )
    if plot:
        figure = Figure(figsize=(6, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(EPSILONS, [np.mean(found) for found in exact.values()], label="mean")
        axes.plot(np.repeat(EPSILONS, RUNS), np.ravel(list(exact.values())), "k.", label="one run")
        axes.set(xscale="log", xlabel="epsilon", ylabel="test accuracy (%)")
        axes.set_xticks(EPSILONS, map("{:g}".format, EPSILONS))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        axes.legend(frameon=False, loc="lower right")
        figure.savefig(plot, dpi=110)


def step(data: Path) -> None:
    """All sites' answers to one Train, with sampling, clipping, ledger and noise, and without."""
    with tempfile.TemporaryDirectory() as out:
        folder = RunFolder.open(run(data, out, epsilon=3, effort=0.1).path)
        study = folder.study()
        space = table_space(load_state(folder), study)
    sites = load_simulation(study.data, study).sites
    rows = sum(int((site.folds >= 0).sum()) for site in sites)
    stacks = {None: Stack(study.replace(epsilon=None), sites), 1e3: Stack(study, sites)}
    for name, genome in space.baselines().items():
        network = space.network(genome)
        seconds: dict[float | None, list[float]] = {noise: [] for noise in stacks}
        for turn in range(60):
            for noise, stack in stacks.items():
                part = Train(
                    network=network,
                    weights=network.start(np.random.default_rng(0))[None],
                    splits=(Split(share=ROWS_A_STEP / rows if noise else 1),),
                    task=space.task,
                    local=LocalTraining(batch=ROWS_A_STEP // SITES),
                    rows=rows,
                    noise=noise,
                )
                request = Request(round=turn, features=space.features, parts=(part,)).to_bytes()
                started = time.perf_counter()
                for site in range(SITES):
                    stack.answer(request, site)
                seconds[noise].append(time.perf_counter() - started)
        plain, private = (1e3 * statistics.median(times) for times in seconds.values())
        print(
            f"{name:<7}{network.parameters():7,} parameters: plain {plain:.1f} ms, "
            f"private {private:.1f} ms, {private / plain:.2f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "step"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.what == "accuracy":
        accuracy(arguments.data, arguments.plot)
    else:
        step(arguments.data)
