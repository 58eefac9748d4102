"""What the state topic remembers of the input, for when it is read again.

A broker forgets a group's offsets after a week without use. A copy of them then tells whether input that has been
deleted was read first. And a timestamp that was in the future may have passed by then, so the place of the last such
record is kept too.
"""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Literal, get_args

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from streamctx.backends.kafka.clients import Writer
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.reader import Reader
from streamctx.core.events import partition_of

_BOOKMARK = msgspec.json.Decoder(tuple[int, str])  # the offset, and the id of the input topic


def journal_partition_of(place: TopicPartition, partitions: int) -> int:
    """Return the journal partition whose owner reads an input partition."""
    return int(partition_of(place.topic, partitions) + place.partition) % partitions


Mark = Literal["input", "misdated"]
"""An offset up to which input has been read; or the offset after the last record with no sound timestamp."""


class Bookmarks:
    """Connects when it first writes, and again after `close`."""

    def __init__(self, cluster: KafkaCluster, topic: str, partitions: int) -> None:
        self._cluster, self._topic, self._partitions = cluster, topic, partitions
        self._writer: Writer | None = None
        self._written: dict[bytes, OffsetAndMetadata] = {}

    def write(self, mark: Mark, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Store the offsets that have moved. Their metadata is their topic's id."""
        moved = {place: at for place, at in offsets.items() if at.offset and at != self._written.get(_key(mark, place))}
        records = [
            (journal_partition_of(place, self._partitions), _key(mark, place), msgspec.json.encode(at[:2]), ())
            for place, at in moved.items()
        ]
        if records:
            self._writer = self._writer or self._cluster.client.writer()
            self._writer.write(self._topic, records)
            self._written |= {_key(mark, place): at for place, at in moved.items()}

    def read(self, places: Collection[TopicPartition]) -> dict[tuple[Mark, TopicPartition], OffsetAndMetadata]:
        """Return what was last stored for some input partitions. This reads whole partitions of the state topic."""
        found: dict[tuple[Mark, TopicPartition], OffsetAndMetadata] = {}
        if not places:
            return found
        wanted = {_key(mark, place): (mark, place) for mark in get_args(Mark) for place in places}
        partitions = sorted({journal_partition_of(place, self._partitions) for place in places})
        with closing(Reader(self._cluster)) as reader:
            for partition, end in reader.ends(self._topic, partitions).items():
                for record in reader.read(self._topic, partition, 0, end):
                    if record.key in wanted:
                        with suppress(msgspec.DecodeError):
                            found[wanted[record.key]] = OffsetAndMetadata(*_BOOKMARK.decode(record.value or b""), -1)
        return found

    def close(self) -> None:
        """Disconnect."""
        if self._writer is not None:
            self._writer.close()
        self._writer = None


def _key(mark: Mark, place: TopicPartition) -> bytes:
    return f"{mark}/{place.topic}/{place.partition}".encode()
