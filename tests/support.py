"""Small federations for tests."""

import numpy as np
import pandas as pd

from fednas.channel import Total
from fednas.coordinator.federation import Federation
from fednas.coordinator.groundwork import table_space
from fednas.coordinator.progress import Deadline
from fednas.coordinator.stages import stages
from fednas.coordinator.state import RunState
from fednas.data import load_simulation
from fednas.rows import FOLDS, SiteRows
from fednas.site.stack import Stack
from fednas.study import Study

QUICK = {"effort": 0.05, "population": 4, "sites": 3, "target": "y"}


class Clear:
    """A channel with no masks and no Flower, for tests of what is summed."""

    def __init__(self, study, sites):
        self.stack, self.count = Stack(study, sites), len(sites)

    def sum(self, request, size, *, everyone=False, coarse=0):
        answers = [self.stack.answer(request, site).astype(float) for site in range(self.count)]
        assert all(len(answer) == size for answer in answers)
        return Total(sum(answers), self.count, 0, 0)


def site(inputs, targets, folds=None):
    inputs = np.array(inputs, float).reshape(len(targets), -1)
    folds = np.arange(len(targets)) % FOLDS if folds is None else folds
    return SiteRows("site", inputs, np.array(targets), np.array(folds, np.int8))


def federation_of(*sites, **settings):
    return Federation(Clear(Study(device="cpu", **settings), sites))


def profiled(frame, **options):
    """The space, state and sites of a run on `frame` as its search begins."""
    simulation = load_simulation([frame], Study.of(QUICK | {"device": "cpu"} | options))
    state, federation = RunState(), Federation(Clear(simulation.study, simulation.sites))
    for name, rounds in stages(state, federation, simulation.study, Deadline()):
        if name == "search":
            break
        list(rounds)
    return table_space(state, simulation.study), state, simulation.sites


def mixed_table(rows=600, seed=0, *, regress=False):
    """Numbers at awkward scales, gaps, and categories with few and with many values."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    ward = rng.choice(["north", "south", "east"], rows)
    signal = 2 * a - b + 1.5 * (ward == "north") + 0.3 * rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "a": 1e9 + a,
            "b": np.where(rng.random(rows) < 0.1, np.nan, 1e-9 * b),
            "c": np.exp(2 * c),
            "constant": 7.0,
            "ward": np.where(rng.random(rows) < 0.05, None, ward),
            "doctor": [f"d{number}" for number in rng.integers(0, 60, rows)],
        }
    )
    return frame.assign(y=500 + 100 * signal if regress else np.where(signal > 0.5, "ill", "well"))
