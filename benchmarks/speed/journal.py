"""What event ids cost in the journal and in memory, and what compaction gives back. Memory is read from Linux."""

import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.speed.daemons import new_daemon, new_topics, scrapes_until_settled, time_to_ready
from streamctx import Client
from streamctx.simulation import Crowd, Design
from tests.support.daemons import DaemonProcess
from tests.support.topics import Topics

_A_REQUEST = 1000
_CORRECTED = 1000  # labels


class Ids(NamedTuple):
    journal_bytes: float  # a label
    running_peak: int
    restart_peak: int


class Journal(NamedTuple):
    size: int
    start_seconds: float  # with no snapshot


def ids(bootstrap: str, design: Design, partitions: int) -> Ids:
    """Send labels that each have a random id, and restart."""
    crowd = Crowd(design)
    with new_topics(bootstrap) as topics, new_daemon(topics, partitions=partitions) as daemon:
        client = Client(daemon.start().url)
        for rows in crowd.assignments.batches(_A_REQUEST):
            client.send([label | {"id": str(uuid.uuid4())} for label in msgspec.to_builtins(crowd.messages(rows))])
        list(scrapes_until_settled(daemon, design.labels))
        running = _peak(daemon)
        daemon.stop()
        list(scrapes_until_settled(daemon.start(), design.labels))
        return Ids(_size(topics) / design.labels, running, _peak(daemon))


def compaction(bootstrap: str, events: int) -> tuple[Journal, Journal, Journal]:
    """Measure the journal of some labels sent once, then after many corrections, and then compacted."""
    with new_topics(bootstrap) as topics, new_daemon(topics) as daemon:
        client, rounds = Client(daemon.start().url), _rounds(max(events // _CORRECTED, 1))
        client.send(next(rounds))
        once = _measure(daemon, topics)
        for labels in rounds:
            client.send(labels)
        corrected = _measure(daemon, topics)
        client.compact()
        return once, corrected, _measure(daemon, topics)


def _rounds(count: int) -> Iterator[list[dict[str, Any]]]:
    for turn in range(count + 1):
        places = ({"context": f"c{n % 10}", "item": n // 50, "annotator": n // 10 % 5} for n in range(_CORRECTED))
        yield [place | {"label": (turn + n) % 3, "id": str(uuid.uuid4())} for n, place in enumerate(places)]


def _measure(daemon: DaemonProcess, topics: Topics) -> Journal:
    list(scrapes_until_settled(daemon, _CORRECTED))
    daemon.stop()
    topics.delete("state")
    return Journal(_size(topics), time_to_ready(daemon))


def _size(topics: Topics) -> int:
    return sum(len(record.value) for record in topics.records("journal"))


def _peak(daemon: DaemonProcess) -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
    return 1024 * int(kibibytes)
