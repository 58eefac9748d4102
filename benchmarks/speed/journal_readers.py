"""Read a whole journal, as the daemon replays it or with a bare kafka-python consumer, and print the seconds taken.

python -m benchmarks.speed.journal_readers {replay,bare} BOOTSTRAP PREFIX RECORDS

Connecting and joining the group are left out of both. It prints the time by the clock, then the CPU time.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from kafka import KafkaConsumer, TopicPartition

_POLL_RECORDS = 100_000  # as the daemon's consumer


@contextmanager
def _timed() -> Iterator[None]:
    clock, cpu = time.perf_counter(), time.process_time()
    yield
    print(time.perf_counter() - clock, time.process_time() - cpu)


def bare(bootstrap: str, prefix: str, records: int) -> None:
    """Fetch the records, and do nothing with them."""
    topic = f"{prefix}.journal"
    options = {"auto_offset_reset": "earliest", "max_poll_records": _POLL_RECORDS, "metrics_enabled": False}
    with KafkaConsumer(bootstrap_servers=bootstrap, **options) as consumer:
        consumer.assign([TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)])
        with _timed():
            while records > 0:
                records -= sum(map(len, consumer.poll(1000).values()))


def replay(bootstrap: str, prefix: str, records: int) -> None:
    """Fetch, check and decode the records, and apply them to a new engine."""
    # Imported here, so that the bare consumer's process does not carry them.
    from streamctx.backends.kafka.backend import KafkaBackend
    from streamctx.config.service import Settings
    from streamctx.service.metrics import Metrics, Standing
    from streamctx.service.replay import recover

    settings = Settings(bootstrap_servers=bootstrap, prefix=prefix)
    metrics = Metrics(settings.model, lambda: Standing(0, None))
    with closing(KafkaBackend(settings, "")) as backend:
        assignment = None
        while assignment is None:
            assignment = backend.journal.join(lambda in_time: None)
        with _timed():
            engine = recover(settings, backend, assignment, metrics, threading.Event()).engine
    if (labels := engine.stats().labels) != records:
        sys.exit(f"the replay left {labels} labels, not {records}")


if __name__ == "__main__":
    {"bare": bare, "replay": replay}[sys.argv[1]](sys.argv[2], sys.argv[3], int(sys.argv[4]))
