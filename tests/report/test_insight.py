import numpy as np
import pandas as pd
import pytest
import torch

import fednas
from fednas.coordinator import insight
from fednas.coordinator.folder import RunFolder
from fednas.coordinator.state import load_state
from fednas.features.formulas import Formula
from fednas.features.table import MISSING, Features, Scaled, Terms
from fednas.model import TrainedModel
from fednas.networks.dense import Activation, Dense
from fednas.networks.encode import Embedding, Encode
from fednas.networks.layer import Pass
from fednas.networks.network import Network, Sum
from fednas.tasks import Regress
from tests.report.studies import DOSE, ILL, patients

COLUMNS = ["a", "b", "ward", "town"]
READ = ["a", "ward", "town", "a * b"]  # b reaches the network through the formula alone


@pytest.fixture
def model():
    """Its slots: a, a * b, whether a is missing, two wards, and two numbers for the town."""
    leaves = tuple(Formula(operation="column", column=at) for at in (0, 1))
    terms = Terms(columns=np.arange(4), formulas=(Formula(operation="product", arguments=leaves),))
    features = Features(
        scaled=Scaled(terms=terms, centre=np.zeros(5), scale=np.ones(5)),
        fill=np.zeros(5, "f4"),
        mixed=np.zeros(0, int),
        components=np.zeros((0, 0), "f4"),
        flagged=np.array([0]),
    )
    encode = Encode(
        ramp_sources=np.array([0, 4, 5]),
        ramps=np.tile([[1], [0], [-5], [5]], 3).astype("f4"),
        level_sources=np.array([2, 2]),
        levels=np.array([0, 1], "f4"),
        embeddings=(Embedding(source=3, levels=5, width=2),),
    )
    hidden = Dense(name="hidden", inputs=7, outputs=4), Activation(function="tanh")
    deep = Network(layers=(Network(layers=hidden), Dense(name="head", inputs=4, outputs=1)))
    network = Network(layers=(encode, Sum(layers=(deep, Dense(name="cut", inputs=7, outputs=1)))))
    weights = np.random.default_rng(0).normal(size=network.parameters()).astype("f4")
    task = Regress(centre=0, scale=1)
    return TrainedModel(
        columns=(0, 1, 2, 3), features=features, network=network, weights=weights, task=task
    )


def test_a_column_takes_its_flag_and_its_formulas_along(model):
    slots = insight.slots_by_input(model, COLUMNS, READ)
    assert {name: np.flatnonzero(own).tolist() for name, own in slots.items()} == {
        "a": [0, 1, 2],
        "b": [1],
        "a * b": [1],
        "ward": [3, 4],
        "town": [5, 6],
    }


@pytest.mark.parametrize("name", [*READ, "b"])
def test_changed_weights_act_as_if_the_input_were_held_at_its_mean(model, name):
    random, network = np.random.default_rng(1), model.network
    numbers = random.normal(size=(2, 200))
    codes = random.choice([0, 0, 0, 1], 200), random.choice([MISSING, 0, 1, 2, 2], 200)
    table = model.features.prepare(torch.tensor(np.column_stack([*numbers, *codes])))
    table[:, [0, 4]] -= table[:, [0, 4]].mean(0)
    shares = {at: np.bincount(own - MISSING) / 200 for at, own in enumerate(codes, start=2)}
    slots = insight.slots_by_input(model, COLUMNS, READ)[name]

    run = Pass(network.tensors(torch.tensor(model.weights[None])))
    encoded = network.layers[0].forward(table[None], run)
    held = torch.where(torch.tensor(slots), encoded.mean(1, keepdim=True), encoded)
    changed = insight.without(network, model.weights[None], slots, shares)
    got = network.forward(table[None], Pass(network.tensors(torch.tensor(changed))))
    torch.testing.assert_close(got, network.layers[1].forward(held, run), atol=1e-5, rtol=1e-5)


def test_the_column_that_decides_is_missed_most(classified):
    found = classified.summary["importance"]
    first = found["inputs"][0]
    assert (first["name"], first["kept"]) == (DOSE, 1.0) and first["drop"] > 0.3
    assert all(abs(one["drop"]) < 0.05 for one in found["inputs"] if DOSE not in one["name"])
    assert found["rows"] == classified.summary["data"]["rows"]  # each once, and no test row


def test_a_categorys_shares_count_from_the_missing_code(regressed):
    folder = RunFolder.open(regressed.path)
    ward = [column.name for column in folder.study().columns].index("ward")
    wards = patients()["ward"]
    expected = [wards.isna().mean(), 0, (wards == "north").mean(), (wards == "south").mean()]
    assert load_state(folder).profile.shares[ward] == pytest.approx(expected)


def test_a_wide_network_is_tried_on_its_weightiest_inputs_only(tmp_path, monkeypatch):
    monkeypatch.setattr(insight, "MOST_INPUTS", 2)
    inputs = np.random.default_rng(0).normal(size=(500, 6))
    table = pd.DataFrame(inputs, columns=list("abcdef"))
    table[ILL] = inputs @ [1, 1, 4, 1, 3, 1]
    result = fednas.simulate(table, target=ILL, out=tmp_path / "run", sites=1, effort=0.01)
    found = result.summary["importance"]["inputs"]
    assert sum(one["drop"] is not None for one in found) == 2 < len(found)
    assert "c" in [one["name"] for one in found[:2]]
    assert result.summary["comparison"] is None  # one site has no one to be compared with
