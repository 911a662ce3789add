"""The whole table of strategies. It goes on from where it was stopped.

    python simulations/strategies.py DATA OUT [--tables madelon,heart] [--strategies ga,random]

Sums are not masked, which saves time and changes no bit of them.
"""

import argparse
from pathlib import Path

import fednas
from fednas.bench.statistics import budget_to_match

TARGETS = {"heart": "disease", "madelon": "target", "semeion": "target", "adult": "income"}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", default=",".join(TARGETS))
    parser.add_argument("--strategies", default="all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for table in given.tables.split(","):
        folder = given.data / table
        comparison = fednas.compare(
            sorted([*folder.glob("train.csv*"), *folder.glob("train/*.csv")]),
            test=next(folder.glob("test.csv*"), None),  # or else a fifth of the rows
            target=TARGETS[table],
            strategies=given.strategies,
            seeds=given.seeds,
            jobs=given.jobs,
            out=given.out / table,
            secure_aggregation=False,
        )
        summary = comparison.summary
        control = summary.loc[summary["verdict"] == "control", "strategy"].iloc[0]
        matched = [budget_to_match(comparison.curves, one, control) for one in summary["strategy"]]
        shown = summary.assign(budget_to_match=matched).round(4)
        print(table, shown.to_string(index=False), sep="\n", flush=True)


if __name__ == "__main__":
    main()
