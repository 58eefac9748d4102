"""One replaceable value of any size for each partition of a compacted topic: snapshots, and trust.

A value is written in parts, then a head that says where they are. Parts alternate between two sets of keys, so
compaction never removes those of the last complete value, however the writing of the next one ends.
"""

import logging
import re
import zlib
from collections.abc import Container, Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from streamctx.backends import epochs
from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.protocols import Writer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.topics import Topics
from streamctx.backends.protocols import Assignment, StoredSnapshot
from streamctx.core.events import SHARED
from streamctx.store.errors import DamagedSnapshotError

log = logging.getLogger(__name__)

FORMAT = 3
"""The version of heads and parts that is written."""

_HEAD = b"head"
_PART_BYTES = 900_000
_PARTS_PER_WRITE = 8


class _Versioned(msgspec.Struct):
    format: int


class Head(_Versioned):
    """The JSON record that says where the parts of a partition's value are."""

    partitions: int = 0  # of the journal
    epoch: int = 0
    side: int = 0  # which set of keys the parts have
    offsets: list[int] = []  # of the parts
    checksum: int = 0  # CRC-32 of the value
    journal: int = 0  # as in `StoredSnapshot`
    output: int = 0
    followed: tuple[int, ...] = ()
    crossed: tuple[int, ...] = ()
    tally: bytes = b""
    journal_id: str = ""  # of the topic to which those offsets belong


