"""Send an endless crowd's labels to daemons as fast as they take them, and watch what that costs."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.endless.crowd import STEP, Step, as_json
from benchmarks.speed.daemons import PATIENCE
from tests.support import wait_until
from tests.support.daemons import DaemonProcess, is_settled
from tests.support.topics import Topics

MIB = 2**20

_A_RECORD = 500  # labels


def post(daemon: DaemonProcess, steps: Iterable[Step], *, ids: bool = False) -> None:
    """Send labels over HTTP, and again for as long as the daemon asks for a pause."""
    for step in steps:
        for body in as_json(step, STEP, ids=ids):
            deadline = time.monotonic() + PATIENCE
            while (answer := daemon.request("/v1/labels", body))[0] == 503 and time.monotonic() < deadline:
                time.sleep(0.1)
            if answer[0] != 200:
                raise RuntimeError(f"labels were refused: {answer}\n{daemon.log[-3000:]}")


def produce(topics: Topics, steps: Iterable[Step], *, ids: bool = False) -> None:
    """Write labels to the shared input topic."""
    with topics.producer() as producer:
        for step in steps:
            for future in [producer.send(topics.name("labels"), value) for value in as_json(step, _A_RECORD, ids=ids)]:
                future.get(60)


def await_settled(daemons: Sequence[DaemonProcess], labels: int) -> None:
    """Wait until this many labels stand, and all has been published."""

    def is_done() -> bool:
        time.sleep(1)  # a scrape costs the daemon CPU
        scrapes = [daemon.metrics() for daemon in daemons]
        return all(map(is_settled, scrapes)) and sum(each["labels"] for each in scrapes) == labels

    wait_until(is_done, "the daemons to settle", timeout=PATIENCE)


def peak_memory(daemon: DaemonProcess) -> int:
    """Return the most that a process has had resident since it began, or since this was last called. Needs Linux."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{daemon.pid}/status").read_text().splitlines())
    Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")  # which resets the peak; see proc(5)
    return int(status["VmHWM"].split()[0]) * 1024
