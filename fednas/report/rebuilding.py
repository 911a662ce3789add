"""Pictures of an autoencoder: its score by code width beside PCA's, and where its errors lie."""

from typing import Any

import numpy as np

from fednas.report.chart import Axis, Chart
from fednas.report.wording import Metric, short
from fednas.tasks import log_scale
from fednas.tasks.scores import Scores

_MOST_COLUMNS = 24
_BARS = 32
_STRAY = 0.001  # of the rows, at either end of the distribution


def width_chart(result: dict[str, Any]) -> Chart | None:
    metric = Metric(result["metric"])

    def placed(entries: list[dict[str, Any]]) -> list[tuple[tuple[float, float], dict[str, Any]]]:
        scored = (one for one in entries if one["validation"].get(metric.key) is not None)
        return [((one["code_width"], one["validation"][metric.key]), one) for one in scored]

    pca = placed(
        result["pca"] or [one for name, one in result["baselines"].items() if name == "pca"]
    )
    members = placed(result["front"])
    if not pca:
        return None
    widths, scores = zip(*(point for point, _ in pca + members), strict=True)
    chart = Chart(
        f"{metric.title} against code width",
        Axis("values in the code", 0, max(widths) + max(1, max(widths) / 10)),
        Axis.around(f"validation {metric}", scores),
        "Validation rows, before any refit. Dashed: federated PCA. Filled: the choice.",
    )
    chart.line([point for point, _ in pca], "guide")
    for point, one in pca:
        chart.dot(point, "baseline", 5, f"PCA, with a code of {one['code_width']}")
    for point, one in sorted(members, key=lambda member: member[1]["chosen"]):
        chart.dot(point, "chosen" if one["chosen"] else "member", 4, one["description"])
    return chart


def distribution_chart(scores: Scores, threshold: float | None) -> Chart | None:
    """Of rows' errors; for a detector, with its threshold and with any labelled anomalies."""
    counts = np.array(scores.tables.get("row_errors", ()), float)
    if not counts.any():
        return None
    powers = np.log10(log_scale.EDGES * scores.tables.get("unit", 1.0))
    first, last = np.searchsorted(counts.cumsum() / counts.sum(), [_STRAY, 1 - _STRAY])
    step = int(last - first) // _BARS + 1
    starts = np.arange(first, last + 1, step)
    edges = powers[first] + (powers[1] - powers[0]) * step * np.arange(len(starts) + 1)

    def shares(own: Any) -> list[float]:
        return (100 * np.add.reduceat(own, [0, *starts[1:]]) / counts.sum()).tolist()

    name = "score" if threshold else "mean squared error"
    marked = [np.log10(threshold)] if threshold else []
    chart = Chart(
        f"Rows by {name}",
        Axis.around(f"{name}, as a power of ten", [*edges, *marked]),
        Axis("share of rows, %", 0, 1.05 * max(shares(counts))),
        f"Dashed: the threshold, {short(threshold)}." if threshold else "",
    )
    layers = [(counts, 0.4)]
    if (strange := np.array(scores.tables.get("histograms", [[(), ()]])[0][1])).any():
        layers.append((strange, 1.0))
        chart.caption += " Dark: rows that are labelled as anomalies."
    for own, weight in layers:
        for low, high, share in zip(edges, edges[1:], shares(own), strict=False):
            chart.tile((low, high), (0, share), weight)
    for power in marked:
        chart.line([(power, chart.y.low), (power, chart.y.high)], "guide")
    return chart


def column_errors(scores: Scores, names: list[str]) -> list[tuple[str, float]]:
    """The worst first."""
    errors = zip(names, scores.tables.get("column_errors", ()), strict=False)
    return sorted(errors, key=lambda pair: -pair[1])[:_MOST_COLUMNS]
