"""Messages out and replies in, over a Grid that may lose, delay or repeat either."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from flwr.app import Message, Metadata, RecordDict
from flwr.serverapp import Grid

from fednas.privacy.refusal import Code

COORDINATOR = 1  # Flower's node id for the server

_TTL = 24 * 3600.0
_LOOK_EVERY = 0.5  # seconds between looks at who is online, and at what is due
_AFTER_LOSS = 1.0  # seconds until a message that is known to be lost is sent again
_AFTER_SILENCE = 30.0  # the same for one that may be lost; it doubles, as the site may be slow
_REFUSALS = frozenset(Code)
_NUMBERS = itertools.count()  # of messages; a real SuperLink gives each its own id instead


class Clock(Protocol):
    """The `time` module, or a stand-in."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


def pause(waited: float, last_wait: float = 0.0) -> float:
    """Seconds to sleep before polling again.

    A poll costs the SuperLink as much as a delivery, so we skip the part of a wait that was
    fruitless last time, and poll less as a wait grows long.
    """
    return max(min(waited / 6, 1.0), min(0.7 * last_wait, 0.5) - waited, 0.04)


class Post:
    """One message, offered to sites until each has replied once."""

    def __init__(
        self,
        grid: Grid,
        nodes: Sequence[int],
        run_id: int,
        clock: Clock,
        *,
        action: str,
        content: RecordDict,
    ) -> None:
        self._grid, self._nodes, self._run_id, self._clock = grid, nodes, run_id, clock
        self._action, self._content = action, content
        self._due: dict[int, float] = {}  # when each awaited site is next sent the message
        self._copies: dict[int, int] = {}  # how many it has not replied to
        self._sent: dict[str, int] = {}  # message id -> site
        self._next_look = -math.inf

    @property
    def awaited(self) -> set[int]:
        return set(self._due)

    def expect(self, sites: Iterable[int], *, after: float = 0.0) -> None:
        due = self._clock.monotonic() + after
        self._next_look = -math.inf
        for site in sites:
            self._due.setdefault(site, due)

    def poll(self) -> Iterator[tuple[int, RecordDict | Code]]:
        """Send what is due, and yield each site's first reply or refusal as it is fetched."""
        if not self._due:
            return
        self._send()
        for reply in self._grid.pull_messages(list(self._sent)) if self._sent else ():
            site = self._sent.pop(reply.metadata.reply_to_message_id, None)
            if site is None:
                continue
            if reply.has_error() and reply.error.code not in _REFUSALS:
                self._copies[site] -= 1
                self._due[site] = min(self._due[site], self._clock.monotonic() + _AFTER_LOSS)
                continue
            del self._due[site]
            if self._copies.pop(site) > 1:  # replies to its other copies no longer count
                self._sent = {id_: other for id_, other in self._sent.items() if other != site}
            yield site, Code(reply.error.code) if reply.has_error() else reply.content

    def _send(self) -> None:
        now = self._clock.monotonic()
        if now < self._next_look:
            return
        self._next_look = now + _LOOK_EVERY
        online = set(self._grid.get_node_ids())
        offline = {site for site in self._due if self._nodes[site] not in online}
        self._due.update(dict.fromkeys(offline, now))  # whatever they had fetched is lost
        sites = [site for site, due in sorted(self._due.items()) if due <= now]
        if not (sites := [site for site in sites if site not in offline]):
            return
        ids = self._grid.push_messages([self._message(site) for site in sites])
        for id_, site in zip(ids, sites, strict=False):
            if id_:
                self._sent[id_] = site
                copies = self._copies[site] = self._copies.get(site, 0) + 1
                self._due[site] = now + _AFTER_SILENCE * 2 ** min(copies - 1, 4)

    def _message(self, site: int) -> Message:
        metadata = Metadata(
            run_id=self._run_id,
            message_id=str(next(_NUMBERS)),
            src_node_id=COORDINATOR,
            dst_node_id=self._nodes[site],
            reply_to_message_id="",
            group_id="",
            created_at=time.time(),
            ttl=_TTL,
            message_type=f"query.{self._action}",
        )
        return Message(self._content, metadata=metadata)  # type: ignore[call-overload]
