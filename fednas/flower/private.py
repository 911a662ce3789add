"""Every use of Flower's private names: its HTTP clients, and how they move a Message.

Flower's own loops around these clients sleep for seconds, signal their process on an error, and
fetch and run app bundles. Nothing here does; a failed call raises `httpx.HTTPError`.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import (
    EllipticCurvePrivateKey,
    EllipticCurvePublicKey,
)
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.app.message import make_message, remove_content_from_message
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import (
    HEARTBEAT_MIN_INTERVAL,
    SUPERLINK_NODE_ID,
    SYSTEM_TIME_TOLERANCE,
    TIMESTAMP_TOLERANCE,
    ErrorCode,
)
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, message_pb2, runtime_pb2
from flwr.proto.node_pb2 import Node, NodeInfo
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.inflatable import inflatable_object
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.client import ProtobufClient, ProtobufClientInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from fednas.flower.grid import BareGrid
from fednas.flower.wire import RECORD

HEARTBEAT = HEARTBEAT_MIN_INTERVAL  # seconds; a node that misses two is taken to be gone
CLOCK_AHEAD, CLOCK_BEHIND = SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE  # seconds that are forgiven

_NOT_IN_ROUNDS = ("Control", "FleetEventLog")  # how those layers' names begin

Client = TypeVar("Client", bound=ProtobufClient)


def simulation_worker() -> Any:
    """The Ray actor in which Flower's simulation engine runs ClientApps."""
    from flwr.simulation.ray_transport.ray_actor import ClientAppActor

    return ClientAppActor


def run_superlink() -> None:
    """Flower's own command, in a process of its own, with two changes that halve a call's cost.

    Its state is in memory and no handler waits, so none needs a thread. And the layers that only
    concern its control routes, or a log that is off, are bypassed by the calls of a round.
    """
    from flwr.superlink import main
    from flwr.superlink.cli import flower_superlink

    async def at_once(function: Callable[..., Any], *arguments: Any, **_: Any) -> Any:
        return function(*arguments)

    layers = [Middleware(_bypassed_if_idle, layer) for layer in main._get_middleware()]
    with (
        mock.patch("anyio.to_thread.run_sync", at_once),
        mock.patch.object(main, "_get_middleware", lambda: layers),
    ):
        flower_superlink()


def _bypassed_if_idle(app: ASGIApp, layer: Middleware) -> ASGIApp:
    layered = layer.cls(app, *layer.args, **layer.kwargs)

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        in_round = scope.get("path", "").startswith(("/v1/fleet/", "/v1/runtime/"))
        await (app if in_round else layered)(scope, receive, send)

    return route if type(layered).__name__.startswith(_NOT_IN_ROUNDS) else layered


def _client(kind: type[Client], http: httpx.Client, *signers: ProtobufClientInterceptor) -> Client:
    client = kind(str(http.base_url), interceptors=signers, verify=False)
    client.close()  # Flower's own connection, never used, follows redirects and has no size limit
    client._client = http
    return client


class Parcel:
    """A message that has been announced, and whose record its sender may still be uploading.

    Each part costs a call, so the two that only wrap the record are never fetched.
    """

    def __init__(self, client: Any, node: Node, head: Any, tree: Any) -> None:
        self._client, self._node, self._id = client, node, tree.object_id
        self.head = message_from_proto(head)  # the SuperLink checked this metadata
        self._record = next(inflatable_object.iterate_object_tree(tree)).object_id  # the innermost

    def open(self) -> Message | None:
        """The message, or None if it is too early. A broken one has an error or no records."""
        metadata, content = self.head.metadata, RecordDict()
        if not self.head.has_error():
            part = self._client.PullObject(
                message_pb2.PullObjectRequest(
                    node=self._node, run_id=metadata.run_id, object_id=self._record
                )
            )
            if not part.object_found:
                return make_message(metadata, error=Error(ErrorCode.MESSAGE_UNAVAILABLE))
            if not part.object_available:
                return None
            # Flower's parser raises all kinds, and the sender chose the bytes.
            with contextlib.suppress(Exception):
                content[RECORD] = ConfigRecord.inflate(part.object_content)
        self.release(self._id)
        return self.head if self.head.has_error() else make_message(metadata, content=content)

    def release(self, message_id: str) -> None:
        """Let the SuperLink free a message's parts."""
        self._client.ConfirmMessageReceived(
            message_pb2.ConfirmMessageReceivedRequest(
                node=self._node, run_id=self.head.metadata.run_id, message_object_id=message_id
            )
        )


