"""Writing records with confluent-kafka."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.confluent.errors import ErrorTracker
from streamctx.backends.kafka.protocols import Record

_POLL_SECONDS = 0.1


class ConfluentWriter:
    """A `Writer`."""

    def __init__(self, connect: Callable[[], Producer], tracker: ErrorTracker) -> None:
        self._connect, self._tracker = connect, tracker
        self._producer: Producer | None = connect()
        self._polling = threading.Lock()  # a poll serves every thread's reports, so the others must not sit in one

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        producer = self._open_producer()
        partitions: list[int] = []
        reports: list[Message] = []

        def report(error: KafkaError | None, message: Message) -> None:
            reports.append(message)

        try:
            for partition, key, value, headers in records:
                producer.produce(topic, value, key, partition, report, headers=list(headers))
                partitions.append(partition)
            while len(reports) < len(partitions):
                self._open_producer()
                with self._polling:
                    if len(reports) < len(partitions):
                        producer.poll(_POLL_SECONDS)
            for error in filter(None, map(Message.error, reports)):
                raise KafkaException(error)
        except KafkaException as failure:
            self._replace(producer)
            raise self._tracker.error(f"write to {topic}", failure.args[0]) from None
        return _in_order_of(partitions, reports)

    def _open_producer(self) -> Producer:
        if (producer := self._producer) is None:
            raise UnavailableError("the connection to Kafka is closed")
        return producer

    def _replace(self, failed: Producer) -> None:
        """Start afresh, since some failures leave an idempotent producer unusable."""
        with self._polling:
            if self._producer is failed:
                self._producer = self._connect()

    def close(self) -> None:
        with self._polling:
            producer, self._producer = self._producer, None
            if producer is not None:
                producer.purge(blocking=False)
                producer.poll(0)


def _in_order_of(partitions: list[int], reports: list[Message]) -> list[int]:
    """Return each record's offset, given its partition. Within a partition, offsets rise in the order of writing."""
    offsets: dict[int | None, list[int]] = defaultdict(list)
    for message in reports:
        offsets[message.partition()].append(message.offset() or 0)
    rising = {partition: iter(sorted(some)) for partition, some in offsets.items()}
    return [next(rising[partition]) for partition in partitions]
