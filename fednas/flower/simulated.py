"""What the simulation engines share: made-up identities, and a Grid that is only a queue."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fednas.channel import Responder
from fednas.flower.client_app import client_app, refusals_as_codes
from fednas.flower.grid import BareGrid
from fednas.flower.post import COORDINATOR
from fednas.privacy.member import Member
from fednas.privacy.protocol import Terms
from fednas.rows import SiteRows
from fednas.study import Study

Host = Callable[[Study, Sequence[SiteRows]], Responder]

RUN_ID = 1
_FIRST_NODE = COORDINATOR + 1

# One machine pays for every site's masks, and all pairs cost the square of their number.
_REACH = 5


def enrol(names: Sequence[str], *, masked: bool, groups: int = 1) -> tuple[Terms, dict[int, bytes]]:
    """Terms for a simulation, and the private identity of each of its nodes."""
    keys = [Ed25519PrivateKey.generate() for _ in names]
    terms = Terms(
        study=os.urandom(32),
        names=tuple(names),
        identities=tuple(key.public_key().public_bytes_raw() for key in keys),
        min_sites=len(names),
        reach=_REACH if masked else 0,
        groups=groups,
    )
    return terms, {node: key.private_bytes_raw() for node, key in enumerate(keys, _FIRST_NODE)}


def sites_app(
    terms: Terms,
    identities: Mapping[int, bytes],
    study: Study,
    sites: Sequence[SiteRows],
    host: Host,
) -> ClientApp:
    """One app for these nodes, whose rows are `sites` in the same order."""
    rows, members = dict(zip(identities, sites, strict=True)), {}
    for group in {node % terms.groups for node in identities}:
        # A host computes each request for all its sites, and groups are asked different things.
        nodes = [node for node in identities if node % terms.groups == group]
        responder = host(study, [rows[node] for node in nodes])
        for place, node in enumerate(nodes):
            identity = Ed25519PrivateKey.from_private_bytes(identities[node])
            members[node] = Member(terms, identity, functools.partial(responder.answer, site=place))
    return client_app(lambda context: members[context.node_id], refusals_as_codes)


def context(node: int) -> Context:
    return Context(RUN_ID, node, {}, RecordDict(), {})


class QueueGrid(BareGrid):
    """Holds messages until their replies are pulled, which subclasses make one at a time."""

    def __init__(self, nodes: Iterable[int]) -> None:
        self._contexts = {node: context(node) for node in nodes}
        self._queue: dict[str, Message] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {message.metadata.message_id: message for message in messages}
        self._queue |= pushed
        return list(pushed)

    def _take(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._queue.pop(id_) for id_ in message_ids if id_ in self._queue]
