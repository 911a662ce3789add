"""What the federation has learnt about some numeric terms, and the bins that follow from it."""

import numpy as np
from pydantic import Field

from fednas.features.cells import Cells, Floats, Spread
from fednas.features.relevance import relevance, steps
from fednas.features.table import Scaled, Terms
from fednas.records import Array, Record
from fednas.tasks import Supervised

COARSE_BINS = 8
COARSE, FINE = 1, 2  # the tiers of bins
_MOST_STEPS = 48
_MOST_BINNED = 64  # terms; more would make every binned network huge
_NARROWEST = 1e-4  # standard deviations; float32 could not place a steeper ramp


class Description(Record):
    """Filled in round by round: first `spread`, then `scaled`, then `relevance` and `ramps`."""

    terms: Terms
    spread: Spread | None = None
    passes: int = 0
    scaled: Scaled | None = None
    varies: Array = Field(default_factory=lambda: np.zeros(0, bool))
    has_gaps: Array = Field(default_factory=lambda: np.zeros(0, bool))
    relevance: Array | None = None
    # A row for each bin: term, tier, where it starts and ends once standardised, its mean.
    ramps: Array = Field(default_factory=lambda: np.zeros((0, 5)))

    def cells(self) -> list[Cells]:
        return self.spread.columns() if self.spread else []

    def relate(self, ends: list[Array], sums: Floats, task: Supervised) -> None:
        """Take in the target's sums over each term's bins, which stop at the cells `ends`."""
        assert self.scaled is not None
        columns, variance = self.cells(), task.variance()
        # A rare class varies far more where it occurs than it does overall.
        local_variance = variance / max(task.balance, 1e-3)
        self.relevance = np.array(
            [
                _relevance(table[: len(last)], table[-1], variance)
                for last, table in zip(ends, sums, strict=True)
            ]
        )
        ramps = [self.ramps]
        for term in np.sort(np.argsort(-self.relevance, kind="stable")[:_MOST_BINNED]):
            rows = _ramps(columns[term], ends[term], sums[term, : len(ends[term])], local_variance)
            rows[:, 1:3] = (rows[:, 1:3] - self.scaled.centre[term]) / self.scaled.scale[term]
            rows = rows[rows[:, 2] - rows[:, 1] > _NARROWEST]
            ramps.append(np.column_stack([np.full(len(rows), term), rows]))
        self.ramps = np.concatenate(ramps)


def _relevance(bins: Floats, missing: Floats, variance: Floats) -> float:
    rows = np.cumsum(bins[:, 0]) - bins[:, 0] / 2
    group = (COARSE_BINS * rows / (bins[:, 0].sum() + 1)).astype(int)
    merged = np.add.reduceat(bins, np.flatnonzero(np.diff(group, prepend=-1)))
    absence = np.stack([bins.sum(axis=0), missing])
    return max(
        relevance(merged, variance, ordered=True), relevance(absence, variance, ordered=False)
    )


def _ramps(cells: Cells, ends: Array, sums: Floats, variance: Floats) -> Floats:
    """Rows of tier, start, end and mean: quantile bins, then steps for what those smooth over."""
    knots = np.unique(np.clip(cells.high[[0, *cells.ends(COARSE_BINS)]], *cells.bulk()))
    if len(cells.count) < 3:
        return np.zeros((0, 4))
    coarse = np.column_stack([knots[:-1], knots[1:]])
    middles = (cells.low + cells.high) / 2
    root = np.sqrt(np.maximum(sums[:, :1], 1))
    basis = np.column_stack([np.ones(len(ends)), _heights(middles[ends], coarse)]) * root
    targets = sums[:, 1:] / root
    residuals = (targets - basis @ np.linalg.lstsq(basis, targets)[0]) * root
    before = ends[steps(np.column_stack([sums[:, 0], residuals]), variance, _MOST_STEPS)]
    fine = np.column_stack([cells.high[before], middles[before + 1]])
    spans = np.concatenate([coarse, fine])
    means = cells.count @ _heights(middles, spans) / cells.count.sum()
    return np.column_stack([np.repeat([COARSE, FINE], [len(coarse), len(fine)]), spans, means])


def _heights(values: Floats, spans: Floats) -> Floats:
    start, end = spans.T
    return np.clip((values[:, None] - start) / np.maximum(end - start, 1e-300), 0, 1)
