"""A stack's answers to the requests of the compression stage."""

from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from fednas.features.table import Features
from fednas.networks.layer import Pass, Tape, on_device
from fednas.networks.network import Network
from fednas.records import Array
from fednas.requests.compression import WIDEST_IN_PAIRS, Distil, Mimic, Survey, apart, mixers
from fednas.site.room import Tiling
from fednas.site.store import RowStore

_FARTHEST = 1e3  # for one row, so that no sum leaves fixed point's range


@torch.inference_mode()
def survey(part: Survey, store: RowStore, features: Features | None, tiling: Tiling) -> Tensor:
    read, layers = store.reader(features), mixers(part.network)
    weights = part.network.tensors(on_device(part.weights[:1], store.device))
    answers = torch.zeros(len(store.sites), part.size(), device=store.device)
    members = store.sampler.end_to_end(store.sampler.members(part.splits[0]))
    for answer, own in zip(answers, members, strict=True):
        for first in range(0, len(own), tiling.rows):
            rows = on_device(own[first : first + tiling.rows], store.device)
            tape: Tape = []
            part.network.forward(read(rows[None]), Pass(weights, tape=tape))
            given = {next(iter(layer.shapes())): values[0] for layer, values, _ in tape}
            means = [mean for name in layers for mean in _moments(given[f"{name}.weight"])]
            answer += torch.cat([answer.new_ones(1), *means]) * (len(rows) / part.rows)
    return answers


class Teachers:
    """Those of one round. Students that share a teacher and a batch share its forward pass."""

    def __init__(self, store: RowStore, features: Features | None) -> None:
        self._store, self._features = store, features
        self._taught: dict[Hashable, Tensor] = {}

    def lessons(self, part: Distil) -> Callable[[Tensor, Pass], Tensor]:
        """The teacher sees each image as the student will, but no input noise and no dropout."""
        store, as_student = self._store, part.model_copy(update={"network": part.teacher})
        drawn = part.local.batch * len(store.sites)
        lesson, read = store.shortcut(as_student, self._features, drawn)
        weights = on_device(part.teacher_weights[None], store.device)
        course = part.teacher.to_bytes(), part.teacher_weights.tobytes(), part.splits

        @torch.no_grad()
        def teach(rows: Tensor, run: Pass) -> Tensor:
            key = course, run.batch, part.local.steps, rows.storage_offset(), rows.shape
            if key in self._taught:
                return self._taught[key]
            assert run.generator is not None
            twin = torch.Generator(store.device).set_state(run.generator.get_state())
            tensors = part.teacher.tensors(weights.expand(len(rows), -1))
            same = Pass(tensors, twin, batch=run.batch, rows=run.rows)
            taught = lesson.network.forward(read(rows), same)
            if part.local.steps == 1:  # or what is kept could outgrow the site's rows
                self._taught[key] = taught
            return taught

        return teach

    @torch.inference_mode()
    def mimicry(self, part: Mimic, tiling: Tiling) -> Tensor:
        """[sites, 2]: the rows, and the sum of their distances from the teacher."""
        store, read = self._store, self._store.reader(self._features)
        members = store.sampler.end_to_end(store.sampler.members(part.splits[0]))
        rows = np.concatenate(members)

        def outputs(network: Network, weights: Array) -> Tensor:
            run = Pass(network.tensors(on_device(weights[None], store.device)))
            pieces = on_device(rows, store.device).split(max(1, tiling.rows // 4))
            return torch.cat([network.forward(read(one[None]), run) for one in pieces], dim=1)

        if not len(rows):
            return torch.zeros(len(members), 2)
        key = part.teacher.to_bytes(), part.teacher_weights.tobytes(), part.splits
        if key not in self._taught:
            self._taught[key] = outputs(part.teacher, part.teacher_weights)
        distances = apart(outputs(part.network, part.weights[0]), self._taught[key], part.task)[0]
        by_site = (
            distances.nan_to_num(_FARTHEST).clamp(max=_FARTHEST).split(list(map(len, members)))
        )
        return torch.tensor([[len(own), own.sum()] for own in by_site])


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Of [rows, inputs] or [rows, channels, height, width]."""
    samples = values.movedim(1, -1).flatten(0, -2)
    count, width = samples.shape
    if width > WIDEST_IN_PAIRS:
        return samples.mean(0), samples.square().mean(0)
    above, right = torch.triu_indices(width, width, device=values.device)
    return samples.mean(0), (samples.T @ samples)[above, right] / count
