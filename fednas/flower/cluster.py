"""The Ray engine: Flower's simulation workers, each of which keeps a stack of sites warm."""

import functools
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import ray
from flwr.app import Message
from flwr.clientapp import ClientApp

from fednas import plugins
from fednas.errors import FednasError
from fednas.flower import private
from fednas.flower.placement import place
from fednas.flower.simulated import Host, QueueGrid, sites_app
from fednas.privacy.protocol import Terms
from fednas.rows import SiteRows
from fednas.study import Study

logger = logging.getLogger(__name__)

_RESTARTS = 3  # of each worker
_IN_FLIGHT = 2  # messages for each worker, which bounds the replies held
_NOTICE = 120.0  # seconds of waiting before saying so

_apps: dict[bytes, ClientApp] = {}  # in a worker, by study


class RayGrid(QueueGrid):
    """Sites are dealt to the workers in turn, and their rows go to each worker once."""

    def __init__(
        self,
        study: Study,
        sites: Sequence[SiteRows],
        host: Host,
        terms: Terms,
        identities: Mapping[int, bytes],
    ) -> None:
        super().__init__(identities)
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        count, cpus, gpus = place(machines, len(sites), study)
        kind = private.simulation_worker().options(
            num_cpus=cpus, num_gpus=gpus, max_restarts=_RESTARTS, max_task_retries=_RESTARTS
        )
        if study.device.startswith("cuda"):  # a worker sees only the GPU that Ray gave it
            study = study.model_copy(update={"device": "cuda"})
        spaces = {key: part for key, part in plugins.REGISTERED.items() if key[1] == study.space}
        self._window = _IN_FLIGHT * count
        self._workers: dict[int, tuple[Any, Any]] = {}  # by node: the actor, and its app's loader
        for at in range(count):
            own = dict(list(identities.items())[at::count])
            cargo = ray.put((spaces, (terms, own, study, sites[at::count], host)))
            worker = kind.remote(), functools.partial(_warm_app, terms.study, cargo)
            self._workers |= dict.fromkeys(own, worker)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        running: deque[Any] = deque()
        for message in self._take(message_ids):
            node = message.metadata.dst_node_id
            actor, load = self._workers[node]
            running.append(actor.run.remote(load, message, str(node), self._contexts[node]))
            if len(running) == self._window:
                yield _reply(running.popleft())
        while running:
            yield _reply(running.popleft())

    def close(self) -> None:
        """Give the cluster its room back."""
        for actor in {actor for actor, _ in self._workers.values()}:
            ray.kill(actor)


def _warm_app(key: bytes, cargo: Any) -> ClientApp:
    """Runs in a worker. After a restart its sites have new keys, and the coordinator adapts."""
    if key not in _apps:
        spaces, served = ray.get(cargo)
        plugins.REGISTERED.update(spaces)
        _apps[key] = sites_app(*served)
    return _apps[key]


def _reply(future: Any) -> Message:
    while True:
        try:
            return ray.get(future, timeout=_NOTICE)[1]
        except ray.exceptions.GetTimeoutError:
            logger.warning("Waiting for a worker. `ray status` shows if the cluster has room.")
        except ray.exceptions.RayError as error:
            raise FednasError(f"A site failed on Ray.\n{error}") from None
