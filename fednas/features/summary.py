"""All that is known of a table once it is profiled: what a search space is built from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fednas.features.cells import Floats
from fednas.features.description import Description
from fednas.features.links import Links
from fednas.features.table import MISSING, Features, LearntCode, Scaled, Terms


@dataclass(frozen=True)
class TableSummary:
    """Features are the study's columns, then formulas, then components, as they are prepared."""

    features: Features
    names: list[str]
    levels: NDArray[np.int64]  # a category's number of values; 0 for a number
    usable: NDArray[np.bool_]
    relevance: Floats
    worth: Floats  # relevance, raised for a column that matters through others
    twins: NDArray[np.int64]
    ramps: Floats  # as in a Description, by feature

    @property
    def columns(self) -> int:
        return len(self.features.scaled.terms.columns)

    @property
    def terms(self) -> int:
        return len(self.features.scaled.terms)

    def sources(self, features: Sequence[int]) -> tuple[int, ...]:
        """The columns that these features are made from."""
        needed = {feature for feature in features if feature < self.columns}
        for feature in set(features) - needed:
            made = feature < self.terms
            needed |= (
                self.features.scaled.terms.sources(feature)
                if made
                else set(self.features.mixed.tolist())
            )
        return tuple(sorted(needed))


def summarise(
    names: Sequence[str],
    levels: NDArray[np.int64],
    categories: Floats,
    numbers: Description,
    links: Links,
    built: Description,
    code: LearntCode | None = None,
) -> TableSummary:
    """`categories` has a row for each category column: its relevance, varies, has gaps."""
    formulas = built.terms.formulas
    numeric, categorical = np.flatnonzero(levels == 0), np.flatnonzero(levels)
    mixed, components = (np.arange(len(numeric)), code.components) if code else links.components()
    terms = len(names) + len(formulas)
    count = terms + components.shape[1]
    centre, scale = np.zeros(terms), np.ones(terms)
    relevance, varies, gaps = np.full(count, links.bar), np.ones(count, bool), np.zeros(count, bool)
    relevance[categorical], varies[categorical], gaps[categorical] = categories.T
    ramps = []
    for described, at in (numbers, numeric), (built, np.arange(len(names), terms)):
        assert described.scaled is not None and described.relevance is not None
        own = slice(len(at))  # a regression's target comes last, and is no feature
        centre[at], scale[at] = described.scaled.centre[own], described.scaled.scale[own]
        relevance[at] = described.relevance[own]
        varies[at], gaps[at] = described.varies[own], described.has_gaps[own]
        rows = described.ramps[described.ramps[:, 0] < len(at)]
        ramps.append(np.column_stack([at[rows[:, 0].astype(int)], rows[:, 1:]]))
    worth, twins = relevance.copy(), np.full(count, -1)
    worth[numeric] = links.worth
    worth[len(names) :] = np.maximum(worth[len(names) :], links.bar + 1)
    twins[numeric] = np.where(links.twins < 0, -1, numeric[links.twins])
    all_levels = np.pad(levels, (0, count - len(levels)))
    features = Features(
        scaled=Scaled(
            terms=Terms(columns=np.arange(len(names)), formulas=formulas),
            centre=centre,
            scale=scale,
        ),
        fill=np.where(all_levels[:terms], MISSING, 0).astype(np.float32),
        mixed=numeric[mixed],
        hidden=code.hidden if code else None,
        components=components.astype(np.float32),
        flagged=np.flatnonzero(gaps),
    )
    made = [formula.text(names) for formula in formulas]
    noun = "learnt code" if code else "principal component"
    made += [f"{noun} {number + 1}" for number in range(components.shape[1])]
    return TableSummary(
        features,
        [*names, *made],
        all_levels,
        varies | gaps,
        relevance,
        worth,
        twins,
        np.vstack(ramps),
    )
