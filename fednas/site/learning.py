"""A stack's answers to the requests of one round that involve networks."""

import functools
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fednas.features.table import Features
from fednas.networks.autoencoding import Output
from fednas.networks.layer import Pass, on_device
from fednas.networks.network import Network
from fednas.requests.compression import Distil, Mimic, distilled
from fednas.requests.learning import Learn, Score, Train
from fednas.requests.part import Split
from fednas.site import kernel
from fednas.site.compression import Teachers
from fednas.site.room import Tiling
from fednas.site.sampling import Batches
from fednas.site.store import Reader, RowStore
from fednas.tasks import Classify, Rebuilding
from fednas.tasks.tally import Tally


class Learning:
    """All networks of a round see the same batches, which makes their comparison fairer.

    Private parts share nothing: each is charged as a sample of its own.
    """

    def __init__(self, store: RowStore, features: Features | None, seed: Sequence[int]) -> None:
        self._store, self._features, self._seed = store, features, seed
        self._batches: dict[tuple[tuple[Split, ...], int, int], Batches] = {}
        self._teachers = Teachers(store, features)

    def train(self, part: Train) -> Tensor:
        store = self._store
        if part.noise:
            losses = self._losses(part, store.reader(self._features))
            samples, secret = store.sampler.draw_secretly(part.splits), secrets.randbits(63)
            compute = functools.partial(kernel.train_privately, part, losses, samples, seed=secret)
            return store.room.fit(compute, part.network, private=True)
        key = (part.splits, part.local.batch, part.local.steps)
        if key not in self._batches:
            self._batches[key] = store.sampler.draw(*key, self._seed)
        batches = self._batches[key]
        part, read = store.shortcut(part, self._features, batches.rows.numel())
        losses, running = self._losses(part, read), part.network
        if isinstance(part, Distil):
            running = Network(layers=(running, part.teacher))
        compute = functools.partial(kernel.train, part, losses, batches)
        return store.room.fit(compute, running)

    def score(self, part: Score) -> Tensor:
        if isinstance(part, Mimic):
            both = Network(layers=(part.network, part.teacher))
            return self._store.room.fit(functools.partial(self._teachers.mimicry, part), both)
        return self._store.room.fit(functools.partial(self._score, part), part.network)

    @torch.inference_mode()
    def _score(self, part: Score, tiling: Tiling) -> Tensor:
        store = self._store
        read, targets = store.reader(self._features), store.targets(part.task)
        choose = store.sampler.sample if part.noise else store.sampler.members
        total = torch.zeros(len(store.sites) + 1, part.size(), dtype=torch.float64)
        for weights, split in zip(part.weights, part.splits, strict=True):
            run = Pass(part.network.tensors(on_device(weights[None], store.device)))
            chosen = store.sampler.end_to_end(choose(split))
            # A spare row, counted for no site, makes a faulty network fail whatever was drawn.
            chosen.append(np.zeros(1, np.int64))
            everyone = on_device(np.concatenate(chosen), store.device)
            owners = torch.from_numpy(np.repeat(np.arange(len(chosen)), list(map(len, chosen))))
            # Nothing is kept for a backward pass, and smaller pieces stay in the cache.
            size = max(1, tiling.rows // 4)
            for rows, own in zip(everyone.split(size), owners.split(size), strict=True):
                outputs = _examined(part, read(rows[None]), run)[0].float().cpu()
                total += part.statistics(outputs, targets[rows].cpu(), Tally(own, len(chosen)))
        return total[:-1]

    def _losses(self, part: Train, read: Reader) -> kernel.RowLosses:
        wanted, shift = self._store.wanted(part.task), self._prior_shift(part)
        criterion: Callable[[Tensor, Tensor], Tensor] = part.task.losses
        for layer in part.network.leaves():
            if isinstance(layer, Output) and isinstance(part.task, Rebuilding):
                criterion = functools.partial(part.task.losses, output=layer)

        teach = self._teachers.lessons(part) if isinstance(part, Distil) else None

        def losses(rows: Tensor, members: slice, run: Pass) -> Tensor:
            inputs, taught = read(rows), teach(rows, run) if teach else None
            outputs = _outputs(part, inputs, run)
            shifted = outputs if shift is None else outputs + shift[members]
            own = criterion(shifted, wanted(rows, inputs))
            return (
                own if taught is None else distilled(own, outputs, taught, part.task)
            ) + run.penalty

        return losses

    def _prior_shift(self, part: Train) -> Tensor | None:
        """[stack, 1, classes]: the log of each site's class shares over the federation's."""
        if not (part.local.correct_drift and isinstance(part.task, Classify)):
            return None
        priors, members = part.task.variance(), self._store.sampler.members
        counts = np.array(
            [
                priors + np.bincount(site.targets[members(split)[at]], None, len(priors))
                for at, site in enumerate(self._store.sites)
                for split in part.splits
            ]
        )
        shift = np.log(counts / counts.sum(axis=1, keepdims=True) / priors)
        return on_device(shift[:, None].astype(np.float32), self._store.device)


def _examined(part: Score, inputs: Tensor, run: Pass) -> Tensor:
    """What the task's statistics are taken of."""
    if isinstance(part.task, Rebuilding):
        return part.task.examine(lambda rows: _outputs(part, rows, run), inputs)
    return _outputs(part, inputs, run)


def _outputs(part: Learn[Any], inputs: Tensor, run: Pass) -> Tensor:
    outputs = part.network.forward(inputs, run)
    # With too few outputs, only rows of the last class would cause an error.
    if outputs.shape != (*inputs.shape[:2], part.task.outputs):
        raise ValueError("Request refused: the network's outputs do not suit the task.")
    return outputs
