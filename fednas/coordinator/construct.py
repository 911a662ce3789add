"""The features stage: formulas evolve, and those that explain something new become features.

A formula's fitness is the squared error that it removes from an additive model of the best columns
and the formulas kept so far. Those least-squares fits need only sums.
"""

import itertools
import math

import numpy as np
import torch
from pydantic import Field
from scipy.special import ndtr

from fednas.coordinator.describe import locate, target_histogram
from fednas.coordinator.federation import Federation
from fednas.coordinator.profile import Profile
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.features.breeding import Breeder
from fednas.features.cells import Floats
from fednas.features.description import Description
from fednas.features.formulas import Formula
from fednas.features.links import strongest
from fednas.features.relevance import beyond_chance, evidence
from fednas.features.table import Terms
from fednas.records import Record
from fednas.requests.statistics import Additive, Gram
from fednas.study import Study
from fednas.tasks import Supervised

_COLUMNS = 12
_MOST_FORMULAS, _EFFORT_FOR_ALL = 6, 0.1
_GENERATIONS_EACH = 2
_SURVIVORS, _CHILDREN = 48, 64
_RAMPS = 8
_ROWS = 6000
_WORTH_OF_A_NODE = 0.9  # a formula with one more node must explain a tenth more
_LEAST_GAIN = 0.004  # of the error that is left


class Construction(Record):
    generation: int = 0
    kept: list[Formula] = Field(default_factory=list)
    ranked: list[Formula] = Field(default_factory=list)  # the best first
    built: Description | None = None


def construct(
    state: Construction, federation: Federation, study: Study, profile: Profile, deadline: Deadline
) -> Rounds:
    if state.built is None:
        breeder = _breeder(profile, len(study.columns), study.seed)
        if breeder and "formulas" not in study.without:
            yield from _evolve(state, federation, breeder, profile, study, deadline)
        state.built, state.ranked = Description(terms=Terms(formulas=tuple(state.kept))), []
    split, task = profile.split(len(study.columns)), profile.task()
    yield from locate(state.built, federation, split)
    if not state.kept:
        state.built.relevance = np.zeros(0)
    elif state.built.relevance is None:
        histogram, ends = target_histogram(state.built, task, split)
        state.built.relate(ends, federation.sum([histogram])[0], task)
        yield Note(done=1)


def _evolve(
    state: Construction,
    federation: Federation,
    breeder: Breeder,
    profile: Profile,
    study: Study,
    deadline: Deadline,
) -> Rounds:
    task, split = profile.task(), profile.split(1, _ROWS)
    columns = [breeder.standardised[column] for column in breeder.columns]
    simplest = breeder.simplest(itertools.combinations(breeder.columns, 2))
    most = min(_MOST_FORMULAS, math.ceil(_MOST_FORMULAS * study.effort / _EFFORT_FOR_ALL))
    # A formula is due after every few generations; the first time none is good enough, it ends.
    while len(state.kept) == state.generation // _GENERATIONS_EACH < most:
        if deadline.passed():
            return
        rng = np.random.default_rng([study.seed, state.generation])
        tried = state.ranked[:_SURVIVORS] or simplest
        if state.ranked:
            parents = np.minimum(rng.geometric(0.2, (_CHILDREN, 2)), len(tried)) - 1
            tried = tried + [breeder.child(tried[a], tried[b], rng) for a, b in parents]
        base = [*columns, *state.kept]
        state.ranked = state.ranked[_SURVIVORS:]
        if not (tried := breeder.novel(list(dict.fromkeys(tried)), base)):
            return
        (gram,) = federation.sum(
            [
                Additive(
                    split=split,
                    terms=Terms(formulas=(*base, *tried)),
                    knots=breeder.knots([*base, *tried], _RAMPS),
                    base=len(base),
                    task=task,
                )
            ]
        )
        gains, strengths = fitness(gram, task)
        order = np.argsort(-gains * [_WORTH_OF_A_NODE ** formula.size() for formula in tried])
        useful = (gains > _LEAST_GAIN) & (strengths > beyond_chance(len(simplest)) + 1)
        # Formulas that the kept ones have made useless give way to ones not tried for a while.
        state.ranked = [tried[at] for at in order if useful[at]] + state.ranked
        state.generation += 1
        if not useful.any():
            state.generation += _GENERATIONS_EACH
        elif state.generation % _GENERATIONS_EACH == 0:
            state.kept.append(state.ranked[0])
        yield Note(done=len(state.kept) / most)


def fitness(gram: Gram, task: Supervised) -> tuple[Floats, Floats]:
    """The share of the base's error that each candidate removes, and the evidence that it does."""
    rows, known = gram.base[0, 0], len(gram.base) - task.outputs
    ridge = 1e-4 * rows  # sites sum in float32, and a candidate may repeat the base
    inverse = np.linalg.inv(gram.base[:known, :known] + 1e-2 * ridge * np.eye(known))
    fit = inverse @ gram.base[:known, known:]
    error = np.trace(gram.base[known:, known:] - gram.base[known:, :known] @ fit)
    overlap = gram.across[:, :, :known]
    news = gram.across[:, :, known:] - overlap @ fit
    spread = gram.within - overlap @ inverse @ overlap.mT + ridge * np.eye(_RAMPS)
    gains = (news * np.linalg.solve(spread, news)).sum(axis=(1, 2)) / max(error, 1e-6 * rows)
    freedom = max(1, task.outputs - 1)
    return gains, evidence(gains * max(rows - known, 0) * task.balance * freedom, _RAMPS * freedom)


def _breeder(profile: Profile, width: int, seed: int) -> Breeder | None:
    """Over the most promising numeric columns, if there are two."""
    numbers, links = profile.numbers, profile.links
    assert numbers and numbers.scaled and links
    promise = np.where(numbers.varies[: len(links.worth)], links.worth, -np.inf)
    promise[np.unique(links.pairs)] += 3
    chosen = strongest(promise, _COLUMNS)
    chosen = chosen[np.isfinite(promise[chosen])]
    if len(chosen) < 2:
        return None
    correlations = np.eye(len(chosen))
    _, here, there = np.intersect1d(chosen, links.anchors, return_indices=True)
    correlations[np.ix_(here, here)] = links.correlations[np.ix_(there, there)]
    np.fill_diagonal(correlations, 1)
    rng = np.random.default_rng(seed)
    ranks = ndtr(rng.multivariate_normal(0 * chosen, correlations, 256, check_valid="ignore"))
    cells, columns = numbers.cells(), numbers.terms.columns[chosen].tolist()
    rows = np.zeros((len(ranks), width))
    rows[:, columns] = np.transpose(
        [cells[at].quantiles(ranks[:, i]) for i, at in enumerate(chosen)]
    )
    frames = zip(columns, numbers.scaled.centre[chosen], numbers.scaled.scale[chosen], strict=True)
    leaves = {
        column: Formula(operation="column", column=column, centre=centre, scale=scale)
        for column, centre, scale in frames
    }
    return Breeder(columns, leaves, torch.from_numpy(rows))
