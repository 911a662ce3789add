"""Time the reader and `predict` beside pandas.read_csv, on files made for the purpose.

    python simulations/reading.py [--rows N]

"read" goes from the file to typed columns. "load" also deals, splits and reviews the rows. The jobs
take three turns, each in a fresh process after its imports, and the quickest of each counts.
commands.py times whole commands.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import fednas.export.model  # noqa: F401 - imports are not timed
from fednas.cli import load, tune_process
from fednas.data import load_simulation
from fednas.data.sources import read_table
from fednas.study import Study


def read(file: str) -> list:
    table = read_table(file, Study(target="y"))
    return [table.cells(name).numbers for name in table.names]


JOBS = {
    "pandas": lambda file, run: pd.read_csv(file),
    "read": lambda file, run: read(file),
    "load": lambda file, run: load_simulation([file], Study(target="y")),
    "predict": lambda file, run: load()(
        ["predict", run, file, "--out", f"{file}.out"], standalone_mode=False
    ),
}


def write_table(path: Path, rows: int, columns: int) -> None:
    """Decimals with blanks, whole numbers and categories, seven to two to one."""
    rng = np.random.default_rng(0)
    words = pa.array(["north", "south", "east", "west", "centre"])
    cells = {}
    for at in range(columns - 1):
        if at % 10 < 7:
            cells[f"x{at}"] = pa.array(rng.normal(size=rows).round(4), mask=rng.random(rows) < 0.02)
        elif at % 10 < 9:
            cells[f"x{at}"] = pa.array(rng.integers(0, 1000, rows))
        else:
            cells[f"x{at}"] = words.take(rng.integers(0, len(words), rows))
    signal = sum(cells[f"x{at}"].fill_null(0).to_numpy() for at in range(7))
    cells["y"] = pa.array((signal + rng.normal(size=rows) > 0).astype(int))
    pyarrow.csv.write_csv(pa.table(cells), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def measure(job: str, file: Path, run: Path) -> tuple[float, float]:
    command = [sys.executable, __file__, "--job", job, str(file), str(run)]
    return tuple(json.loads(subprocess.check_output(command)))


def work(job: str, file: str, run: str) -> None:
    tune_process()
    load()
    start = time.perf_counter()
    JOBS[job](file, run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps([time.perf_counter() - start, peak]))


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, long, wide, run = (
            Path(scratch, name) for name in ("s.csv", "l.csv", "w.csv", "run")
        )
        for path, shape in (small, (2000, 50)), (long, (rows, 50)), (wide, (200, 20_000)):
            # In a process of its own, as a child's peak memory starts from its parent's.
            subprocess.check_call([sys.executable, __file__, "--make", path, *map(str, shape)])
        command = [Path(sys.executable).with_name("fednas")]
        quick = ["--target", "y", "--effort", "0.05", "--out", run]
        subprocess.run([*command, "simulate", small, *quick], check=True, capture_output=True)

        print("| Job | Seconds | Times pandas.read_csv | Peak GiB |\n|---|---|---|---|")
        for title, file, jobs in (
            (f"{rows:,} x 50", long, JOBS),
            ("200 x 20,000", wide, [*JOBS][:3]),
        ):
            turns = [{job: measure(job, file, run) for job in jobs} for _ in range(3)]
            results = {job: min(turn[job] for turn in turns) for job in jobs}
            for job, (seconds, peak) in results.items():
                ratio = seconds / results["pandas"][0]
                print(f"| {job}, {title} | {seconds:.1f} | {ratio:.1f} | {peak:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--make", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        work(*arguments.job)
    elif arguments.make:
        write_table(Path(arguments.make[0]), *map(int, arguments.make[1:]))
    else:
        main(arguments.rows)
