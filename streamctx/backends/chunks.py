"""The journal's format: a fixed header, then a batch of events as MessagePack columns."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import msgpack

from streamctx.backends.errors import StartupError
from streamctx.events import Events

FORMAT = 1
"""The version that is written. Every earlier one must stay readable."""

LARGEST = 900_000
"""The most bytes in a chunk: under what a broker takes by default."""

_MAGIC = b"SCXJ"
_HEADER = struct.Struct("<4sHI")  # magic, format, CRC-32 of the rest
_MOST_ROWS = 20_000


class Chunk(NamedTuple):
    """Events, and when the oldest of them was received, in microseconds since 1970."""

    events: Events
    received: int


def encode(events: Events, partitions: int, received: int) -> Iterator[tuple[int, bytes]]:
    """Share events between the partitions, as chunks of at most `LARGEST` bytes."""
    shares = events.split(partitions) if partitions > 1 else {0: events}
    for partition, share in shares.items():
        for data in pack(share, partitions, received):
            yield partition, data


def pack(events: Events, partitions: int, received: int) -> Iterator[bytes]:
    """Encode the events of one partition."""
    step = _MOST_ROWS
    if len(events) <= step:
        body = msgpack.packb((partitions, received, events.to_record()))
        if _HEADER.size + len(body) <= LARGEST:
            yield _HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)) + body
            return
        step = (len(events) + 1) // 2
    for start in range(0, len(events), step):
        yield from pack(events.take(slice(start, start + step)), partitions, received)


def decode(data: bytes, partitions: int) -> Chunk | None:
    """Read a chunk, or return `None` for a record that streamctx did not write.

    Raises `StartupError` with the rest of a sentence that begins with the chunk's place.
    """
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        return None
    _, version, checksum = _HEADER.unpack_from(data)
    if version > FORMAT:
        raise StartupError(f"has format {version}, newer than the {FORMAT} that this release reads; upgrade streamctx")
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise StartupError("is damaged: its checksum does not match; restore the journal from a backup")
    written_for, received, record = msgpack.unpackb(body, use_list=False)
    if written_for != partitions:
        raise StartupError(
            f"was written for {written_for} partitions, but the partition count is now {partitions}; "
            f"set `partitions` to {written_for}"
        )
    return Chunk(Events.from_record(record), received)
