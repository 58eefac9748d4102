"""The journal topic, as one of the instances that share it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from operator import attrgetter

from kafka import TopicPartition

from streamctx.backends.errors import RevokedError
from streamctx.backends.kafka.clients import Fetching, OffsetGoneError, Writer
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.membership import Membership
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.protocols import Assignment, JournalRecords, Message, Offsets

log = logging.getLogger(__name__)


def append_chunks(writer: Writer, topic: str, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
    """Do `Journal.append`."""
    offsets = writer.write(topic, ((partition, None, data, ()) for partition, data in chunks))
    return {partition: offset + 1 for (partition, _), offset in zip(chunks, offsets, strict=True)}


def _records(partition: int, records: Sequence[Message]) -> JournalRecords:
    offsets = list(map(attrgetter("offset"), records))
    return JournalRecords(partition, offsets, [record.value or b"" for record in records], offsets[-1] + 1)


class KafkaJournal:
    """A `Journal`."""

    def __init__(
        self, cluster: KafkaCluster, topic: str, partitions: int, url: str, reader: Reader, writer: Writer
    ) -> None:
        self.partitions = partitions
        self._topic, self._reader, self._writer = topic, reader, writer
        self._next: Offsets = {}
        with ExitStack() as stack:
            self._consumer = stack.enter_context(closing(cluster.client.consumer(Fetching())))
            self._membership = stack.enter_context(closing(Membership(cluster, topic, partitions, url)))
            self._open = stack.pop_all()

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        return append_chunks(self._writer, self._topic, chunks)

    def join(self, release: Callable[[bool], None]) -> Assignment | None:
        return self._membership.join(release)

    def extents(self) -> dict[int, range]:
        return self._reader.extents(self._topic, self.partitions)

    def seek(self, offsets: Offsets) -> None:
        self._consumer.assign({TopicPartition(self._topic, partition): at for partition, at in offsets.items()})
        self._next = dict(offsets)

    def poll(self, timeout: float) -> list[JournalRecords]:
        self._membership.check()
        try:
            batches = self._consumer.poll(timeout)
        except OffsetGoneError:
            log.info("a compaction has overtaken this instance, which loads its partitions again")
            raise RevokedError from None
        found = [_records(place.partition, records) for place, records in batches.items()]
        self._next |= {records.partition: records.end for records in found}
        return found or self._past_markers()

    def _past_markers(self) -> list[JournalRecords]:
        """Return no records of the partitions whose position has moved past a transaction's markers alone."""
        found = []
        for partition in self._behind():
            position = self._consumer.position(TopicPartition(self._topic, partition))
            if position is not None and position > self._next[partition]:
                self._next[partition] = position
                found.append(JournalRecords(partition, [], [], position))
        return found

    def _behind(self) -> dict[int, int]:
        ends = {p: self._consumer.known_end(TopicPartition(self._topic, p)) or 0 for p in self._next}
        return {
            partition: end - self._next[partition] for partition, end in ends.items() if end > self._next[partition]
        }

    def is_still_owner(self, patience: float = 0) -> bool:
        return self._membership.lease.holds(patience)

    def lag(self) -> int:
        return sum(self._behind().values())

    def close(self) -> None:
        """Leave the group."""
        self._open.close()