class Blobs:
    """Reads and writes the values of one topic whose keys begin with `prefix`."""

    def __init__(self, topic: str, reader: Reader, writer: Writer, prefix: bytes = b"") -> None:
        self.topic, self._prefix = topic, prefix
        self.reader, self._writer = reader, writer
        self.ends: dict[int, int] = {}  # by partition, the offset after the last head written here

    def head(self, partition: int, end: int | None = None) -> Head | None:
        """Find the last head. Raises `DamagedSnapshotError` if it cannot be read."""
        if end is None:
            end = self.reader.ends(self.topic, [partition])[partition]
        window = 1
        while end > 0:
            start = max(0, end - window)
            records = self.reader.read(self.topic, partition, start, end)
            if heads := [record for record in records if record.key == self._prefix + _HEAD]:
                head = self._decode(partition, heads[-1].value or b"")
                if head.offsets and head.offsets[-1] >= heads[-1].offset:
                    raise DamagedSnapshotError(f"its parts in {self.topic} have moved, as in a copy of that topic")
                return head
            end, window = start, window * 4
        return None

    def _decode(self, partition: int, data: bytes) -> Head:
        try:
            if (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
                raise StartupError(
                    f"{self.topic} partition {partition} has format {version}, "
                    f"newer than the {FORMAT} that this release reads; upgrade streamctx"
                )
            head = msgspec.json.decode(data, type=Head)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamagedSnapshotError(f"its head in {self.topic} cannot be read") from error
        return replace(head, epoch=epochs.from_format_1(head.epoch)) if version == 1 else head

    def value(self, partition: int, head: Head) -> bytes:
        """Put a head's value together. Raises `DamagedSnapshotError` if a part is gone or altered."""
        wanted = set(head.offsets)
        records = self.reader.read(self.topic, partition, head.offsets[0], head.offsets[-1] + 1)
        data = b"".join(record.value or b"" for record in records if record.offset in wanted)
        if zlib.crc32(data) != head.checksum:
            raise DamagedSnapshotError(f"a part of it in {self.topic} is missing or altered")
        return data

    def write(self, partition: int, head: Head, data: bytes | None = None) -> Head:
        """Write `data` and a head for it, or without `data` only a new version of `head`. Return the new head."""
        if data is not None:
            side, offsets = 1 - head.side, []
            starts = range(0, len(data), _PART_BYTES)
            for first in range(0, len(starts), _PARTS_PER_WRITE):
                parts = enumerate(starts[first : first + _PARTS_PER_WRITE], first)
                keyed = ((b"%s%d/%d" % (self._prefix, side, part), data[at : at + _PART_BYTES]) for part, at in parts)
                offsets += self._writer.write(self.topic, ((partition, key, value, ()) for key, value in keyed))
            head = replace(head, side=side, offsets=offsets, checksum=zlib.crc32(data))
        head = replace(head, format=FORMAT)
        (offset,) = self._writer.write(self.topic, [(partition, self._prefix + _HEAD, msgspec.json.encode(head), ())])
        self.ends[partition] = offset + 1
        return head

    def discard(self, partition: int, head: Head) -> Head:
        """Write a head that has no value, and a tombstone for every part. Return that head."""
        head = self.write(partition, replace(head, offsets=[], journal=0, output=0, followed=()))
        is_part = re.compile(re.escape(self._prefix) + rb"[01]/\d+").fullmatch
        start = self.reader.extents(self.topic, [partition])[partition].start
        records = self.reader.read(self.topic, partition, start, self.ends[partition])
        has_value = {record.key: record.value is not None for record in records if is_part(record.key or b"")}
        if tombstones := [(partition, key, None, ()) for key, is_live in has_value.items() if is_live]:
            self._writer.write(self.topic, tombstones)
        return head


def recorded_partitions(names: Topics, found: Container[str], reader: Reader, writer: Writer) -> int | None:
    """Return the journal's partition count as its first owner recorded it, if the state topic is among those found."""
    with suppress(DamagedSnapshotError):  # its owner reports it, and each chunk names the count as well
        if names.state in found and (head := Blobs(names.state, reader, writer).head(0)):
            return head.partitions
    return None


class KafkaSnapshots:
    """`Snapshots` in the state topic. The `SHARED` one lies in partition 0, under keys of its own."""

    def __init__(self, names: Topics, reader: Reader, writer: Writer, partitions: int, journal_id: str) -> None:
        self._partition_blobs = Blobs(names.state, reader, writer)
        self._shared_blobs = Blobs(names.state, reader, writer, prefix=b"shared/")
        self._journal, self._reader = names.journal, reader
        self._partitions, self._journal_id = partitions, journal_id
        self._heads: dict[int, Head] = {}

    def _locate(self, partition: int) -> tuple[Blobs, int]:
        return (self._shared_blobs, 0) if partition == SHARED else (self._partition_blobs, partition)

    def load(self, partition: int) -> StoredSnapshot | None:
        blobs, stored_in = self._locate(partition)
        self._heads[partition] = Head(FORMAT, self._partitions)
        if (head := blobs.head(stored_in)) is None:
            return None
        if head.journal_id not in ("", self._journal_id):
            self._check_restored(stored_in, head)
            head = Head(FORMAT, self._partitions, head.epoch)
        self._heads[partition] = head
        if not head.offsets:
            return None
        return StoredSnapshot(
            blobs.value(stored_in, head), head.journal, head.output, head.followed, head.crossed, head.tally
        )

    def _check_restored(self, partition: int, head: Head) -> None:
        """Raise `StartupError` if the journal topic was recreated empty, and not restored from a copy."""
        if head.journal and not self._reader.ends(self._journal, [partition])[partition]:
            raise StartupError(
                f"journal partition {partition} is empty, but its snapshot had reached offset {head.journal}: "
                "records are lost; restore them, or delete the snapshots to go on without"
            )
        log.info("a snapshot in partition %d is of another copy of the journal; replaying this one", partition)

    def save(self, partition: int, snapshot: StoredSnapshot) -> None:
        blobs, stored_in = self._locate(partition)
        head = replace(
            self._heads[partition],
            journal=snapshot.journal,
            output=snapshot.output,
            followed=snapshot.followed,
            crossed=snapshot.crossed,
            tally=snapshot.tally,
            journal_id=self._journal_id,
        )
        self._heads[partition] = blobs.write(stored_in, head, snapshot.data)

    def discard(self, partition: int) -> None:
        blobs, stored_in = self._locate(partition)
        self._heads[partition] = blobs.discard(stored_in, self._heads[partition])

    def claim(self, partition: int, above: int = 0) -> int:
        head = self._heads[partition]
        epoch = epochs.next_epoch(max(head.epoch, above))
        self._heads[partition] = self._partition_blobs.write(partition, replace(head, epoch=epoch))
        return epoch


class KafkaTrust:
    """`TrustChannel` in the trust topic."""

    def __init__(self, blobs: Blobs, partitions: int) -> None:
        self._blobs, self._partitions = blobs, partitions
        self._shared: dict[int, tuple[Head, bytes]] = {}
        self._seen: dict[int, int] = {}

    def share(self, sums: Mapping[int, bytes]) -> None:
        for partition, data in sums.items():
            head = self._shared[partition][0] if partition in self._shared else Head(FORMAT, self._partitions)
            self._shared[partition] = self._blobs.write(partition, head, data), data

    def discard(self, partition: int) -> None:
        self._shared.pop(partition, None)
        self._blobs.discard(partition, Head(FORMAT, self._partitions))

    def rewind(self) -> None:
        self._shared, self._seen = {}, {}

    def changed_sums(self, assignment: Assignment) -> dict[int, bytes]:
        if not assignment.elsewhere:
            return {}
        blobs, news = self._blobs, {}
        ends = blobs.reader.ends(blobs.topic, range(self._partitions))
        # A former owner that was stalled may have written after this one.
        self.share({p: data for p, (_, data) in self._shared.items() if ends[p] != blobs.ends[p]})
        for partition in assignment.elsewhere:
            if ends[partition] == self._seen.get(partition, 0):
                continue
            self._seen[partition] = ends[partition]
            try:
                if (head := blobs.head(partition, ends[partition])) and head.offsets:
                    news[partition] = blobs.value(partition, head)
            except DamagedSnapshotError as error:
                log.warning("the trust of partition %d is ignored until its owner sends it again: %s", partition, error)
        return news
