"""Training rows a second, beside a plain PyTorch loop over sites that encrypts nothing.

    python simulations/training_rate.py [--turns 9]

Both train the same network on the same number of rows, with Adam at the coordinator on the sites'
mean update. fednas goes through its real path: Flower messages, masks and all. The rivals take
short turns, so that a busy machine slows them alike, and each figure is the median over those. The
peak is the rate of one large float32 matrix product; training counts three times a forward pass,
less the first layer's gradient of its inputs.
"""

import argparse
import copy
import time
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from fednas.cli import tune_process
from fednas.coordinator.federation import Federation
from fednas.coordinator.optimiser import Adam, Recipe
from fednas.flower.engines import federate
from fednas.networks.convolution import Conv, Flatten
from fednas.networks.dense import Activation, Dense
from fednas.networks.network import Network
from fednas.networks.pixels import Pixels
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.rows import SiteRows
from fednas.site.stack import Stack
from fednas.study import Study
from fednas.tasks import Classify

ROWS, RATE, IMAGE = 1000, 0.1, (3, 32, 32)
TURN = 0.3  # seconds


class Case(NamedTuple):
    sites: int
    shape: tuple[int, ...]  # of a row
    steps: int
    batch: int = 32
    folds: int = 1  # networks that train side by side


CASES = [
    *(Case(sites, (20,), steps) for sites in (10, 100) for steps in (1, 4, 32)),
    Case(10, (20,), 1, 200, folds=5),  # as in a default run
    Case(10, (1000,), 1, 256),
    Case(10, (1000,), 8),
    Case(10, IMAGE, 1),
    Case(10, IMAGE, 4),
]


def networks(shape):
    """The same network for fednas and for PyTorch: 64-32 dense, or three convolutions."""
    ours, theirs, width = [], [], shape[0]
    for at, outputs in enumerate((32, 64, 128) if shape == IMAGE else (64, 32)):
        sizes = {"name": f"layer{at}", "inputs": width, "outputs": outputs}
        if shape == IMAGE:
            ours.append(Conv(size=(32 >> at,) * 2, stride=2, **sizes))
            theirs.append(nn.Conv2d(width, outputs, 3, stride=2, padding=1))
        else:
            ours.append(Dense(**sizes))
            theirs.append(nn.Linear(width, outputs))
        ours.append(Activation(function="relu"))
        theirs.append(nn.ReLU())
        width = outputs
    if shape == IMAGE:
        ours, width = [Pixels(centre=128, scale=64), *ours, Flatten()], width * 16
    return (
        Network(layers=(*ours, Dense(name="head", inputs=width, outputs=2))),
        nn.Sequential(*theirs, *[nn.Flatten()] * (shape == IMAGE), nn.Linear(width, 2)),
    )


def rounds_a_second(one_round):
    one_round()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN:
        one_round()
        count += 1
    return count / elapsed


def plain(sites, case):
    is_image = case.shape == IMAGE
    form = torch.channels_last if is_image else torch.contiguous_format
    shared = networks(case.shape)[1].to(memory_format=form)
    local = copy.deepcopy(shared)
    server, sgd = torch.optim.Adam(shared.parameters()), torch.optim.SGD(local.parameters(), RATE)
    tables = [(site.inputs / np.float32(64) - 2 if is_image else site.inputs) for site in sites]
    tensors = [
        (torch.tensor(table).contiguous(memory_format=form), torch.tensor(site.targets))
        for table, site in zip(tables, sites, strict=True)
    ]

    def one_round():
        for weights in shared.parameters():
            weights.grad = torch.zeros_like(weights)
        for inputs, targets in tensors:
            local.load_state_dict(shared.state_dict())
            for rows in torch.randint(ROWS, (case.steps, case.batch)):
                sgd.zero_grad()
                nn.functional.cross_entropy(local(inputs[rows]), targets[rows]).backward()
                sgd.step()
            for before, after in zip(shared.parameters(), local.parameters(), strict=True):
                before.grad += (before.data - after.data) / len(tensors)
        server.step()

    return lambda: [one_round() for _ in range(case.folds)]


def stacked(sites, case, *, masked):
    network, channels = networks(case.shape)[0], []
    adam = Adam.start(np.tile(network.start(np.random.default_rng(0)), (case.folds, 1)))
    # The local engine has nothing to shut down, so its channel outlives the call.
    federate(Study(device="cpu", secure_aggregation=masked), sites, Stack, channels.append)
    federation = Federation(*channels)

    def one_round():
        part = Train(
            network=network,
            weights=adam.weights,
            splits=(Split(),) * case.folds,
            task=Classify(priors=(0.5, 0.5)),
            local=LocalTraining(batch=case.batch, steps=case.steps, rate=RATE),
            rows=ROWS * len(sites),
        )
        adam.step(federation.sum([part])[0], network, Recipe())

    return one_round


def made_up(case, rng):
    size = (case.sites, ROWS, *case.shape)
    is_image = case.shape == IMAGE
    tables = rng.integers(0, 256, size, np.uint8) if is_image else rng.standard_normal(size, "f4")
    return [
        SiteRows(f"site{at}", table, rng.integers(0, 2, ROWS), np.zeros(ROWS, np.int8))
        for at, table in enumerate(tables)
    ]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--turns", type=int, default=9)
    turns, rng = range(parser.parse_args().turns), np.random.default_rng(0)
    tune_process()
    square = torch.randn(2048, 2048)
    peak = 2048**3 * max(rounds_a_second(lambda: square @ square) for _ in turns)
    print(f"The peak is {peak / 1e9:.0f} billion multiply-accumulates a second.")
    print("| Sites | Row | Steps x batch | Folds | Rows a second | Times | Of peak | Masks add |")
    for case in CASES:
        sites, network = made_up(case, rng), networks(case.shape)[0]
        rivals = [plain(sites, case), *(stacked(sites, case, masked=on) for on in (True, False))]
        peer, ours, clear = np.transpose([list(map(rounds_a_second, rivals)) for _ in turns])
        rows = np.median(ours) * case.sites * case.steps * case.batch * case.folds
        macs = 3 * network.macs() - next(filter(None, (one.macs() for one in network.layers)))
        print(
            f"| {case.sites} | {' x '.join(map(str, case.shape))} | {case.steps} x {case.batch} "
            f"| {case.folds} | {rows:,.0f} | {np.median(ours / peer):.2f} "
            f"| {rows * macs / peak:.0%} | {np.median(clear / ours) - 1:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
