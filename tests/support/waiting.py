"""Waiting for other processes, and finding them a port."""

import os
import random
import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))

# Below the ports given to outgoing connections, one of which could take a server's port while it restarts.
# For the same reason, no two pytest workers draw from the same ports.
_SERVER_PORTS = range(15_000 + _WORKER, 32_000, _WORKERS)
_handed_out: set[int] = set()


def wait_until(condition: Callable[[], T], what: str = "the condition", *, timeout: float = 30.0) -> T:
    """Call `condition` until it returns something true, and return that. Raise `TimeoutError` after `timeout` s."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; the last result was {result!r}")
        time.sleep(0.05)
    return result


def free_port() -> int:
    """Return a loopback port that nothing listens on, never the same one twice."""
    ports = random.SystemRandom()  # A test that seeds `random` must not pick the ports of a parallel run.
    while True:
        port = ports.choice(_SERVER_PORTS)
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
