"""How fast a backlog in one topic becomes posteriors, beside plain loops on each client.

The daemon is watched through Linux's /proc, since answering a scrape would cost it CPU that its peers do not spend.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import msgspec

from benchmarks.speed.daemons import CLIENTS, PATIENCE, new_daemon, new_topics
from streamctx.simulation import STANDARD_LOAD, Crowd, Design
from tests.support.daemons import DaemonProcess, is_settled
from tests.support.topics import Topics

Figures = TypeVar("Figures", bound=tuple[float, ...])

BATCH = 500

_SAMPLE_SECONDS = 0.05
_QUIET_SAMPLES, _QUIET_SHARE = 20, 0.1  # of a core
_BROKERS_CLOCK = json.dumps({"posteriors.message.timestamp.type": "LogAppendTime"})


class Drain(NamedTuple):
    """Rates are labels for each second of the process's CPU, start-up included.

    `rate` runs until every label is in a published posterior; `settled_rate`, until all has converged too.
    """

    rate: float
    settled_rate: float
    posteriors_per_label: float
    resident_bytes: float  # the most that a sample saw


class Drains(NamedTuple):
    """One client's results."""

    peer_rate: float
    single: Drain  # one label a record
    batched: Drain  # 500 labels a record


class _Sample(NamedTuple):
    time: float
    cpu_seconds: float
    resident_bytes: int


def drain(bootstrap: str, design: Design = STANDARD_LOAD, repeats: int = 3) -> dict[str, Drains]:
    """Measure each client's plain loop and daemon in turn."""
    turns: dict[str, list[Drains]] = {client: [] for client in CLIENTS}
    with new_topics(bootstrap) as inputs:
        inputs.create("single", "batched", "votes")
        fill(inputs, "single", design, 1)
        fill(inputs, "batched", design, BATCH)
        for client in CLIENTS * repeats:
            arguments = [client, bootstrap, inputs.name("single"), inputs.name("votes"), str(design.labels)]
            seconds = subprocess.check_output([sys.executable, "-m", "benchmarks.speed.kafka_peer", *arguments])
            single = daemon_drain(bootstrap, client, inputs.name("single"), design.labels)
            batched = daemon_drain(bootstrap, client, inputs.name("batched"), design.labels)
            turns[client].append(Drains(design.labels / float(seconds), single, batched))
    return {client: _median_turn(runs) for client, runs in turns.items()}


def _median_turn(runs: list[Drains]) -> Drains:
    peers, singles, batches = zip(*runs, strict=True)
    return Drains(median(peers), medians(singles), medians(batches))


def daemon_drain(bootstrap: str, client: str, topic: str, labels: int) -> Drain:
    """Measure a new daemon on a topic that holds this many labels."""
    settings = {"kafka_client": client, "topics": topic, "topic_config": _BROKERS_CLOCK}
    with new_topics(bootstrap) as topics, new_daemon(topics, **settings) as daemon:
        samples = _samples_until_settled(daemon.launch(), labels)
        daemon.kill()
        drained_at, settled_at, published = _milestones(topics, labels)
    drained, settled = (next(each for each in samples if each.time > moment) for moment in (drained_at, settled_at))
    peak = max(sample.resident_bytes for sample in samples)
    return Drain(labels / drained.cpu_seconds, labels / settled.cpu_seconds, published / labels, peak)


def _samples_until_settled(daemon: DaemonProcess, labels: int) -> list[_Sample]:
    samples: list[_Sample] = []
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for _ in range(_QUIET_SAMPLES):
            time.sleep(_SAMPLE_SECONDS)
            samples.append(_sample(daemon.pid))
        first, last = samples[-_QUIET_SAMPLES], samples[-1]
        is_quiet = last.cpu_seconds - first.cpu_seconds < _QUIET_SHARE * (last.time - first.time)
        if is_quiet and daemon.ready() and (scrape := daemon.metrics())["labels"] == labels and is_settled(scrape):
            return [*samples, _sample(daemon.pid)]
    raise TimeoutError(f"the daemon did not settle:\n{daemon.log[-3000:]}")


def _sample(pid: int) -> _Sample:
    moment = time.time()
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()  # from the third; see proc(5)
    user_ticks, system_ticks, resident_pages = int(fields[11]), int(fields[12]), int(fields[21])
    cpu_seconds = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
    return _Sample(moment, cpu_seconds, resident_pages * os.sysconf("SC_PAGE_SIZE"))


def _milestones(topics: Topics, labels: int) -> tuple[float, float, int]:
    """Return when the broker first held posteriors that count every label, when it got the last, and how many."""
    records = sorted(topics.records("posteriors"), key=lambda record: record.timestamp)
    counted: dict[bytes, int] = {}
    total = 0
    for record in records:
        count = msgspec.json.decode(record.value)["n_labels"]
        total += count - counted.get(record.key, 0)
        counted[record.key] = count
        if total == labels:
            return record.timestamp / 1000, records[-1].timestamp / 1000, len(records)
    raise RuntimeError(f"the posteriors count {total} labels, not {labels}")


def fill(topics: Topics, suffix: str, design: Design, per_record: int) -> None:
    """Write a design's labels to a topic's first partition."""
    crowd = Crowd(design)
    with topics.producer(batch_size=2**16) as producer:
        for rows in crowd.assignments.batches(100 * BATCH):
            labels = crowd.messages(rows)
            values = (
                labels
                if per_record == 1
                else [labels[at : at + per_record] for at in range(0, len(labels), per_record)]
            )
            for future in [producer.send(topics.name(suffix), msgspec.json.encode(v), partition=0) for v in values]:
                future.get(60)


def medians(runs: Iterable[Figures]) -> Figures:
    """Return the median of each figure."""
    runs = list(runs)
    return type(runs[0])(*map(median, zip(*runs, strict=True)))
