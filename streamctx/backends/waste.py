"""Tell which events compete for the same slot, and estimate how many of a partition's have lost theirs."""

import math
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.core.columns.arrays import Array
from streamctx.core.descriptions import Description
from streamctx.core.events import Column, Events, Kind, Variant

Hashes: TypeAlias = NDArray[np.uint64]
NameHasher: TypeAlias = Callable[[list[str]], Iterable[int]]

_REGISTER_BITS = 10  # 1,024 registers give a standard error of 3%; one more bit doubles what each snapshot stores
_REGISTERS = 2**_REGISTER_BITS
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_SLOT_KIND = np.arange(256, dtype=np.uint8)  # kinds that compete with each other have the same one
_SLOT_KIND[[Kind.RETRACT_LABEL, Kind.GOLD]] = Kind.LABEL
_SLOT_KIND[Kind.INCLUDE] = Kind.EXCLUDE


def mixed(*columns: Array) -> Hashes:
    """Hash each row of some columns of integers."""
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= column.astype(np.uint64)
        hashes *= _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes * _MULTIPLIER


def hashed(column: Column[str], hasher: NameHasher) -> NDArray[np.int64]:
    """Hash each row's name; a blank one gives 0."""
    hashes = np.fromiter(hasher(column.values), np.int64, len(column.values))
    return (hashes ^ next(iter(hasher([""])))).take(column.codes)


def slots(events: Events, hasher: NameHasher) -> Hashes:
    """Hash what each event competes for. Of the events with one slot, the label table needs only the highest.

    There are exceptions: a declaration competes for each of its fields, an item's tags compete apart from its text, a
    retraction of all an annotator's samples also competes with others like it, and a label that has lost may still have
    its id's newest version.
    """
    kind = events.kind
    columns: list[Array] = [
        _SLOT_KIND.take(kind),
        hashed(events.context, hasher),
        hashed(events.item, hasher),
        hashed(events.annotator, hasher) * (kind != Kind.GOLD),
        hashed(events.sample, hasher),
    ]
    hashes = mixed(*columns)
    if len(at := np.flatnonzero(kind == Kind.ITEM)):
        at = at[events.label.take(at).mask(lambda value: not Description.of(value).sets_text)]
        hashes[at] = mixed(hashes[at])
    if (all_stand := (events.variant == Variant.FIRST) | (kind == Kind.CHANGE)).any():
        hashes = np.where(all_stand, mixed(hashes, events.time, events.order), hashes)
    if (has_no_name := (kind == Kind.RETRACT_ID) | (kind == Kind.ID_VERSION) | (kind == Kind.ERASE)).any():
        hashes = np.where(has_no_name, mixed(hashes, events.id_key, events.id_scope), hashes)
    return hashes


def sketched(events: Events) -> NDArray[np.int64]:
    """Return each event's HyperLogLog register and rank, with shape (2, events). A lease will expire, and ranks 0."""
    hashes = slots(events, lambda names: map(zlib.crc32, map(str.encode, names)))  # the same in every process
    register = (hashes >> np.uint64(64 - _REGISTER_BITS)).astype(np.int64)
    _, bits = np.frexp((hashes >> np.uint64(8)).astype(np.uint32).astype(np.float64))
    return np.stack([register, (33 - bits) * (events.kind != Kind.LEASE)])


class Size(NamedTuple):
    """How many events a journal partition has, and about how many of them a compaction would drop."""

    events: int
    waste: int


class _Count(msgspec.Struct, array_like=True):
    """A number of events, and a HyperLogLog sketch of their slots (Flajolet, Fusy, Gandouet and Meunier, 2007)."""

    cut: int = 0  # of the compaction whose repeats it began with
    events: int = 0
    registers: bytearray = msgspec.field(default_factory=lambda: bytearray(_REGISTERS))

    def add(self, sketch: NDArray[np.int64]) -> None:
        self.events += sketch.shape[1]
        np.maximum.at(np.frombuffer(self.registers, np.uint8), sketch[0], sketch[1].astype(np.uint8))

    def distinct(self) -> int:
        ranks = np.frombuffer(self.registers, np.uint8).astype(np.float64)
        estimate: float = 0.7213 / (1 + 1.079 / _REGISTERS) * _REGISTERS**2 / np.exp2(-ranks).sum()
        if estimate <= 2.5 * _REGISTERS and (empty := self.registers.count(0)):
            estimate = _REGISTERS * math.log(_REGISTERS / empty)
        return round(estimate)


class WasteTally:
    """Counts a partition's events and their slots as they are read, in a kilobyte or two that its snapshot keeps."""

    def __init__(self, stored: bytes = b"") -> None:
        self._counts = [_Count()]  # of the partition, and then of what a compaction under way will leave of it
        with suppress(msgspec.DecodeError):
            self._counts = msgspec.msgpack.decode(stored, type=list[_Count])

    def encode(self) -> bytes:
        """Return what the constructor takes."""
        return msgspec.msgpack.encode(self._counts)

    def add(self, sketch: NDArray[np.int64], repeats_before: int = 0, cut: int = 0) -> None:
        """Count the `sketched` events of some chunks, which have these two fields."""
        if (compaction := repeats_before or cut) and compaction != self._counts[-1].cut:
            self._counts[1:] = [_Count(compaction)]
        if cut:
            del self._counts[:-1]
        for count in self._counts:
            count.add(sketch)

    @property
    def size(self) -> Size:
        """The partition's events and waste."""
        count = self._counts[0]
        return Size(count.events, max(0, count.events - count.distinct()))
