"""Whether a smaller model is as good as the user asks, on validation rows."""

from dataclasses import dataclass
from typing import Self

from fednas.study import Study
from fednas.tasks.scores import Scores

_ERRORS = {
    "log_loss": "log_loss",
    "mse": "mse",
    "rmse": "mse",
    "r2": "mse",
}  # that a metric is judged by
_POINTS, _PERCENT = 0.5, 1.0
_LOSS_AN_ERROR = 0.72  # half a calibrated classifier's Brier score, over its rate of errors
_USUAL_LOSS = 0.04  # a model with less has fewer errors to spare
_LEAST_LEEWAY = 0.2


@dataclass(frozen=True)
class Tolerance:
    metric: str
    amount: float  # points of a score, or percent of an error

    @classmethod
    def of(cls, study: Study) -> Self:
        metric = study.judged_by
        usual = _PERCENT if metric in _ERRORS else _POINTS
        return cls(
            _ERRORS.get(metric, metric), usual if study.tolerance is None else study.tolerance
        )

    def __str__(self) -> str:
        unit = "%" if self.metric in _ERRORS else " point" + "s" * (self.amount != 1)
        return f"{self.amount:g}{unit} of {self.metric.replace('_', ' ')}"

    def leeway(self, loss: float) -> float:
        """The rise in the smooth loss that is worth as much."""
        if self.metric in _ERRORS:
            return self.amount / 100 * loss
        spare = min(max(loss / _USUAL_LOSS, _LEAST_LEEWAY), 1)
        return self.amount / 100 * _LOSS_AN_ERROR * spare

    def admits(self, scores: Scores, original: Scores) -> bool:
        """On few rows a worse model often ties by luck, so its loss must hold up as well."""
        was, now = original.merit(self.metric), scores.merit(self.metric)
        allowed = self.amount / 100 * (abs(was) if self.metric in _ERRORS else 1)
        is_near = scores.loss <= original.loss + self.leeway(original.loss)
        return bool(original.rows) and now >= was - allowed and is_near
