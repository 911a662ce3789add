"""Child processes that never outlive their parent, even if it is killed.

Run as a module, this calls the `module:function` named first, and stops when standard input closes.
"""

import contextlib
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_GRACE = 10.0  # seconds from asking a child to stop until making it


@contextlib.contextmanager
def child(*command: str | Path, log: Path, **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a `module:function` on these arguments, with its output appended to `log`."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | environment,
            process_group=0,  # Ctrl-C reaches the parent alone, which stops things in order
        )
    try:
        yield process
    finally:  # Popen's own exit would not wait after Ctrl-C
        process.communicate()


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Make a service manager's SIGTERM unwind the stack, as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def interrupt() -> None:
    """From any thread, stop this process as a service manager would."""
    signal.raise_signal(signal.SIGTERM)


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    interrupt()
    time.sleep(_GRACE)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    del sys.argv[0]
    sys.exit(pkgutil.resolve_name(sys.argv[0])())
