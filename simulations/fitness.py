"""What each way to estimate fitness costs, and how it ranks genomes beside training them in full.

python simulations/fitness.py DATA TARGET [SEEDS]

One search records what it asks for. Every estimator is then given those same generations, and its
losses for the last are compared with each genome's own validation loss.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from scipy.stats import spearmanr

from fednas.bench.design import BenchStudy
from fednas.bench.trial import load, run_search
from fednas.channel import Unmasked
from fednas.coordinator.federation import Federation
from fednas.coordinator.fitness import estimator_for
from fednas.coordinator.fitness.estimator import Estimation
from fednas.coordinator.plan import plan_for_table
from fednas.site.stack import Stack

GENERATIONS = 30
# Those that take many rounds a generation get only the last few.
WAYS = {
    "supernet": (GENERATIONS, {}),
    "supernet, a quarter of the rows": (GENERATIONS, {"fitness_rows": 0.25}),
    "inherit": (4, {"fitness": "inherit"}),
    "inherit, no memory": (4, {"fitness": "inherit", "fitness_memory": False}),
    "halving": (2, {"fitness": "halving"}),
    "halving, no memory": (2, {"fitness": "halving", "fitness_memory": False}),
}


def measure(data: str, target: str, seed: int) -> Iterator[dict[str, object]]:
    study = BenchStudy(target=target, generations=GENERATIONS, seed=seed)
    searched = run_search(load([data], None, study))
    referee, asked = searched.referee, [past.genomes() for past in searched.history]
    space, study = referee.space, referee.study
    plan = plan_for_table(study, referee.plan.rows, referee.plan.sites)
    started = time.process_time()
    truth = [one.validation for one in replace(referee, plan=plan).judge(asked[-1]).values()]
    full = time.process_time() - started
    print(f"Seed {seed}: {len(truth)} genomes train in full in {full:.1f} s of CPU.", flush=True)
    for name, (count, options) in WAYS.items():
        space.study, state = study.replace(**options), Estimation()
        federation = Federation(Unmasked(Stack(space.study, referee.sites), len(referee.sites)))
        estimator = estimator_for(space.study)(state, federation, space, plan)
        started = time.process_time()
        for number, genomes in enumerate(asked[-count:]):
            while (estimates := estimator.advance(genomes, number)) is None:
                pass
        yield {
            "estimate": name,
            "generations": count,
            "rounds": state.work.rounds,
            "steps": state.work.steps,
            "cpu_over_full": (time.process_time() - started) / full,
            "spearman": spearmanr([one.scores.loss for one in estimates], truth).statistic,
        }


def main(data: str, target: str, seeds: str = "3") -> None:
    rows = pd.DataFrame(row for seed in range(int(seeds)) for row in measure(data, target, seed))
    by_way = rows.groupby("estimate", sort=False)
    print(by_way.mean().join(by_way["spearman"].agg(["min", "max"])).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
