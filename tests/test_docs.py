"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import click
import pandas as pd
import pytest
import typer

from fednas import cli
from fednas.study import Study
from tests.support import mixed_table

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def fednas():
    return typer.main.get_command(cli.load())


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [code for kind, code in found if kind in language]


def commands(page):
    """The arguments of each example. A synopsis, with RUN for a run, is none."""
    lines = "".join(blocks(page, ("sh", ""))).replace("\\\n", "").splitlines()
    examples = (shlex.split(line, comments=True) for line in lines if line.startswith("fednas "))
    return [words[1:] for words in examples if "RUN" not in words]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(ROOT / "docs/simulating.md", ["python"])
    exec(example, {})
    assert "'accuracy'" in capsys.readouterr().out


def test_the_first_commands_run(fednas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["north", "south", "east", "all", "new", "labelled"]):
        table = mixed_table(200, seed).rename(columns={"y": "disease"})
        table.to_csv(f"{name}.csv", index=False)
    first = commands(ROOT / "docs/simulating.md")
    assert all(words in first for words in commands(ROOT / "README.md"))
    for words in (words for words in first if "ray" not in words):
        quick = ["--effort=0.01", "--no-compress"] if words[0] == "simulate" else []
        assert not fednas([*words, *quick], standalone_mode=False)
    assert len(pd.read_csv("predictions.csv")) == 200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_exists_and_takes_its_options(fednas, page):
    for words in commands(page):
        command = fednas
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        given = command.make_context("example", words).params
        flags = {one.name for one in command.params if one.rich_help_panel}
        Study().replace(**{name: given[name] for name in flags if given[name] is not None})


def test_the_reference_follows_the_definitions():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run: make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
