"""95% confidence intervals for a metric, from the same sums as the metric itself.

They cover the luck of which rows were tested, taking rows as independent. A metric between 0 and
1 gets Wilson's interval at the number of trials that has its variance, so that a perfect score on
few rows still gets a wide one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fednas.tasks import curves
from fednas.tasks.scores import Scores

Interval = tuple[float, float]
_Z = 1.959964
_NOISE_GAIN = 3  # privacy noise reaches a metric through the many counts of a table


def interval(scores: Scores, metric: str) -> Interval | None:
    """None where the metric is undefined, or the sums say nothing of its spread."""
    value = scores.metrics.get(metric)
    if value is None or scores.rows < 2:
        return None
    if metric in ("log_loss", "mse", "r2"):
        return _of_mean_loss(scores, metric, value)
    if metric == "separation":
        return value - _Z * scores.loss_error, value + _Z * scores.loss_error
    trials = _trials(scores, metric)
    if not trials:
        return None
    gain = 1 if metric == "accuracy" else _NOISE_GAIN
    noise = _Z * gain * scores.tables.get("noise", 0.0) / trials
    low, high = _wilson(min(max(value, 0), 1), trials)
    below, above = math.hypot(value - low, noise), math.hypot(high - value, noise)
    return max(value - below, 0.0), min(value + above, 1.0)


def _wilson(share: float, trials: float) -> Interval:
    pull = _Z**2 / trials
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def _of_mean_loss(scores: Scores, metric: str, value: float) -> Interval | None:
    """On a log scale, as losses are skewed. R² also has the target's own variance to estimate."""
    loss, error = scores.loss, scores.loss_error
    if metric == "log_loss":
        loss, error = value, scores.tables.get("log_loss_error", 0.0)
    if loss <= 0 or error <= 0:
        return None
    reach = _Z * math.sqrt((error / loss) ** 2 + (metric == "r2") * 2 / scores.rows)
    if "noise" in scores.tables:  # which is added to the loss, however small that is
        less, more = max(1 - reach, 0), 1 + reach
    else:
        less, more = math.exp(-reach), math.exp(reach)
    if metric == "r2":
        return 1 - (1 - value) * more, 1 - (1 - value) * less
    return value * less, value * more


def _trials(scores: Scores, metric: str) -> float | None:
    if metric == "accuracy":
        return scores.rows
    if metric in ("balanced_accuracy", "f1") and "confusion" in scores.tables:
        confusion = np.array(scores.tables["confusion"], float).clip(min=0)
        actual, right = confusion.sum(axis=1), confusion.diagonal()
        if metric == "balanced_accuracy":
            return _of_mean(right[actual > 0] / actual[actual > 0], actual[actual > 0])
        ranked = scores.tables["ranked"]
        twice = (actual + confusion.sum(axis=0))[ranked]
        f1 = 2 * right[ranked][twice > 0] / twice[twice > 0]
        return _of_mean(f1, twice[twice > 0] / (2 - f1), shared=True)
    if metric in ("auroc", "average_precision") and "histograms" in scores.tables:
        pairs = np.array(scores.tables["histograms"], float).clip(min=0)
        pairs = pairs[pairs.sum(axis=2).all(axis=1)]
        values = np.array([getattr(curves, metric)(*pair) for pair in pairs])
        trials = [_of_auroc(*pair) if metric == "auroc" else pair[1].sum() for pair in pairs]
        return _of_mean(values, np.array(trials), shared=True)
    return None


def _of_mean(
    shares: NDArray[np.float64], trials: NDArray[np.float64], *, shared: bool = False
) -> float | None:
    """For a mean over classes. With `shared`, one wrong row counts against two of them."""
    if not len(shares):
        return None
    cautious = (shares * trials + 0.5) / (trials + 1)
    variance = (cautious * (1 - cautious) / trials).sum() / len(shares) ** 2
    variance *= 2 if shared and len(shares) > 1 else 1
    return cautious.mean() * (1 - cautious.mean()) / variance


def _of_auroc(negative: curves.Counts, positive: curves.Counts) -> float:
    """From DeLong's variance, which is too hopeful where few pairs are ranked wrongly."""
    area, variance = curves.auroc(negative, positive) or 0.0, 0.0
    for own, other in (positive, negative), (negative[::-1], positive[::-1]):
        beaten = (np.cumsum(other) - other / 2) / other.sum()
        variance += own @ (beaten - area) ** 2 / own.sum() ** 2
    fewer = min(negative.sum(), positive.sum())
    return float(np.clip(area * (1 - area) / max(variance, 1e-12), fewer, 2.5 * fewer))
