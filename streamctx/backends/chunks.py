"""The journal's format: a fixed header, then a batch of events as MessagePack columns."""

import struct
import time
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.backends.errors import StartupError
from streamctx.backends.protocols import JournalRecords
from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Column, Events, code_type
from streamctx.core.values import Value
from streamctx.store.erasures import Erasures

T = TypeVar("T")

FORMAT = 3
"""The version that is written. Every earlier one must stay readable."""

LARGEST = 900_000
"""The most bytes in a chunk: under what a broker takes by default."""

_MAGIC = b"SCXJ"
_HEADER = struct.Struct("<4sHI")  # magic, format, CRC-32 of the rest
_MAX_ROWS = 20_000


class _StoredColumn(msgspec.Struct, Generic[T], array_like=True, gc=False):
    values: tuple[T, ...]
    codes: bytes  # empty if there is only one value


class _StoredEvents(msgspec.Struct, array_like=True, gc=False):
    """Parts of `Events.to_record`. An array of numbers is empty if they are all 0. An id is kept as its key alone.

    Earlier formats lack the fields that have defaults.
    """

    rows: int
    kind: bytes
    context: _StoredColumn[str]
    item: _StoredColumn[str]
    annotator: _StoredColumn[str]
    label: _StoredColumn[Value]
    id_key: bytes
    time: bytes
    order: bytes
    variant: bytes = b""
    sample: _StoredColumn[str] = msgspec.field(default_factory=lambda: _StoredColumn(("",), b""))
    id_scope: bytes = b""


class Chunk(msgspec.Struct, array_like=True, gc=False):
    """A decoded record. `join` makes arrays of the events of many at once, which costs far less than of each."""

    partitions: int
    received: int
    """When the oldest event was received, in microseconds since 1970."""
    stored: _StoredEvents
    cut: int = 0
    """The offset before which a compaction is about to delete this partition's records, having repeated them."""
    padding: bytes = b""
    erased_until: int = 0
    """The time of the latest erasure that its writer knew of."""
    repeats_before: int = 0
    """If a compaction wrote it, the offset before which this partition had all its events already."""


class _Format1Events(_StoredEvents, array_like=False, gc=False):
    """Format 1 names the columns."""


class _Format1Chunk(Chunk, gc=False):
    stored: _Format1Events


_DECODERS: dict[int, msgspec.msgpack.Decoder[Any]] = {
    1: msgspec.msgpack.Decoder(_Format1Chunk),
    2: msgspec.msgpack.Decoder(Chunk),
    3: msgspec.msgpack.Decoder(Chunk),
}


def encode(events: Events, partitions: int, received: int, erased_until: int = 0) -> Iterator[tuple[int, bytes]]:
    """Split events by partition, and yield (partition, chunk) with at most `LARGEST` bytes in a chunk."""
    parts = events.split(partitions) if partitions > 1 else {0: events}
    for partition, part in parts.items():
        for data in pack(part, partitions, received, erased_until):
            yield partition, data


def pack(
    events: Events, partitions: int, received: int, erased_until: int = 0, repeats_before: int = 0
) -> Iterator[bytes]:
    """Encode the events of one partition, halving a batch until its chunks fit."""
    step = _MAX_ROWS
    if len(events) <= step:
        data = _with_header(partitions, received, _columns(events), 0, b"", erased_until, repeats_before)
        if len(data) <= LARGEST:
            yield data
            return
        step = (len(events) + 1) // 2
    for start in range(0, len(events), step):
        yield from pack(events.take(slice(start, start + step)), partitions, received, erased_until, repeats_before)


def cut(partitions: int, offset: int) -> bytes:
    """Return a chunk with no events, which records that what lies before an offset is deleted on purpose."""
    return _with_header(partitions, time.time_ns() // 1000, _columns(Events.empty()), offset)


def blank(partitions: int, size: int) -> bytes:
    """Return a chunk with no events and about `size` bytes, to test whether the journal takes writes."""
    return _with_header(partitions, 0, _columns(Events.empty()), 0, bytes(size))


def _columns(events: Events) -> list[Any]:
    record = events.to_record()
    return [record[name] for name in _StoredEvents.__struct_fields__]


def _with_header(*fields: object) -> bytes:
    body: bytes = msgpack.packb(fields)
    return _HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)) + body


