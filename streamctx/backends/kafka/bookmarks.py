"""A copy of the input offsets in the state topic.

A broker forgets a group's offsets after a week without use. The copy then tells whether input that has been deleted
was read first.
"""

from collections.abc import Mapping
from contextlib import closing, suppress

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.writer import Writer
from streamctx.events import partition_of

_BOOKMARK = msgspec.json.Decoder(tuple[int, str])  # the offset, and the id of the input topic


def journal_partition_of(place: TopicPartition, partitions: int) -> int:
    """Return the journal partition whose owner reads an input partition."""
    return int(partition_of(place.topic, partitions) + place.partition) % partitions


class Bookmarks:
    """Connects when it first writes, and again after `close`."""

    def __init__(self, cluster: KafkaCluster, topic: str, partitions: int) -> None:
        self._cluster, self._topic, self._partitions = cluster, topic, partitions
        self._writer: Writer | None = None
        self._written: dict[TopicPartition, OffsetAndMetadata] = {}

    def write(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Store the offsets that have moved. Their metadata is their topic's id."""
        moved = {place: at for place, at in offsets.items() if at.offset and at != self._written.get(place)}
        records = [
            (journal_partition_of(place, self._partitions), _key(place), msgspec.json.encode(at[:2]), ())
            for place, at in moved.items()
        ]
        if records:
            self._writer = self._writer or Writer(self._cluster)
            self._writer.write(self._topic, records)
            self._written |= moved

    def read(self, place: TopicPartition) -> OffsetAndMetadata | None:
        """Return what was last stored for an input partition. This reads a whole partition of the state topic."""
        partition, found = journal_partition_of(place, self._partitions), None
        with closing(Reader(self._cluster)) as reader:
            end = reader.ends(self._topic, [partition])[partition]
            for record in reader.read(self._topic, partition, 0, end):
                if record.key == _key(place):
                    with suppress(msgspec.DecodeError):
                        found = OffsetAndMetadata(*_BOOKMARK.decode(record.value or b""), -1)
        return found

    def close(self) -> None:
        """Disconnect."""
        if self._writer is not None:
            self._writer.close()
        self._writer = None


def _key(place: TopicPartition) -> bytes:
    return f"input/{place.topic}/{place.partition}".encode()
