"""A resident node: it dials out to the Fleet API and answers with the installed ClientApp."""

import contextlib
import email.utils
import ipaddress
import logging
import ssl
import time
from collections.abc import Callable
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.app import Context, RecordDict

from fednas.flower import private
from fednas.flower.client_app import client_app, discreetly
from fednas.flower.heartbeat import beating
from fednas.flower.post import pause
from fednas.privacy.member import Member
from fednas.privacy.protocol import MOST_HTTP_BYTES
from fednas.privacy.refusal import Refusal

logger = logging.getLogger(__name__)

_FAILED = (httpx.HTTPError, ValueError)  # Flower raises the second for a garbled response
_TO_BE_MISSED = 2.0  # seconds offline, in which the coordinator finds its last message lost
_UPLOAD_WAIT = 60.0  # seconds for the coordinator to upload a message that it has announced


class Trouble(Exception):
    """Why the coordinator cannot be reached: a topic, and a message for the site's operator."""

    def __init__(self, topic: str, message: str) -> None:
        super().__init__(message)
        self.topic = topic


class Node:
    """Trusts only `trust`, follows no redirect, and takes no response past the size limit.

    While it serves, its node id is on record in the file `session`.
    """

    def __init__(
        self, address: str, trust: ssl.SSLContext, key: EllipticCurvePrivateKey, session: Path
    ) -> None:
        self._address, self._session = address, session
        url = httpx.URL(f"https://{address}")
        self._http = httpx.Client(
            base_url=url,
            verify=trust,
            timeout=httpx.Timeout(60, connect=10),
            trust_env=not _is_loopback(url.host),  # a hospital may dial out through HTTPS_PROXY
            headers={"accept-encoding": "identity"},
            event_hooks={"response": [_bound]},
        )
        self._fleet = private.Fleet(self._http, key)
        self._joined = False

    def probe(self) -> None:
        """Join and leave again. Raises Trouble."""
        with self._http:
            try:
                self._fleet.leave(self._fleet.join())
            except _FAILED as error:
                raise self._trouble(error) from None

    def serve(
        self, member: Member, note: Callable[[Refusal], None], go_on: Callable[[], bool]
    ) -> None:
        """Answer for as long as `go_on()`, through any outage of network or coordinator."""
        with self._http:
            try:
                with beating(lambda: self._fleet.beat() if self._joined else None):
                    self._stay(member, note, go_on)
            finally:
                self._http.timeout = httpx.Timeout(3)
                self._leave()

    def _stay(
        self, member: Member, note: Callable[[Refusal], None], go_on: Callable[[], bool]
    ) -> None:
        said, since, last_wait = None, time.monotonic(), 0.0
        while go_on():
            try:
                if not self._joined:
                    self._join()
                    since = time.monotonic()
                waited = time.monotonic() - since
                if self._answer(member, note, go_on):
                    since, last_wait = time.monotonic(), waited
                if said != "connected":
                    said = "connected"
                    logger.info("Connected to %s.", self._address)
                time.sleep(pause(time.monotonic() - since, last_wait))
            except _FAILED as error:
                self._joined &= _status(error) != httpx.codes.UNAUTHORIZED
                trouble = self._trouble(error)
                if said != trouble.topic:
                    said = trouble.topic
                    logger.warning("%s Trying again until it works.", trouble)
                time.sleep(1 if time.monotonic() - since < 60 else 5)

    def _join(self) -> None:
        if self._leave():  # after a crash, which the SuperLink would take long to notice
            time.sleep(_TO_BE_MISSED)
        node_id, self._joined = self._fleet.join(), True
        with contextlib.suppress(OSError):  # the record only speeds up a restart
            self._session.write_text(str(node_id))

    def _leave(self) -> bool:
        """End the session that is on record. Returns whether there was one to end."""
        try:
            self._fleet.leave(int(self._session.read_text()))
        except (FileNotFoundError, *_FAILED):
            return False
        self._session.unlink()
        return True

    def _answer(
        self, member: Member, note: Callable[[Refusal], None], go_on: Callable[[], bool]
    ) -> bool:
        if (parcel := self._fleet.receive()) is None:
            return False
        start = time.monotonic()
        while (message := parcel.open()) is None and time.monotonic() - start < _UPLOAD_WAIT:
            time.sleep(pause(time.monotonic() - start))
        if message and message.has_content() and go_on():
            to = message.metadata
            context = Context(to.run_id, to.dst_node_id, {}, RecordDict(), {})
            self._fleet.send(discreetly(client_app(lambda _: member), message, context, note))
        return True

    def _trouble(self, error: Exception) -> Trouble:
        where = self._address
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Trouble(
                "certificate",
                f"The server at {where} does not hold the certificate that the study names "
                f"({error}). Ask the coordinator, or exempt it from any proxy that inspects TLS.",
            )
        if not isinstance(error, httpx.HTTPStatusError):
            return Trouble(
                "address",
                f"Cannot reach {where} ({str(error) or 'timed out'}). Has the coordinator run "
                "`fednas server start`, and may this machine dial out to that port?",
            )
        ahead = _clock_ahead(error.response)
        if not -private.CLOCK_BEHIND < ahead < private.CLOCK_AHEAD:
            way = "ahead of" if ahead > 0 else "behind"
            return Trouble(
                "clock",
                f"This machine's clock is {abs(ahead):.0f} s {way} "
                "the coordinator's, so its signatures are refused. Set both clocks by NTP.",
            )
        if _status(error) == httpx.codes.PRECONDITION_FAILED:
            return Trouble(
                "roster",
                f"The server at {where} did not admit this site. Either its roster lacks this "
                f"site's card, or this site was connected in the last {2 * private.HEARTBEAT} s.",
            )
        return Trouble("address", f"The server at {where} answered HTTP {_status(error)}.")


def _bound(response: httpx.Response) -> None:
    """Runs before a body is read."""
    length = response.headers.get("content-length", "")
    if (
        "content-encoding" in response.headers
        or not length.isdecimal()
        or int(length) > MOST_HTTP_BYTES
    ):
        raise httpx.ProtocolError(f"its response is not plainly under {MOST_HTTP_BYTES >> 20} MiB")


def _status(error: Exception) -> int | None:
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None


def _clock_ahead(response: httpx.Response) -> float:
    theirs = email.utils.parsedate_tz(response.headers.get("date", ""))
    return time.time() - email.utils.mktime_tz(theirs) if theirs else 0.0


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