class _Shipment:
    """Messages taken apart: heads and trees to announce, then the parts that are asked for."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._run_id = messages[0].metadata.run_id
        self._parts = {}
        with inflatable_object.no_object_id_recompute():
            for message in messages:
                message.metadata.__dict__["_message_id"] = message.object_id
                self._parts.update(inflatable_object.get_all_nested_objects(message))
            self.trees = [inflatable_object.get_object_tree(message) for message in messages]
        self.heads = [message_to_proto(remove_content_from_message(one)) for one in messages]

    def upload(self, client: Any, node: Node, receipt: Any) -> None:
        wanted = set(receipt.objects_to_push)
        # Records go last: once one has been fetched, its whole message is freed.
        for object_id, part in sorted(self._parts.items(), key=lambda one: not one[1].children):
            if object_id in wanted:
                client.PushObject(
                    message_pb2.PushObjectRequest(
                        node=node,
                        run_id=self._run_id,
                        session_id=receipt.session_id,
                        object_id=object_id,
                        object_content=part.deflate(),
                    )
                )


class Fleet:
    """A site's calls to the Fleet API. It has none that fetches an app."""

    def __init__(self, http: httpx.Client, key: EllipticCurvePrivateKey) -> None:
        self._key = key.public_key()
        self._client = _client(FleetHttpClient, http, NodeAuthHttpInterceptor(key, self._key))
        self._node = Node()

    def join(self) -> int:
        """Returns the node id that the SuperLink knows this key by."""
        request = fleet_pb2.ActivateNodeRequest(
            public_key=public_key_to_bytes(self._key), heartbeat_interval=HEARTBEAT
        )
        self._node = Node(node_id=self._client.ActivateNode(request).node_id)
        return self._node.node_id

    def leave(self, node_id: int) -> None:
        self._client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node_id))

    def beat(self) -> None:
        self._client.SendNodeHeartbeat(
            heartbeat_pb2.SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=HEARTBEAT)
        )

    def receive(self) -> Parcel | None:
        got = self._client.PullMessages(fleet_pb2.PullMessagesRequest(node=self._node))
        for head, tree in zip(got.messages_list, got.message_object_trees, strict=False):
            return Parcel(self._client, self._node, head, tree)
        return None

    def send(self, reply: Message) -> None:
        shipment = _Shipment([reply])
        request = fleet_pb2.PushMessagesRequest(
            node=self._node, messages_list=shipment.heads, message_object_trees=shipment.trees
        )
        shipment.upload(self._client, self._node, self._client.PushMessages(request))


def register(http: httpx.Client, key: EllipticCurvePublicKey) -> int:
    """Let the holder of `key` join, and return its node id."""
    request = control_pb2.RegisterNodeRequest(public_key=public_key_to_bytes(key))
    return _client(ControlHttpClient, http).RegisterNode(request).node_id


def connected(nodes: Iterable[NodeInfo], key: EllipticCurvePublicKey) -> int | None:
    """The id of the holder of `key`, if it is among a Grid's nodes."""
    raw = public_key_to_bytes(key)
    return next((node.node_id for node in nodes if node.public_key == raw), None)


class LinkGrid(BareGrid):
    """Starts a run of the app in `files`, and takes the place of the SuperLink's executor.

    Unlike Flower's HttpGrid, it never blocks on a site that dies while uploading.
    """

    def __init__(self, http: httpx.Client, secret: bytes, files: Mapping[str, bytes | Path]):
        bundle = fab_pb2.Fab(content=build_fab_from_files(files)[0])
        _client(ControlHttpClient, http).StartRun(control_pb2.StartRunRequest(fab=bundle))
        signer = SuperExecAuthHttpInterceptor(
            master_secret=secret, protected_methods=["/flwr.proto.Runtime/AcquireTask"]
        )
        task = _client(RuntimeHttpClient, http, signer).AcquireTask(
            runtime_pb2.AcquireTaskRequest(supported_task_types=["flwr-serverapp"])
        )
        self._client = _client(RuntimeHttpClient, http, RuntimeTokenHttpInterceptor(task.token))
        self.run_id: int = self._client.PullTaskInput(runtime_pb2.PullTaskInputRequest()).run.run_id
        self._node = Node(node_id=SUPERLINK_NODE_ID)
        self._parcels: dict[str, Parcel] = {}  # by the id of the message that each replies to

    def beat(self) -> None:
        self._client.SendTaskHeartbeat(runtime_pb2.SendTaskHeartbeatRequest())

    def get_nodes(self) -> list[NodeInfo]:
        return list(self._client.GetNodes(runtime_pb2.GetNodesRequest()).nodes)

    def get_node_ids(self) -> list[int]:
        return [node.node_id for node in self.get_nodes()]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        shipment = _Shipment(list(messages))
        receipt = self._client.PushMessages(
            runtime_pb2.PushAppMessagesRequest(
                messages_list=shipment.heads, message_object_trees=shipment.trees
            )
        )
        shipment.upload(self._client, self._node, receipt)
        return list(receipt.message_ids)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        message_ids = list(message_ids)
        if unheard := [id_ for id_ in message_ids if id_ not in self._parcels]:
            got = self._client.PullMessages(runtime_pb2.PullAppMessagesRequest(message_ids=unheard))
            for head, tree in zip(got.messages_list, got.message_object_trees, strict=True):
                with contextlib.suppress(ValueError):
                    parcel = Parcel(self._client, self._node, head, tree)
                    self._parcels[head.metadata.reply_to_message_id] = parcel
        for id_ in message_ids:
            if id_ in self._parcels and (reply := self._parcels[id_].open()):
                parcel = self._parcels.pop(id_)
                if reply.has_error():  # then no site may have fetched and freed the instruction
                    parcel.release(id_)
                yield reply
