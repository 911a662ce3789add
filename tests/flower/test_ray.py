"""The same two apps on Flower's Ray workers, in a cluster of two nodes on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fednas
from fednas.deploy.hub import free_port
from fednas.errors import FednasError, UsageError
from fednas.flower.engines import federate
from fednas.flower.placement import place
from fednas.flower.ray_session import ray_session
from fednas.rows import SiteRows
from fednas.study import Study

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps every node on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "GPU": 1}',
    "RAY_worker_niceness": "0",  # or the other tests would starve its workers
}
# Cluster is Ray's own way to put nodes on one machine. Its head would call outside addresses, so
# it gets the one that ray_session starts.
CLUSTER = """
from fednas.flower.ray_session import ray_session
with ray_session():
    import ray.cluster_utils
    cluster = ray.cluster_utils.Cluster()
    cluster.head_node = ray._private.worker._global_node
    node = cluster.add_node(wait=False)
    while len(ray.nodes()) < 2:
        pass
    print(cluster.address, flush=True)
    open(0).read()
    cluster.remove_node(node)
"""
NOTHING = np.zeros(0, np.int8)


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        for name, value in SETTINGS.items():
            patch.setenv(name, value)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


def test_a_private_search_runs_on_the_cluster(address, tmp_path):
    x = np.random.default_rng(0).normal(size=(900, 3))
    table = pd.DataFrame(x, columns=list("abc")).assign(y=np.where(x[:, 0] > 0, "up", "down"))
    options = {"target": "y", "sites": 3, "effort": 0.01, "epsilon": 50}
    result = fednas.simulate(table, out=tmp_path, engine="ray", ray_address=address, **options)
    assert result.test["accuracy"] > 0.75 and result.summary["privacy"]["epsilon"] <= 50


def test_workers_load_once_on_both_nodes_and_one_may_be_killed(address, tmp_path, monkeypatch):
    loads, died = tmp_path / "loads", tmp_path / "died"

    class Host:  # local, so that Ray sends its code to the workers
        def __init__(self, study, sites):
            import ray

            self.names, here = [site.name for site in sites], ray.get_runtime_context()
            with Path(loads).open("a") as file:
                share = here.get_assigned_resources()["GPU"]
                print("".join(self.names), here.get_node_id(), share, file=file)

        def answer(self, request, site):
            if request == b"die" and self.names[site] == "2" and not Path(died).exists():
                Path(died).touch()
                os._exit(1)
            return np.array([float(self.names[site]) / len(request)])

    def main(channel):
        totals = [channel.sum(request, 1).values[0] for request in (b"a", b"ab", b"die")]
        assert totals == pytest.approx([7, 7 / 2, 7 / 3])
        channel.sum(b"", 1)

    monkeypatch.setenv("RAY_ADDRESS", address)
    sites = [SiteRows(name, NOTHING, NOTHING, NOTHING) for name in "124"]
    with pytest.raises(FednasError, match="ZeroDivisionError"):
        federate(Study(engine="ray", site_gpus=0.25), sites, Host, main)
    held, nodes, shares = zip(*map(str.split, loads.read_text().splitlines()), strict=True)
    assert sorted(held) == ["14", "2", "2"] and len(set(nodes)) == 2 and set(shares) == {"0.25"}


def test_an_address_where_no_cluster_is_fails_at_once(address):
    with pytest.raises(UsageError, match="Cannot join"), ray_session(f"127.0.0.1:{free_port()}"):
        pass


CPU, GPU = {"CPU": 16.0}, {"CPU": 8.0, "GPU": 2.0}


@pytest.mark.parametrize(
    ("machines", "sites", "options", "expected"),
    [
        ([CPU, {}], 100, {}, (16, 1, 0)),
        ([CPU, CPU], 3, {}, (3, 8, 0)),
        ([CPU, GPU], 100, {}, (8, 1, 0.25)),  # the others would wait for a GPU for ever
        ([CPU, GPU], 100, {"device": "cpu"}, (24, 1, 0)),
        ([GPU], 5, {}, (5, 1, 0.333)),
        ([GPU], 100, {"site_gpus": 0.4}, (4, 2, 0.4)),
    ],
)
def test_every_worker_fits_on_some_machine(machines, sites, options, expected):
    assert place(machines, sites, Study(engine="ray", **options)) == expected


def test_a_share_of_gpus_needs_gpus_and_ray():
    with pytest.raises(UsageError, match="Ray offers it none"):
        place([CPU], 3, Study(engine="ray", site_gpus=0.5))
    with pytest.raises(UsageError, match="Add --engine ray"):
        Study.of({"site_gpus": 0.5})
