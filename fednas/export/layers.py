"""A network's layers as ONNX nodes, as they run outside training."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from fednas.export.builder import Builder, Value
from fednas.export.custom import add_module
from fednas.networks.autoencoding import Code, Output, Shrink
from fednas.networks.convolution import Conv, Flatten, Pool
from fednas.networks.custom import Custom
from fednas.networks.dense import Activation, Dense
from fednas.networks.kinds import Mask, Noise, SparseCode, VariationalCode
from fednas.networks.network import REFILLS, AnyLayer, Network, Refill, Sum
from fednas.networks.pixels import Augment
from fednas.networks.upsampling import Unflatten, Unfold


@dataclass
class Layers:
    graph: Builder
    weights: Mapping[str, Value]
    code: str = ""  # an autoencoder's, once that has been added

    def add(self, layer: AnyLayer, values: str) -> str:
        graph = self.graph
        match layer:
            case Refill():
                return self._refill(Network(layers=layer.layers), values)
            case Network():
                return functools.reduce(
                    lambda given, one: self.add(one, given), layer.layers, values
                )
            case Sum():
                branches = [self.add(branch, values) for branch in layer.layers]
                return functools.reduce(functools.partial(graph.add, "Add"), branches)
            case Dense():
                return graph.add("Gemm", values, *(self.weights[name] for name in layer.shapes()))
            case Activation(function="silu"):
                return graph.add("Mul", values, graph.add("Sigmoid", values))
            case Activation():
                return graph.add(layer.function.capitalize(), values)
            case Conv() | Pool() | Flatten() | Unflatten() | Unfold():
                return self._of_maps(layer, values)
            case Code():
                self.code = self._code(layer, values)
                return self.code
            case Output():
                return self._output(layer, values)
            case Shrink():
                return graph.add("Mul", values, np.float32(layer.factor))
            case Custom():
                return add_module(graph, layer, self.weights, values)
            case Augment() | Noise() | Mask():
                return values
        raise ValueError(f"a model cannot have {layer.kind} here")

    def _of_maps(self, layer: Conv | Pool | Flatten | Unflatten | Unfold, values: str) -> str:
        graph = self.graph
        match layer:
            case Conv():
                kernels, bias = (self.weights[name] for name in layer.shapes())
                pads, strides = [layer.kernel // 2] * 4, [layer.stride] * 2
                return graph.add(
                    "Conv", values, kernels, bias, pads=pads, strides=strides, group=layer.groups
                )
            case Pool():
                operator = "MaxPool" if layer.function == "max" else "AveragePool"
                window = list(layer.window)
                return graph.add(operator, values, kernel_shape=window, strides=window, ceil_mode=1)
            case Flatten():
                return graph.add("Flatten", values)
            case Unflatten():
                return graph.add("Reshape", values, np.array([0, -1, *layer.size]))
            case Unfold():
                values = graph.add("DepthToSpace", values, blocksize=layer.side, mode="CRD")
                return graph.add("Slice", values, *np.array([[0, 0], layer.size, [2, 3]]))

    def _code(self, layer: Code, values: str) -> str:
        if isinstance(layer, SparseCode):
            return self.graph.add("Shrink", values, bias=layer.threshold, lambd=layer.threshold)
        if isinstance(layer, VariationalCode):
            return self.graph.pick(values, np.arange(0, 2 * layer.width, 2))
        return values

    def _output(self, layer: Output, values: str) -> str:
        graph, low, high = self.graph, layer.low, np.maximum(layer.high, layer.low)
        if not layer.sigmoid:
            return graph.add("Min", graph.add("Max", values, brief(low)), brief(high))
        start, span = graph.constant(brief(low)), graph.constant(brief((high - low).clip(1e-12)))
        place = graph.add("Div", graph.add("Sub", values, start), span)
        logits = graph.add("Sub", graph.add("Mul", place, np.float32(4)), np.float32(2))
        return graph.add("Add", graph.add("Mul", graph.add("Sigmoid", logits), span), start)

    def _refill(self, body: Network, values: str) -> str:
        """The loop runs only for a batch with gaps, and leaves other rows as they are."""
        graph = self.graph
        self.weights = {name: graph.constant(one) for name, one in self.weights.items()}
        gaps = graph.add("IsNaN", values)
        any_gap = graph.add("ReduceMax", graph.add("Cast", gaps, to=TensorProto.INT32), keepdims=0)
        values = graph.loop(
            REFILLS,
            graph.add("Cast", any_gap, to=TensorProto.BOOL),
            graph.add("Where", gaps, np.float32(0), values),
            lambda filled: graph.add("Where", gaps, self.add(body, filled), filled),
        )
        return self.add(body, values)


def brief(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """One value in place of many that are alike."""
    return values[:1] if (values == values[0]).all() else values
