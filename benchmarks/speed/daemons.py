"""Starting daemons for a measurement, and waiting for them."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import wait_until
from tests.support.daemons import DaemonProcess, Samples, is_settled
from tests.support.topics import Topics

PATIENCE = 1800.0
CLIENTS = ("kafka-python", "confluent")


@contextmanager
def new_topics(bootstrap: str) -> Iterator[Topics]:
    topics = Topics(bootstrap, f"benchmark-{uuid.uuid4().hex[:12]}")
    try:
        yield topics
    finally:
        topics.clean_up()


@contextmanager
def new_daemon(on: Topics | None, **settings: object) -> Iterator[DaemonProcess]:
    where = {"bootstrap_servers": on.bootstrap, "prefix": on.prefix} if on else {}
    with tempfile.TemporaryDirectory(prefix="streamctx-benchmark-") as directory:
        daemon = DaemonProcess(Path(directory, "daemon"), **where, **settings)
        try:
            yield daemon
        finally:
            daemon.kill()


def time_to_ready(daemon: DaemonProcess) -> float:
    began = time.monotonic()
    wait_until(daemon.launch().ready, "the daemon to be ready", timeout=PATIENCE)
    return time.monotonic() - began


def scrapes_until_settled(daemon: DaemonProcess, labels: int) -> Iterator[Samples]:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if (scrape := daemon.metrics())["ready"]:
            yield scrape
            if scrape["labels"] == labels and is_settled(scrape):
                return
        time.sleep(1)
    raise TimeoutError(f"the daemon did not settle:\n{daemon.log[-3000:]}")
