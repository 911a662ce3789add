"""Watching and cancelling a run from another terminal, through files in its folder."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fednas.deploy.children import interrupt
from fednas.errors import FednasError, UsageError
from fednas.files import write_whole

_PRESENCE = "presence.json"
_CANCEL = "cancel"
_EVERY = 1.0  # seconds
_STALE = 30.0  # seconds without news, after which the coordinator is taken to be dead


@contextlib.contextmanager
def listening(run: Path, present: Callable[[], dict[str, bool]]) -> Iterator[None]:
    """Publish which sites are connected, and interrupt this process when asked to."""
    done = threading.Event()

    def attend() -> None:
        while not (run / _CANCEL).exists():
            # A fault of disk or SuperLink is the run's to meet.
            with contextlib.suppress(Exception):
                news = {"format": 1, "connected": present()}
                write_whole(run / _PRESENCE, json.dumps(news).encode())
            if done.wait(_EVERY):
                return
        interrupt()

    (run / _CANCEL).unlink(missing_ok=True)
    thread = threading.Thread(target=attend, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for name in (_PRESENCE, _CANCEL):
            (run / name).unlink(missing_ok=True)


def connected(run: Path) -> dict[str, bool] | None:
    """Which sites are connected, or None if no coordinator is at work on this run."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if time.time() - (run / _PRESENCE).stat().st_mtime < _STALE:
            return json.loads((run / _PRESENCE).read_bytes())["connected"]
    return None


def cancel(run: Path) -> None:
    if connected(run) is None:
        raise UsageError(f"No coordinator is at work on {run}.")
    (run / _CANCEL).touch()
    deadline = time.monotonic() + 2 * _STALE
    while connected(run) is not None:
        if time.monotonic() > deadline:
            raise FednasError(f"The coordinator of {run} does not stop. End its process.")
        time.sleep(0.1)
