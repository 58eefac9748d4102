"""The daemon as a process on a real broker: latency, restart, replay and idling, beside their peers.

Each function alternates its subjects and returns medians over `repeats`. CPU time and memory come from the
daemon's own metrics, which have them on Linux.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import msgspec
import numpy as np
from kafka import KafkaConsumer, TopicPartition

from benchmarks.speed.daemons import new_daemon, new_topics, scrapes_until_settled, time_to_ready
from benchmarks.speed.drain import BATCH, fill, medians
from streamctx.backends import chunks
from streamctx.backends.kafka.backend import KafkaBackend
from streamctx.backends.protocols import Backend
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.service import Settings
from streamctx.core.events import Column, Events, partition_of
from streamctx.core.messages import Label
from streamctx.service.checkpoints import REPLAY_RECORDS
from streamctx.simulation import STANDARD_LOAD, Crowd, Design
from tests.support.daemons import DaemonProcess
from tests.support.topics import Topics

_LAST_CARDS_SECONDS = 3.0


class Latency(NamedTuple):
    """Seconds from sending a record to receiving its result."""

    median: float
    p99: float
    records_per_label: float  # of the probe's contexts, on the output topic


class Latencies(NamedTuple):
    round_trip: Latency  # a bare produce and consume
    steady: Latency
    beside_flood: Latency  # of a quiet context, while another's topic has a backlog


class Restart(NamedTuple):
    """Seconds from starting the process until it is ready, with a journal of one chunk for each label."""

    after_stop: float
    after_crash: float  # with as long a journal since the snapshots as the daemon allows
    without_snapshots: float


class Read(NamedTuple):
    """The time to read a whole journal."""

    seconds: float  # by the clock
    cpu_seconds: float


class Replay(NamedTuple):
    bare: Read
    reading: Read  # all of a replay but the engine: fetching, checking and decoding
    engine: Read
    whole: Read


class Idle(NamedTuple):
    core_share: float
    published: float


def latency(
    bootstrap: str, client: str, design: Design = STANDARD_LOAD, repeats: int = 3, seconds: float = 20, rate: int = 1000
) -> Latencies:
    """Measure from label to posterior on a daemon that holds the design's labels, as more of that crowd's arrive.

    Beside the flood, the quiet context gets a tenth of `rate`.
    """
    count = round(seconds * rate)
    crowd = Crowd(replace(design, labels=design.labels + repeats * count))
    bare, steady, flooded = [], [], []
    with new_topics(bootstrap) as topics, new_daemon(topics, kafka_client=client) as daemon:
        topics.create("echo", "labels.quiet", "labels.flood")
        daemon.start()
        held = crowd.assignments[: design.labels]
        topics.send("labels", (msgspec.json.encode(crowd.messages(rows)) for rows in held.batches(BATCH)))
        labels = design.labels
        for turn in range(repeats):
            list(scrapes_until_settled(daemon, labels))
            start = design.labels + turn * count
            probes = _renamed(crowd.messages(crowd.assignments[start : start + count]), f"p{turn}")
            bare.append(_probe(topics, "echo", "echo", probes[: count // 4], rate))
            steady.append(_probe(topics, "labels", "posteriors", probes, rate))
            labels += count
        for turn in range(repeats):  # afterwards, since each flood adds as many labels again to the state
            list(scrapes_until_settled(daemon, labels))
            small = Crowd(replace(design, labels=count // 40, contexts=1, context_names=("quiet",)))
            probes = _renamed(small.messages(small.assignments), f"q{turn}")
            flood = replace(design, contexts=1, context_names=(f"flood{turn}",), seed=turn + 1)
            fill(topics, "labels.flood", flood, BATCH)
            flooded.append(_probe(topics, "labels.quiet", "posteriors", probes, rate // 10))
            if not daemon.metrics()["input_lag_records"]:
                raise RuntimeError("the flood ended before the probes did; use more labels or fewer seconds")
            labels += len(probes) + flood.labels
    return Latencies(medians(bare), medians(steady), medians(flooded))


def _renamed(labels: list[Label], tag: str) -> list[Label]:
    return [msgspec.structs.replace(label, item=f"{tag}-{label.item}") for label in labels]


def _probe(topics: Topics, source: str, sink: str, labels: Sequence[Label], rate: int) -> Latency:
    """Send labels of new items at a steady rate, and time the first result that counts each of them."""
    sent: dict[bytes, list[float]] = {}
    answered: dict[bytes, int] = {}
    delays: list[float] = []
    contexts = {msgspec.json.encode(label.context) for label in labels}
    records = 0

    def send() -> None:
        with topics.producer(linger_ms=0) as producer:
            producer.partitions_for(topics.name(source))
            began = time.monotonic()
            for number, label in enumerate(labels):
                time.sleep(max(0.0, began + number / rate - time.monotonic()))
                key = msgspec.json.encode((label.context, label.item))
                sent.setdefault(key, []).append(time.monotonic())
                producer.send(topics.name(source), msgspec.json.encode(label), key=key)

    options = {"max_poll_records": 10_000, "metrics_enabled": False}
    with KafkaConsumer(bootstrap_servers=topics.bootstrap, **options) as consumer:
        places = [TopicPartition(topics.name(sink), p) for p in consumer.partitions_for_topic(topics.name(sink))]
        if sink == "posteriors":  # a subscriber to these contexts need not read the others' partitions
            homes = {partition_of(str(label.context), len(places)) for label in labels}
            places = [place for place in places if place.partition in homes]
        consumer.assign(places)
        for place, end in consumer.end_offsets(places).items():
            consumer.seek(place, end)
        sender = threading.Thread(target=send)
        sender.start()
        deadline = time.monotonic() + len(labels) / rate + 120
        while len(delays) < len(labels):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(labels) - len(delays)} labels got no result")
            for record in itertools.chain.from_iterable(consumer.poll(100).values()):
                records += record.key[1 : record.key.index(b",")] in contexts
                if (times := sent.get(record.key)) is not None:
                    done = answered.get(record.key, 0)
                    answered[record.key] = counted = json.loads(record.value).get("n_labels", done + 1)
                    delays += [time.monotonic() - moment for moment in times[done:counted]]
        sender.join()
    return Latency(float(np.median(delays)), float(np.percentile(delays, 99)), records / len(labels))


def restart(bootstrap: str | None, design: Design = STANDARD_LOAD, repeats: int = 3) -> Restart:
    """Measure starts on Kafka or, without `bootstrap`, on SQLite."""
    tail = min(REPLAY_RECORDS - 1, design.labels // (2 * repeats))
    crowd = Crowd(design)
    singles = _one_by_one(crowd.events(crowd.assignments, received=time.time_ns() // 1000))
    stops, crashes = [], []
    with new_topics(bootstrap) if bootstrap else nullcontext() as topics, new_daemon(topics) as daemon:
        labels = design.labels - repeats * tail
        _write_journal(_backend_of(daemon, topics), itertools.islice(singles, labels))
        rebuild = time_to_ready(daemon)
        for _ in range(repeats):
            list(scrapes_until_settled(daemon, labels))
            daemon.stop()
            stops.append(time_to_ready(daemon))
            daemon.kill()
            _write_journal(_backend_of(daemon, topics), itertools.islice(singles, tail))
            labels += tail
            crashes.append(time_to_ready(daemon))
    return Restart(median(stops), median(crashes), rebuild)


def replay(bootstrap: str, design: Design = STANDARD_LOAD, repeats: int = 3) -> Replay:
    """Measure a bare consumer's read of a journal with one record for each label, and the daemon's replay of it."""
    crowd = Crowd(design)
    singles = _one_by_one(crowd.events(crowd.assignments, received=time.time_ns() // 1000))
    turns = []
    with new_topics(bootstrap) as topics:
        _write_journal(_backend_on(topics), singles)
        for _ in range(repeats):
            (bare,) = _read_journal("bare", topics, design.labels)
            whole, engine = _read_journal("replay", topics, design.labels)
            reading = Read(whole.seconds - engine.seconds, whole.cpu_seconds - engine.cpu_seconds)
            turns.append(Replay(bare, reading, engine, whole))
    return Replay._make(map(medians, zip(*turns, strict=True)))


def _read_journal(reader: str, topics: Topics, records: int) -> list[Read]:
    arguments = [reader, topics.bootstrap, topics.prefix, str(records)]
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.speed.journal_readers", *arguments])
    return [Read(*map(float, line.split())) for line in printed.splitlines()]


def _one_by_one(events: Events) -> Iterator[Events]:
    texts = (column.tolist() for column in (events.context, events.item, events.annotator, events.label, events.id))
    first = np.zeros(1, np.int32)
    for row, values in enumerate(zip(*texts, strict=True)):
        one, numbers = slice(row, row + 1), (events.id_key, events.time, events.order, events.variant)
        columns: list[Any] = [*(Column([value], first) for value in values), *(column[one] for column in numbers)]
        columns += [Column([""], first), events.id_scope[one]]
        yield Events(events.kind[one], *columns)


def _backend_on(topics: Topics) -> Backend:
    return KafkaBackend(Settings(bootstrap_servers=topics.bootstrap, prefix=topics.prefix), "")


def _backend_of(daemon: DaemonProcess, topics: Topics | None) -> Backend:
    return _backend_on(topics) if topics else SqliteBackend(daemon.directory / Settings().data_dir)


def _write_journal(backend: Backend, singles: Iterator[Events]) -> None:
    """Write the chunks that labels arriving one at a time would leave, without waiting for each to be durable."""
    with closing(backend):
        count = backend.journal.partitions
        while batch := list(itertools.islice(singles, 10_000)):
            homes = (partition_of(events.context.values[0], count) for events in batch)
            packed = (next(chunks.pack(events, count, 0)) for events in batch)
            backend.journal.append(list(zip(homes, packed, strict=True)))


def idle(bootstrap: str | None, seconds: float = 30) -> Idle:
    """Measure a daemon that has settled and gets no input, on Kafka or, without `bootstrap`, on SQLite."""
    crowd = Crowd(Design())
    with new_topics(bootstrap) if bootstrap else nullcontext() as topics, new_daemon(topics) as daemon:
        daemon.start().post(msgspec.to_builtins(crowd.messages(crowd.assignments)))
        list(scrapes_until_settled(daemon, crowd.design.labels))
        time.sleep(_LAST_CARDS_SECONDS)
        before = daemon.metrics()
        time.sleep(seconds)
        after = daemon.metrics()
    cpu, published = (after[n] - before[n] for n in ("process_cpu_seconds_total", "posteriors_published_total"))
    return Idle(cpu / seconds, published)
