"""Scores side by side on one scale: the model beside its baselines, or beside sites alone."""

from dataclasses import dataclass
from typing import Any

from fednas.coordinator.outcome import Finalist, Outcome
from fednas.report.chart import Axis
from fednas.report.intervals import Interval, interval
from fednas.report.wording import Metric, capitalised, counted

_FURTHEST = 2  # times the intervals' whole range


@dataclass(frozen=True)
class Entry:
    name: str
    detail: str
    score: float | None
    interval: Interval | None = None
    ours: bool = False


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    entries: list[Entry]

    @property
    def axis(self) -> Axis:
        """A lone score far from all intervals is left off, or it would squeeze them flat."""
        ends = [end for one in self.entries for end in one.interval or ()]
        scores = [one.score for one in self.entries if one.score is not None]
        if ends:
            reach = _FURTHEST * (max(ends) - min(ends))
            scores = [one for one in scores if min(ends) - reach <= one <= max(ends) + reach]
        values = [value * self.metric.scale for value in ends + scores]
        return Axis.around(self.metric.with_unit, values or [0])


def beside_baselines(result: dict[str, Any], outcome: Outcome) -> Ranking:
    """On test rows. Without any, on validation rows, where an interval would mislead."""
    metric, tested = result["test_metric"], result["test"] is not None
    split = "test" if tested else "validation"

    def entry(name: str, one: Finalist) -> Entry:
        scores = one.test if tested else one.validation
        detail = one.description + ", not refitted" * (tested and not one.refitted)
        score = scores.metrics.get(metric) if scores else None
        spread = interval(scores, metric) if scores and tested else None
        return Entry(name, detail, score, spread, one is outcome.winner)

    entries = [entry("Chosen model", outcome.winner)]
    for name, stated in result["baselines"].items():
        if metric not in (stated.get(split) or {}):
            continue
        if name in outcome.baselines:
            entries.append(entry(f"{capitalised(name)} baseline", outcome.baselines[name]))
        else:
            entries.append(Entry("No model", stated["description"], stated[split][metric]))
    return Ranking(Metric(metric), entries)


def beside_alone(result: dict[str, Any]) -> Ranking | None:
    if not (found := result.get("comparison")):
        return None
    entries = [
        Entry("Federated", "the chosen model", found["federated"], ours=True),
        Entry("Pooled", "all rows in one place", found["pooled"]),
    ]
    for site in found["alone"]:
        detail = f"{counted(site['rows'], 'row')}; {site['lead']['verdict']}"
        entries.append(Entry(f"{site['site']} alone", detail, site["score"]))
    return Ranking(Metric(result["metric"]), entries)
