"""The wheel holds all that it needs, and runs outside the checkout."""

import ast
import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import fednas


def files(package):
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths}


def test_it_holds_the_whole_package_and_nothing_else(wheel):
    assert files(wheel / "fednas") == files(Path(fednas.__file__).parent) > {Path("py.typed")}
    assert all(path.name.startswith("fednas") for path in wheel.iterdir())


def test_it_requires_what_it_imports(wheel):
    (own,) = importlib.metadata.distributions(path=[str(wheel)])
    required = {
        canonicalize_name(one.name) for one in map(Requirement, own.requires) if not one.marker
    }
    imported = set()
    for path in wheel.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    providers = importlib.metadata.packages_distributions()
    for module in imported - sys.stdlib_module_names - {"fednas", "ray"}:
        assert required.intersection(map(canonicalize_name, providers[module])), module


def test_it_runs_the_demo_and_predicts_without_torch(wheel, tmp_path, monkeypatch):
    def run(*arguments):
        """The modules that the command imports."""
        command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("fednas")]
        done = subprocess.run([*command, *arguments], check=True, capture_output=True, text=True)
        return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(wheel))
    where = subprocess.check_output([sys.executable, "-c", "import fednas; print(fednas.__file__)"])
    assert Path(where.decode().strip()).is_relative_to(wheel)
    assert "torch" in run("demo")
    assert json.loads(Path("runs/demo/result.json").read_text())["test"]["accuracy"] > 0.9
    assert not run("predict", "runs/demo", "runs/demo.csv") & {"torch", "flwr", "pymoo"}
    assert not run("--help") & {"torch", "flwr", "pymoo", "pandas", "rich.console"}
