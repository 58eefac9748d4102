"""Bookmarks: offsets of the input topics that are kept in the state topic, for when the input is read again.

A broker forgets a group's offsets after a week without use. A copy of them then tells whether input that has been
deleted was read first. And a timestamp that was in the future may have passed by then, so the offset of the last such
record is kept too.
"""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Literal, get_args

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.protocols import Writer
from streamctx.backends.kafka.reader import Reader
from streamctx.core.events import partition_of

_BOOKMARK = msgspec.json.Decoder(tuple[int, str])  # the offset, and the id of the input topic


def journal_partition_of(tp: TopicPartition, partitions: int) -> int:
    """Return the journal partition whose owner reads an input partition."""
    return int(partition_of(tp.topic, partitions) + tp.partition) % partitions


Mark = Literal["input", "misdated"]
"""The kind of bookmark: how far input has been read, or the offset after the last record with a bad timestamp."""


class Bookmarks:
    """Reads and writes bookmarks. It connects when it first writes, and again after `close`."""

    def __init__(self, cluster: KafkaCluster, topic: str, partitions: int) -> None:
        self._cluster, self._topic, self._partitions = cluster, topic, partitions
        self._writer: Writer | None = None
        self._written: dict[bytes, OffsetAndMetadata] = {}

    def write(self, mark: Mark, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Store the offsets that have moved. Their metadata is their topic's id."""
        moved = {tp: at for tp, at in offsets.items() if at.offset and at != self._written.get(_key(mark, tp))}
        records = [
            (journal_partition_of(tp, self._partitions), _key(mark, tp), msgspec.json.encode(at[:2]), ())
            for tp, at in moved.items()
        ]
        if records:
            self._writer = self._writer or self._cluster.client.writer()
            self._writer.write(self._topic, records)
            self._written |= {_key(mark, tp): at for tp, at in moved.items()}

    def read(self, tps: Collection[TopicPartition]) -> dict[tuple[Mark, TopicPartition], OffsetAndMetadata]:
        """Return what was last stored for some input partitions. This reads whole partitions of the state topic."""
        found: dict[tuple[Mark, TopicPartition], OffsetAndMetadata] = {}
        if not tps:
            return found
        wanted = {_key(mark, tp): (mark, tp) for mark in get_args(Mark) for tp in tps}
        partitions = sorted({journal_partition_of(tp, self._partitions) for tp in tps})
        with closing(Reader(self._cluster)) as reader:
            for partition, end in reader.ends(self._topic, partitions).items():
                for record in reader.read(self._topic, partition, 0, end):
                    if record.key in wanted:
                        with suppress(msgspec.DecodeError):
                            found[wanted[record.key]] = OffsetAndMetadata(*_BOOKMARK.decode(record.value or b""), -1)
        return found

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None


def _key(mark: Mark, tp: TopicPartition) -> bytes:
    return f"{mark}/{tp.topic}/{tp.partition}".encode()
