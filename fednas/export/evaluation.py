"""Scoring an exported model on labelled rows that are all in one place."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics

from fednas.data import Source
from fednas.export.model import Model
from fednas.rows import NO_LABEL


def evaluate(model: Model, source: Source, **reading: Any) -> dict[str, Any]:
    """Metrics that these rows leave undefined are None."""
    predictions, targets = model.predict_labelled(source, **reading)
    if model.card.task == "reconstruct":
        error, cells = predictions[["error", "cells"]].sum()
        mse = error / cells if cells else None
        return {"rows": len(targets), "mse": mse, "rmse": mse and mse**0.5}
    if model.card.task == "detect":
        return _of_detector(predictions, targets)
    predicted, classes = predictions["prediction"], model.card.classes
    if not classes:
        mse = metrics.mean_squared_error(targets, predicted)
        return {
            "rows": len(targets),
            "r2": float(1 - mse / targets.var()) if targets.var() else None,
            "mse": mse,
            "rmse": mse**0.5,
            "mae": metrics.mean_absolute_error(targets, predicted),
        }
    decided = predicted.map({label: at for at, label in enumerate(classes)}).to_numpy()
    probabilities = predictions.iloc[:, 1:].to_numpy()
    ranked = model.ranked_classes
    called = [label for label in ranked if label in targets or label in decided]

    def over_classes(metric: Any, labels: list[int]) -> float | None:
        scores = [metric(targets == label, probabilities[:, label]) for label in labels]
        return float(np.mean(scores)) if scores else None

    present = [label for label in ranked if label in targets]
    own = probabilities[np.arange(len(targets)), targets]
    return {
        "rows": len(targets),
        "accuracy": metrics.accuracy_score(targets, decided),
        "log_loss": float(-np.log(own.astype(float).clip(min=1e-22)).mean()),
        "balanced_accuracy": metrics.recall_score(
            targets, decided, labels=np.unique(targets), average="macro"
        ),
        "f1": metrics.f1_score(targets, decided, labels=called, average="macro")
        if called
        else None,
        "auroc": over_classes(metrics.roc_auc_score, present if np.ptp(targets) else []),
        "average_precision": over_classes(metrics.average_precision_score, present),
    }


def _of_detector(predictions: pd.DataFrame, labels: NDArray[Any]) -> dict[str, Any]:
    strange, scores = labels[labels != NO_LABEL] > 0, predictions["score"][labels != NO_LABEL]
    has_both = strange.any() and not strange.all()
    return {
        "rows": len(labels),
        "flagged": predictions["prediction"].mean(),
        "auroc": metrics.roc_auc_score(strange, scores) if has_both else None,
        "average_precision": metrics.average_precision_score(strange, scores) if has_both else None,
    }
