"""Tables with few causes, and the spaces of autoencoders for them."""

import numpy as np
import pandas as pd
import torch

from fednas.coordinator.federation import Federation
from fednas.coordinator.progress import Deadline
from fednas.coordinator.stages import stages
from fednas.coordinator.state import RunState
from fednas.data import load_simulation
from fednas.spaces.autoencoder import AutoencoderSpace
from fednas.study import Study
from tests.support import Clear

QUICK = {"effort": 0.05, "population": 4, "sites": 3, "task": "reconstruct"}


def curve(rows=500, seed=0, gaps=0.0):
    """One cause, bent through numbers at awkward scales, a date and a category."""
    rng = np.random.default_rng(seed)
    cause = rng.uniform(-1, 1, rows)
    waves = [np.sin(2 * cause + turn) + 0.03 * rng.normal(size=rows) for turn in range(5)]
    frame = pd.DataFrame(
        {
            "big": 1e9 + waves[0],
            "small": 1e-9 * waves[1],
            "=dose": 50 * waves[2],
            "code_0": waves[3],
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta((300 * waves[4]).round(), "D"),
            "ward": np.array(["east", "north", "west"])[np.digitize(cause, [-0.4, 0.4])],
            "constant": 7.0,
        }
    )
    return frame.mask(rng.random(frame.shape) < gaps)


def factors(rows, columns, causes=3, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, causes)) @ rng.normal(size=(causes, columns))
    return pd.DataFrame(values + 0.2 * rng.normal(size=values.shape)).add_prefix("x")


def space_for(source, **options):
    """The space, and the one site's rows as networks read them, once the components are known."""
    settings = QUICK | {"device": "cpu", "test_fraction": 0} | options
    simulation = load_simulation([source], Study.of(settings))
    study, state = simulation.study, RunState()
    for name, rounds in stages(
        state, Federation(Clear(study, simulation.sites)), study, Deadline()
    ):
        if name == "search":
            break
        list(rounds)
    own = state.autoencoding
    space = AutoencoderSpace(study, own.subject, own.components, state.profile.rows)
    rows = torch.from_numpy(np.concatenate([site.inputs for site in simulation.sites]))
    return space, (space.features.prepare(rows) if space.features else rows)
