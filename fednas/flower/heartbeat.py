"""Telling the SuperLink that we are alive, however long a computation takes."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import httpx

from fednas.flower.private import HEARTBEAT


@contextlib.contextmanager
def beating(beat: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def keep_on() -> None:
        while not done.wait(HEARTBEAT / 2):
            # The main thread meets the same failure, or has closed the connection meanwhile.
            with contextlib.suppress(httpx.HTTPError, RuntimeError):
                beat()

    thread = threading.Thread(target=keep_on, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(3)  # a beat that came after a node has left would bring it back
