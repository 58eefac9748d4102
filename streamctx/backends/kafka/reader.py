"""Reading known ranges of a topic, outside any group."""

import logging
import time
from collections.abc import Iterable, Iterator

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.kafka.unreadable import is_unreadable, read_carefully
from streamctx.backends.protocols import Offsets

log = logging.getLogger(__name__)


class Reader:
    """A consumer that fetches only while it is asked to. Unless strict, it skips records that it cannot parse."""

    def __init__(self, cluster: KafkaCluster, *, strict: bool = False) -> None:
        self._timeout_ms, self._is_strict = cluster.timeout_ms, strict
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
                for record in self._poll(place, range(position, end)):
                    if start <= record.offset < end:
                        yield record
                reached = consumer.position(place, self._timeout_ms)
                if reached is not None and reached > position:
                    position, progressed = reached, time.monotonic()
                elif time.monotonic() - progressed > self._timeout_ms / 1000:
                    raise UnavailableError(f"cannot read {topic} partition {partition}: the broker sends nothing")

    def _poll(self, place: TopicPartition, extent: range) -> list[ConsumerRecord]:
        try:
            records: list[ConsumerRecord] = self._consumer.poll(200).get(place, [])
        except Exception as error:
            if self._is_strict or not is_unreadable(error):
                raise
            unreadable, cause, records, _ = read_carefully(self._consumer, place, extent, seconds=1.0)
            if unreadable:
                log.warning(
                    "%s partition %d: skipped offsets %d to %d: %s", *place, unreadable[0], unreadable[-1], cause
                )
        return records

    def close(self) -> None:
        """Disconnect."""
        close_consumer(self._consumer)
