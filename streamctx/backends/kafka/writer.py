"""Writing to Kafka, with every record's fate checked."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeAlias

from kafka import KafkaProducer, errors

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.connection import Cluster, attempt

Record: TypeAlias = tuple[int, bytes | None, bytes | None, list[tuple[str, bytes]] | None]
"""Partition, key, value and headers."""


class Writer:
    """A producer whose writes return once acknowledged, so nothing piles up in it. Threads may share one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._producer: KafkaProducer = None
        self._closed = False

    def prepare(self, *topics: str) -> None:
        """Connect and look up the topics, so that the first write does not wait for that."""
        with attempt(f"look up {', '.join(topics)}"):
            for topic in topics:
                self._connected().partitions_for(topic)

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        """Return the records' offsets. After an `UnavailableError`, any of them may have been written."""
        producer = self._connected()
        try:
            with attempt(f"write to {topic}"):
                send, now = producer.send, time.time_ns() // 1_000_000
                futures = [send(topic, value, key, headers, part, now) for part, key, value, headers in records]
                deadline = time.monotonic() + self._cluster.timeout_ms / 1000 + 1
                offsets = []
                for future in futures:
                    while not future.is_done:
                        if producer is not self._producer or time.monotonic() > deadline:
                            raise errors.KafkaTimeoutError("the broker did not acknowledge in time")
                        with suppress(errors.KafkaTimeoutError):
                            producer.flush(0.25)
                        if not future.is_done:
                            time.sleep(0.0005)  # flush can return just before the records' futures are told
                    if future.exception is not None:
                        raise future.exception
                    offsets.append(future.value.offset)
                return offsets
        except UnavailableError:
            self._discard(producer)
            raise

    def close(self) -> None:
        """Disconnect. Writes that are waiting fail."""
        self._closed = True
        if (producer := self._producer) is not None:
            self._discard(producer)

    def _connected(self) -> KafkaProducer:
        with self._lock:
            if self._closed:
                raise UnavailableError("the connection to Kafka is closed")
            if self._producer is None:
                self._producer = self._cluster.producer()
            return self._producer

    def _discard(self, producer: KafkaProducer) -> None:
        """Drop a producer with what it holds: after a failure its sequence numbers cannot be trusted."""
        with self._lock:
            if self._producer is not producer:
                return
            self._producer = None
        with suppress(errors.KafkaError, RuntimeError, OSError):
            producer._sender.force_close()  # close() gives up before this step when a record is still waiting
            producer._sender.join(0.5)
            producer.close(timeout=0)
