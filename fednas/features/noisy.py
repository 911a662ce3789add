"""Where a column's values lie and what it says of the target, from counts that carry noise.

`noise` is its standard deviation. Whatever the counts, every result is finite and in range.
"""

import numpy as np
from numpy.typing import NDArray

from fednas.features.cells import GRID, Cells, Floats
from fednas.features.relevance import evidence

# In standard deviations: what a count must reach beside a cell that holds rows, and far from any.
_BESIDE, _ALONE = 2.0, 3.3
_ODDNESS = np.minimum(0.1 * np.abs(np.log10(np.abs(GRID[1:]) + (GRID[1:] == 0))), 1.7)


def magnitudes(counts: Floats, noise: float) -> Cells:
    """The cells of the grid that clearly hold rows; failing any, the likeliest."""
    surplus = counts / noise - _ALONE - _ODDNESS
    kept = _with_neighbours(surplus >= min(0, surplus.max()), counts / noise)
    return Cells(GRID[:-1][kept], GRID[1:][kept], counts[kept].clip(min=1))


def refined(cells: Cells, low: Floats, high: Floats, counts: Floats, noise: float) -> Cells:
    """Share each cell's rows among its pieces.

    Faint pieces go if the others explain their cell, or if its rows now look like a fluke.
    """
    parent = np.searchsorted(cells.high, high)
    clear = _with_neighbours(counts > _ALONE * noise, counts / noise)
    explained = np.bincount(parent, counts * clear) > 0.7 * cells.count
    doubtful = cells.count < min(2 * _ALONE * noise, cells.count.max())
    fluke = doubtful & (np.bincount(parent, counts) < cells.count / 2)
    kept = clear | ~(explained | fluke)[parent]
    weight, parent = counts[kept].clip(min=noise / 4), parent[kept]
    shared = cells.count[parent] * weight / np.bincount(parent, weight)[parent]
    return Cells(low[kept], high[kept], shared)


def is_coarse(cells: Cells) -> bool:
    """Whether many rows share one cell that is wide for this column."""
    widths, (first, last) = cells.high - cells.low, cells.quantiles([0.2, 0.8])
    crowded = cells.count > cells.count.sum() / 4
    divisible = widths > np.maximum(np.abs(cells.high) * 1e-12, 1e-29)
    return bool((crowded & divisible & (widths > (last - first) / 2)).any())


def centre_and_scale(cells: Cells) -> tuple[float, float]:
    """The mean and standard deviation, were rows spread evenly within each cell.

    Far cells are drawn in, as their few rows may be noise alone.
    """
    first, last = cells.quantiles([0.08, 0.92])
    bounds = first - 2 * (last - first), last + 2 * (last - first)
    if cells.count.max() > 0.84 * cells.count.sum():  # then they are all the variety there is
        bounds = cells.bulk()
    low, high = np.clip([cells.low, cells.high], *bounds)
    middles, widths = (low + high) / 2, high - low
    mean = np.average(middles, weights=cells.count)
    variance = np.average((middles - mean) ** 2 + widths**2 / 12, weights=cells.count)
    only_zeros = (cells.high == 0).all()
    return mean, 1.0 if only_zeros else max(variance**0.5, 1e-300)


def quantile_ramps(cells: Cells, bins: int) -> Floats:
    """Rows of start, end and mean height."""
    knots = np.unique([cells.low[0], *cells.high[cells.ends(bins)]])
    start, end, middles = knots[:-1], knots[1:], (cells.low + cells.high)[:, None] / 2
    heights = np.clip((middles - start) / (end - start), 0, 1)
    return np.column_stack([start, end, np.average(heights, axis=0, weights=cells.count)])


def relevance(sums: Floats, variance: Floats, noise: float) -> float:
    """As the exact one, with the noise added to what chance alone would do."""
    rows, totals = sums[:, :1].clip(min=1), sums[:, 1:]
    mean = (totals.sum(axis=0) / rows.sum()).clip(-1, 1)
    chance = rows * variance + noise**2 * (1 + mean**2)
    chi_square = ((totals - rows * mean) ** 2 / chance).sum()
    return float(evidence(chi_square, len(variance) * (len(rows) - 1)))


def _with_neighbours(clear: NDArray[np.bool_], strength: Floats) -> NDArray[np.bool_]:
    """Spreads from the clear cells for as long as the next one is not faint."""
    from scipy.ndimage import binary_propagation  # slow to load, and only private runs need it

    return binary_propagation(clear, mask=clear | (strength > _BESIDE))
