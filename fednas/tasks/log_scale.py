"""The one histogram of rows' errors: equal steps in their logarithm."""

import numpy as np
from torch import Tensor

BINS = 1024
_LOWEST, _HIGHEST = -8.0, 5.0  # powers of ten

EDGES = np.logspace(_LOWEST, _HIGHEST, BINS + 1)


def bins_of(errors: Tensor, count: int = BINS) -> Tensor:
    """The outer bins take all beyond them."""
    place = (errors.log10() - _LOWEST) / (_HIGHEST - _LOWEST)
    return (place * count).nan_to_num(count).clamp(0, count - 1).long()
