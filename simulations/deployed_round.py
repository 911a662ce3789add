"""One deployed round, beside stock Flower with SecAgg+. Every process is on this machine.

    python simulations/deployed_round.py [--sites 4] [--values 100000]

Both sides use TLS, send the same float32 vector to each site, and sum one of that length securely.
No site trains, so this is the cost of transport and masking alone.
"""

import argparse
import contextlib
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fednas.deploy import certificates, hub, rehearsal, site_service
from fednas.deploy.children import child
from fednas.deploy.site_folder import SiteFolder, SiteSettings
from fednas.study import Study

TOOLS = Path(sys.executable).parent
SUPERLINK, SUPERNODE = "flwr.superlink.cli:flower_superlink", "flwr.supernode.cli:flower_supernode"


class IdleDesk:
    def __init__(self, folder, study):
        pass

    def answer(self, request):
        return np.frombuffer(request, np.float32) + 1

    def needs_everyone(self, request):
        return False

    def describe(self, request):
        return "add one"


def fednas_rounds(home, sites, values, rounds):
    settings = [SiteSettings(name=f"site-{number}", data="unused") for number in range(sites)]
    study, hosting, folders = rehearsal.ceremony(home, Study(task="regress"), settings)
    seconds = []

    def main(channel):
        weights = np.zeros(values, np.float32)
        for _ in range(rounds + 1):
            start = time.perf_counter()
            weights = (channel.sum(weights.tobytes(), values).values / sites).astype(np.float32)
            seconds.append(time.perf_counter() - start)
        assert np.all(weights == rounds + 1)

    with contextlib.ExitStack() as stack:
        door = stack.enter_context(hub.open_door(study, hosting))
        for folder in folders:
            site = stack.enter_context(
                subprocess.Popen([sys.executable, __file__, "--serve", folder.path])
            )
            stack.callback(site.terminate)
        hub.host(study, hosting, door, home, main)
    return seconds[1:]  # the first also derives the sites' shared secrets


def stock_rounds(home, sites, values, rounds):
    certificate, key, out = home / "link.crt", home / "link.key", home / "rounds.json"
    certificates.issue(hub.LOOPBACK, certificate, key)
    port, log = hub.free_port(), home / "flower.log"
    address = f"{hub.LOOPBACK}:{port}"
    (home / "config.toml").write_text(
        f"[superlink.peer]\naddress = '{address}'\nroot-certificates = '{certificate}'\n"
    )
    environment = {"FLWR_HOME": str(home), "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    tls = [
        f"--ssl-certfile={certificate}",
        f"--ssl-ca-certfile={certificate}",
        f"--ssl-keyfile={key}",
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(child(SUPERLINK, f"--port={port}", *tls, log=log, **environment))
        for _ in range(sites):
            flags = [f"--superlink={address}", f"--root-certificates={certificate}"]
            flags.append(f"--port={hub.free_port()}")
            stack.enter_context(child(SUPERNODE, *flags, log=log, **environment))
        options = f"sites={sites} values={values} rounds={rounds} out='{out}'"
        app = Path(__file__).with_name("secaggplus")
        start = [TOOLS / "flwr", "run", app, "peer", "--run-config", options]
        deadline = time.monotonic() + 120 * (rounds + 1)
        started = False
        while not out.exists():
            if time.monotonic() > deadline:
                sys.exit(f"Stock Flower did not finish:\n{log.read_text()[-3000:]}")
            if not started:  # it fails until the SuperLink is up
                done = subprocess.run(start, env=os.environ | environment, capture_output=True)
                started = done.returncode == 0
            time.sleep(1)
    result = json.loads(out.read_text())
    assert np.allclose(result["means"], range(rounds + 1), atol=0.01), result
    return result["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, default=4)
    parser.add_argument("--values", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--stock-rounds", type=int, default=3)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        logging.disable()
        site_service.serve(SiteFolder(options.serve), IdleDesk)
        return
    medians = []
    for measure, rounds in [(fednas_rounds, options.rounds), (stock_rounds, options.stock_rounds)]:
        with tempfile.TemporaryDirectory() as home:
            seconds = measure(Path(home), options.sites, options.values, rounds)
        medians.append(statistics.median(seconds))
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(
            f"{measure.__name__:14} median {medians[-1]:.2f} s ({spread}, {rounds} rounds)",
            flush=True,
        )
    print(f"A fednas round is {medians[1] / medians[0]:.0f}x shorter")


if __name__ == "__main__":
    main()
