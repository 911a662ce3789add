"""From the outputs of model.onnx to the columns that `predict` gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fednas.export.card import ModelCard

_MOST_DRIVERS = 3
_SLIGHT = 0.25  # of the largest part in a score; a column with less is not named
_SECONDS_A_DAY = 86_400


def answers(card: ModelCard, outputs: Sequence[NDArray[Any]]) -> pd.DataFrame:
    if card.task == "reconstruct":
        return _rebuilt(card, *outputs[1:])
    if card.task == "detect":
        return _alarms(card, *outputs)
    shares = {f"p_{label}": outputs[1][:, at] for at, label in enumerate(card.classes)}
    return pd.DataFrame({"prediction": outputs[0], **shares})


def assessed(card: ModelCard, outputs: Sequence[NDArray[Any]]) -> pd.DataFrame:
    """What `evaluate` needs of each row."""
    if card.task != "reconstruct":
        return answers(card, outputs)
    errors = outputs[0]
    return pd.DataFrame({"error": np.nansum(errors, 1), "cells": (~np.isnan(errors)).sum(1)})


def _rebuilt(card: ModelCard, code: NDArray[Any], *blocks: NDArray[Any]) -> pd.DataFrame:
    names = [column.name for column in card.columns]
    prefix = "code_"
    while not {f"{prefix}{at}" for at in range(code.shape[1])}.isdisjoint(names):
        prefix += "_"
    codes = pd.DataFrame(code).add_prefix(prefix)
    if card.image:
        return pd.concat([codes, pd.DataFrame(blocks[0]).add_prefix("pixel_")], axis=1)
    numbers = [column.name for column in card.columns if column.kind != "category"]
    categories = [column.name for column in card.columns if column.kind == "category"]
    own = zip(blocks, filter(None, [numbers, categories]), strict=True)
    row = pd.concat([pd.DataFrame(block, columns=labels) for block, labels in own], axis=1)
    for name in (column.name for column in card.columns if column.kind == "date"):
        seconds = (row[name] * _SECONDS_A_DAY).round().clip(-6e10, 2.5e11)  # years 1 to 9999
        row[name] = seconds.to_numpy().astype("datetime64[s]")
    return pd.concat([codes, row[names]], axis=1)


def _alarms(
    card: ModelCard, parts: NDArray[Any], score: NDArray[Any], flagged: NDArray[Any]
) -> pd.DataFrame:
    frame = pd.DataFrame({"score": score, "prediction": flagged})
    if card.image:
        return frame
    drivers, rows = np.full(len(score), "", object), np.flatnonzero(flagged)
    leading = np.argsort(-parts[rows], axis=1, kind="stable")[:, :_MOST_DRIVERS]
    sizes = np.take_along_axis(parts[rows], leading, axis=1)
    for row, columns, counts in zip(rows, leading, sizes >= _SLIGHT * sizes[:, :1], strict=True):
        drivers[row] = "; ".join(card.columns[at].name for at in columns[counts])
    return frame.assign(drivers=drivers)
