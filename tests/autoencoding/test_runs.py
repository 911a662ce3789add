"""Whole runs without labels, as a user makes and uses them."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import fednas
from fednas import cli
from fednas.coordinator import pipeline
from fednas.errors import UsageError
from fednas.requests import Request
from fednas.requests.statistics import Census
from fednas.site import policy
from fednas.study import Study
from tests.autoencoding.samples import QUICK, curve, factors
from tests.pictures import strokes

NUMBERS = ["big", "small", "=dose", "code_0"]


def with_anomalies(rows, seed):
    """In one row of twenty, x3 has its usual values but no longer goes with the others."""
    table = factors(2000, 8, causes=2).iloc[seed * 1000 : seed * 1000 + rows].copy()
    strange = (np.arange(rows) % 20 == 0) & (table["x3"].abs() > table["x3"].std() / 2)
    table.loc[strange, "x3"] *= -1
    return table.assign(state=np.where(strange, "faulty", "sound"))


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    options = QUICK | {"code_width": 1, "effort": 0.06, "test": curve(200, seed=1, gaps=0.05)}
    return fednas.simulate(curve(300, gaps=0.05), out=tmp_path_factory.mktemp("r"), **options)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    options = QUICK | {"task": "detect", "target": "state", "test": with_anomalies(1000, 1)}
    return fednas.simulate(with_anomalies(800, 0), out=tmp_path_factory.mktemp("d"), **options)


def test_a_bent_table_is_rebuilt_far_better_than_by_pca(rebuilt):
    pca = rebuilt.summary["baselines"]["pca"]
    assert rebuilt.test["mse"] < 0.6 * pca["test"]["mse"]
    assert pca["code_width"] == rebuilt.summary["model"]["code_width"] == 1
    evaluated = rebuilt.evaluate(curve(200, seed=1, gaps=0.05))
    assert evaluated["mse"] == pytest.approx(rebuilt.test["mse"], rel=1e-3)


def test_predict_gives_the_code_and_the_row_in_its_own_units_with_gaps_filled(rebuilt):
    truth = curve(300, seed=2)
    hidden = np.random.default_rng(0).random(truth.shape) < 0.15
    cleaned = rebuilt.predict(truth.mask(hidden))
    assert list(cleaned) == ["code__0", *rebuilt.features] and not cleaned.isna().any(axis=None)
    hidden = pd.DataFrame(hidden, columns=truth.columns)
    for name in [*NUMBERS, "seen"]:
        error = ((cleaned[name] - truth[name]) / truth[name].std())[hidden[name]]
        assert (error**2).mean() < 0.3, name
    assert (cleaned["ward"] == truth["ward"])[hidden["ward"]].mean() > 0.75
    np.testing.assert_allclose(cleaned["constant"], 7)


def test_the_torch_module_gives_the_same_rows(rebuilt):
    table = curve(20, seed=3)
    cleaned = rebuilt.predict(table)
    table["ward"] = table["ward"].map({"east": 0, "north": 1, "west": 2})
    table["seen"] = (table["seen"] - pd.Timestamp(0)).dt.days
    rows = rebuilt.torch_module()(torch.tensor(table[rebuilt.features].to_numpy(float))).detach()
    given = pd.DataFrame(rows, columns=rebuilt.features)
    np.testing.assert_allclose(given["=dose"], cleaned["=dose"], atol=0.01)
    assert [("east", "north", "west")[int(at)] for at in given["ward"]] == list(cleaned["ward"])


def test_a_run_that_is_cut_short_again_and_again_ends_with_the_same_model(tmp_path, monkeypatch):
    table, seen = curve(60, gaps=0.05), []
    options = QUICK | {"effort": 0.01, "compress": False, "max_macs": 1000}
    unbroken = fednas.simulate(table, out=tmp_path / "whole", **options)

    def interrupt(event):
        seen.append(event["round"])
        if seen.count(event["round"]) == 1 and (event["stage"] != "fit" or event["round"] % 9 == 0):
            raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "_MOST_AT_RISK", 0)
    with pytest.raises(KeyboardInterrupt):
        fednas.simulate(table, out=tmp_path / "cut", on_round=interrupt, **options)
    while not (tmp_path / "cut" / "result.json").exists():
        with contextlib.suppress(KeyboardInterrupt):
            fednas.resume(tmp_path / "cut", table, on_round=interrupt)
    assert fednas.load(tmp_path / "cut").to_onnx() == unbroken.to_onnx()


def test_a_detector_finds_broken_ties_and_names_the_column(detector):
    table = with_anomalies(1000, 1)
    found, strange = detector.predict(table.drop(columns="state")), table["state"] == "faulty"
    assert list(found) == ["score", "prediction", "drivers"]
    assert detector.test["auroc"] == pytest.approx(roc_auc_score(strange, found["score"]), abs=2e-3)
    forest = (
        IsolationForest(n_estimators=30, random_state=0)
        .fit(with_anomalies(800, 0).iloc[:, :-1])
        .score_samples
    )
    assert detector.evaluate(table)["auroc"] > roc_auc_score(~strange, forest(table.iloc[:, :-1]))
    assert found["prediction"].mean() == pytest.approx(detector.test["flagged"], abs=2e-3)
    assert found["prediction"].mean() == pytest.approx(0.05, abs=0.02)
    assert found["drivers"][strange & (found["prediction"] == 1)].str.startswith("x3").mean() > 0.9
    assert ((found["drivers"] == "") == (found["prediction"] == 0)).all()


def test_labels_only_score_the_test(detector, tmp_path):
    table = with_anomalies(800, 0).drop(columns="state")
    blind = fednas.simulate(table, out=tmp_path, **QUICK | {"task": "detect", "test_fraction": 0})
    pd.testing.assert_frame_equal(blind.predict(table), detector.predict(table))
    assert "auroc" not in detector.summary["model"]["validation"]


def test_reports_draw_pca_beside_the_front_and_the_errors(rebuilt, detector):
    page = (rebuilt.path / "report.html").read_text()
    assert all(words in page for words in ("against code width", "Error by column", "PCA baseline"))
    page = (detector.path / "report.html").read_text()
    assert all(words in page for words in ("Test AUROC", "Rows by score", "ROC curve"))
    assert [one["code_width"] for one in detector.summary["pca"]] == [1, 2, 3, 4]


def test_the_code_is_as_wide_as_there_are_causes_and_pca_wins_on_a_flat_table(tmp_path):
    result = fednas.simulate(factors(300, 16), out=tmp_path, **QUICK | {"effort": 0.02})
    assert result.summary["model"]["description"] == "PCA, with a code of 3"


@pytest.mark.parametrize("task", ["reconstruct", "detect"])
def test_under_privacy_the_budget_holds_and_the_model_is_of_use(task, tmp_path):
    table = factors(12_000, 8, causes=2).assign(ward=lambda t: np.where(t["x0"] > 0, "a", "b"))
    options = QUICK | {"task": task, "epsilon": 3, "code_width": 2, "population": 2}
    result = fednas.simulate(table, out=tmp_path, **options)
    assert 2.5 < result.summary["privacy"]["epsilon"] <= 3 and "pca" in result.summary["baselines"]
    if task == "detect":
        assert 0.02 < result.predict(table)["prediction"].mean() < 0.09
    else:
        assert result.evaluate(table)["mse"] < 0.25


def test_images_without_labels_come_back_as_pixels_and_as_files(tmp_path):
    images, _ = strokes(90)
    (tmp_path / "scans").mkdir()
    for at, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / "scans" / f"{at:02}.png")
    options = QUICK | {"code_width": 4, "effort": 0.01, "test_fraction": 0}
    result = fednas.simulate(tmp_path / "scans", out=tmp_path / "run", **options)
    command = ["predict", result.path, tmp_path / "scans", "--out", tmp_path / "out.csv"]
    command = list(map(str, [*command, "--images", tmp_path / "clean"]))
    assert CliRunner().invoke(cli.load(), command).exit_code == 0
    given = pd.read_csv(tmp_path / "out.csv")
    assert list(given)[:6] == ["path", "code_0", "code_1", "code_2", "code_3", "pixel_0"]
    pixels = given.filter(like="pixel_").to_numpy().reshape(images.shape)
    assert np.square(pixels - images / 255).mean() < 0.8 * (images / 255).var(0).mean()
    np.testing.assert_allclose(
        Image.open(tmp_path / "clean" / "07.png"), 255 * pixels[7], atol=0.51
    )
    assert "exists" in str(CliRunner().invoke(cli.load(), command).exception)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"code_width": 9}, "more than the 8 values"),
        ({"target": "x9"}, "no column 'x9'"),
        ({"task": "detect", "metric": "auroc"}, "without labels"),
        ({"task": "detect", "target": "x0"}, "does not say which rows are anomalies"),
        ({"task": "regress", "target": "x0", "kind": "sparse"}, "--kind is for the task"),
        ({"task": None, "target": "x0", "false_alarm": 0.1}, "--false-alarm is for the task"),
        ({"kind": "contractive", "epsilon": 1}, "Choose another --kind"),
        ({"max_macs": 3}, "the smallest takes 16"),
    ],
)
def test_mistakes_are_named(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        fednas.simulate(factors(300, 8), out=tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()


def test_a_site_gives_labels_for_nothing_but_the_test():
    study = Study.of({"task": "detect", "classes": ["sound", "faulty"]})
    policy.admit(Request(round=0, parts=[Census(classes=0)]), study)
    with pytest.raises(ValueError, match="labels only score the test"):
        policy.admit(Request(round=0, parts=[Census(classes=2)]), study)
