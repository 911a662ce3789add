"""A trained model as one ONNX file, from raw columns or pixels to predictions."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from fednas.export.builder import ML_DOMAIN, Builder, Value
from fednas.export.card import IMAGE_INPUT, METADATA_KEY, ModelCard
from fednas.export.constants import quantised
from fednas.export.layers import Layers
from fednas.export.preparation import prepare
from fednas.export.rebuilding import detector_outputs, read_columns, rebuilt_outputs
from fednas.features.table import MISSING
from fednas.model import TrainedModel
from fednas.networks.autoencoding import Columns
from fednas.networks.convolution import Conv
from fednas.networks.encode import Encode
from fednas.networks.network import Network
from fednas.networks.pixels import Pixels
from fednas.study import Study
from fednas.tasks import Classify, Detect, Reconstruct, Regress

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 3)]
_IR_VERSION = 10


def to_onnx(model: TrainedModel, study: Study) -> bytes:
    names = [study.columns[at].name for at in model.columns]
    graph = Builder([IMAGE_INPUT] if study.image else names)
    weights = _stored(graph, model)
    read = _read(graph, model, weights, study)
    layers, task = Layers(graph, weights), model.task
    values = layers.add(Network(layers=model.network.layers[1:]), read)
    if isinstance(task, Reconstruct):
        outputs = rebuilt_outputs(graph, model, study, read, layers.code, values)
    elif isinstance(task, Detect):
        outputs = detector_outputs(graph, task, read, values)
    else:
        outputs = _outputs(graph, task, study, values)
    inputs = _inputs(model, study)
    whole = helper.make_graph(graph.nodes, "fednas", inputs, outputs, graph.constants)
    file = helper.make_model(whole, opset_imports=_OPSETS, ir_version=_IR_VERSION)
    positive = task.ranked[0] if isinstance(task, Classify) and task.outputs == 2 else None
    card = ModelCard.for_model(study, names, positive)
    helper.set_model_props(file, {METADATA_KEY: card.model_dump_json()})
    return file.SerializeToString()


def _stored(graph: Builder, model: TrainedModel) -> dict[str, Value]:
    """ONNX puts a kernel's inputs before its height and width."""
    tensors = model.network.tensors(model.weights)
    for name in (f"{one.name}.weight" for one in model.network.leaves() if isinstance(one, Conv)):
        tensors[name] = np.moveaxis(tensors[name], 3, 1)
    return {name: quantised(graph, one, model.grids.get(name)) for name, one in tensors.items()}


def _inputs(model: TrainedModel, study: Study) -> list[ValueInfoProto]:
    if study.image:
        shape = ("N", *study.image.shape)
        return [helper.make_tensor_value_info(IMAGE_INPUT, TensorProto.UINT8, shape)]
    return [
        helper.make_tensor_value_info(
            column.name,
            TensorProto.STRING if column.kind == "category" else TensorProto.DOUBLE,
            [None, 1],
        )
        for column in (study.columns[at] for at in model.columns)
    ]


def _read(graph: Builder, model: TrainedModel, weights: Mapping[str, Value], study: Study) -> str:
    """From the inputs through the network's first layer."""
    first = model.network.layers[0]
    if isinstance(first, Pixels):
        values = graph.add("Cast", IMAGE_INPUT, to=TensorProto.FLOAT)
        values = graph.add("Sub", values, np.float32(first.centre))
        return graph.add("Div", values, np.float32(first.scale))
    if isinstance(first, Columns):
        assert model.features is not None
        return read_columns(graph, first, model.features, study)
    assert isinstance(first, Encode)
    embedded = [embedding.source for embedding in first.embeddings]
    wanted = np.unique([*first.ramp_sources, *first.level_sources, *embedded])
    return _encode(graph, first, weights, *prepare(graph, model, study.columns, wanted))


def _encode(
    graph: Builder,
    layer: Encode,
    weights: Mapping[str, Value],
    prepared: str,
    places: Mapping[int, int],
) -> str:
    def pick(sources: list[int]) -> str:
        picked = [places[at] for at in sources]
        if picked == list(range(len(places))):
            return prepared
        return graph.pick(prepared, np.array(picked))

    blocks = []
    # Plain values come first, and as a block of their own they share their four constants.
    plain = int((layer.ramps == layer.ramps[:, :1]).all(axis=0).cumprod().sum())
    for block in slice(plain), slice(plain, None):
        if not (sources := layer.ramp_sources[block].tolist()):
            continue
        values = pick(sources)
        for operator, row in zip(("Mul", "Add", "Max", "Min"), layer.ramps[:, block], strict=True):
            values = graph.add(operator, values, row[0] if (row == row[0]).all() else row)
        blocks.append(values)
    if len(layer.levels):
        matches = graph.add("Equal", pick(layer.level_sources.tolist()), layer.levels)
        blocks.append(graph.add("Cast", matches, to=TensorProto.FLOAT))
    for embedding in layer.embeddings:
        level = graph.add("Sub", pick([embedding.source]), np.float32(MISSING))
        level = graph.add("Cast", level, to=TensorProto.INT64)
        blocks.append(graph.add("Flatten", graph.add("Gather", weights[embedding.name], level)))
    return graph.join(blocks)


def _outputs(
    graph: Builder, task: Classify | Regress, study: Study, values: str
) -> list[ValueInfoProto]:
    if isinstance(task, Classify):
        logits = graph.add("Div", values, np.float32(task.temperature))
        shifted = graph.add("Add", logits, np.array(task.offsets or 0, np.float32))
        decided = graph.add("ArgMax", shifted, axis=1, keepdims=0)
        label = graph.add("Gather", np.array(study.classes, object), decided, named="prediction")
        probabilities = graph.add("Softmax", logits, named="probabilities")
        return [
            helper.make_tensor_value_info(label, TensorProto.STRING, ["N"]),
            helper.make_tensor_value_info(probabilities, TensorProto.FLOAT, ["N", task.outputs]),
        ]
    values = graph.add("Cast", graph.add("Squeeze", values, np.array([1])), to=TensorProto.DOUBLE)
    values = graph.add("Mul", values, np.float64(task.scale))
    prediction = graph.add("Add", values, np.float64(task.centre), named="prediction")
    return [helper.make_tensor_value_info(prediction, TensorProto.DOUBLE, ["N"])]
