"""The examples in simulations/extensions, and what a site does with a user's own module."""

import tomllib
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import fednas
from fednas import Study, UsageError, plugins
from fednas.data.datasets import as_arrays
from fednas.evolution import Genome
from fednas.networks.custom import Custom
from fednas.networks.network import Network
from fednas.requests import Request
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.site import kernel, policy
from fednas.site.room import Tiling
from fednas.site.sampling import Samples
from fednas.tasks import Classify
from simulations.extensions.attention_space import Attention, sequences
from simulations.extensions.tensorboard_callback import log_to
from simulations.extensions.tpe_strategy import Tpe
from tests.support import mixed_table

EXAMPLES = Path(__file__).parents[2] / "simulations" / "extensions"
TINY = {"sites": 3, "effort": 0.01, "population": 2, "generations": 2, "without": "formulas,links"}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 2)
        self.unused = nn.Parameter(torch.ones(()))

    def forward(self, rows):
        return self.head(self.cell(rows.reshape(-1, 6, 3))[0][:, -1])


class Centred(nn.Linear):
    def forward(self, rows):
        return super().forward(rows - rows.mean(dim=0))


class Others:
    choices: ClassVar = {"kind": ("recurrent", "batch norm", "centred")}

    def build(self, inputs, outputs, kind):
        return {
            "recurrent": Recurrent(),
            "batch norm": nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs)),
            "centred": Centred(inputs, outputs),
        }[kind]


def layer(space, **genes):
    return Custom(space=plugins.name_of("space", space), inputs=18, outputs=2, genes=genes)


def training(network, weights):
    local, task = LocalTraining(batch=8), Classify(priors=(0.5, 0.5))
    fields = {"splits": (Split(),), "rows": 8, "clip": 1.5}
    return Train(network=network, weights=weights[None], task=task, local=local, **fields)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The examples' entry points, as pip would record them."""
    groups = tomllib.loads((EXAMPLES / "pyproject.toml").read_text())["project"]["entry-points"]
    info = tmp_path / "site" / "fednas_examples-0.1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: fednas-examples\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
            for group, points in groups.items()
        )
    )
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.syspath_prepend(EXAMPLES)


def test_an_installed_strategy_objective_and_loader_run_and_leave_records(installed, tmp_path):
    mixed_table(300).to_json(data := tmp_path / "rows.jsonl", orient="records", lines=True)
    parts = {"strategy": "tpe", "objective": "log-loss-size", "loader": "json-lines"}
    logged = []
    parts["on_round"] = log_to(SimpleNamespace(add_scalar=lambda *point: logged.append(point)))
    result = fednas.simulate(data, target="y", out=tmp_path / "run", max_macs=999, **parts, **TINY)
    steps = [step for name, _, step in logged if name.endswith("/seconds")]
    assert steps == list(range(1, result.summary["rounds"] + 1))
    table = result.candidates()
    searched = table[table.stage == "search"]
    assert searched.generation.tolist() == [0] * 4 + [1] * 4 and (table.stage == "fit").any()
    assert (searched.objective1 > searched.macs).all()  # weights and biases
    assert searched.accuracy.between(0, 1).all() and all(map(len, table.inputs))
    assert plugins.find("space", "attention").__name__ == "Attention"
    assert Study.read(result.path / "study.toml").loader == "json-lines"


def test_nothing_replaces_the_control():
    fednas.register("strategy", "random", Tpe)
    assert fednas.evolution.strategy_named("random") is not Tpe


def test_the_published_methods_study_file_is_valid():
    assert Study.read(EXAMPLES.with_name("real_time_fednas.toml")).objective == "error-macs"


def test_attention_on_a_dataset_goes_through_privacy_and_export(tmp_path):
    options = TINY | {"generations": 1, "epsilon": 8}
    result = fednas.simulate(sequences(300), space=Attention, out=tmp_path / "run", **options)
    assert result.summary["model"]["description"].startswith("Attention with")
    assert 7 < result.summary["privacy"]["epsilon"] <= 8
    rows = sequences(7, seed=1).tensors[0]
    expected = result.torch_module()(rows.flatten(1)).softmax(1)[:, 1].detach()
    for count in 1, 7:
        exported = result.predict(TensorDataset(rows[:count]))["p_1"]
        np.testing.assert_allclose(exported, expected[:count], atol=1e-4)


