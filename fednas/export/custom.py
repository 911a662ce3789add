"""A user's own module in the ONNX graph, as torch traces it."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
import torch

from fednas.errors import UsageError
from fednas.export.builder import Builder, Value
from fednas.networks.custom import PREFIX, Custom
from fednas.networks.modules import plain_attention

_TRACED_OPSET, _OPSET = 20, 21


def add_module(graph: Builder, layer: Custom, weights: Mapping[str, Value], values: str) -> str:
    """A weight that the graph computes, from integers, takes the place of a traced stand-in."""
    module, prefix, computed = layer.order.build(), graph.name("module/"), {}
    generator = torch.Generator().manual_seed(0)
    for name in layer.shapes():
        parameter = module.get_parameter(own := name.removeprefix(PREFIX))
        if isinstance(weight := weights[name], str):
            parameter.data.normal_(generator=generator)  # the tracer would merge equal ones
            computed[prefix + own] = weight
        else:
            parameter.data = torch.tensor(weight)
    traced = onnx.compose.add_prefix_graph(_trace(module, layer).graph, prefix)
    for node in traced.node:
        node.input[:] = [computed.get(name, name) for name in node.input]
    graph.nodes += [onnx.helper.make_node("Identity", [values], [traced.input[0].name])]
    graph.nodes += traced.node
    graph.constants += [one for one in traced.initializer if one.name not in computed]
    return traced.output[0].name


def check_export(layer: Custom) -> None:
    """A trace may fix the batch size, or one branch of an `if`. Find that out before training."""
    module = layer.order.build()
    rows = torch.randn(7, layer.inputs, generator=torch.Generator().manual_seed(1))
    try:
        session = onnxruntime.InferenceSession(_trace(module, layer).SerializeToString())
        (exported,) = session.run(None, {"rows": rows.numpy()})
        np.testing.assert_allclose(exported, module(rows).detach(), rtol=1e-3, atol=1e-4)
    except Exception as error:  # each library has its own kinds, with no common base
        raise UsageError(
            f"The module of space {layer.space} for {layer.genes} does not export to ONNX "
            f"({' '.join(str(error).split())[:200]}). Build it of operations that torch can trace."
        ) from None


def _trace(module: torch.nn.Module, layer: Custom) -> onnx.ModelProto:
    file = io.BytesIO()
    with plain_attention(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(2, layer.inputs),),
            file,  # type: ignore[arg-type]
            input_names=["rows"],
            dynamic_axes={"rows": [0]},
            opset_version=_TRACED_OPSET,
            do_constant_folding=False,  # which would rename the weights
            dynamo=False,  # the newer exporter takes seconds, and another dependency
        )
    return onnx.version_converter.convert_version(onnx.load_from_string(file.getvalue()), _OPSET)
