"""A table's preparation as ONNX nodes, for just the features that a network reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from fednas.export.builder import ML_DOMAIN, Builder
from fednas.export.constants import doubles, quantised
from fednas.features.formulas import Formula
from fednas.features.table import FAR, MISSING, USUAL, Features
from fednas.model import TrainedModel
from fednas.rows import UNSEEN
from fednas.study.schema import Column

_OPERATORS = {
    "sum": "Add",
    "difference": "Sub",
    "product": "Mul",
    "minimum": "Min",
    "maximum": "Max",
}


def prepare(
    graph: Builder, model: TrainedModel, columns: Sequence[Column], wanted: NDArray[np.integer]
) -> tuple[str, dict[int, int]]:
    """A matrix with the `wanted` columns of the prepared table, and where each lies in it."""
    features = model.features
    assert features is not None
    terms = len(features.scaled.terms)
    first_flag = terms + features.components.shape[1]
    components = wanted[(wanted >= terms) & (wanted < first_flag)]
    flags = wanted[wanted >= first_flag]
    flagged = features.flagged[flags - first_flag]
    mixed = features.mixed if len(components) else features.mixed[:0]
    needed = np.unique(np.concatenate([wanted[wanted < terms], flagged, mixed]))
    coded = features.fill[needed] == MISSING
    numbers, categories = needed[~coded], needed[coded]

    blocks = []
    if len(numbers):
        values = standardised(graph, features, columns, numbers)
        missing = graph.add("IsNaN", values)
        values = graph.add("Where", missing, np.float32(0), values)
        values = graph.add("Clip", values, np.float32(-FAR), np.float32(FAR))
        blocks.append(values)
        if len(components):
            parts = graph.pick(values, np.searchsorted(numbers, mixed))
            parts = graph.add("Clip", parts, np.float32(-USUAL), np.float32(USUAL))
            if hidden := features.hidden:
                units = graph.add("Relu", graph.add("Gemm", parts, hidden.weight, hidden.bias))
                parts = graph.join([parts, units])
            if grid := model.grids.get("components"):
                grid = grid.model_copy(update={"steps": grid.steps[:, components - terms]})
            directions = quantised(graph, features.components[:, components - terms], grid)
            blocks.append(graph.add("MatMul", parts, directions))
        if len(flags):
            gaps = graph.pick(missing, np.searchsorted(numbers, flagged))
            blocks.append(graph.add("Cast", gaps, to=TensorProto.FLOAT))
    blocks += [category_code(graph, columns[at]) for at in categories]
    order = np.concatenate([numbers, components, flags, categories])
    return graph.join(blocks), {int(source): place for place, source in enumerate(order)}


def standardised(
    graph: Builder, features: Features, columns: Sequence[Column], numbers: NDArray[np.integer]
) -> str:
    """A missing value stays NaN."""
    scaled = features.scaled.only(numbers)
    raw = [columns[at].name for at in scaled.terms.columns]
    raw += [_formula(graph, formula, columns) for formula in scaled.terms.formulas]
    centre, scale = (doubles(graph, one, scaled.scale) for one in (scaled.centre, scaled.scale))
    values = graph.add("Div", graph.add("Sub", graph.join(raw), centre), scale)
    return graph.add("Cast", values, to=TensorProto.FLOAT)


def category_code(graph: Builder, column: Column) -> str:
    return graph.add(
        "LabelEncoder",
        column.name,
        domain=ML_DOMAIN,
        keys_strings=["", *column.categories],
        values_floats=[float(code) for code in (MISSING, *range(len(column.categories)))],
        default_float=float(UNSEEN),
    )


def _formula(graph: Builder, formula: Formula, columns: Sequence[Column]) -> str:
    arguments = [_formula(graph, argument, columns) for argument in formula.arguments]
    centre = np.float64(formula.centre)
    match formula.operation:
        case "column":
            centred = graph.add("Sub", columns[formula.column].name, centre)
            return graph.add("Div", centred, np.float64(formula.scale))
        case "log":
            return graph.add("Log", graph.add("Add", graph.add("Abs", *arguments), np.float64(1)))
        case "threshold":
            return graph.add(
                "Cast", graph.add("Greater", *arguments, centre), to=TensorProto.DOUBLE
            )
        case "ratio":
            by_zero = graph.add("Equal", arguments[1], np.float64(0))
            return graph.add("Where", by_zero, np.float64("nan"), graph.add("Div", *arguments))
        case _:
            return graph.add(_OPERATORS[formula.operation], *arguments)
