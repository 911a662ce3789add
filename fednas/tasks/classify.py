"""Classification: cross-entropy, and metrics from confusion counts and score histograms."""

from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from fednas.records import Record
from fednas.tasks import curves
from fednas.tasks.scores import Scores, mean_and_error
from fednas.tasks.tally import Tally

LOG_ODDS_RANGE = 12.0
_WORST_LOSS = 50.0  # one absurd row cannot outweigh the rest, or overflow a sum
_CALIBRATION_BINS = 10
_RARE = 1 / 3


class Classify(Record):
    kind: Literal["classify"] = "classify"
    priors: tuple[float, ...] = Field(min_length=2)  # each class's share of the federation's rows
    temperature: float = Field(1.0, gt=0)
    offsets: tuple[float, ...] = ()  # added to the logits to decide; probabilities ignore them

    @property
    def outputs(self) -> int:
        return len(self.priors)

    @property
    def ranked(self) -> list[int]:
        """What ranking metrics are about. Of two classes: the last, unless the first is rare."""
        if self.outputs > 2:
            return list(range(self.outputs))
        return [int(self.priors[0] >= _RARE)]

    @property
    def balance(self) -> float:
        """How much a row tells, from 1 with equal classes to 0 with one class only."""
        return (1 - sum(prior**2 for prior in self.priors)) / (1 - 1 / self.outputs)

    def prepare(self, targets: Tensor) -> Tensor:
        """A site's targets in the form that the other methods take."""
        return targets

    def encode(self, targets: Tensor) -> Tensor:
        """Targets as vectors whose sums say how a column relates to them."""
        return torch.nn.functional.one_hot(targets, self.outputs).float()

    def variance(self) -> NDArray[np.float64]:
        """The scale of each encoded target in a chi-square test."""
        return np.maximum(self.priors, 1e-9)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -_log_softmax(outputs).gather(0, targets[None])[0]

    def predictions(self, outputs: Tensor) -> Tensor:
        """Calibrated logits."""
        return outputs / self.temperature

    def decide(self, logits: Tensor) -> Tensor:
        return (logits + torch.tensor(self.offsets or 0.0)).argmax(1)

    def size(self, *, full: bool) -> int:
        return sum(self._layout(full=full))

    def statistics(self, outputs: Tensor, targets: Tensor, tally: Tally, *, full: bool) -> Tensor:
        logits = self.predictions(outputs)
        decided = self.decide(logits)
        tempered = logits / torch.tensor(_temperatures(full), dtype=logits.dtype)[:, None, None]
        log_probabilities = _log_softmax(tempered)
        own = log_probabilities.gather(0, targets.expand(1, len(tempered), -1))[0]
        brier = (log_probabilities.exp().square().sum(0) + 1) / 2 - own.exp()
        losses = torch.cat([brier, own.neg().clamp(max=_WORST_LOSS)])
        parts = [
            tally.sums(torch.stack([torch.ones(len(targets)), decided == targets], dim=1)),
            tally.sums(torch.cat([losses, losses**2]).T),
        ]
        if full:
            parts += [
                tally.counts((targets * self.outputs + decided)[:, None], self.outputs**2),
                *self._histograms(logits, targets, tally),
            ]
        return torch.cat(parts, dim=1)

    def scores(self, sums: NDArray[np.float64], *, full: bool) -> Scores:
        """The loss is half the Brier score: unlike log loss, a few rows cannot dominate it.

        Full scores give it at the best temperature, as the model would be exported.
        """
        (rows, hits), moments, *details = np.split(sums, np.cumsum(self._layout(full=full))[:-1])
        brier, log_loss = moments.reshape(2, 2, -1).transpose(1, 2, 0)
        # Another temperature must win a likelihood-ratio test, or a few easy rows would set it.
        best = int(log_loss[:, 0].argmin())
        best = best if log_loss[0, 0] - log_loss[best, 0] > 2 else 0
        loss, error = mean_and_error(rows, *brier[best])
        scores = Scores(rows=round(rows), loss=loss, loss_error=error, metrics={})
        if not scores.rows:
            return scores
        mean_log_loss, log_loss_error = mean_and_error(rows, *log_loss[0])
        scores.metrics = {"accuracy": hits / rows, "log_loss": mean_log_loss}
        if full:
            confusion, histograms, *calibration = details
            self.add_tables(scores, confusion, histograms.reshape(-1, 2, self._bins))
            scores.tables |= {
                "temperature": _temperatures(full)[best],
                "log_loss_error": log_loss_error,
                "calibration": np.array(calibration).tolist(),  # rows, confidence, hits; by band
            }
        return scores

    def tuned(self, scores: Scores, metric: str) -> Self:
        """With the temperature and the decision rule that these full validation scores favour."""
        if not scores.tables:
            return self
        temperature = scores.tables.get("temperature", 1.0)
        offsets = np.zeros(self.outputs)
        if metric in ("balanced_accuracy", "auroc"):
            offsets = -np.log(self.variance())
        elif metric in ("f1", "average_precision") and self.outputs == 2:
            negative, positive = np.array(scores.tables["histograms"][0])
            cut = curves.best_f1_bin(negative, positive) / len(positive)
            offsets[self.ranked] = (1 - 2 * cut) * LOG_ODDS_RANGE / temperature
        return self.model_copy(
            update={
                "temperature": self.temperature * temperature,
                "offsets": tuple(offsets.tolist()),
            }
        )

    def add_tables(
        self, scores: Scores, confusion: NDArray[np.float64], histograms: NDArray[np.float64]
    ) -> None:
        """Keep these counts in `scores`, with the metrics that follow from them."""
        confusion = confusion.reshape(self.outputs, self.outputs)
        actual, called, right = confusion.sum(1), confusion.sum(0), confusion.diagonal()
        f1 = [2 * right[c] / (actual[c] + called[c]) for c in self.ranked if actual[c] + called[c]]
        scores.metrics |= {
            "balanced_accuracy": _mean(list(right[actual > 0] / actual[actual > 0])),
            "f1": _mean(f1),
            "auroc": _mean([curves.auroc(*pair) for pair in histograms]),
            "average_precision": _mean([curves.average_precision(*pair) for pair in histograms]),
        }
        scores.tables = {
            "ranked": self.ranked,
            "confusion": confusion.round().astype(int).tolist(),  # [true, predicted]
            "histograms": histograms.round().astype(int).tolist(),  # [ranked, truth, log-odds]
        }

    @property
    def _bins(self) -> int:
        return 1024 if self.outputs == 2 else 128

    def _layout(self, *, full: bool) -> list[int]:
        histograms = len(self.ranked) * 2 * self._bins
        details = [self.outputs**2, histograms, *[_CALIBRATION_BINS] * 3]
        return [2, 4 * len(_temperatures(full)), *details * full]

    def _histograms(self, logits: Tensor, targets: Tensor, tally: Tally) -> list[Tensor]:
        """Log-odds by class and truth; then rows, confidence and hits by confidence."""
        ranked = torch.tensor(self.ranked)
        probabilities = logits.double().softmax(1)
        place = probabilities[:, ranked].logit() / (2 * LOG_ODDS_RANGE) + 0.5
        bins = (place * self._bins).clamp(0, self._bins - 1).long()
        bins += (2 * torch.arange(len(ranked)) + (targets[:, None] == ranked)) * self._bins
        about = ranked.expand(len(targets), 1) if len(ranked) == 1 else logits.argmax(1, True)
        confidence = probabilities.gather(1, about)
        bands = (confidence * _CALIBRATION_BINS).clamp(max=_CALIBRATION_BINS - 1).long()
        return [
            tally.counts(bins, len(ranked) * 2 * self._bins),
            *(
                tally.counts(bands, _CALIBRATION_BINS, weights)
                for weights in (None, confidence, about == targets[:, None])
            ),
        ]


def _temperatures(full: bool) -> list[float]:
    return [2 ** (quarters / 4) for quarters in sorted(range(-6, 7), key=abs)] if full else [1.0]


def _log_softmax(logits: Tensor) -> Tensor:
    """With classes moved to the leading axis, where the work vectorises over rows."""
    return logits.movedim(-1, 0).contiguous().log_softmax(0)


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None
