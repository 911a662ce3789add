"""Subnets of the table supernet: their weights, their cost, and their export."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fednas.coordinator.fitness.supernet import step_supernet
from fednas.coordinator.groundwork import table_space
from fednas.coordinator.optimiser import Adam, Recipe
from fednas.coordinator.subnets import Update
from fednas.evolution.genome import Genome
from fednas.export.graph import to_onnx
from fednas.export.module import Module
from fednas.features.formulas import BINARY, Formula
from fednas.features.table import Terms
from fednas.networks.encode import Encode
from fednas.networks.layer import Pass
from fednas.rows import UNSEEN
from tests.support import mixed_table, profiled


@pytest.fixture(scope="module", params=[False, True], ids=["classify", "regress"])
def searched(request):
    """A space with every kind of feature and of formula, and raw rows for it."""
    frame = mixed_table(regress=request.param)
    frame["twin"] = frame["a"] + np.random.default_rng(1).normal(0, 0.3, len(frame))
    space, state, sites = profiled(frame)
    b, c = Formula(operation="column", column=1, scale=1e-9), Formula(operation="column", column=2)
    formulas = [Formula(operation=name, arguments=(c, b)) for name in BINARY]
    formulas += [
        Formula(operation=name, arguments=(b,), centre=0.3) for name in ("log", "threshold")
    ]
    built = state.construction.built
    built.terms, built.ramps = Terms(formulas=tuple(formulas)), np.zeros((0, 5))
    built.scaled = space.features.scaled.model_copy(
        update={"terms": built.terms, "centre": np.full(8, 0.1), "scale": np.full(8, 3.0)}
    )
    built.relevance, built.varies, built.has_gaps = np.full(8, 5.0), *np.ones((2, 8), bool)
    rows = sites[0].inputs[:40].copy()
    rows[0], rows[1, 1], rows[2, 2], rows[3, 4], rows[4, 6] = np.nan, 0, 1e300, UNSEEN, UNSEEN
    space = table_space(state, space.study)
    assert space.features.components.size and [c.name for c in space.study.columns][4] == "doctor"
    return space, rows


def genomes(space, count=25):
    rng = np.random.default_rng(0)
    largest = {name: values[-1] for name, values in space.pool.choices.items()}
    everything = tuple(range(len(space.pool.guide.relevance)))
    yield space.pool.tidy(Genome(largest, everything))
    yield from (space.pool.mutate(space.pool.draw(rng), rng) for _ in range(count))


def test_onnxruntime_on_raw_columns_agrees_with_torch(searched):
    space, rows = searched
    for genome in genomes(space):
        size = space.network(genome).parameters()
        model = space.model(genome, np.random.default_rng(0).normal(0, 0.1, size).astype("f4"))
        session = onnxruntime.InferenceSession(to_onnx(model, space.study))
        feed = {}
        for at in model.columns:
            column, values = space.study.columns[at], rows[:, at, None]
            if column.kind == "category":
                spellings = np.array([*column.categories, "", "never seen"], object)
                values = spellings[np.nan_to_num(values, nan=len(column.categories)).astype(int)]
            feed[column.name] = values
        assert [one.name for one in session.get_inputs()] == list(feed)
        expected = Module(model)(torch.tensor(rows[:, model.columns])).detach()
        expected = expected.softmax(1) if space.study.classes else expected
        np.testing.assert_allclose(session.run(None, feed)[-1], expected, rtol=1e-3, atol=1e-4)
        for count in 1, 7:
            some = session.run(None, {name: values[:count] for name, values in feed.items()})
            np.testing.assert_allclose(some[-1], expected[:count], rtol=1e-3, atol=1e-4)


def test_cost_agrees_with_torchs_counter(searched):
    space, rows = searched
    prepared = space.features.prepare(torch.tensor(rows[:1]))
    for genome in genomes(space, 8):
        network = space.network(genome)
        with FlopCounterMode(display=False) as counter:
            network.forward(
                prepared[None], Pass(network.tensors(torch.zeros(1, network.parameters())))
            )
        assert counter.get_total_flops() == 2 * network.macs()


def test_a_subnet_is_the_supernet_with_all_else_at_zero(searched):
    space, rows = searched
    prepared = space.features.prepare(torch.tensor(rows))[None]
    largest, *others = genomes(space, 8)
    whole = np.random.default_rng(0).normal(0, 0.2, space.supernet.parameters()).astype("f4")

    def outputs(genome, weights):
        network = space.network(genome)
        own = torch.tensor(weights[space.positions(genome)])[None]
        return network.forward(prepared, Pass(network.tensors(own)))

    for genome in others:
        shape = {
            name: genome.genes[name] for name in ("depth", "activation", "residual", "shortcut")
        }
        positions = space.positions(genome)
        assert len(set(positions)) == space.network(genome).parameters()
        masked = np.zeros_like(whole)
        masked[positions] = whole[positions]
        if genome.genes["residual"]:
            shape |= {name: genome.genes[name] for name in ("width0", "width1", "width2")}
        full = outputs(largest.changed(**shape), masked)
        np.testing.assert_allclose(outputs(genome, whole), full, rtol=1e-3, atol=1e-3)


def test_a_weight_is_averaged_over_the_subnets_that_trained_it():
    supernet = Adam.start(np.ones(4, np.float32), count_each=True)
    positions = [np.array([0, 1]), np.array([1, 2])]
    gradients = [np.array([2, 4], "f4"), np.array([8, 10], "f4")]
    updates = [Update(gradient, 1.0) for gradient in gradients]
    step_supernet(supernet, positions, updates, [np.ones(2, "f4")] * 2, Recipe())
    assert 10 * supernet.moments[2] == pytest.approx([2, 6, 10, 0])
    assert supernet.weights[3] == 1 and (supernet.weights[:3] < 1).all()


@pytest.mark.parametrize("part, gene", [("flags", "flags"), ("embeddings", "embedding")])
def test_an_encoding_that_is_left_out_is_no_longer_a_choice(part, gene):
    space, state, _ = profiled(mixed_table(), without="formulas,links")
    lacking = table_space(state, space.study.replace(without=part))
    assert len(space.pool.choices[gene]) > len(lacking.pool.choices[gene]) == 1


def test_input_noise_is_in_proportion_to_what_an_indicator_varies():
    encode = Encode(
        ramp_sources=np.array([0]),
        ramps=np.array([[1], [0], [-5], [5]], "f4"),
        level_sources=np.repeat([1, 2], [4, 25]),
        levels=np.concatenate([np.arange(4), np.arange(25)]).astype("f4"),
    )
    run = Pass({}, torch.Generator().manual_seed(0), input_noise=0.5, batch=4000)
    spreads = encode.forward(torch.zeros(1, 4000, 3), run)[0].std(0)
    np.testing.assert_allclose(spreads, np.repeat([0.5, 0.25, 0.1], [1, 4, 25]), rtol=0.05)


def test_an_untrained_network_predicts_the_classes_shares():
    frame = mixed_table(300).assign(y=["rare"] * 30 + ["usual"] * 270)
    space, _, _ = profiled(frame, without="formulas,links")
    network = space.network(space.baselines()["fixed"])
    bias = network.tensors(space.start(network, 0))["head2.bias"]
    np.testing.assert_allclose(torch.tensor(bias).softmax(0), [0.1, 0.9], atol=0.02)
