"""Where an autoencoder's graph begins and ends: raw columns in; a code, a row or a score out."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from fednas.export.builder import Builder
from fednas.export.constants import doubles
from fednas.export.layers import brief
from fednas.export.preparation import category_code, standardised
from fednas.features.table import MISSING, Features
from fednas.model import TrainedModel
from fednas.networks.autoencoding import Columns
from fednas.networks.pixels import Pixels
from fednas.study import Study
from fednas.tasks import Detect, Rebuilding, Reconstruct

_NAN = np.float32("nan")


def read_columns(graph: Builder, layer: Columns, features: Features, study: Study) -> str:
    blocks, reach = [], np.float32(layer.reach)
    if layer.numbers:
        values = standardised(graph, features, study.columns, layer.sources[: layer.numbers])
        clipped = graph.add("Clip", values, -reach, reach)  # which need not keep a NaN
        blocks.append(graph.add("Where", graph.add("IsNaN", values), _NAN, clipped))
    if len(layer.levels):
        columns, places = np.unique(layer.sources[layer.numbers :], return_inverse=True)
        codes = graph.join([category_code(graph, study.columns[at]) for at in columns])
        codes = graph.pick(codes, places)
        values = graph.add("Cast", graph.add("Equal", codes, layer.levels), to=TensorProto.FLOAT)
        gaps = graph.add("Equal", codes, np.float32(MISSING))
        blocks.append(graph.add("Where", gaps, _NAN, graph.add("Sub", values, layer.shares)))
    return graph.join(blocks)


def rebuilt_outputs(
    graph: Builder, model: TrainedModel, study: Study, read: str, code: str, values: str
) -> list[ValueInfoProto]:
    """Errors and code; then the pixels, or else the numbers and the categories, in input order."""
    task = model.task
    assert isinstance(task, Reconstruct)
    reader, cells = task.reader, len(study.columns) or task.outputs
    errors = graph.add("Cast", _errors(graph, task, read, values), to=TensorProto.DOUBLE)
    errors = graph.add("Mul", errors, np.float64(cells * task.unit), named="errors")
    code = graph.add("Identity", code, named="code")
    outputs = [_output(errors, TensorProto.DOUBLE, None), _output(code, TensorProto.FLOAT, None)]
    if isinstance(reader, Pixels):
        values = graph.add("Mul", values, np.float32(reader.scale / 255))
        values = graph.add("Add", values, np.float32(reader.centre / 255))
        pixels = graph.add("Clip", values, np.float32(0), np.float32(1), named="pixels")
        return [*outputs, _output(pixels, TensorProto.FLOAT, None)]
    assert model.features is not None
    if reader.numbers:
        scaled = model.features.scaled.only(reader.sources[: reader.numbers])
        centre, scale = (doubles(graph, one, scaled.scale) for one in (scaled.centre, scaled.scale))
        numbers = graph.add("Cast", _part(graph, values, 0, reader.numbers), to=TensorProto.DOUBLE)
        numbers = graph.add("Add", graph.add("Mul", numbers, scale), centre, named="numbers")
        outputs.append(_output(numbers, TensorProto.DOUBLE, reader.numbers))
    if len(reader.levels):
        indicators = _part(graph, values, reader.numbers, len(reader.sources))
        chances, labels = graph.add("Add", indicators, reader.shares), []
        columns, starts = np.unique(reader.sources[reader.numbers :], return_index=True)
        for at, start in zip(columns, starts, strict=True):
            categories = np.array(study.columns[at].categories, object)
            own = _part(graph, chances, start, start + len(categories))
            labels.append(graph.add("Gather", categories, graph.add("ArgMax", own, axis=1)))
        joined = graph.add("Concat", *labels, axis=1, named="categories")
        outputs.append(_output(joined, TensorProto.STRING, len(labels)))
    return outputs


def detector_outputs(graph: Builder, task: Detect, read: str, values: str) -> list[ValueInfoProto]:
    """Each column's or pixel's part in the score, the score, and whether that is flagged."""
    errors = graph.add("Identity", _errors(graph, task, read, values), named="errors")
    known = graph.add("Where", graph.add("IsNaN", errors), np.float32(0), errors)
    score = graph.add("ReduceSum", known, np.array([1]), keepdims=0, named="score")
    flagged = graph.add("GreaterOrEqual", score, np.float32(task.threshold))
    flagged = graph.add("Cast", flagged, to=TensorProto.INT64, named="prediction")
    return [
        _output(errors, TensorProto.FLOAT, None),
        helper.make_tensor_value_info(score, TensorProto.FLOAT, ["N"]),
        helper.make_tensor_value_info(flagged, TensorProto.INT64, ["N"]),
    ]


def _errors(graph: Builder, task: Rebuilding, read: str, values: str) -> str:
    """Each column's or pixel's part in its row's loss; NaN for a gap."""
    apart, reader = graph.add("Sub", graph.add("Flatten", read), values), task.reader
    errors = graph.add("Mul", graph.add("Mul", apart, apart), brief(task.emphasis))
    if not isinstance(reader, Columns) or not len(reader.levels):
        return errors
    places = graph.add("Expand", reader.sources.astype("i4"), graph.add("Shape", errors))
    shape = graph.add("Shape", _part(graph, errors, 0, reader.sources.max() + 1))
    zeros = graph.add("ConstantOfShape", shape)
    return graph.add("ScatterElements", zeros, places, errors, axis=1, reduction="add")


def _part(graph: Builder, values: str, start: int, stop: int) -> str:
    return graph.add("Slice", values, *np.array([[start], [stop], [1]]))


def _output(name: str, kind: int, width: int | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["N", width])
