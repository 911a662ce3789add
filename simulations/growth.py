"""What ten times the rows, the columns or the sites costs, and what that would take over a WAN.

    python simulations/growth.py [CASE ...] [--effort 0.1]

Each case is the whole `fednas simulate`, with secure sums on, on a table made for the purpose.
The wide-area figures are worked out from those runs' bytes and rounds, and are not measured.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import fednas

CASES = {  # rows, columns, sites
    "base": (20_000, 20, 10),
    "rows": (200_000, 20, 10),
    "columns": (20_000, 200, 10),
    "sites": (20_000, 20, 100),
    "thousand": (20_000, 20, 1000),
}
SITE_LINK, HUB_LINK = 100e6 / 8, 1e9 / 8  # bytes a second
ROUND_TRIP, TRIPS = 0.05, 7  # a site makes seven calls to fetch a request and send its answer
HANDLING = 0.05  # seconds that one SuperLink spends on a site's round: see deployed_round.py


def run(scratch: Path, name: str, effort: str) -> dict:
    rows, columns, sites = CASES[name]
    table, out = scratch / f"{name}.csv", scratch / name
    maker = Path(__file__).with_name("reading.py")
    subprocess.check_call([sys.executable, maker, "--make", table, str(rows), str(columns + 1)])
    flags = ["--target=y", f"--sites={sites}", f"--effort={effort}"]
    took = fednas("simulate", table, *flags, "--out", out)
    return json.loads((out / "result.json").read_text()) | {"took": took}


def wide_area(result: dict) -> str:
    sites, rounds = result["data"]["sites"], result["rounds"]
    up, down = (sum(one[way] for one in result["stages"]) for way in ("bytes_up", "bytes_down"))
    parts = (
        rounds * TRIPS * ROUND_TRIP,
        (up + down) * max(1 / SITE_LINK, sites / HUB_LINK),
        rounds * sites * HANDLING,
    )
    traffic = f"{up / 1e6:.0f} MB | {down / 1e6:.0f} MB | {sites * (up + down) / 1e9:.1f} GB"
    minutes = " | ".join(f"{seconds / 60:.1f}" for seconds in (*parts, sum(parts)))
    return f"| {sites:,} | {rounds} | {traffic} | {minutes} |"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--effort", default="0.1")
    options, results = parser.parse_args(), {}
    print(
        "| Rows | Columns | Sites | Seconds | Processor | Times the first | GB | Times | Accuracy |"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases:
            results[name] = run(Path(scratch), name, options.effort)
            took, first = results[name]["took"], results[options.cases[0]]["took"]
            print(
                f"| {' | '.join(f'{size:,}' for size in CASES[name])} | {took.seconds:.0f} "
                f"| {took.processor:.0f} | {took.processor / first.processor:.1f} "
                f"| {took.gigabytes:.2f} | {took.gigabytes / first.gigabytes:.1f} "
                f"| {results[name]['test']['accuracy']:.3f} |",
                flush=True,
            )
    print("\n| Sites | Rounds | Up | Down | At the hub | Latency | Transfer | Handling | Minutes |")
    for name, result in results.items():
        if CASES[name][:2] == CASES["base"][:2]:
            print(wide_area(result))


if __name__ == "__main__":
    main()
