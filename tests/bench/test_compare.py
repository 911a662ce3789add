"""`fednas compare`, as a user runs it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.soo.nonconvex.de import DE
from typer.testing import CliRunner

import fednas
import fednas.cli.compare
from fednas.bench.sites import Unreliable
from fednas.cli import app
from fednas.requests import Request
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from tests.support import mixed_table, profiled

TINY = {"target": "y", "sites": 3, "effort": 0.01, "population": 2, "generations": 4, "jobs": 1}
TINY |= {"without": "formulas,links", "max_macs": 3000}


def flags(**options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "rows.csv"
    mixed_table(400).drop(columns="doctor").to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def compared(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    ran = CliRunner().invoke(app, ["compare", str(table), *flags(**TINY, seeds=2, out=out)])
    assert ran.exit_code == 0, ran.exception
    return out, ran.stdout


def test_every_strategy_and_seed_gets_a_row_and_the_same_budget(compared):
    out, printed = compared
    runs = pd.read_csv(out / "runs.csv")
    assert list(zip(runs.strategy, runs.seed, strict=True)) == [
        (name, seed) for seed in (0, 1) for name in ("nsga2", "random")
    ]
    assert (runs[["rounds", "scorings", "training_steps"]] == [4, 16, 20]).all(axis=None)
    assert runs.test_score.mean() > 0.7 and runs.hypervolume.between(0.001, 1).all()
    assert (runs.macs <= 3000).all() and (runs.seconds > 0).all()
    page = (out / "report.html").read_text()
    assert "no clear difference" in printed and "<b>no clear difference</b>" in page
    assert "Outside the privacy guarantee" in page and page.count("<svg") == 2


def test_strategies_share_rows_splits_and_their_first_generation(compared):
    curves = pd.read_csv(compared[0] / "curves.csv").query("rounds == 1")
    distinct = curves.groupby("seed")[["test_score", "hypervolume", "model"]].nunique()
    assert (distinct == 1).all(axis=None) and curves.hypervolume.nunique() == 2


def test_a_stopped_comparison_goes_on_to_the_same_result(compared, table, tmp_path):
    out = shutil.copytree(compared[0], tmp_path / "again")
    min((out / "trials").iterdir()).unlink()
    ran = []
    again = fednas.compare(table, out=out, seeds=2, on_trial=lambda *a: ran.append(a[1:]), **TINY)
    assert ran == [(4, 4)] and len(again.runs) == 4
    assert (out / "curves.csv").read_bytes() == (compared[0] / "curves.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"population": 3}, "another population"),
        ({"seeds": 1}, "left out"),
        ({"seeds": 0}, "0 trials"),
        ({"strategies": "nsga,random"}, "no strategy 'nsga'"),
        ({"sweep": {"epsilom": "1,3"}}, "Did you mean 'epsilon'"),
        ({"sweep": {"sites": "3,many"}}, "sites cannot be 'many'"),
        ({"sweep": {"seed": "1,2"}}, "--seeds"),
        ({"test_fraction": 0}, "judged on test rows"),
        ({"time_limit": 60}, "unequal budgets"),
        ({"task": "reconstruct", "target": None}, "predicting a target"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_lost(compared, table, change, message):
    before = (compared[0] / "runs.csv").read_bytes()
    with pytest.raises(fednas.UsageError, match=message):
        fednas.compare(table, out=compared[0], **(TINY | {"seeds": 2} | change))
    assert (compared[0] / "runs.csv").read_bytes() == before


def test_a_sweep_records_its_values_and_the_epsilon_spent(table, tmp_path):
    fednas.register("strategy", "=<b>", DE(pop_size=4))
    sweep = {"epsilon": [3, None], "site-dropout": "0.2"}
    fednas.compare(table, out=tmp_path, strategies=["=<b>"], seeds=1, sweep=sweep, **TINY)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs.epsilon.tolist() == ["3", "none"] and runs.site_dropout.tolist() == [0.2, 0.2]
    assert 2.7 < runs.epsilon_spent[0] <= 3 and np.isnan(runs.epsilon_spent[1])
    assert runs.strategy[0] == "'=<b>" and "=<b>" not in (tmp_path / "report.html").read_text()


def test_sites_drop_out_at_the_given_rate_and_three_always_stay():
    space, _, sites = profiled(mixed_table(300), sites=8, without="formulas,links")
    network = space.network(space.pool.smallest())
    part = Train(
        network=network,
        weights=network.start(np.random.default_rng(0))[None],
        splits=(Split(),),
        task=space.task,
        local=LocalTraining(batch=4),
        rows=300,
    )

    def present(dropout):
        stack = Unreliable(space.study, sites, dropout)
        asked = (Request(round=at, features=space.features, parts=(part,)) for at in range(20))
        return [sum(stack.answer(one.to_bytes(), at).any() for at in range(8)) for one in asked]

    assert 5.3 < np.mean(present(0.25)) < 6.7 and set(present(0.99)) == {3}