def test_a_users_space_runs_without_privacy_too(tmp_path):
    options = TINY | {"generations": 1, "fitness": "inherit", "sites": 1, "effort": 0.02}
    result = fednas.simulate(sequences(200), space=Attention, out=tmp_path, **options)
    assert result.summary["baselines"]["linear"]["description"] == "linear model"
    assert result.summary["baselines"]["fixed"]["description"] == "Attention with width 16, heads 2"


def test_a_users_space_can_be_compared(tmp_path):
    options = TINY | {"strategies": "ga", "seeds": 1, "jobs": 1, "fitness": "inherit", "sites": 1}
    runs = fednas.compare(sequences(200), space=Attention, out=tmp_path, **options).runs
    assert runs.model[0].startswith("Attention with") and runs.macs[0] > 1000


@pytest.mark.parametrize(
    "custom",
    [layer(Attention, width=8, heads=2), layer(Others, kind="recurrent")],
    ids=["attention", "gru"],
)
def test_clipped_sums_equal_row_by_row_autograd_and_a_broken_row_adds_nothing(custom):
    network, rng = Network(layers=(custom,)), np.random.default_rng(0)
    part = training(network, network.start(rng))
    inputs, targets = 2 * torch.tensor(rng.normal(size=(8, 18))).float(), torch.arange(8) % 2
    module = custom.order.build(int(np.random.default_rng(0).integers(2**63)))
    gradients = []
    for row, target in zip(inputs, targets, strict=True):
        loss = nn.functional.cross_entropy(module(row[None]), target[None])
        own = torch.autograd.grad(loss, list(module.parameters()), materialize_grads=True)
        gradients.append(torch.cat([one.ravel() for one in own]))
    lengths = torch.stack(gradients).norm(dim=1, keepdim=True)
    part.clip = float(lengths.median())
    clipped = torch.stack(gradients) * (part.clip / lengths).clamp(max=1)

    def losses(rows, _, run):
        outputs = network.forward(inputs[rows], run) * torch.where(rows == 7, np.nan, 1)[..., None]
        return part.task.losses(outputs, targets[rows])

    real = torch.tensor([[True, True, True, False], [True] * 4])
    samples = Samples(rows=torch.arange(8).view(2, 4), real=real, counts=[4, 4])
    sums = kernel.train_privately(part, losses, samples, Tiling(64, stacked=True), seed=0)
    expected = torch.stack([clipped[:3].sum(0), clipped[4:7].sum(0)])
    torch.testing.assert_close(sums, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["batch norm", "centred"])
def test_a_module_that_mixes_rows_is_refused(kind):
    with pytest.raises(UsageError, match="mixes the rows"):
        layer(Others, kind=kind).macs()


def test_a_site_runs_only_the_studys_space_as_installed_and_only_its_choices():
    custom = layer(Attention, width=8, heads=1)
    weights = Network(layers=(custom,)).start(np.random.default_rng(0))

    def admit(approved, **changes):
        network = Network(layers=(custom.model_copy(update=changes),))
        policy.admit(Request(round=0, parts=(training(network, weights),)), Study(space=approved))

    admit(custom.space)
    with pytest.raises(ValueError, match="does not name that space"):
        admit(None)
    with pytest.raises(ValueError, match="not among the space's choices"):
        admit(custom.space, genes={"width": 4096, "heads": 1})
    with pytest.raises(UsageError, match="no space 'os:system'"):
        admit("os:system", space="os:system")


def test_a_dataset_of_uneven_items_is_refused():
    with pytest.raises(UsageError, match="all of one shape"):
        as_arrays([(torch.zeros(3), 0), (torch.zeros(4), 1)], "The data", flat=True)


def test_under_epsilon_a_named_strategy_proposes_the_candidates_and_hears_their_scores(tmp_path):
    told = []

    class Narrow:
        """One column more in each generation."""

        def __init__(self, pool, population, rng):
            self.genes, self.count = pool.smallest().genes, 1

        def ask(self):
            return [Genome(self.genes, tuple(range(self.count)))]

        def tell(self, candidates):
            told.extend(candidates)
            self.count += 1

    options = {"target": "y", "sites": 3, "effort": 0.01, "epsilon": 8, "generations": 2}
    run = fednas.simulate(mixed_table(2000), out=tmp_path, strategy=Narrow, **options)
    _, first, _ = run.candidates()["loss"]  # the safe choice comes before the strategy's two
    assert [one.objectives[0] for one in told] == [first]
    assert run.summary["privacy"]["epsilon"] <= 8
