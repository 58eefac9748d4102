"""Reading known ranges of a topic, outside any group."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

from kafka import TopicPartition

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.protocols import Consumer, FetchOptions, UnreadableError
from streamctx.backends.protocols import Message, Offsets

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Reader:
    """A consumer that fetches only while it is asked to. Unless strict, it skips records that it cannot parse."""

    def __init__(self, cluster: KafkaCluster, *, strict: bool = False, committed_only: bool = False) -> None:
        self._timeout, self._is_strict = cluster.timeout_ms / 1000, strict
        options = FetchOptions(partition_bytes=2**22, waits=False, committed_only=committed_only, skips_deleted=True)
        self._consumer = cluster.client.consumer(options)

    def ends(self, topic: str, partitions: Iterable[int]) -> Offsets:
        """Return the offsets just past the partitions' last records."""
        found = self._consumer.ends([TopicPartition(topic, partition) for partition in partitions])
        return {tp.partition: offset for tp, offset in found.items()}

    def extents(self, topic: str, partitions: Collection[int]) -> dict[int, range]:
        """Return the offsets that each partition covers."""
        starts = self._consumer.starts([TopicPartition(topic, partition) for partition in partitions])
        ends = self.ends(topic, partitions)
        return {partition: range(starts[TopicPartition(topic, partition)], ends[partition]) for partition in partitions}

    def read_all(self, topic: str, partition: int) -> Iterator[Message]:
        """Yield the records that a partition holds now."""
        extent = self.extents(topic, [partition])[partition]
        return self.read(topic, partition, extent.start, extent.stop)

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Message]:
        """Yield the records that remain from `start` up to `end`, which must not be past the partition's end."""
        if start >= end:
            return
        tp, consumer = TopicPartition(topic, partition), self._consumer
        consumer.assign({tp: start})
        position, progressed = start, time.monotonic()
        while position < end:
            records = self._poll(tp, range(position, end))
            reached = consumer.position(tp)
            if reached is not None and reached > position:
                position, progressed = reached, time.monotonic()
            elif time.monotonic() - progressed > self._timeout:
                raise UnavailableError(f"cannot read {topic} partition {partition}: the broker sends nothing")
            if position >= end:
                consumer.assign({})
            yield from (record for record in records if start <= record.offset < end)

    def _poll(self, tp: TopicPartition, extent: range) -> Sequence[Message]:
        try:
            return self._consumer.poll(_POLL_SECONDS).get(tp, ())
        except UnreadableError as error:
            if self._is_strict:
                raise UnavailableError(f"cannot read {tp.topic} partition {tp.partition}: {error}") from error
        unreadable, cause, records, _ = skip_unreadable(self._consumer, tp, extent, seconds=1.0)
        if unreadable:
            log.warning("%s partition %d: skipped offsets %d to %d: %s", *tp, unreadable[0], unreadable[-1], cause)
        return records

    def close(self) -> None:
        self._consumer.close()


def skip_unreadable(
    consumer: Consumer, tp: TopicPartition, extent: range, seconds: float
) -> tuple[range, str, Sequence[Message], int]:
    """Step through `extent` until an offset can be parsed, or time is up. Only this partition stays assigned.

    Return the offsets that cannot be read, the cause, the records that follow them, and the offset after those.
    """
    deadline, offset, cause = time.monotonic() + seconds, extent.start, ""
    consumer.assign({tp: offset})
    while offset in extent and time.monotonic() < deadline:
        try:
            records = consumer.poll(_POLL_SECONDS).get(tp, ())
        except UnreadableError as error:
            offset, cause = offset + 1, cause or str(error)
            consumer.assign({tp: offset})
            continue
        if (position := consumer.position(tp) or offset) > offset:
            return range(extent.start, offset), cause, records, position
    return range(extent.start, offset), cause, [], offset
