"""The coordinator's services: Flower's SuperLink on loopback, behind the gateway."""

import contextlib
import logging
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from fednas.channel import Channel
from fednas.deploy import agreement, certificates, remote_control
from fednas.deploy.children import child
from fednas.errors import FednasError, UsageError
from fednas.files import write_whole
from fednas.flower.gateway import gateway
from fednas.flower.link import Link, LinkLost, attach
from fednas.study import Study
from fednas.study.roster import host_and_port
from fednas.study.settings import Settings

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
_SUPERLINK = "fednas.flower.private:run_superlink"
_MOST_CRASHES = 3  # of the SuperLink in a row, each soon after its start
_SETTLED = 60.0  # seconds


class Hosting(Settings):
    """How this machine serves a study. None of it concerns the sites."""

    format: Literal[1] = 1
    study: Path
    certificate: Path
    key: Path
    listen: str | None = None  # by default, where the study's address leads
    link_port: int | None = Field(None, ge=1, le=65535)  # for the operator's own gateway


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def open_door(study: Study, hosting: Hosting) -> Iterator[socket.socket | None]:
    """The sites' port, taken and checked before anything is written. None with an own gateway."""
    if hosting.link_port:
        _listen(LOOPBACK, hosting.link_port).close()
        yield None
        return
    host, port = host_and_port(str(study.address))
    trust = certificates.trusting(study.certificate)
    certificates.check_served(hosting.certificate, hosting.key, host, trust)
    if hosting.listen:
        try:
            host, port = host_and_port(hosting.listen)
        except ValueError as error:
            raise UsageError(f"Option listen cannot be {hosting.listen!r}. {error}.") from None
    elif host not in ("localhost", "::1") and not host.startswith("127."):
        host = ""  # every interface, as the public name may be a router's
    with _listen(host, port) as door:
        yield door


def _listen(host: str, port: int) -> socket.socket:
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        door = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {host or '*'}:{port}: {error.strerror}. Stop what uses that port, "
            "or forward the study's address to another and name it with --listen."
        ) from None
    door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit this
    return door


def host(
    study: Study,
    hosting: Hosting,
    door: socket.socket | None,
    run: Path,
    main: Callable[[Channel], None],
) -> None:
    """Run `main` in a ServerApp. If the SuperLink dies, start another and call `main` again."""
    terms, log, crashes = agreement.terms(study), run / "superlink.log", 0
    link: Link | None = None

    def present() -> dict[str, bool]:
        return link.present(terms.names) if link else dict.fromkeys(terms.names, False)

    with remote_control.listening(run, present):
        while True:
            start, link = time.monotonic(), None
            try:
                with superlink(study, hosting, door, log) as link:
                    logger.info("Study %s is open to its sites at %s.", study.name, study.address)
                    return link.coordinate(terms, study.patience, main)
            except LinkLost as error:
                crashes = crashes + 1 if time.monotonic() - start < _SETTLED else 1
                if crashes == _MOST_CRASHES:
                    raise FednasError(f"The SuperLink keeps failing: {error}. See {log}.") from None
                logger.warning("Flower's SuperLink has stopped. Starting it again.")


@contextlib.contextmanager
def superlink(
    study: Study, hosting: Hosting, door: socket.socket | None, log: Path
) -> Iterator[Link]:
    port, secret = hosting.link_port or free_port(), os.urandom(32)
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="fednas-link-")
        home = Path(stack.enter_context(scratch))
        certificate, key, secret_file = home / "link.crt", home / "link.key", home / "secret"
        trust = certificates.trusting(certificates.issue(LOOPBACK, certificate, key))
        write_whole(secret_file, secret, private=True)
        options: dict[str, str | Path] = {
            "--host": LOOPBACK,
            "--port": str(port),
            "--ssl-ca-certfile": certificate,
            "--ssl-certfile": certificate,
            "--ssl-keyfile": key,
            "--isolation": "process",  # it starts no executor, so runs no app that it is sent
            "--superexec-auth-secret-file": secret_file,
        }
        arguments = ["--enable-supernode-auth", *(f"{k}={v}" for k, v in options.items())]
        process = stack.enter_context(
            child(_SUPERLINK, *arguments, log=log, FLWR_HOME=str(home), FLWR_LOG_LEVEL="ERROR")
        )
        stack.callback(process.kill)  # it keeps nothing, and would wait for its connections
        keys = agreement.node_keys(study)
        link = stack.enter_context(
            attach(port, trust, secret, keys, lambda: process.poll() is None)
        )
        scratch.cleanup()  # it has read its keys, and a kill would leave them behind
        if door:
            stack.enter_context(
                gateway(door, hosting.certificate, hosting.key, port=port, trust=trust)
            )
        yield link
