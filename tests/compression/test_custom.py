"""A user's own module cannot be pruned, but its weights are rounded and recover."""

from typing import ClassVar

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import fednas
from fednas.compression.size import only_rounded
from fednas.coordinator import fit
from fednas.export.graph import to_onnx
from fednas.export.module import Module
from tests.compression.test_runs import OPTIONS, only_the_fixed_network, table
from tests.support import profiled


class Mixed(nn.Module):
    """Attention and recurrence keep matrices under names, and in orders, of their own."""

    def __init__(self, outputs):
        super().__init__()
        self.cell = nn.GRU(4, 32, batch_first=True)
        self.attention = nn.MultiheadAttention(32, 2, batch_first=True)
        self.head = nn.Linear(32, outputs)

    def forward(self, rows):
        steps = self.cell(rows.reshape(-1, 6, 4))[0]
        return self.head(self.attention(steps, steps, steps)[0].mean(1))


class Modules:
    choices: ClassVar = {"width": (32,)}

    def build(self, inputs, outputs, width):
        return Mixed(outputs)


class Plain:
    choices: ClassVar = {"width": (256,)}

    def build(self, inputs, outputs, width):
        return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def test_the_file_holds_the_rounded_weights_of_any_module():
    space, _, sites = profiled(table(100, 0), space=Modules)
    genome, rows = space.pool.smallest(), sites[0].inputs
    model = space.model(genome, space.start(space.network(genome), None))
    small = only_rounded(model, 4)
    file = to_onnx(small, space.study)
    assert len(to_onnx(model, space.study)) - len(file) > 3 * model.weights.size
    fed = {column.name: rows[:, [at]] for at, column in enumerate(space.study.columns)}
    _, exported = onnxruntime.InferenceSession(file).run(None, fed)
    expected = Module(small)(torch.from_numpy(rows)).detach().softmax(1)
    np.testing.assert_allclose(exported, expected, atol=1e-5)


def test_a_run_in_a_custom_space_is_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "first_heat", only_the_fixed_network)
    train, test = table(400, 0), table(100, 1)
    options = OPTIONS | {"effort": 0.01, "population": 2, "space": Plain, "tolerance": 5}
    run = fednas.simulate(train, test=test, out=tmp_path / "run", **options)
    first, *_, last = run.summary["compression"]["stages"]
    assert last["bytes"] < first["bytes"] / 3 and "Plain" in run.summary["model"]["description"]
    assert run.evaluate(test)["log_loss"] == pytest.approx(run.test["log_loss"], abs=1e-4)
