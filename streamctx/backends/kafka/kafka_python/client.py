"""Reading and writing records with kafka-python."""

import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.kafka_python import defects
from streamctx.backends.kafka.kafka_python.connector import Connector, attempt, close_consumer
from streamctx.backends.kafka.kafka_python.poll_budget import PollBudget
from streamctx.backends.kafka.protocols import LARGEST_RECORD, FetchOptions, OffsetGoneError, Record, topics_of
from streamctx.backends.protocols import Message

_LINGER_MS = 500  # a write ends with a flush, so this only keeps it from being sent in pieces
_FLUSH_SECONDS = 0.2


class KafkaPythonClient:
    """A `Client`."""

    def __init__(self, connector: Connector, timeout_ms: int) -> None:
        self._connector, self._timeout_ms = connector, timeout_ms

    def consumer(self, options: FetchOptions) -> "KafkaPythonConsumer":
        longest_wait_ms = min(1500, self._timeout_ms // 4)  # empty fetches are most of what idling costs
        budget = PollBudget(options.expanded_bytes)
        consumer = self._connector.consumer(
            auto_offset_reset="earliest" if options.skips_deleted else "none",
            isolation_level="read_committed" if options.committed_only else "read_uncommitted",
            max_partition_fetch_bytes=options.partition_bytes,
            fetch_max_bytes=options.total_bytes,
            fetch_max_wait_ms=longest_wait_ms if options.waits else 1,
            retry_backoff_ms=100 if options.waits else 20,
            value_deserializer=budget if options.expanded_bytes else None,
            **defects.WHOLE_FETCHES,
        )
        return KafkaPythonConsumer(consumer, budget, self._timeout_ms)

    def writer(self, *, idempotent: bool = False) -> "KafkaPythonWriter":
        producer = self._connector.producer(
            acks="all",
            enable_idempotence=idempotent,
            max_in_flight_requests_per_connection=1,  # so that a retry cannot change the order
            batch_size=LARGEST_RECORD,
            linger_ms=_LINGER_MS,
            delivery_timeout_ms=self._timeout_ms,
            max_block_ms=self._timeout_ms,
        )
        return KafkaPythonWriter(producer)


class KafkaPythonConsumer:
    """A `Consumer`."""

    def __init__(self, consumer: KafkaConsumer, budget: PollBudget, timeout_ms: int) -> None:
        self._consumer, self._budget, self._timeout_ms = consumer, budget, timeout_ms

    def assign(self, positions: Mapping[TopicPartition, int]) -> None:
        with attempt("start reading"):
            self._consumer.assign(list(positions))
            for tp, offset in positions.items():
                self._consumer.seek(tp, offset)

    def poll(self, seconds: float) -> Mapping[TopicPartition, Sequence[Message]]:
        with attempt("read from Kafka"), defects.dropping_unreadable(self._consumer):
            try:
                return self._budget.poll(self._consumer, seconds)
            except errors.OffsetOutOfRangeError as error:
                raise OffsetGoneError(str(error)) from error

    def position(self, tp: TopicPartition) -> int | None:
        with attempt(f"read {tp.topic}"):
            position: int | None = self._consumer.position(tp, 0)
        return position

    def known_end(self, tp: TopicPartition) -> int | None:
        try:
            end: int | None = self._consumer.highwater(tp)
        except errors.IllegalStateError:  # it is not assigned
            return None
        return end

    def starts(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        with attempt(f"find the start of {topics_of(tps)}"):
            return dict(self._consumer.beginning_offsets(list(tps), self._timeout_ms))

    def ends(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        with attempt(f"find the end of {topics_of(tps)}"):
            return dict(self._consumer.end_offsets(list(tps), self._timeout_ms))

    def close(self) -> None:
        close_consumer(self._consumer)


class KafkaPythonWriter:
    """A `Writer`."""

    def __init__(self, producer: KafkaProducer) -> None:
        self._producer = producer
        self._closed = threading.Event()

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        send, now = self._producer.send, time.time_ns() // 1_000_000
        with attempt(f"write to {topic}"):
            try:
                results = [send(topic, value, key, list(headers), at, now) for at, key, value, headers in records]
            except ValueError as error:  # the topic or the partition is gone
                raise errors.UnknownTopicOrPartitionError(str(error)) from error
            for result in results:
                while not result.is_done:
                    self._flush()
                if result.exception is not None:
                    raise result.exception
        return [result.value.offset for result in results]

    def _flush(self) -> None:
        if self._closed.is_set():
            raise UnavailableError("the connection to Kafka is closed")
        with suppress(errors.KafkaTimeoutError):  # each record has a time limit of its own
            self._producer.flush(_FLUSH_SECONDS)

    def close(self) -> None:
        self._closed.set()
        defects.close_producer(self._producer)
