"""The command, as people call it."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer

from fednas import cli
from tests.support import mixed_table

QUICK = ["--target", "y", "--effort", "0.05", "--population", "4"]


@pytest.fixture
def fednas(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["fednas", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed_table().to_csv("table.csv", index=False)
    return Path("table.csv")


@pytest.mark.parametrize("arguments", [[], ["--help"]])
def test_the_overview_gives_each_command_a_whole_line(fednas, arguments):
    _, overview, _ = fednas(*arguments)
    for name, command in typer.main.get_command(cli.load()).commands.items():
        assert overview.count(f"  {name:10}{command.help.splitlines()[0]}\n") == 1


def test_simulate_predict_and_evaluate(fednas, table):
    code, summary, progress = fednas("simulate", table, *QUICK, "--out", "run")
    assert code == 0 and "front of" in progress
    assert all(word in summary for word in ("Columns", "searched", "linear", "fixed"))

    assert fednas("predict", "run", table, "--out", "predictions.csv")[0] == 0
    predictions, truth = pd.read_csv("predictions.csv"), pd.read_csv(table)
    assert list(predictions) == ["prediction", "p_ill", "p_well"]
    scores = json.loads(fednas("evaluate", "run/model.onnx", table, "--json")[1])
    assert scores["accuracy"] == (predictions["prediction"] == truth["y"]).mean()

    before = Path("run/model.onnx").read_bytes()
    code, _, message = fednas("simulate", table, *QUICK, "--seed", "1", "--out", "run")
    assert code == 2 and "fednas resume run" in message
    assert Path("run/model.onnx").read_bytes() == before

    truth.drop(columns="a").to_csv("short.csv", index=False)
    code, _, message = fednas("predict", "run", "short.csv", "--out", "none.csv")
    assert code == 2 and "'a'" in message and not Path("none.csv").exists()


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["absent.csv", *QUICK], "absent.csv"),
        (["table.csv", "--target", "z"], "'z'"),
        (["alike.csv", *QUICK], "'y'"),
        (["table.csv", "empty.csv", *QUICK], "empty.csv"),
        (["table.csv", *QUICK, "--partition", "fair"], "dirichlet"),
        (["table.csv", *QUICK, "--strategy", "luck"], "nsga2"),
        (["table.csv", *QUICK, "--engine", "steam"], "ray"),
        (["table.csv", *QUICK, "--device", "cuda:99"], "--device"),
        (["table.csv", *QUICK, "--metric", "r2"], "does not fit"),
        (["table.csv", *QUICK, "--generations", "many"], "generations"),
        (["table.csv", *QUICK, "--study", "typo.toml"], "'epsilon'"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(fednas, table, arguments, words):
    mixed_table().assign(y="ill").to_csv("alike.csv", index=False)
    mixed_table()[:0].to_csv("empty.csv", index=False)
    Path("typo.toml").write_text("epsilom = 1", encoding="utf-16")
    code, output, message = fednas("simulate", *arguments, "--out", "run")
    assert (code, output) == (2, "") and words in message and message.count("Error:") == 1
    assert not Path("run").exists()


def test_ctrl_c_says_how_to_go_on(fednas, table, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("fednas.coordinator.fit.train_round", interrupt)
        code, _, message = fednas("simulate", table, *QUICK, "--out", "run")
    assert code == 130 and "fednas resume run" in message
    code, summary, _ = fednas("resume", "run")
    assert code == 0 and "searched" in summary


def test_plan_shows_the_cost_and_a_hopeless_budget(fednas, table):
    code, plan, _ = fednas("plan", table, "--target", "y", "--epsilon", "0.1")
    assert code == 0 and all(word in plan for word in ("Rounds", "Traffic", "Time", "too small"))
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("si", "simulate site"), ("simulate --eff", "--effort"), ("plan --engine r", "ray")],
)
def test_the_shell_completes_commands_flags_and_choices(fednas, monkeypatch, typed, offered):
    monkeypatch.setenv("_FEDNAS_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"fednas {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    monkeypatch.setattr(sys.modules["__main__"], "__package__", None)  # as under a script
    assert fednas()[1].split() == offered.split()
