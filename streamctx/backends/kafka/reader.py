"""Reading known ranges of a topic, outside any group."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence

from kafka import TopicPartition

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.clients import Fetching, UnreadableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.unreadable import read_carefully
from streamctx.backends.protocols import Message, Offsets

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Reader:
    """A consumer that fetches only while it is asked to. Unless strict, it skips records that it cannot parse."""

    def __init__(self, cluster: KafkaCluster, *, strict: bool = False, committed_only: bool = False) -> None:
        self._timeout, self._is_strict = cluster.timeout_ms / 1000, strict
        fetching = Fetching(partition_bytes=2**22, waits=False, committed_only=committed_only, skips_deleted=True)
        self._consumer = cluster.client.consumer(fetching)

    def starts(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the offsets of the partitions' first records."""
        found = self._consumer.starts([TopicPartition(topic, partition) for partition in partitions])
        return {place.partition: offset for place, offset in found.items()}

    def ends(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the offsets just past the partitions' last records."""
        found = self._consumer.ends([TopicPartition(topic, partition) for partition in partitions])
        return {place.partition: offset for place, offset in found.items()}

    def extents(self, topic: str, partitions: int) -> dict[int, range]:
        """Return the offsets that each of a topic's first partitions spans."""
        starts = self.starts(topic, range(partitions))
        ends = self.ends(topic, range(partitions))
        return {partition: range(starts[partition], ends[partition]) for partition in range(partitions)}

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Message]:
        """Yield the records that remain from `start` up to `end`, which must not be past the partition's end."""
        if start >= end:
            return
        place, consumer = TopicPartition(topic, partition), self._consumer
        consumer.assign({place: start})
        position, progressed = start, time.monotonic()
        while position < end:
            records = self._poll(place, range(position, end))
            reached = consumer.position(place)
            if reached is not None and reached > position:
                position, progressed = reached, time.monotonic()
            elif time.monotonic() - progressed > self._timeout:
                raise UnavailableError(f"cannot read {topic} partition {partition}: the broker sends nothing")
            if position >= end:
                consumer.assign({})
            yield from (record for record in records if start <= record.offset < end)

    def _poll(self, place: TopicPartition, extent: range) -> Sequence[Message]:
        try:
            return self._consumer.poll(_POLL_SECONDS).get(place, ())
        except UnreadableError as error:
            if self._is_strict:
                raise UnavailableError(f"cannot read {place.topic} partition {place.partition}: {error}") from error
        unreadable, cause, records, _ = read_carefully(self._consumer, place, extent, seconds=1.0)
        if unreadable:
            log.warning("%s partition %d: skipped offsets %d to %d: %s", *place, unreadable[0], unreadable[-1], cause)
        return records

    def close(self) -> None:
        """Disconnect."""
        self._consumer.close()
