"""Whole runs with real processes, started from the files in server/ and clients/."""

import configparser
import contextlib
import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SMALL = "--effort 0.01 --without formulas --no-compress"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def start(tmp_path):
    """Start a command. Whatever it starts in turn inherits a mark, by which `family` finds it."""
    started = []

    def run(arguments, log):
        environment = os.environ | {"FEDNAS_TEST": str(tmp_path), "OMP_NUM_THREADS": "1"}
        with Path(log).open("ab") as output:
            command = [Path(sys.executable).with_name("fednas"), *arguments]
            started.append(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def family(word=""):
    """The ids of this test's live processes whose command line holds `word`."""
    mark, found = f"FEDNAS_TEST={Path.cwd()}".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ours = mark in (process / "environ").read_bytes().split(b"\0")
            if ours and word.encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def listening(pid):
    """The local addresses, in /proc's notation, on which a process listens."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            sockets.add(str(descriptor.readlink()))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {
        row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    }


def service(unit, **paths):
    """The arguments in a systemd unit's command, with its paths moved here."""
    settings = configparser.ConfigParser()
    settings.read(ROOT / unit)
    names = [
        word.removeprefix("/var/lib/fednas/")
        for word in shlex.split(settings["Service"]["ExecStart"])
    ]
    return [paths.get(name, name) if at > 2 else name for at, name in enumerate(names)][1:]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        logs = (f"{log}: {log.read_text()[-2000:]}" for log in Path().glob("*.log"))
        assert time.monotonic() < deadline, "\n".join(logs)
        time.sleep(0.05)


def answers(site):
    return Path(site, "audit.jsonl").read_text().count('"answered"')


def goes_on(site="a", rounds=3):
    goal = answers(site) + rounds
    wait_for(lambda: answers(site) >= goal)


def test_a_run_outlives_a_killed_site_superlink_and_coordinator_and_a_withdrawal(
    enrol, hospitals, fednas, start
):
    fingerprint = enrol("abcd", SMALL)
    # Site b reads a database with the example settings, and measures cholesterol in other units.
    shutil.copy(ROOT / "clients/sqlite_loader.py", "b")
    settings = (ROOT / "clients/site.toml").read_text().replace("st-marys", "b")
    Path("b/site.toml").write_text(settings.replace("/var/lib/registry", str(Path.cwd())))
    with contextlib.closing(sqlite3.connect("patients.db")) as database:
        rows = hospitals["b"].assign(cholesterol=lambda rows: rows.cholesterol / 38.7, consented=1)
        rows.to_sql("patients", database, index=False)
    for name in "abcd":
        fednas(f"site approve {name} study.toml --fingerprint {fingerprint}")

    def start_site(name):
        return start(service("clients/fednas-site.service", site=name), f"{name}.log")

    sites = {name: start_site(name) for name in "abcd"}
    server = start(service("server/fednas-server.service"), "server.log")
    goes_on(rounds=6)
    assert "a: connected" in fednas("server status run").out
    assert not listening(sites["a"].pid)
    (link,) = family("run_superlink")
    assert listening(link) == {"0100007F"}

    sites["c"].kill()
    sites["c"].wait()
    sites["c"] = start_site("c")
    goes_on("c")

    os.kill(link, signal.SIGKILL)
    wait_for(lambda: "Starting it again" in Path("server.log").read_text())
    goes_on()

    server.kill()
    wait_for(lambda: not family("run_superlink"))
    server = start(["resume", "run"], "server.log")
    goes_on()

    fednas("site withdraw d")
    assert sites.pop("d").wait(60) == 0
    fednas("server cancel run")
    assert server.wait(60) == 130
    assert "Stopped" in fednas("server status run").out
    fingerprint = fednas("study remove study.toml d").out
    for name in "abc":
        fednas(f"site approve {name} study.toml --fingerprint {fingerprint}")
    server = start(service("server/fednas-server.service"), "server.log")
    wait_for(lambda: server.poll() is not None, 600)
    assert server.returncode == 0, Path("server.log").read_text()

    result = json.loads(Path("run/result.json").read_text())
    events = [json.loads(line) for line in Path("run/events.jsonl").read_text().splitlines()]
    assert result["test"]["accuracy"] > 0.8
    assert [event["round"] for event in events] == list(range(1, result["rounds"] + 1))
    assert (events[0]["sites"], events[-1]["sites"]) == (4, 3)
    for name, site in sites.items():
        results = Path(name, "results/study")
        same = (results / "model.onnx").read_bytes() == Path("run/model.onnx").read_bytes()
        assert same == (name != "b")  # b's copy also remembers how b writes a missing value
        assert 20 <= json.loads((results / "score.json").read_text())["test_rows"] <= 28
        site.terminate()
        assert site.wait(60) == 0
        log = Path(f"{name}.log").read_text()
        assert ("'cholesterol' lies" in log) == (name == "b") and "Traceback" not in log
    fednas("predict a/results/study d.csv --out predictions.csv")
    assert (pd.read_csv("predictions.csv").prediction == hospitals["d"].ill).mean() > 0.8
    assert not family()


def test_the_wheel_rehearses_as_it_simulates_and_leaves_no_process(
    hospitals, fednas, start, wheel, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(wheel))
    options = f"a.csv b.csv c.csv --target ill {SMALL}"
    rehearsal = start(f"rehearse {options} --out rehearsed --keep kept".split(), "rehearsal.log")
    wait_for(lambda: len(family("site\0start")) == 3 and family("run_superlink"))
    fednas(f"simulate {options} --out simulated")
    assert rehearsal.wait(600) == 0, Path("rehearsal.log").read_text()
    assert not family()
    real, simulated = (
        json.loads(Path(run, "result.json").read_text()) for run in ("rehearsed", "simulated")
    )
    assert real["test"]["accuracy"] == pytest.approx(simulated["test"]["accuracy"], abs=0.1)
    assert answers("kept/sites/a") >= real["rounds"]


def test_a_rehearsal_needs_three_sites(hospitals, fednas):
    assert "takes 3 to" in fednas("rehearse a.csv b.csv --target ill --out run", 2).err
    assert not Path("run").exists()
