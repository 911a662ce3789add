"""Accuracy on public tables, through the installed command, scored on each table's test file.

    python simulations/accuracy.py DATA [CASE ...] [--seeds 3] [--pooled] [--flags="--without bins"]

DATA has a folder for each table, with train.csv[.gz] and test.csv[.gz]; heart has train/ and
test/, with a file for each hospital. docs/accuracy.md says where the tables come from.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pooled import best_pooled
from sklearn import datasets, metrics
from sklearn.model_selection import train_test_split

FEDNAS = [sys.executable, "-m", "fednas"]
SKEWED, EVEN = "--sites 10 --partition dirichlet:0.5", "--sites 10"


@dataclass(frozen=True)
class Case:
    table: str
    flags: str = SKEWED
    target: str = "target"
    metric: str = "accuracy"


CASES = {
    "heart": Case("heart", "", "disease"),
    "madelon-iid": Case("madelon", "--sites 5"),
    "madelon": Case("madelon"),
    "adult": Case("adult", target="income"),
    "housing": Case("housing", EVEN, "median_house_value", "r2"),
    "isolet": Case("isolet"),
    "semeion": Case("semeion"),
    "mammography": Case(
        "mammography", f"{SKEWED} --metric average_precision", metric="average_precision"
    ),
    "mammography-default": Case("mammography", metric="average_precision"),
    "prostate": Case("prostate", "--sites 3"),
    "cardio": Case("cardio"),
    "bank": Case("bank", target="y"),
    "digits": Case("digits"),
    "breast-cancer": Case("breast-cancer"),
    "friedman3": Case("friedman3", EVEN, metric="r2"),
}


def friedman3(data: Path) -> pd.DataFrame:
    inputs, target = datasets.make_friedman3(4000, noise=0.1, random_state=0)
    return pd.DataFrame(inputs).add_prefix("x").assign(target=target)


# Tables that come unsplit. A quarter of their rows is the test.
UNSPLIT = {
    "bank": lambda data: pd.read_csv(data / "as-saved" / "bank.csv", sep=";"),
    "digits": lambda data: datasets.load_digits(as_frame=True).frame,
    "breast-cancer": lambda data: datasets.load_breast_cancer(as_frame=True).frame,
    "friedman3": friedman3,
}


def folder_of(table: str, data: Path, scratch: Path) -> Path:
    if table not in UNSPLIT:
        return data / table
    (scratch / table).mkdir()
    parts = train_test_split(UNSPLIT[table](data), random_state=0)
    for split, rows in zip(("train", "test"), parts, strict=True):
        rows.to_csv(scratch / table / f"{split}.csv", index=False)
    return scratch / table


def files(folder: Path, split: str) -> list[Path]:
    return sorted(folder.glob(f"{split}.csv*")) or sorted(folder.glob(f"{split}/*.csv"))


def read(paths: list[Path]) -> pd.DataFrame:
    return pd.concat(map(pd.read_csv, paths), ignore_index=True)


def measure(case: Case, folder: Path, run: Path, flags: list[str]) -> dict[str, float]:
    train, test = files(folder, "train"), files(folder, "test")
    command = [*FEDNAS, "simulate", *train, "--target", case.target, *case.flags.split()]
    command += ["--test-fraction", "0", "--no-compress", "--out", run, *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(messages.decode())
    outputs = [run / f"predictions-{number}.csv" for number in range(len(test))]
    for path, output in zip(test, outputs, strict=True):
        subprocess.run([*FEDNAS, "predict", run, path, "--out", output], check=True)
    truth, predicted = read(test)[case.target], read(outputs)
    answer = predicted["p_1" if case.metric == "average_precision" else "prediction"]
    result = json.loads((run / "result.json").read_text())
    return {
        "score": getattr(metrics, f"{case.metric}_score")(truth, answer),
        "columns": len(result["model"]["features"]),
        "rounds": result["rounds"],
        "seconds": seconds,
        "cpu": usage.ru_utime + usage.ru_stime,
        "MB": usage.ru_maxrss / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pooled", action="store_true", help="also fit scikit-learn's models")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    parser.add_argument("--flags", type=str.split, default=[], help="more flags for simulate")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases:
            case, home = CASES[name], options.keep or Path(scratch)
            folder = folder_of(case.table, options.data, Path(scratch))
            runs = pd.DataFrame(
                measure(case, folder, home / f"{name}-{seed}", [f"--seed={seed}", *options.flags])
                for seed in range(options.seeds)
            )
            line = (
                f"{name}: {case.metric} {runs.score.mean():.4f} {np.round(runs.score, 4).tolist()}"
            )
            line += "; at most " + ", ".join(
                f"{runs[one].max():.0f} {one}" for one in runs.columns[1:]
            )
            if options.pooled:
                train, test = (read(files(folder, split)) for split in ("train", "test"))
                peers = best_pooled(train, test, case.target, case.metric)
                line += "; pooled " + ", ".join(
                    f"{peer} {score:.4f}" for peer, score in peers.items()
                )
            print(line, flush=True)


if __name__ == "__main__":
    main()
