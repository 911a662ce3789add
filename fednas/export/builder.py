"""A thin helper for writing an ONNX graph node by node."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_MANY_COLUMNS = 16
Value = str | NDArray[Any] | np.generic  # the name of a value in the graph, or a constant


class Builder:
    def __init__(self, reserved: Sequence[str]) -> None:
        """`reserved` are the inputs' names: the user's own, so they may be anything."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = set(reserved)

    def name(self, wish: str | None = None) -> str:
        name = wish or f"_{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add(
        self, operator: str, *inputs: Value, named: str | None = None, **attributes: Any
    ) -> str:
        names = list(map(self.constant, inputs))
        output = self.name(named)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def pick(self, matrix: str, columns: NDArray[np.integer]) -> str:
        """onnxruntime gathers columns a value at a time, and rows several times as fast."""
        if len(columns) < _MANY_COLUMNS:
            return self.add("Gather", matrix, columns.astype("i4"), axis=1)
        rows = self.add("Gather", self.add("Transpose", matrix), columns.astype("i4"))
        return self.add("Transpose", rows)

    def join(self, blocks: Sequence[str]) -> str:
        return self.add("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0]

    def loop(self, times: int, condition: str, start: str, step: Callable[[str], str]) -> str:
        """A matrix of floats after `step` has been applied so many times, if `condition` holds."""
        turn, going, carried, outer = self.name(), self.name(), self.name(), self.nodes
        self.nodes = []
        results = self.add("Identity", going), step(carried)
        described = helper.make_tensor_value_info
        inputs, outputs = (
            [described(flag, TensorProto.BOOL, []), described(matrix, TensorProto.FLOAT, None)]
            for flag, matrix in ((going, carried), results)
        )
        inputs.insert(0, described(turn, TensorProto.INT64, []))
        body, self.nodes = helper.make_graph(self.nodes, "step", inputs, outputs), outer
        return self.add("Loop", np.int64(times), condition, start, body=body)

    def constant(self, value: Value) -> str:
        """Its name, for a value that several nodes read."""
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.constants[-1].name
