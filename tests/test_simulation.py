"""Whole runs from Python."""

import json

import numpy as np
import pytest
import torch

import fednas
from fednas.coordinator import progress
from fednas.coordinator.forecast import forecast
from tests.support import QUICK, mixed_table

GLANCE = QUICK | {"effort": 0.01}  # one heat, on one fold


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    home = tmp_path_factory.mktemp("simulation")
    mixed_table().to_csv(home / "table.csv", index=False)
    options = QUICK | {"effort": 0.1, "partition": "dirichlet:0.3"}
    return fednas.simulate(home / "table.csv", out=home / "run", **options)


def test_it_learns_from_skewed_sites(result):
    fresh = mixed_table(seed=1)
    assert (result.predict(fresh)["prediction"] == fresh["y"]).mean() > 0.88
    assert (
        result.test["accuracy"] > 0.85 > result.summary["baselines"]["constant"]["test"]["accuracy"]
    )
    assert {"a", "b", "ward"} <= set(result.features) and "constant" not in result.features


def test_the_run_folder_says_what_was_found(result):
    summary = json.loads((result.path / "result.json").read_text())
    assert summary["model"]["bytes"] == (result.path / "model.onnx").stat().st_size
    assert summary["model"]["features"] == result.features
    assert summary["rounds"] == len((result.path / "events.jsonl").read_text().splitlines())
    assert summary["privacy"]["secure_aggregation"] is True
    assert {"linear", "fixed"} <= summary["baselines"].keys()
    assert sum(member["chosen"] for member in result.front) == 1


def test_the_forecast_bounds_the_rounds_and_is_near_the_traffic(result):
    ahead = forecast(fednas.Study.read(result.path / "study.toml"), rows=480, sites=3)
    sent = sum(stage["bytes_up"] for stage in result.summary["stages"])
    assert result.summary["rounds"] <= ahead.rounds
    assert sent / 4 < ahead.bytes_up < sent * 4


def test_the_saved_study_repeats_the_run_byte_for_byte(result, tmp_path):
    again = fednas.simulate(study=result.path / "study.toml", out=tmp_path / "again")
    assert again.to_onnx() == (result.path / "model.onnx").read_bytes()


def test_the_torch_module_is_the_exported_model(result):
    fresh = mixed_table(50, seed=2)
    raw = [
        fresh[column.name].map({name: at for at, name in enumerate(column.categories)})
        if column.categories
        else fresh[column.name]
        for column in result.model.card.columns
    ]
    logits = result.torch_module()(torch.tensor(np.array(raw, float).T)).detach()
    np.testing.assert_allclose(logits.softmax(1), result.predict(fresh).iloc[:, 1:], atol=1e-5)


@pytest.mark.parametrize("regress", [False, True])
def test_the_summed_test_score_is_that_of_the_exported_file(tmp_path, regress):
    held = mixed_table(300, seed=3, regress=regress)
    run = fednas.simulate(mixed_table(regress=regress), test=held, out=tmp_path / "run", **QUICK)
    assert run.evaluate(held) == pytest.approx(run.test | {"rows": 300}, rel=5e-3)


def test_test_rows_never_pick_the_model(tmp_path):
    table = mixed_table()
    first, second = (
        fednas.simulate(table, test=mixed_table(99, seed), out=tmp_path / str(seed), **QUICK)
        for seed in (4, 5)
    )
    assert first.to_onnx() == second.to_onnx() and first.test != second.test


def test_odd_sites_just_work_and_column_order_makes_no_difference(tmp_path):
    table = mixed_table()
    sites = [table[:400], table[400:].query("y == 'ill'"), table[400:402], table[402:403]]
    turned = [sites[0], sites[1][table.columns[::-1]], *sites[2:]]
    options = QUICK | {"sites": None, "test_fraction": 0}
    first = fednas.simulate(sites, out=tmp_path / "first", **options)
    assert first.test is None
    assert fednas.simulate(turned, out=tmp_path / "turned", **options).to_onnx() == first.to_onnx()


@pytest.mark.parametrize("columns", [["a"], ["ward"], ["doctor"]])
@pytest.mark.parametrize("regress", [False, True])
def test_a_table_with_one_column_of_any_kind(tmp_path, columns, regress):
    table = mixed_table(regress=regress)[[*columns, "y"]]
    run = fednas.simulate(table, out=tmp_path / "run", **GLANCE)
    assert run.features == columns and run.predict(table).notna().all(axis=None)


@pytest.mark.parametrize("part", ["links", "formulas", "components", "bins", "tuning", "folds"])
def test_any_part_can_be_left_out(tmp_path, part):
    table = mixed_table(300)
    table["twin"] = table["a"] + table["c"] / 100  # so that there is a principal component
    options = GLANCE | {"generations": 10, "population": 2, "compress": False}
    run = fednas.simulate(table, out=tmp_path / "run", without=part, **options)
    assert run.test["accuracy"] > 0.7
    assert all(part[:-1] not in f"{one['description']} {one['inputs']}" for one in run.front)


def test_arrays_and_the_random_control(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 4))
    labels = (values[:, 0] > 0).astype(int)
    options = GLANCE | {"target": None, "strategy": "random"}
    run = fednas.simulate((values, labels), out=tmp_path / "run", **options)
    assert (run.predict(values)["prediction"] == labels).mean() > 0.9


@pytest.mark.parametrize("limit", [{"max_features": 1}, {"max_macs": 12}])
def test_limits_hold_for_the_whole_front(tmp_path, limit):
    run = fednas.simulate(mixed_table(), out=tmp_path / "run", **QUICK | limit)
    for member in run.front:
        assert len(member["features"]) <= limit.get("max_features", 99)
        assert member["macs"] <= limit.get("max_macs", 1e9)
    assert "a" in run.features


def test_a_limit_that_nothing_meets_names_the_nearest_and_leaves_no_folder(tmp_path):
    with pytest.raises(fednas.UsageError, match="the smallest takes 2 "):
        fednas.simulate(mixed_table(), out=tmp_path / "run", max_macs=1, **QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("limit", [4, 12])
def test_a_time_limit_cuts_every_stage_short(tmp_path, monkeypatch, limit):
    """On a clock that moves a tenth of a second with each round."""
    events = []
    start = progress.time.monotonic()
    monkeypatch.setattr(progress.time, "monotonic", lambda: start + len(events) / 10)
    options = QUICK | {"effort": 1, "time_limit": limit}
    run = fednas.simulate(mixed_table(), out=tmp_path / "run", on_round=events.append, **options)
    assert limit / 3 < len(events) / 10 <= limit
    assert run.test["accuracy"] > 0.7


def test_a_column_may_share_its_name_with_an_output(tmp_path):
    names = {"a": "prediction", "b": "_3", "ward": "probabilities"}
    table = mixed_table().rename(columns=names)
    predicted = fednas.simulate(table, out=tmp_path / "run", **GLANCE).predict(table)
    assert (predicted["prediction"] == table["y"]).mean() > 0.8
