"""What the fit stage does around its heats: screening before them, and an ensemble after."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from fednas.coordinator.ensemble import assemble
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.federation import Federation
from fednas.coordinator.finish import Finish, refit
from fednas.coordinator.fit import Fit, fit
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.progress import Deadline
from fednas.evolution.strategy import Candidate
from fednas.export.graph import to_onnx
from fednas.export.model import Model
from fednas.networks.layer import Pass
from fednas.tasks.scores import Scores
from tests.support import Clear, mixed_table, profiled


@pytest.fixture(scope="module")
def mixed():
    return profiled(mixed_table(), without="formulas,links")


def finalists(space):
    """Three designs that differ in every encoding and kind of connection, with random weights."""
    whole = space.baselines()["fixed"]
    genomes = [
        whole.changed(bins=2, embedding=8, shortcut=True),
        replace(whole, mask=whole.mask[1:]).changed(depth=3, residual=True, flags=False),
        replace(whole, mask=whole.mask[:2]).changed(depth=0, bins=1),
    ]
    rng = np.random.default_rng(0)
    return [
        Entrant(
            genome=(tidy := space.pool.tidy(genome)),
            recipe=Recipe(),
            number=at,
            rounds=2 + at,
            weights=rng.normal(0, 0.1, (2, space.cost(tidy).parameters)).astype("f4"),
            scores=Scores(
                rows=10**6, loss=1 + at, loss_error=0, metrics={}, tables={"temperature": 1 + at}
            ),
        )
        for at, genome in enumerate(genomes)
    ]


def outputs(entrant, space, sites, replica=0):
    network, values = space.network(entrant.genome), torch.from_numpy(sites[0].inputs)
    run = Pass(network.tensors(torch.from_numpy(entrant.weights[replica, None])))
    return network.forward(space.features.prepare(values)[None], run)[0].numpy()


def test_an_ensemble_gives_its_members_mean_in_every_fold_and_after_the_refit(mixed):
    space, _, sites = mixed
    members = finalists(space)
    ensemble = assemble(members, space)

    def check(replica):
        own = [outputs(one, space, sites, replica) / (1 + one.number) for one in members]
        together = outputs(ensemble, space, sites, replica)
        np.testing.assert_allclose(together, np.mean(own, axis=0), atol=1e-5)

    (embedding,) = space.network(ensemble.genome).layers[0].embeddings
    assert embedding.width == 8 + 4
    check(replica=1)
    ensemble.scores, finish = members[0].scores, Finish()
    federation, plan = Federation(Clear(space.study, sites)), plan_for_table(space.study, 480, 3)
    list(refit(finish, federation, space, plan, [*members, ensemble], Deadline()))
    check(replica=0)
    winner = finish.outcome.winner
    assert winner.refitted and winner.description.startswith("ensemble of 3")
    exported = Model(to_onnx(winner.model, space.study))
    rows = mixed_table(20, seed=1)
    assert exported.predict(rows).notna().all(axis=None)


def test_an_ensemble_keeps_to_the_limits_and_to_the_columns_of_the_choice(mixed, monkeypatch):
    space = mixed[0]
    wide, narrower, linear = finalists(space)
    limit = space.cost(assemble([wide, narrower, linear], space).genome).macs - 1
    monkeypatch.setattr(space, "study", space.study.replace(max_macs=limit))
    assert assemble([wide, narrower, linear], space).members == (0, 1)
    narrower.scores.loss = 0.5
    assert assemble([wide, narrower, linear], space) is None


def test_screened_columns_of_pure_noise_score_no_better_than_chance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 300))).add_prefix("x").assign(y=["a", "b"] * 30)
    options = {"without": "formulas,links", "test_fraction": 0, "max_macs": 700}
    space, _, sites = profiled(frame, **options)
    plan = replace(plan_for_table(space.study, 60, 3), heats=1, longest=10, entrants=3)
    picked = space.baselines()["linear"]
    picked = replace(picked, mask=space.pool.guide.sample(12, rng, 9 * space.pool.guide.relevance))
    state, federation = Fit(), Federation(Clear(space.study, sites))
    list(fit(state, federation, space, plan, [Candidate(picked, (0, 0, 0))], Deadline()))
    accuracy = {one.genome: one.scores.metrics["accuracy"] for one in state.entrants}
    screened = [accuracy[one.genome] for one in state.entrants if one.panels]
    assert len(screened) >= 3 and max(screened) < 0.65 < 0.75 < accuracy[picked]
