"""The peak of a daemon's resident memory while clients ask for large answers and do not read them. Needs Linux.

The peak for event streams includes fitting the labels that feed them.
"""

import json
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

from benchmarks.endless.feeding import MIB, peak_memory
from benchmarks.report import Report
from benchmarks.speed.daemons import new_daemon
from tests.support import wait_until
from tests.support.daemons import DaemonProcess

READERS = 16
ITEMS = {"1GiB": 10_000, "320MiB": 1000}
"""For each `memory_limit`, how many items have a text of 10,000 characters."""

_ITEMS_AT_ONCE = 50
_NUMBERS = 128  # in a vector, which makes its posterior large
_PATHS = (
    "/v1/next?context=texts&annotator=new&limit=10000",
    "/v1/labels?context=texts&op=item&limit=10000",
    "/v1/posteriors?context=vectors&limit=10000",
    "/v1/events",
)


def _send(daemon: DaemonProcess, messages: list[dict[str, object]]) -> None:
    for start in range(0, len(messages), _ITEMS_AT_ONCE):
        status, body = daemon.request("/v1/labels", json.dumps(messages[start : start + _ITEMS_AT_ONCE]).encode())
        assert status == 200, body[:300]
        assert not json.loads(body)["rejected"], body[:300]
    wait_until(daemon.settled, "the daemon to settle", timeout=120)


def _vectors(items: int, annotator: str) -> list[dict[str, object]]:
    labels = ([(item + place) / 7 for place in range(_NUMBERS)] for item in range(items // 5))
    return [{"context": "vectors", "item": n, "annotator": annotator, "label": each} for n, each in enumerate(labels)]


def _stalled_readers(daemon: DaemonProcess, path: str, stack: ExitStack) -> int:
    """Send the requests at once, and read only their status lines. Return how many were answered with 200."""
    address = urlsplit(daemon.url)
    readers = [stack.enter_context(socket.create_connection((address.hostname, address.port))) for _ in range(READERS)]
    for reader in readers:
        reader.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return sum(reader.recv(12).endswith(b"200") for reader in readers)


def _rows(limit: str, items: int) -> list[list[object]]:
    rows: list[list[object]] = []
    with new_daemon(None, memory_limit=limit) as daemon:
        daemon.start()
        _send(daemon, [{"op": "context", "context": "vectors", "settings": {"type": "vector"}}, *_vectors(items, "a")])
        texts = (f"{item:010}" * 1000 for item in range(items))
        _send(daemon, [{"op": "item", "context": "texts", "item": n, "text": text} for n, text in enumerate(texts)])
        for path in _PATHS:
            peak_memory(daemon)  # which resets the peak to what is resident
            before = peak_memory(daemon) // MIB
            with ExitStack() as stack:
                answered = _stalled_readers(daemon, path, stack)
                if path == "/v1/events":
                    _send(daemon, _vectors(items, "b"))
                time.sleep(0.2)
                rows.append([limit, f"`{urlsplit(path).path}`", answered, before, peak_memory(daemon) // MIB])
    return rows


def measure(report: Report) -> None:
    """Print the table."""
    header = ("`memory_limit`", "Route", f"Answered, of {READERS}", "Resident before (MiB)", "Peak (MiB)")
    report.table("slow-readers", header, [row for limit, items in ITEMS.items() for row in _rows(limit, items)])
