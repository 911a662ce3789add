"""Starting or joining Ray, without the calls that it would make to the outside."""

import contextlib
import functools
import logging
import os
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from fednas.errors import UsageError
from fednas.study.roster import host_and_port


@contextlib.contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Use the caller's Ray, or the cluster at `address` or RAY_ADDRESS, or else start one here."""
    address = address or os.environ.get("RAY_ADDRESS")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address:  # a Ray of our own listens on loopback only
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray  # it reads the settings above as it is imported

    if ray.is_initialized():
        yield
        return
    warnings.filterwarnings("ignore", "Tip: In future versions of Ray", FutureWarning)
    start = functools.partial(ray.init, logging_level=logging.ERROR, log_to_driver=False)
    with tempfile.TemporaryDirectory() as home:
        if address:
            try:
                _knock(address)
                start(address=address)
            except (OSError, RuntimeError) as error:
                raise UsageError(
                    f"Cannot join the Ray cluster at {address}: {error}. Check the address, and "
                    "run this on one of the cluster's machines, with the same Ray and Python."
                ) from None
        else:
            # Without this file in its HOME, a new Ray queries cloud metadata addresses.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            with mock.patch.dict(os.environ, HOME=home, PYTHONPATH=os.pathsep.join(sys.path)):
                start(address="local", include_dashboard=False)
        try:
            yield
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself tries a wrong address for minutes."""
    with contextlib.suppress(ValueError):  # RAY_ADDRESS may be "auto" or a URL
        socket.create_connection(host_and_port(address), timeout=10).close()
