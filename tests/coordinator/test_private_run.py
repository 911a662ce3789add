import json

import numpy as np
import pandas as pd
import pytest

import fednas
from fednas.coordinator.folder import RunFolder
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.state import load_state
from fednas.privacy.budget import Budget
from fednas.privacy.ledger import Ledger
from fednas.simulation import run_new
from fednas.site.stack import Stack
from fednas.study import Study

QUICK = {"sites": 3, "effort": 0.25, "target": "y"}


def table(rows, seed=0):
    """A number that each column helps to predict, at wildly different magnitudes."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    kind = rng.choice(["p", "q"], rows)
    frame = pd.DataFrame({"far": 1e9 + a, "tiny": 1e-8 * b, "vast": -1e15 * (5 + c), "kind": kind})
    frame.loc[::50, "tiny"] = np.nan
    return frame.assign(y=2e5 + 1e4 * (a + b + c + 2 * (kind == "p")))


def classes(rows, seed=0):
    frame = table(rows, seed)
    return frame.assign(y=np.where(frame.y > 2.1e5, "high", "low"))


def spent(run, epsilon):
    return Ledger(run / "ledger.json", budget=Budget(epsilon=epsilon, delta=1e-5))


def test_a_private_run_learns_and_accounts_for_itself(tmp_path):
    result = fednas.simulate(classes(20_000), out=tmp_path, epsilon=3, metric="f1", **QUICK)
    privacy, exact = result.summary["privacy"], result.evaluate(classes(5000, seed=1))
    assert exact["accuracy"] > 0.93
    for metric in "accuracy", "auroc", "f1":
        assert result.test[metric] == pytest.approx(exact[metric], abs=0.04)
    assert 2.99 < privacy["epsilon"] == spent(tmp_path, 3).epsilon() <= 3
    assert sum(privacy["stages"].values()) == pytest.approx(1, abs=0.002)
    assert (privacy["unit"], privacy["stopped_early"]) == ("row", False)
    assert "2.72" not in privacy["meaning"] and "20.1 times" in privacy["meaning"]
    assert not (tmp_path / "splits.secret").exists()
    assert not {"skew", "comparison"} & {key for key, value in result.summary.items() if value}


def test_regression_on_columns_of_any_magnitude(tmp_path):
    result = fednas.simulate(table(20_000), out=tmp_path, epsilon=3, **QUICK)
    assert result.evaluate(table(5000, seed=1))["r2"] > 0.9
    assert result.test["r2"] > 0.85


def test_a_person_counts_once_however_many_rows_they_have(tmp_path):
    frame = classes(6000).assign(person=np.arange(6000) // 4)
    result = fednas.simulate(frame, out=tmp_path, epsilon=50, group="person", **QUICK)
    data = result.summary["data"]
    assert data["rows"] + data["test_rows"] == pytest.approx(1500, abs=50)
    assert result.summary["privacy"]["unit"] == "person"


@pytest.mark.parametrize("make", [table, classes])
def test_when_noise_drowns_the_rows_the_run_says_so_and_stays_finite(tmp_path, caplog, make):
    result = fednas.simulate(make(60), out=tmp_path, epsilon=0.01, **QUICK)
    numbers = result.predict(make(60)).select_dtypes("number")
    assert np.isfinite(numbers).all(axis=None)
    assert 0 <= result.test.get("accuracy", 0) <= 1
    assert "too small to learn anything" in caplog.text


def test_a_resumed_run_keeps_its_splits_and_pays_for_the_rounds_it_lost(tmp_path):
    def crash(event):
        if event["round"] == 20:
            raise KeyboardInterrupt

    frame = classes(5000)
    with pytest.raises(KeyboardInterrupt):
        fednas.simulate(frame, out=tmp_path, epsilon=3, on_round=crash, **QUICK)
    before = json.loads((tmp_path / "ledger.json").read_text())["lines"]
    (tmp_path / "checkpoint.safetensors").unlink(missing_ok=True)
    privacy = fednas.resume(tmp_path, frame).summary["privacy"]
    after = json.loads((tmp_path / "ledger.json").read_text())["lines"]
    assert (before[0]["count"], after[0]["count"]) == (1, 2)  # the census
    assert privacy["epsilon"] == spent(tmp_path, 3).epsilon() <= 3


def capped(tmp_path, cap, epsilon=8):
    from fednas.flower.engines import federate

    ledger = Ledger(None, budget=Budget(epsilon=epsilon, delta=1e-5), cap=cap)

    def engine(study, sites, host, main):
        federate(study, sites, lambda study, sites: Stack(study, sites, ledger=ledger), main)

    study = Study(epsilon=epsilon, **QUICK)
    return run_new([classes(8000)], study, tmp_path, None, None, 0.0, engine), ledger


@pytest.mark.parametrize("cap", [3.5, 6], ids=["in the search", "in the fit"])
def test_at_a_sites_cap_the_run_ends_with_the_best_model_so_far(tmp_path, cap):
    result, ledger = capped(tmp_path, Budget(epsilon=cap, delta=1e-5))
    assert result.summary["privacy"]["stopped_early"]
    assert 0.9 * cap < ledger.epsilon() <= cap
    assert result.evaluate(classes(2000, seed=1))["accuracy"] > 0.8


def test_a_cap_that_allows_no_model_names_the_site(tmp_path):
    with pytest.raises(fednas.errors.FednasError, match=r"'site-1' has spent its privacy budget"):
        capped(tmp_path, Budget(epsilon=0.1, delta=1e-5))


def test_a_second_generation_keeps_to_the_limits(tmp_path):
    options = {"epsilon": 50, "generations": 2, "population": 3, "effort": 0.05, "max_macs": 8}
    run = fednas.simulate(classes(3000), target="y", out=tmp_path / "run", **options)
    entrants = load_state(RunFolder(run.path)).fit.entrants
    assert len(entrants) > 3 and all(one.genome.genes["depth"] == 0 for one in entrants)


def test_the_plan_shrinks_with_the_signal_and_warns():
    large, small = (Allotment.of(Study(epsilon=1), rows, 10) for rows in (100_000, 200))
    assert large.population > small.population == 1
    assert large.warning() is None
    assert "too small" in small.describe()[-1]
