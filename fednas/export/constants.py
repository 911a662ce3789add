"""Constants that take less room in the file than in memory.

onnxruntime folds `Cast` and `Mul` of constants as it loads a file, and then uses its fastest float
kernels. It would run `DequantizeLinear` again for every batch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from fednas.compression.grid import Grid, narrowest
from fednas.export.builder import Builder, Value
from fednas.networks.network import Weights

_INTEGERS = {4: TensorProto.INT4, 8: TensorProto.INT8}
_FEWEST_TO_NARROW = 16  # values; with fewer, the cast costs more than it saves
_UNNOTICED = 2e-7  # standard deviations: float32's own rounding


def quantised(graph: Builder, tensor: Weights, grid: Grid | None) -> Value:
    if grid is None:
        return tensor
    integers = helper.tensor_dtype_to_np_dtype(_INTEGERS[grid.bits])
    levels = grid.levels(tensor).astype(np.int8).astype(integers)
    return graph.add("Mul", graph.add("Cast", levels, to=TensorProto.FLOAT), grid.steps)


def doubles(graph: Builder, values: NDArray[Any], scale: NDArray[Any]) -> Value:
    """Kept in fewer bits where that moves none of them noticeably, against its `scale`."""
    narrow = narrowest(values, _UNNOTICED * scale)
    if len(values) < _FEWEST_TO_NARROW or narrow is values:
        return values
    return graph.add("Cast", narrow, to=TensorProto.DOUBLE)
