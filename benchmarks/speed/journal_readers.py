"""Read a whole journal, as the daemon replays it or with a bare kafka-python consumer, and print the seconds taken.

python -m benchmarks.speed.journal_readers {replay,bare} BOOTSTRAP PREFIX RECORDS

Connecting and joining the group are left out of both. It prints the time by the clock, then the CPU time: on one line
for the whole read and, for a replay, on a second for the part of that spent in the engine.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from kafka import KafkaConsumer, TopicPartition

_POLL_RECORDS = 100_000  # as the daemon's consumer
_PATIENCE_MS = 60_000


@dataclass
class Stopwatch:
    """Adds up the time spent in its `running` blocks."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        clock, cpu = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - clock
        self.cpu_seconds += time.process_time() - cpu


def bare(bootstrap: str, prefix: str, records: int) -> list[Stopwatch]:
    """Fetch the records, and do nothing with them."""
    topic, whole = f"{prefix}.journal", Stopwatch()
    options = {"auto_offset_reset": "earliest", "max_poll_records": _POLL_RECORDS, "metrics_enabled": False}
    with KafkaConsumer(bootstrap_servers=bootstrap, **options) as consumer:
        consumer.assign([TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)])
        with whole.running():
            while records > 0:
                fetched = sum(map(len, consumer.poll(_PATIENCE_MS).values()))
                if not fetched:
                    sys.exit(f"{records} records never came")
                records -= fetched
    return [whole]


def replay(bootstrap: str, prefix: str, records: int) -> list[Stopwatch]:
    """Fetch, check and decode the records, and apply them to a new engine."""
    # Imported here, so that the bare consumer's process does not carry them.
    from streamctx.backends.kafka.backend import KafkaBackend
    from streamctx.backends.protocols import StoredSnapshot
    from streamctx.config.service import Settings
    from streamctx.engine import Engine
    from streamctx.service.journal_reader import JournalReader
    from streamctx.service.loading import rare_garbage_collection
    from streamctx.service.metrics import DaemonState, Metrics

    settings = Settings(bootstrap_servers=bootstrap, prefix=prefix)
    metrics = Metrics(settings.model, lambda: DaemonState(0, None))
    whole, in_engine = Stopwatch(), Stopwatch()
    with closing(KafkaBackend(settings, "")) as backend:
        engine = Engine(settings, partitions=backend.journal.partitions)
        while not backend.journal.join():
            pass
        with whole.running(), rare_garbage_collection():
            reader = JournalReader(backend.journal, StoredSnapshot(b""), metrics)
            reader.own(dict.fromkeys(backend.journal.assignment.owned, StoredSnapshot(b"")))
            while reader.remaining:
                events, _ = reader.poll(_PATIENCE_MS / 1000)
                with in_engine.running():
                    engine.apply(events)
    if (labels := engine.stats.engine().labels) != records:
        sys.exit(f"the replay left {labels} labels, not {records}")
    return [whole, in_engine]


if __name__ == "__main__":
    name, bootstrap, prefix, records = sys.argv[1:]
    read = {"bare": bare, "replay": replay}[name]
    for stopwatch in read(bootstrap, prefix, int(records)):
        print(stopwatch.seconds, stopwatch.cpu_seconds)
