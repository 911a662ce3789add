"""The ServerApp, and the Channel that it gives the coordinator: secure sums over any Grid."""

import functools
import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid, ServerApp

from fednas.channel import MOST_COARSE_SITES, Channel, Total
from fednas.errors import FednasError
from fednas.flower import wire
from fednas.flower.post import Clock, Post, pause
from fednas.privacy.fixed_point import WORD, Layout
from fednas.privacy.masking import Tally
from fednas.privacy.protocol import MOST_BYTES, Greeting, Round, Share, Terms
from fednas.privacy.refusal import Code, Refusal, RoundAbandoned, SiteRefused

logger = logging.getLogger(__name__)

_MOST_DAMAGED = 5  # tries at one sum that end in a bad reply, before the run stops
_FIRST_NOTICE = 10.0  # seconds of waiting before saying for whom
_ASK_AGAIN = 5.0  # seconds until a site that would not greet is asked again


def server_app(
    terms: Terms, nodes: Sequence[int], main: Callable[[Channel], None], patience: float = math.inf
) -> ServerApp:
    """An app that runs `main` once sites are there. `nodes` are their ids, in roster order."""
    app = ServerApp()

    @app.main()
    def coordinate(grid: Grid, context: Context) -> None:
        channel = GridChannel(grid, terms, nodes, context.run_id, patience=patience)
        channel.gather(terms.min_sites)  # so that a late start uses up no time limit
        main(channel)

    return app


class _Restarted(Exception):
    """A site no longer holds the key that the round was made for."""


class _Damaged(Exception):
    """A reply must not enter the sum."""


@dataclass(frozen=True)
class _Pending:
    """A sum whose shares are coming in."""

    round: Round
    digest: bytes
    post: Post
    tally: Tally

    def total(self) -> Total:
        try:
            values = self.tally.open()
        except ValueError:
            raise _Damaged("The masks did not cancel, so a reply was altered.") from None
        down = len(self.round.request) + len(self.round.cohort)
        return Total(values, self.tally.layout.sites, down, self.tally.nbytes + len(self.digest))


