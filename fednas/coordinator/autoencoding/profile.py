"""The profile of a table without a target: where its numbers lie, and its categories' shares."""

import numpy as np

from fednas.coordinator import describe
from fednas.coordinator.autoencoding.subjects import REACH
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.allotment import SHARP, Allotment
from fednas.coordinator.profile import Profile, category_histograms, levels_of
from fednas.coordinator.progress import Note, Rounds
from fednas.features.description import Description
from fednas.features.table import Scaled, Terms
from fednas.requests.part import Split
from fednas.requests.statistics import Moments
from fednas.study import Study


def profile_columns(state: Profile, federation: Federation, study: Study) -> Rounds:
    levels = levels_of(study)
    state.numbers = state.numbers or Description(terms=Terms(columns=np.flatnonzero(levels == 0)))
    if not isinstance(federation, PrivateFederation):
        yield from describe.locate(state.numbers, federation, state.split(len(levels)))
    else:
        allotment = Allotment.of(study, state.rows, state.sites)
        if state.numbers.scaled is None:
            yield from noisy.locate(state.numbers, federation, allotment)
        federation.price = allotment.histograms(int(np.count_nonzero(levels)), SHARP)
    if levels.any() and not state.shares:
        parts = category_histograms(levels, Split())
        for part, tables in zip(parts, federation.sum(parts), strict=True):
            for column, table in zip(part.terms.columns, tables, strict=True):
                state.count_codes(column, table)
        yield Note()


def standardise(numbers: Description, federation: Federation) -> Scaled:
    """One round. The usual scale leaves wild values out, but a standardised error counts them."""
    robust = numbers.scaled
    assert robust is not None
    wide = robust.model_copy(update={"scale": robust.scale * REACH})
    ((present, _, total, squares),) = federation.sum([Moments(split=Split(), scaled=wide)])
    mean = total / present.clip(min=1)
    spread = np.sqrt((squares / present.clip(min=1) - mean**2).clip(min=0))
    return Scaled(
        terms=robust.terms,
        centre=robust.centre + mean * wide.scale * numbers.varies,
        scale=np.maximum(spread * wide.scale, robust.scale / 2),
    )
