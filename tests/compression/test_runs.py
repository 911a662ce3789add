"""Whole runs whose winner is far larger than it need be."""

import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import fednas
from fednas import cli
from fednas.coordinator import fit, pipeline
from fednas.coordinator.compression import account, stages
from fednas.coordinator.compression.tolerance import Tolerance
from fednas.coordinator.entrant import Entrant
from fednas.coordinator.progress import Deadline
from fednas.errors import UsageError
from fednas.site import policy
from tests.pictures import strokes
from tests.support import QUICK

OPTIONS = QUICK | {"generations": 1, "without": "formulas,links", "secure_aggregation": False}
TOLERANCE = 3  # points, as students have only a dozen rounds here
CUTS = ["compress-3", "compress-9", "recover-4"]


def table(rows, seed):
    """Four of the columns matter."""
    values = np.random.default_rng(seed).normal(size=(rows, 24))
    return pd.DataFrame(values).add_prefix("x").assign(y=values[:, :4].sum(1) > 0)


def only_the_fixed_network(searched, screened, space, plan, *_):
    return 2, [Entrant(genome=space.baselines()["fixed"], recipe=plan.recipe)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A run, copies of it from the middle of compression, and what sites were asked."""
    home = tmp_path_factory.mktemp("compression")
    table(900, 0).to_csv(home / "train.csv", index=False)
    table(300, 1).to_csv(home / "test.csv", index=False)
    seen, admit = {}, policy.admit

    def copy(event):
        count = seen[event["stage"]] = seen.get(event["stage"], 0) + 1
        if f"{event['stage']}-{count}" in CUTS:
            shutil.copytree(home / "run", home / f"{event['stage']}-{count}")

    def note(request, study):
        with (home / "asked.txt").open("a") as asked:
            print(request.describe(), file=asked)
        admit(request, study)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "first_heat", only_the_fixed_network)
        patch.setattr(fit, "later_heat", lambda *_: [])
        patch.setattr(pipeline, "_MOST_AT_RISK", 0)
        patch.setattr(policy, "admit", note)
        data = {"test": home / "test.csv", "out": home / "run", "on_round": copy}
        fednas.simulate(home / "train.csv", tolerance=TOLERANCE, **data, **OPTIONS)
    return home


def test_the_file_is_much_smaller_and_has_the_score_that_is_reported(home):
    run = fednas.load(home / "run")
    first, _, last = run.summary["compression"]["stages"]
    assert last["bytes"] == (run.path / "model.onnx").stat().st_size < first["bytes"] / 6
    assert last["macs"] == run.summary["model"]["macs"] < first["macs"] / 2
    assert last["validation"]["accuracy"] >= first["validation"]["accuracy"] - TOLERANCE / 100
    assert run.test["accuracy"] > first["test"]["accuracy"] - 0.05 > 0.85
    measured = run.evaluate(pd.read_csv(home / "test.csv")[[*run.features, "y"]])
    for metric in "accuracy", "log_loss":
        assert measured[metric] == pytest.approx(run.test[metric], abs=1e-5)
    assert last["latency_seconds"] > 0
    assert run.summary["compression"]["verdict"] in (run.path / "report.html").read_text()


def test_no_student_trains_on_the_rows_that_judge_it_and_test_rows_come_last(home):
    asked = (home / "asked.txt").read_text().splitlines()
    trial = next(line for line in asked if "distil" in line)
    assert re.findall(r"folds (\[.*?\])", trial) == ["[1, 2, 3, 4]", "[0, 2, 3, 4]"]
    tested = next(at for at, line in enumerate(asked) if "score of test rows" in line)
    assert asked[tested + 1 : tested + 3] == ["1 x score of test rows", "1 x deliver"]
    assert not any("distil" in line for line in asked[tested:])


@pytest.mark.parametrize("cut", CUTS)
def test_a_resumed_run_ends_with_the_same_file(home, cut):
    fednas.resume(home / cut)
    assert (home / cut / "model.onnx").read_bytes() == (home / "run" / "model.onnx").read_bytes()


def test_other_limits_make_a_new_run_and_one_out_of_reach_names_one_within(
    home, monkeypatch, capsys
):
    def command(limit):
        monkeypatch.setattr(sys, "argv", ["fednas", "compress", str(home / "run"), *limit])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    before, new = (home / "run" / "result.json").read_bytes(), home / "run-compressed"
    code, _, message = command(["--max-bytes", "100"])
    assert code == 2 and not new.exists()
    least = re.search(r"the least is (\d+) bytes", message)[1]
    code, summary, _ = command(["--max-bytes", least])
    assert code == 0 and "NOT within 3 points" in summary
    assert (new / "model.onnx").stat().st_size <= int(least)
    assert (home / "run" / "result.json").read_bytes() == before


def test_with_nothing_good_enough_the_original_stays(home, monkeypatch):
    monkeypatch.setattr(Tolerance, "admits", lambda *_: False)
    kept = fednas.compress(home / "run", out=home / "kept")
    assert kept.summary["compression"]["verdict"].startswith("Not compressed: no smaller model")
    assert (kept.path / "model.onnx").read_bytes() == fednas.load(home / "run").to_onnx(0)


def test_a_limit_holds_with_no_time_to_try_anything(home, monkeypatch):
    monkeypatch.setattr(stages, "_SECONDS_NEEDED", float("inf"))
    monkeypatch.setattr(Deadline, "left", lambda _: 1.0)
    hurried = fednas.compress(home / "run", out=home / "hurried", max_bytes=12_000)
    assert hurried.summary["model"]["bytes"] <= 12_000
    assert "not checked" in hurried.summary["compression"]["verdict"]


@pytest.mark.parametrize("mode", [{"compress": False}, {"epsilon": 8}])
def test_the_search_itself_heeds_a_limit_that_no_training_could_meet(tmp_path, mode):
    def run(limit):
        options = OPTIONS | mode | {"effort": 0.01, "max_bytes": limit}
        return fednas.simulate(table(900, 0), out=tmp_path / "run", **options)

    with pytest.raises(UsageError, match="No model fits --max-bytes 100") as refusal:
        run(100)
    limit = int(re.search(r"takes (\d+) bytes", str(refusal.value))[1]) + 500
    assert run(limit).summary["model"]["bytes"] <= limit


def test_a_private_run_only_rounds_and_cannot_be_compressed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(account, "_FEWEST_PARAMETERS", 0)
    options = OPTIONS | {"effort": 0.01, "epsilon": 8}
    run = fednas.simulate(table(900, 0), out=tmp_path / "run", **options)
    assert not {"compress", "recover"} & {stage["name"] for stage in run.summary["stages"]}
    assert [stage["test"] for stage in run.summary["compression"]["stages"]] == [None, run.test]
    assert run.summary["model"]["description"].endswith("compressed to 8 bits")
    assert run.summary["privacy"]["epsilon"] <= 8
    with pytest.raises(UsageError, match="spent its privacy budget"):
        fednas.compress(run.path)


def test_a_convolutional_network_shrinks_and_its_file_is_what_was_tested(tmp_path):
    options = {"sites": 2, "effort": 0.02, "population": 2, "secure_aggregation": False}
    test = strokes(90, seed=1)
    run = fednas.simulate(strokes(240), test=test, out=tmp_path / "run", tolerance=20, **options)
    first, *_, last = run.summary["compression"]["stages"]
    assert last["bytes"] < first["bytes"] / 3 and last["macs"] < first["macs"]
    assert run.evaluate(test)["log_loss"] == pytest.approx(run.test["log_loss"], abs=1e-4)
