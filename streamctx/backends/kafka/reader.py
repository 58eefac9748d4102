"""Reading known ranges of a topic, outside any group."""

import time
from collections.abc import Iterable, Iterator

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.protocols import Offsets


class Reader:
    """A consumer that fetches only while it is asked to."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._timeout_ms = cluster.timeout_ms
        self._consumer = cluster.consumer(fetch_max_wait_ms=1, max_partition_fetch_bytes=2**22, retry_backoff_ms=20)

    def starts(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the offsets of the partitions' first records."""
        with attempt(f"find the start of {topic}"):
            found = self._consumer.beginning_offsets([TopicPartition(topic, p) for p in partitions], self._timeout_ms)
        return {place.partition: offset for place, offset in found.items()}

    def ends(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the offsets just past the partitions' last records."""
        with attempt(f"find the end of {topic}"):
            found = self._consumer.end_offsets([TopicPartition(topic, p) for p in partitions], self._timeout_ms)
        return {place.partition: offset for place, offset in found.items()}

    def extents(self, topic: str, partitions: int) -> dict[int, range]:
        """Return the offsets that each of a topic's first partitions spans."""
        starts = self.starts(topic, range(partitions))
        ends = self.ends(topic, range(partitions))
        return {partition: range(starts[partition], ends[partition]) for partition in range(partitions)}

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[ConsumerRecord]:
        """Yield the records that remain from `start` up to `end`, which must not be past the partition's end."""
        place, consumer = TopicPartition(topic, partition), self._consumer
        with attempt(f"read {topic} partition {partition}"):
            consumer.assign([place])
            consumer.seek(place, start)
            position, progressed = start, time.monotonic()
            while position < end:
                for record in consumer.poll(200).get(place, ()):
                    if start <= record.offset < end:
                        yield record
                reached = consumer.position(place, self._timeout_ms)
                if reached is not None and reached > position:
                    position, progressed = reached, time.monotonic()
                elif time.monotonic() - progressed > self._timeout_ms / 1000:
                    raise UnavailableError(f"cannot read {topic} partition {partition}: the broker sends nothing")

    def close(self) -> None:
        """Disconnect."""
        close_consumer(self._consumer)
