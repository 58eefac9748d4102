"""One replaceable value of any size for each partition of a compacted topic: snapshots, and trust.

A value is written in parts, then a head that says where they are. Parts take turns between two sets of keys, so
compaction never removes those of the last complete value, however the writing of the next one ends.
"""

import logging
import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.writer import Writer
from streamctx.backends.protocols import Assignment, StoredSnapshot
from streamctx.engine.publishing import EPOCH_LIMIT
from streamctx.formats.snapshot import DamagedSnapshotError

log = logging.getLogger(__name__)

FORMAT = 1
"""The version of heads and parts that is written."""

_HEAD = b"head"
_PART_BYTES = 900_000
_PARTS_A_WRITE = 8


class _Versioned(msgspec.Struct):
    format: int


class Head(_Versioned):
    """Describes a partition's value, as JSON."""

    partitions: int = 0  # of the journal
    epoch: int = 0
    side: int = 0  # which set of keys the parts have
    offsets: list[int] = []  # of the parts
    checksum: int = 0  # CRC-32 of the value
    journal: int = 0  # as in `StoredSnapshot`
    output: int = 0


class Blobs:
    """Reads and writes the values of one topic."""

    def __init__(self, topic: str, reader: Reader, writer: Writer) -> None:
        self.topic, self.reader, self._writer = topic, reader, writer
        self.ends: dict[int, int] = {}  # by partition, the offset after the last head written here

    def head(self, partition: int, end: int | None = None) -> Head | None:
        """Find the last head. Raises `DamagedSnapshotError` if it cannot be read."""
        if end is None:
            end = self.reader.ends(self.topic, [partition])[partition]
        window = 1
        while end > 0:
            start = max(0, end - window)
            heads = [r.value for r in self.reader.read(self.topic, partition, start, end) if r.key == _HEAD]
            if heads:
                return self._decode(partition, heads[-1] or b"")
            end, window = start, window * 4
        return None

    def _decode(self, partition: int, data: bytes) -> Head:
        try:
            if (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
                raise StartupError(
                    f"{self.topic} partition {partition} has format {version}, "
                    f"newer than the {FORMAT} that this release reads; upgrade streamctx"
                )
            return msgspec.json.decode(data, type=Head)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamagedSnapshotError(f"its head in {self.topic} cannot be read") from error

    def value(self, partition: int, head: Head) -> bytes:
        """Put a head's value together. Raises `DamagedSnapshotError` if a part is gone or altered."""
        wanted = set(head.offsets)
        records = self.reader.read(self.topic, partition, head.offsets[0], head.offsets[-1] + 1)
        data = b"".join(record.value or b"" for record in records if record.offset in wanted)
        if zlib.crc32(data) != head.checksum:
            raise DamagedSnapshotError(f"a part of it in {self.topic} is missing or altered")
        return data

    def write(self, partition: int, head: Head, data: bytes | None = None) -> Head:
        """Write a head that follows `head`, for a new value or else for the same one, and return it."""
        if data is not None:
            side, offsets = 1 - head.side, []
            starts = range(0, len(data), _PART_BYTES)
            for first in range(0, len(starts), _PARTS_A_WRITE):
                parts = enumerate(starts[first : first + _PARTS_A_WRITE], first)
                offsets += self._writer.write(
                    self.topic,
                    ((partition, b"%d/%d" % (side, part), data[at : at + _PART_BYTES], ()) for part, at in parts),
                )
            head = replace(head, side=side, offsets=offsets, checksum=zlib.crc32(data))
        head = replace(head, format=FORMAT)
        (offset,) = self._writer.write(self.topic, [(partition, _HEAD, msgspec.json.encode(head), ())])
        self.ends[partition] = offset + 1
        return head


class KafkaSnapshots:
    """`Snapshots` in the state topic."""

    def __init__(self, blobs: Blobs, partitions: int) -> None:
        self._blobs, self._partitions = blobs, partitions
        self._heads: dict[int, Head] = {}

    def load(self, partition: int) -> StoredSnapshot | None:
        self._heads[partition] = Head(FORMAT, self._partitions)
        if (head := self._blobs.head(partition)) is None:
            return None
        self._heads[partition] = head
        return StoredSnapshot(self._blobs.value(partition, head), head.journal, head.output) if head.offsets else None

    def save(self, partition: int, snapshot: StoredSnapshot) -> None:
        head = replace(self._heads[partition], journal=snapshot.journal, output=snapshot.output)
        self._heads[partition] = self._blobs.write(partition, head, snapshot.data)

    def claim(self, partition: int, above: int = 0) -> int:
        head = self._heads[partition]
        if (epoch := max(head.epoch, above) + 1) >= EPOCH_LIMIT:
            raise StartupError(f"partition {partition} has changed owner {EPOCH_LIMIT} times, which is the limit")
        self._heads[partition] = self._blobs.write(partition, replace(head, epoch=epoch))
        return epoch


class KafkaTrust:
    """`TrustChannel` in the trust topic."""

    def __init__(self, blobs: Blobs, partitions: int) -> None:
        self._blobs, self._partitions = blobs, partitions
        self._assignment: Assignment | None = None
        self._shared: dict[int, tuple[Head, bytes]] = {}
        self._seen: dict[int, int] = {}

    def share(self, sums: Mapping[int, bytes]) -> None:
        for partition, data in sums.items():
            head = self._shared[partition][0] if partition in self._shared else Head(FORMAT, self._partitions)
            self._shared[partition] = self._blobs.write(partition, head, data), data

    def news(self, assignment: Assignment) -> dict[int, bytes]:
        if assignment is not self._assignment:
            self._assignment, self._shared, self._seen = assignment, {}, {}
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