def decode(data: bytes, partitions: int) -> Chunk | None:
    """Read a chunk, or return `None` for a record that streamctx did not write.

    Raises `StartupError` with a message that lacks its subject, which `decode_all` adds.
    """
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        return None
    _, version, checksum = _HEADER.unpack_from(data)
    if version not in _DECODERS:
        raise StartupError(f"has format {version}, newer than the {FORMAT} that this release reads; upgrade streamctx")
    body = data[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise StartupError("is damaged: its checksum does not match; restore the journal from a backup")
    chunk: Chunk = _DECODERS[version].decode(body)
    if chunk.partitions != partitions:
        raise StartupError(
            f"was written for {chunk.partitions} partitions, but the partition count is now {partitions}; "
            f"set `partitions` to {chunk.partitions}"
        )
    return chunk


def decode_all(records: JournalRecords, partitions: int) -> Iterator[tuple[int, Chunk | None]]:
    """Yield each record's offset and its chunk, or `None` for a foreign record. An error names the record."""
    for offset, data in zip(records.offsets, records.values, strict=True):
        try:
            chunk = decode(data, partitions)
        except StartupError as error:
            raise StartupError(f"offset {offset} of journal partition {records.partition} {error}") from None
        yield offset, chunk


def missing_records_error(partition: int, start: int) -> StartupError:
    """Return the error for a partition whose first records were deleted, and not by a compaction."""
    return StartupError(
        f"journal partition {partition} has lost its records before offset {start}; restore them from a backup"
    )


def join(chunks: Sequence[Chunk], erasures: Erasures | None = None) -> Events:
    """Return the events of the chunks in order, without those that `erasures` cover."""
    if not (stored := [chunk.stored for chunk in chunks if chunk.stored.rows]):
        return Events.empty()
    rows = [each.rows for each in stored]
    events = Events(
        kind=_join_numbers([each.kind for each in stored], rows, np.uint8),
        context=_join_columns([each.context for each in stored], rows),
        item=_join_columns([each.item for each in stored], rows),
        annotator=_join_columns([each.annotator for each in stored], rows),
        label=_join_columns([each.label for each in stored], rows),
        id=Column.full("", sum(rows)),
        id_key=_join_numbers([each.id_key for each in stored], rows, np.int64),
        time=_join_numbers([each.time for each in stored], rows, np.int64),
        order=_join_numbers([each.order for each in stored], rows, np.int64),
        variant=_join_numbers([each.variant for each in stored], rows, np.uint8),
        sample=_join_columns([each.sample for each in stored], rows),
        id_scope=_join_numbers([each.id_scope for each in stored], rows, np.int64),
    )
    if erasures and (is_erased := are_erased(events, chunks, erasures)).any():
        return events.take(~is_erased)
    return events


def are_erased(events: Events, chunks: Sequence[Chunk], erasures: Erasures) -> Bools:
    """Tell which events `erasures` cover, given all the events of some chunks."""
    if not erasures or min(written := [chunk.erased_until for chunk in chunks]) >= erasures.latest:
        return np.zeros(len(events), bool)
    return erasures.cover(events, np.repeat(written, [chunk.stored.rows for chunk in chunks]))


def _join_numbers(arrays: list[bytes], rows: list[int], dtype: type[np.generic]) -> NDArray[Any]:
    numbers = np.zeros(sum(rows), dtype)
    if data := b"".join(arrays):
        is_stored = np.fromiter(map(bool, arrays), bool, len(arrays))
        numbers[np.repeat(is_stored, rows)] = np.frombuffer(data, numbers.dtype.newbyteorder("<"))
    return numbers


def _join_columns(columns: list[_StoredColumn[Any]], rows: list[int]) -> Column[Any]:
    """Join columns into one that has each value once, so that the engine looks each up once."""
    values = [column.values for column in columns]
    merged = Column.of(list(chain.from_iterable(values)))
    if len(merged.codes) == len(columns) and all(values):  # one value each
        return Column(merged.values, np.repeat(merged.codes, rows))
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    indexes = np.repeat(np.cumsum(sizes) - sizes, rows)  # of each row's value among all the chunks' values
    codes = [np.frombuffer(column.codes, code_type(len(column.values))) for column in columns if column.codes]
    if codes:
        indexes[np.repeat(sizes > 1, rows)] += np.concatenate(codes)
    return Column(merged.values, merged.codes[indexes])
