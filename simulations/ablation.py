"""What each part of the search earns, on a generated table where it could matter.

    python simulations/ablation.py [PART ...] [--seeds 3] [--effort 0.2]

Each seed draws its own table, and models are scored on 4,000 further rows of it.
"""

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn import datasets

import fednas

TEST_ROWS = 4000
Table = Callable[[Generator, int], pd.DataFrame]


def frame(inputs: NDArray, target: NDArray) -> pd.DataFrame:
    return pd.DataFrame(inputs).add_prefix("x").assign(y=target)


def pairs(rng: Generator, rows: int) -> pd.DataFrame:
    """Two pairs of columns that matter only together, among 200."""
    x = rng.normal(size=(rows, 200))
    return frame(x, x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3] > 0)


def wide(rng: Generator, rows: int) -> pd.DataFrame:
    """100 weak columns among 1,000."""
    x, y = rng.normal(size=(rows, 1000)), rng.random(rows) < 0.5
    x[:, :100] += np.outer(y, rng.normal(0, 0.4, 100))
    return frame(x, y)


def ratio(rng: Generator, rows: int) -> pd.DataFrame:
    """A ratio and a product, among 30 columns of noise."""
    x = rng.lognormal(size=(rows, 34))
    return frame(x, x[:, 0] / x[:, 1] > x[:, 2] * x[:, 3])


def factors(rng: Generator, rows: int) -> pd.DataFrame:
    """100 noisy readings of three factors."""
    hidden = rng.normal(size=(rows, 3))
    x = hidden @ rng.normal(size=(3, 100)) + 2 * rng.normal(size=(rows, 100))
    return frame(x, hidden[:, 0] + hidden[:, 1] * hidden[:, 2] + 0.3 * rng.normal(size=rows))


def tariffs(rng: Generator, rows: int) -> pd.DataFrame:
    """Five columns that each act in six steps."""
    x, heights = rng.random((rows, 5)), rng.normal(size=(6, 5))
    steps = heights[(6 * x).astype(int), range(5)]
    return frame(x, steps.sum(axis=1) + 0.3 * rng.normal(size=rows))


def gaps(rng: Generator, rows: int) -> pd.DataFrame:
    """Eight columns whose absence is what matters."""
    x, missing = rng.normal(size=(rows, 8)), rng.random((rows, 8)) < 0.3
    return frame(np.where(missing, np.nan, x), missing @ rng.normal(size=8) + x[:, 0])


def codes(rng: Generator, rows: int) -> pd.DataFrame:
    """Two categories of 150 values, whose effects multiply."""
    code, effect = rng.integers(150, size=(rows, 2)), rng.normal(1, 1, 150)
    return frame(np.char.add("c", code.astype(str)), effect[code].prod(1) + rng.normal(size=rows))


def clusters(rng: Generator, rows: int, **options: object) -> pd.DataFrame:
    """Clusters in 10 of 16 columns."""
    seed = int(rng.integers(2**31))
    return frame(
        *datasets.make_classification(
            rows, 16, n_informative=10, n_clusters_per_class=3, random_state=seed, **options
        )
    )


def rare(rng: Generator, rows: int) -> pd.DataFrame:
    """The same, with one class at 4%."""
    return clusters(rng, rows, weights=[0.96])


# The table, its training rows, and the metric.
PARTS: dict[str, tuple[Table, int, str]] = {
    "links": (pairs, 1500, "accuracy"),
    "screening": (wide, 100, "accuracy"),
    "formulas": (ratio, 1000, "accuracy"),
    "components": (factors, 300, "r2"),
    "bins": (tariffs, 2000, "r2"),
    "flags": (gaps, 1000, "r2"),
    "embeddings": (codes, 3000, "r2"),
    "tuning": (tariffs, 2000, "r2"),
    **dict.fromkeys(["folds", "averaging", "ensemble"], (clusters, 400, "accuracy")),
    "metric": (rare, 2000, "balanced_accuracy"),
}


@functools.cache
def measure(table: Table, rows: int, judged_by: str, seed: int, **options: object) -> list[float]:
    """The score, and the multiply-accumulates."""
    whole = table(np.random.default_rng(seed), rows + TEST_ROWS)
    plain = {"sites": 3, "test_fraction": 0, "compress": False, "secure_aggregation": False}
    with tempfile.TemporaryDirectory() as home:
        out = Path(home) / "run"
        run = fednas.simulate(whole[:rows], target="y", out=out, seed=seed, **plain, **options)
        return [100 * run.evaluate(whole[rows:])[judged_by], run.summary["model"]["macs"]]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--effort", type=float, default=0.2)
    given = parser.parse_args()
    print("| Part | Table | Rows | Score | With | Without | Gain, by seed | Cost with / without |")
    print("|---" * 8 + "|")
    for part in given.parts:
        table, rows, metric = case = PARTS[part]
        ways = [{"metric": metric}, {}] if part == "metric" else [{}, {"without": part}]
        whole, lacking = (
            np.array(
                [measure(*case, seed, effort=given.effort, **way) for seed in range(given.seeds)]
            )
            for way in ways
        )
        cells = [f"`{part}`", table.__doc__, f"{rows:,}", metric]
        cells += [f"{runs[:, 0].mean():.1f}" for runs in (whole, lacking)]
        cells += [", ".join(f"{gain:+.1f}" for gain in (whole - lacking)[:, 0])]
        cells += [f"{whole[:, 1].mean():,.0f} / {lacking[:, 1].mean():,.0f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
