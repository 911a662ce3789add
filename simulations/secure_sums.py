"""The time that secure sums add to a whole run over 10 sites.

    python simulations/secure_sums.py DATA [adult madelon] [--effort 1] [--repeats 2]

The same run is made with and without masks, in turn, and the quickest of each kind counts.
"""

import argparse
import tempfile
from pathlib import Path

from accuracy import CASES, files
from timing import fednas


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=["adult", "madelon"])
    parser.add_argument("--effort", default="1")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_intermixed_args()
    for name in options.tables:
        case, models = CASES[name], set()
        command = ["simulate", *files(options.data / case.table, "train"), *case.flags.split()]
        command += ["--target", case.target, "--effort", options.effort]
        times = {"--secure-aggregation": [], "--no-secure-aggregation": []}
        for switch in [*times] * options.repeats:
            with tempfile.TemporaryDirectory() as run:
                times[switch].append(fednas(*command, switch, "--out", run).seconds)
                models.add(Path(run, "model.onnx").read_bytes())
        masked, clear = map(min, times.values())
        print(
            f"{name}: {masked:.1f} s with masks and {clear:.1f} s without: "
            f"{masked / clear - 1:.1%} more. The models {'differ' if len(models) > 1 else 'agree'}."
        )


if __name__ == "__main__":
    main()
