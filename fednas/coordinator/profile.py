"""The profile stage: how many rows there are, and what each column holds and is worth."""

import numpy as np
from pydantic import Field

from fednas.coordinator.describe import locate, target_histogram
from fednas.coordinator.federation import Federation
from fednas.coordinator.progress import Note, Rounds
from fednas.errors import UsageError
from fednas.features.description import Description
from fednas.features.links import ANCHORS, Links, strongest
from fednas.features.relevance import relevance
from fednas.features.table import MISSING, Scaled, Terms
from fednas.records import Array, Record
from fednas.requests.part import Split
from fednas.requests.statistics import TARGET, Census, Histogram, Products
from fednas.rows import UNSEEN
from fednas.study import Study
from fednas.tasks import Classify, Regress, Supervised

FEWEST_ROWS = 10
_ENOUGH_CELLS = 10_000_000  # statistics of a larger table come from a share of its rows


class Profile(Record):
    sites: int = 0
    rows: int = 0  # outside the test
    test_rows: int = 0
    classes: tuple[float, ...] = ()  # rows of each
    numbers: Description | None = None  # a regression's target is the last
    categories: Array | None = None  # a row each: relevance, varies, has gaps
    shares: dict[int, Array] = Field(default_factory=dict)  # of each category's codes, from MISSING
    links: Links | None = None

    def split(self, cells_a_row: int, cells: int = _ENOUGH_CELLS) -> Split:
        return Split(share=min(1.0, max(2000, cells / cells_a_row) / self.rows))

    def count_codes(self, column: int, histogram: Array) -> None:
        counts = np.roll(histogram[:, 0], 1).clip(min=0)  # noise can make one negative
        self.shares[int(column)] = counts / max(counts.sum(), 1)

    def known_shares(self, column: int) -> Array:
        """Of the schema's categories, among the rows that have one."""
        known = self.shares[int(column)][-MISSING:].clip(min=1e-12)
        return known / known.sum()

    def task(self) -> Supervised:
        if self.classes:
            return Classify(priors=tuple(rows / self.rows for rows in self.classes))
        assert self.numbers and self.numbers.scaled
        centre, scale = self.numbers.scaled.centre[-1], self.numbers.scaled.scale[-1]
        low, high = (np.array(self.numbers.cells()[-1].bulk()) - centre) / scale
        return Regress(centre=centre, scale=scale, span=(low, max(high, low + 1e-6)))


def levels_of(study: Study) -> Array:
    """The number of values of each category column; 0 for other columns."""
    return np.array(
        [max(1, len(column.categories)) * (column.kind == "category") for column in study.columns]
    )


def undescribed(study: Study) -> Description:
    """The numeric columns, and after them a regression's target."""
    numeric = np.flatnonzero(levels_of(study) == 0)
    columns = numeric if study.classes else np.append(numeric, TARGET)
    return Description(terms=Terms(columns=columns))


def category_histograms(
    levels: Array, split: Split, task: Supervised | None = None
) -> list[Histogram]:
    """One for all the columns that have the same number of values."""
    return [
        Histogram(
            split=split,
            terms=Terms(columns=np.flatnonzero(levels == count)),
            edges=np.arange(UNSEEN, count, dtype=float)[None],
            task=task,
        )
        for count in np.unique(levels[levels > 0])
    ]


def count_rows(state: Profile, federation: Federation, classes: int) -> Rounds:
    if state.rows:
        return
    ((folds, by_class),) = federation.sum([Census(classes=classes)])
    if (rows := round(folds[:-1].sum())) < FEWEST_ROWS:
        raise UsageError(
            f"The sites hold {rows} rows to learn from, and a search needs at least "
            f"{FEWEST_ROWS}. Add rows, or lower --test-fraction."
        )
    assert federation.last is not None
    state.sites, state.rows, state.test_rows = federation.last.sites, rows, round(folds[-1])
    state.classes = tuple(by_class.tolist())
    yield Note()


def profile_table(state: Profile, federation: Federation, study: Study) -> Rounds:
    levels = levels_of(study)
    numeric = np.flatnonzero(levels == 0)
    split = state.split(len(levels))
    state.numbers = state.numbers or undescribed(study)
    yield from locate(state.numbers, federation, split)
    if state.links is None:
        _relate(state, state.numbers, levels, federation, split)
        assert state.numbers.relevance is not None
        state.links = Links.start(state.numbers.relevance[: len(numeric)])
        yield Note(done=0.8)
    assert state.numbers.scaled is not None
    scaled = state.numbers.scaled.only(np.arange(len(numeric)))
    rounds = (len(numeric) > 1) + (len(numeric) > ANCHORS)
    while state.links.rounds < rounds and "links" not in study.without:
        _link(state, state.links, scaled, federation, split, study.seed)
        yield Note(done=0.9)


def _relate(
    state: Profile, numbers: Description, levels: Array, federation: Federation, split: Split
) -> None:
    task = state.task()
    parts = category_histograms(levels, split, task)
    if len(numbers.terms):
        histogram, ends = target_histogram(numbers, task, split)
        *answers, sums = federation.sum([*parts, histogram])
        numbers.relate(ends, sums, task)
    else:
        answers, numbers.relevance = federation.sum(parts), np.zeros(0)
    found = np.zeros((len(levels), 3))
    for part, tables in zip(parts, answers, strict=True):
        for column, table in zip(part.terms.columns, tables, strict=True):
            varies = (table[:, 0] > 0).sum() > 1
            evidence = relevance(table, task.variance(), ordered=False)
            found[column] = evidence, varies, varies and table[-1, 0] > 0
            state.count_codes(column, table)
    state.categories = found[levels > 0]


def _link(
    state: Profile, links: Links, scaled: Scaled, federation: Federation, split: Split, seed: int
) -> None:
    """Products of a few columns with all: plain for redundancy, by the target for interactions.

    A wide table is first sketched, many columns to a bucket, to see which are worth a closer look.
    """
    count, task = len(links.worth), state.task()
    rng = np.random.default_rng([seed, links.rounds])
    contrast = np.ones(1)
    if isinstance(task, Classify):
        contrast = rng.permutation(task.outputs).astype(float)
        contrast -= contrast @ task.priors
        contrast /= np.sqrt(contrast**2 @ task.priors + 1e-18)

    def products(columns: Array, signs: Array | int = 1, **weighting: object) -> Products:
        bucket_of, all_signs = np.zeros(count, np.int64), np.zeros(count, np.float32)
        bucket_of[columns], all_signs[columns] = np.arange(len(columns)) % ANCHORS, signs
        fields = {"split": split, "scaled": scaled, "bucket_of": bucket_of, "signs": all_signs}
        return Products.model_validate(fields | weighting | {"buckets": min(len(columns), ANCHORS)})

    sketching = count > ANCHORS and not links.rounds
    anchors = strongest(links.worth)
    suspects = rng.permutation(count) if sketching else strongest(links.suspicion)
    signs = rng.choice((-1, 1), count) if sketching else 1
    plain, weighted = federation.sum(
        [products(anchors), products(suspects, signs, task=task, contrast=contrast.tolist())]
    )
    rows = state.rows * split.share
    links.add_correlations(anchors, plain, rows)
    if sketching:
        links.suspicion = np.abs(weighted).max(axis=0)
    else:
        links.add_interactions(suspects, weighted, rows)
    links.rounds += 1
