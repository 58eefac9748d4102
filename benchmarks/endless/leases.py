"""The peak of a daemon's memory while ever more leases are taken out, and none is answered or ends."""

import json

from benchmarks.endless.feeding import MIB, peak_memory
from benchmarks.report import Report
from benchmarks.speed.daemons import PATIENCE, new_daemon
from tests.support import wait_until
from tests.support.daemons import DaemonProcess

_MEMORY_LIMIT = "384MiB"
_AT_ONCE = 10_000  # items in a context, and leases in a request
_AN_ITEM = 10  # leases
_A_DAY = 86_400


def _post(daemon: DaemonProcess, path: str, body: object) -> bytes:
    def answer() -> bytes | None:
        status, content = daemon.request(path, json.dumps(body).encode())
        assert status in (200, 503), content[:300]
        return content if status == 200 else None

    content = wait_until(answer, f"an answer to {path}", timeout=PATIENCE)
    assert content is not None
    return content


def _lease_a_context(daemon: DaemonProcess, context: str) -> int:
    _post(daemon, "/v1/labels", [{"op": "item", "context": context, "item": n, "text": "?"} for n in range(_AT_ONCE)])
    request = {"context": context, "limit": _AT_ONCE, "lease": _A_DAY}
    answers = (_post(daemon, "/v1/assignments", request | {"annotator": f"{context}-{n}"}) for n in range(_AN_ITEM))
    return sum(len(json.loads(answer)["items"]) for answer in answers)


def measure(report: Report, leases: int) -> None:
    """Print the table."""
    rows, held, contexts = [], 0, max(leases // (_AT_ONCE * _AN_ITEM * 4), 1)
    with new_daemon(None, memory_limit=_MEMORY_LIMIT) as daemon:
        daemon.start()
        for quarter in range(4):
            held += sum(_lease_a_context(daemon, f"c{quarter}-{n}") for n in range(contexts))
            rows.append([f"{held:,}", f"{daemon.metrics()['cold_items']:,.0f}", f"{peak_memory(daemon) / MIB:.0f} MiB"])
    report.table("leases", ["Leases", "Cold items", f"Peak memory, under {_MEMORY_LIMIT}"], rows)