class GridChannel:
    """Waits for every site, but only for `patience` seconds once `terms.min_sites` are there."""

    def __init__(
        self,
        grid: Grid,
        terms: Terms,
        nodes: Sequence[int],
        run_id: int,
        *,
        patience: float,
        clock: Clock = time,
    ) -> None:
        self._terms, self._patience, self._clock = terms, patience, clock
        self.groups = terms.groups
        self._remote = math.isfinite(patience)  # simulated sites are never late
        self._post = functools.partial(Post, grid, nodes, run_id, clock)
        self._greetings = self._post(action=wire.GREET, content=wire.write(terms))
        self._greetings.expect(range(len(nodes)))
        self._offers: dict[int, bytes] = {}
        self._objections: dict[int, Code] = {}
        self._left_behind: set[int] = set()  # not waited for until they greet again
        self._counter = 0
        self._last_wait = 0.0

    def sum(self, request: bytes, size: int, *, everyone: bool = False, coarse: int = 0) -> Total:
        def ask(narrow: bool) -> dict[int, _Pending]:
            return {0: self._ask(self._offers, request, size, coarse, narrow=narrow)}

        return self._insist(ask, len(self._terms.names) if everyone else self._terms.min_sites)[0]

    def sum_groups(self, asked: Sequence[tuple[bytes, int, int]]) -> dict[int, Total]:
        def ask(narrow: bool) -> dict[int, _Pending]:
            return {
                group: self._ask(sites, *asked[group], narrow=narrow)
                for group in range(self.groups)
                if self._offers.keys() >= set(sites := self._terms.group_of(group))
            }

        return self._insist(ask, self._terms.min_sites)

    def _insist(self, ask: Callable[[bool], dict[int, _Pending]], needed: int) -> dict[int, Total]:
        damaged, narrow = 0, len(self._terms.names) <= MOST_COARSE_SITES
        while True:
            self.gather(needed)
            self._counter += 1
            try:
                sums = ask(narrow)
                self._collect(sums.values(), needed)
                return {key: pending.total() for key, pending in sums.items()}
            except SiteRefused as refusal:
                if refusal.code is not Code.WIDE or not narrow:
                    raise
                narrow = False
                continue
            except _Restarted as event:
                logger.info("%s The round starts again.", event)
            except _Damaged as fault:
                damaged += 1
                if damaged == _MOST_DAMAGED:
                    raise FednasError(f"{fault} One round has failed {damaged} times.") from None
                logger.warning("%s The round starts again.", fault)
            self._forget(set(self._offers))

    def gather(self, needed: int) -> None:
        """The set-up: collect a key from each site that has none with us."""
        for overdue in self._waiting([self._greetings], lambda: len(self._offers) >= needed):
            self._welcome()
            awaited = self._greetings.awaited
            if len(self._offers) >= needed and (overdue or awaited <= self._left_behind):
                self._leave_behind(awaited)
                return

    def _welcome(self) -> None:
        for site, reply in self._greetings.poll():
            name = self._terms.names[site]
            try:
                if isinstance(reply, Code):
                    raise Refusal(reply)
                greeting = wire.read(self._terms, reply, Greeting)
                self._terms.verify(greeting.offer, site)
            except Refusal as refusal:
                if self._objections.get(site) != refusal.code:
                    self._objections[site] = refusal.code
                    logger.warning("%s", SiteRefused(name, refusal.code))
                self._greetings.expect([site], after=_ASK_AGAIN)
                continue
            self._offers[site] = greeting.offer
            self._counter = max(self._counter, greeting.counter)
            if site in self._left_behind:
                self._left_behind.remove(site)
                logger.info("Site %r is back.", name)

    def _ask(
        self, sites: Collection[int], request: bytes, size: int, coarse: int, *, narrow: bool
    ) -> _Pending:
        if self._remote and max(len(request), size * WORD.itemsize) > MOST_BYTES:
            raise FednasError(
                f"A round needs more than the {MOST_BYTES >> 20} MiB that real sites take. "
                "Search smaller networks (--max-macs), or a smaller --population."
            )
        cohort = self._terms.pack({site: self._offers[site] for site in sites})
        coarse = coarse if narrow else 0
        round_ = Round(
            cohort=cohort, counter=self._counter, size=size, coarse=coarse, request=request
        )
        post = self._post(action=wire.SUM, content=wire.write(self._terms, round_))
        post.expect(sites)
        return _Pending(
            round_, round_.digest(self._terms), post, Tally(Layout(size, len(sites), coarse))
        )

    def _collect(self, sums: Collection[_Pending], needed: int) -> None:
        posts = [pending.post for pending in sums]

        def has_enough() -> bool:
            return len(self._offers) - len(_awaited(posts)) >= needed

        for overdue in self._waiting(posts, has_enough):
            for pending in sums:
                for site, reply in pending.post.poll():
                    self._add(site, reply, pending)
            if not (awaited := _awaited(posts)):
                return
            if overdue:
                self._leave_behind(awaited)
                raise RoundAbandoned
            self._welcome()  # a site that returns may make up the number

    def _add(self, site: int, reply: RecordDict | Code, pending: _Pending) -> None:
        name = self._terms.names[site]
        if reply in (Code.STALE, Code.STUDY, Code.VERSION):  # as it greeted, it has since restarted
            raise _Restarted(f"Site {name!r} has restarted.")
        if reply is Code.REPEATED:
            raise RoundAbandoned
        if isinstance(reply, Code):
            raise SiteRefused(name, reply)
        try:
            share = wire.read(self._terms, reply, Share)
            if share.digest != pending.digest:
                raise _Damaged(f"Site {name!r} answered another round.")
            pending.tally.add(share.words)
        except (Refusal, ValueError):
            raise _Damaged(f"Site {name!r} sent a malformed reply.") from None

    def _forget(self, sites: set[int]) -> None:
        for site in sites:
            self._offers.pop(site, None)
        self._greetings.expect(sites)

    def _leave_behind(self, sites: set[int]) -> None:
        if new := sites - self._left_behind:
            logger.warning("Going on without %s.", self._names(new))
            self._left_behind |= new
            self._forget(new)

    def _waiting(self, posts: Sequence[Post], enough: Callable[[], bool]) -> Iterator[bool]:
        """Pace a loop that polls, and tell it once it has had `enough` for all our patience."""
        start = lacking = self._clock.monotonic()
        notice, last_wait = _FIRST_NOTICE, self._last_wait
        yield False
        while True:
            self._clock.sleep(pause(self._clock.monotonic() - start, last_wait))
            now = self._clock.monotonic()
            self._last_wait = now - start
            if now - start >= notice:
                names = self._names(_awaited(posts))
                logger.warning("Waiting for %s (%.0f s).", names, now - start)
                notice += min(notice, 600)
            if not enough():
                lacking = now
            yield now - lacking >= self._patience

    def _names(self, sites: set[int]) -> str:
        return ", ".join(self._terms.names[site] for site in sorted(sites))


def _awaited(posts: Sequence[Post]) -> set[int]:
    return {site for post in posts for site in post.awaited}
