"""Every task and command, by command line, by Python and in each engine, on two sizes of input.

    python simulations/commands.py [small large] [--effort 0.05] [--only WORD ...]

The inputs are made for the purpose: tables of 1,000 or 100,000 rows by 30 columns, and 300 or
10,000 images of 16 x 16. Each job is a process of its own, timed from start to end.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import python

SIZES = {"small": (1_000, 300), "large": (100_000, 10_000)}
IMAGES = """
import sys, numpy as np
count, rng = int(sys.argv[2]), np.random.default_rng(0)
images, labels = rng.integers(0, 128, (count, 16, 16), np.uint8), np.arange(count) % 4
images[np.arange(count), 4 * labels] += 60
np.savez(sys.argv[1], images=images, labels=labels)
"""


def jobs(home: Path, effort: str) -> Iterator[tuple[str, list]]:
    """A title, and Python's arguments. Later jobs use the runs of earlier ones."""
    table, images, command = home / "table.csv", home / "images.npz", ["-m", "fednas"]
    study, run = ["--target=y", f"--effort={effort}"], home / "classify"
    yield "--help", [*command, "--help"]
    yield "check", [*command, "check", table, "--target=y"]
    yield "plan", [*command, "plan", table, *study]
    for task, data, options in [
        ("classify", table, {"target": "y"}),
        ("regress", table, {"target": "x0"}),
        ("private", table, {"target": "y", "epsilon": 3}),
        ("reconstruct", table, {"task": "reconstruct"}),
        ("detect", table, {"task": "detect"}),
        ("images", images, {}),
    ]:
        out, options = home / task, options | {"effort": effort}
        given = [data, *(f"--{name}={value}" for name, value in options.items()), "--out"]
        call = f"fednas.simulate({str(data)!r}, out='{out}-python', **{options})"
        yield f"simulate: {task}", [*command, "simulate", *given, out]
        yield f"Python simulate: {task}", ["-c", f"import fednas; {call}"]
        yield f"on Ray: {task}", [*command, "simulate", *given, f"{out}-ray", "--engine=ray"]
        yield f"rehearse: {task}", [*command, "rehearse", *given, f"{out}-real", "--sites=3"]
        yield f"predict: {task}", [*command, "predict", out, data, "--out", home / "p.csv"]
        call = f"fednas.load({str(out)!r}).predict({str(data)!r})"
        yield f"Python predict: {task}", ["-c", f"import fednas; {call}"]
    yield "evaluate: classify", [*command, "evaluate", run, table]
    yield "report: classify", [*command, "report", run]
    yield "export: classify", [*command, "export", run, "--member=0", "--out", home / "0.onnx"]
    yield "compress: classify", [*command, "compress", run, "--tolerance=2"]
    pair = ["--strategies=nsga2,random", "--seeds=1", "--jobs=1"]
    yield "compare", [*command, "compare", table, *study, *pair, "--out", home / "compare"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--effort", default="0.05")
    parser.add_argument("--only", nargs="+", default=[""], help="words in the titles to run")
    options = parser.parse_args()
    print("| Input | Job | Seconds | Processor seconds | GB |")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            home, (rows, images) = Path(scratch), map(str, SIZES[size])
            maker = [Path(__file__).with_name("reading.py"), "--make", home / "table.csv"]
            subprocess.check_call([sys.executable, *maker, rows, "31"])
            subprocess.check_call([sys.executable, "-c", IMAGES, home / "images.npz", images])
            for title, arguments in jobs(home, options.effort):
                if any(word in title for word in options.only):
                    took = python(*arguments)
                    figures = f"{took.seconds:.1f} | {took.processor:.1f} | {took.gigabytes:.2f}"
                    print(f"| {size} | {title} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
