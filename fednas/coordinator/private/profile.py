"""The profile stage in a few noisy histograms. It fills the same state as the exact one."""

import numpy as np

from fednas.coordinator.federation import PrivateFederation
from fednas.coordinator.private.allotment import CENSUS, MOST_FOR_PROFILE, ROUGH, SHARP, Allotment
from fednas.coordinator.profile import FEWEST_ROWS, Profile, levels_of, undescribed
from fednas.coordinator.progress import Note, Rounds
from fednas.features import noisy
from fednas.features.cells import GRID, Cells, Spread, padded
from fednas.features.description import COARSE, COARSE_BINS, Description
from fednas.features.links import Links
from fednas.features.table import Scaled, Terms
from fednas.records import Array
from fednas.requests.part import LEARNING_FOLDS, Split
from fednas.requests.statistics import Census, Histogram
from fednas.rows import UNSEEN
from fednas.study import Study

_MOST_PASSES = 12
_RELEVANCE_BINS = 3
_MOST_BINNED = 32  # terms
_CLEAR = 3.0  # standard deviations of noise


def count_rows(state: Profile, federation: PrivateFederation, study: Study, classes: int) -> Rounds:
    if state.rows:
        return
    federation.price = CENSUS
    ((folds, by_class),) = federation.sum([Census(classes=classes)])
    assert federation.last is not None
    # Two counts of the same rows, each weighted against the number of noisy terms in it.
    counts = [one for one in (folds[:-1], by_class) if len(one)]
    rows = np.average([one.sum() for one in counts], weights=[1 / len(one) for one in counts])
    state.sites, state.rows = federation.last.sites, max(round(rows), FEWEST_ROWS)
    (noise,) = federation.deviations
    has_test = study.test_fraction > 0 or study.test is not None or folds[-1] > _CLEAR * noise
    state.test_rows = max(round(folds[-1]), 1) if has_test else 0
    by_class = by_class.clip(min=noise / 4)
    state.classes = tuple((by_class * state.rows / max(by_class.sum(), 1e-9)).tolist())
    yield Note()


def profile_table(state: Profile, federation: PrivateFederation, study: Study) -> Rounds:
    allotment, levels = Allotment.of(study, state.rows, state.sites), levels_of(study)
    numeric = np.flatnonzero(levels == 0)
    state.numbers = state.numbers or undescribed(study)
    if state.numbers.scaled is None:
        yield from locate(state.numbers, federation, allotment)
    if state.links is None:
        _relate(state, state.numbers, levels, federation, allotment)
        assert state.numbers.relevance is not None
        state.links = Links.start(state.numbers.relevance[: len(numeric)])
        yield Note(done=1)


def nothing_built() -> Description:
    """Formulas are not evolved, as their fitness has no bound for one row."""
    none = np.zeros(0)
    scaled = Scaled(terms=Terms(), centre=none, scale=none)
    return Description(terms=Terms(), scaled=scaled, relevance=none)


def locate(state: Description, federation: PrivateFederation, allotment: Allotment) -> Rounds:
    count = len(state.terms)
    if count and state.spread is None:
        federation.price = allotment.histograms(count, SHARP)
        (sums,) = federation.sum(
            [Histogram(split=Split(), terms=state.terms, edges=GRID[None, 1:])]
        )
        (noise,) = federation.deviations
        state.spread = Spread.of([noisy.magnitudes(row, noise) for row in sums[:, :-1, 0]])
        state.has_gaps = sums[:, -1, 0] > _CLEAR * noise
        yield Note()
    while state.passes < _MOST_PASSES:
        columns = state.cells()
        which = np.flatnonzero([not state.passes or noisy.is_coarse(cells) for cells in columns])
        federation.price = allotment.histograms(len(which), ROUGH if state.passes else SHARP)
        spent = 1 - federation.ledger.left(LEARNING_FOLDS)
        if not len(which) or spent + 2 * federation.price > MOST_FOR_PROFILE + CENSUS:
            break
        _divide(state, columns, which, federation, allotment)
        yield Note()
    centre, scale = np.reshape(list(map(noisy.centre_and_scale, state.cells())), (count, 2)).T
    state.varies = np.ones(count, bool)
    state.scaled = Scaled(terms=state.terms, centre=centre, scale=scale)


def _divide(
    state: Description,
    columns: list[Cells],
    which: Array,
    federation: PrivateFederation,
    allotment: Allotment,
) -> None:
    sharpness = allotment.signal * np.sqrt(federation.price / len(which))
    bounds = [columns[at].divided(int(np.clip(sharpness / 3, 5, 24))) for at in which]
    edges = padded([high for _, high in bounds], np.inf)
    (sums,) = federation.sum([Histogram(split=Split(), terms=state.terms.only(which), edges=edges)])
    (noise,) = federation.deviations
    for at, (low, high), row in zip(which, bounds, sums[:, :, 0], strict=True):
        columns[at] = noisy.refined(columns[at], low, high, row[: len(high)], noise)
    state.spread = Spread.of(columns)
    state.passes += 1


def _relate(
    state: Profile,
    numbers: Description,
    levels: Array,
    federation: PrivateFederation,
    allotment: Allotment,
) -> None:
    """One histogram of every column with the target, so that all share the noise alike."""
    task, cells = state.task(), numbers.cells()
    numeric, categorical = np.flatnonzero(levels == 0), np.flatnonzero(levels)
    edges = [one.high[one.ends(_RELEVANCE_BINS)] for one in cells[: len(numeric)]]
    for own in edges:
        own[-1] = np.inf
    edges += [np.arange(UNSEEN, count, dtype=float) for count in levels[categorical]]
    terms = Terms(columns=np.concatenate([numeric, categorical]))
    federation.price = allotment.histograms(2 * len(terms), ROUGH)
    part = Histogram(split=Split(), terms=terms, edges=padded(edges, np.inf), task=task)
    (sums,) = federation.sum([part])
    (noise,) = federation.deviations
    gaps = sums[:, -1, 0] > _CLEAR * noise
    found = np.array(
        [
            noisy.relevance(table[[*range(len(own)), *[-1] * int(gap)]], task.variance(), noise)
            for own, table, gap in zip(edges, sums, gaps, strict=True)
        ]
    )
    state.categories = np.column_stack([found, np.ones(len(found)), gaps])[len(numeric) :]
    numbers.relevance = np.pad(found[: len(numeric)], (0, len(cells) - len(numeric)))
    for term in np.sort(np.argsort(-found[: len(numeric)])[:_MOST_BINNED]):
        numbers.ramps = np.vstack([numbers.ramps, _ramps(numbers, cells[term], term)])


def _ramps(numbers: Description, cells: Cells, term: int) -> Array:
    assert numbers.scaled is not None
    rows = noisy.quantile_ramps(cells, COARSE_BINS)
    rows[:, :2] = (rows[:, :2] - numbers.scaled.centre[term]) / numbers.scaled.scale[term]
    rows = rows[(rows[:, 1] - rows[:, 0] > 1e-4) & (len(cells.count) > 2)]
    return np.column_stack([np.tile([term, COARSE], (len(rows), 1)), rows])
