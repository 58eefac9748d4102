"""Growable containers that are read and written many rows at a time."""

import sys
from collections.abc import Hashable, Sequence
from itertools import filterfalse
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from streamctx.arrays import NO_ROWS, Array, Ints, pack, spans, starts_of_runs, unpack

T = TypeVar("T", bound=Hashable)


def column(dtype: DTypeLike, *shape: int) -> Array:
    """Declare a column of a `Table`; each row holds an array of `shape`."""
    return np.zeros((*shape, 0), dtype)


class Table:
    """Columns that grow together. Every public array attribute is one, and new rows are all zeros.

    Growing replaces the arrays, so do not hold one across `add` or `reach`.
    """

    size = 0
    _capacity = 0
    _free = NO_ROWS

    def columns(self) -> dict[str, Array]:
        """Return the columns by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def reach(self, size: int) -> None:
        """Make sure that there are `size` rows."""
        if size > self._capacity:
            self._capacity = max(size + size // 8, self._capacity * 3 // 2, 16)
            for name in list(self.columns()):
                old = getattr(self, name)
                new = np.zeros((*old.shape[:-1], self._capacity), old.dtype)
                if old.any():  # pages that are never written take no memory, and many columns are seldom used
                    new[..., : self.size] = old[..., : self.size]
                setattr(self, name, new)
        self.size = max(self.size, size)

    def add(self, count: int) -> Ints:
        """Return `count` unused rows."""
        reused, self._free = self._free[:count], self._free[count:]
        first = self.size
        self.reach(first + count - len(reused))
        return np.concatenate([reused, np.arange(first, self.size)])

    def release(self, rows: Ints) -> None:
        """Clear rows and let `add` return them again."""
        for values in self.columns().values():
            values[..., rows] = 0
        self._free = np.concatenate([self._free, rows])

    @property
    def nbytes(self) -> int:
        """The memory of the rows in use."""
        return sum(values[..., : self.size].nbytes for values in self.columns().values())


class Names(Generic[T]):
    """Numbers things in order of first appearance."""

    def __init__(self, *first: T) -> None:
        """Give `first` the numbers from 0."""
        self.names: list[T] = list(first)
        self.number: dict[T, int] = {name: number for number, name in enumerate(first)}

    def __len__(self) -> int:
        """Count the names."""
        return len(self.names)

    def numbers(self, names: Sequence[T]) -> Ints:
        """Return each name's number, adding the new ones."""
        new = dict.fromkeys(filterfalse(self.number.__contains__, names))
        self.number.update(zip(new, range(len(self.names), len(self.names) + len(new)), strict=True))
        self.names.extend(new)
        return np.fromiter(map(self.number.__getitem__, names), np.int32, len(names))

    def at(self, numbers: Ints) -> list[T]:
        """Return the names with these numbers."""
        return list(map(self.names.__getitem__, numbers.tolist()))

    @property
    def nbytes(self) -> int:
        """The memory in use, estimated from a sample of the names."""
        sample = self.names[:: len(self.names) // 100 + 1]
        each = sum(map(sys.getsizeof, sample)) // max(len(sample), 1) + sys.getsizeof(2**20)
        return sys.getsizeof(self.number) + sys.getsizeof(self.names) + each * len(self.names)


class Index:
    """Numbers 64-bit keys in order of appearance. A long sorted run and a short one keep insertion cheap."""

    def __init__(self) -> None:
        self.size = 0
        self._runs: list[tuple[Ints, Ints]] = [(np.zeros(0, np.int64), np.zeros(0, np.int32))] * 2

    def find(self, keys: Ints) -> Ints:
        """Return each key's number, or -1."""
        numbers = np.full(len(keys), -1, np.int32)
        for known, number in self._runs:
            if len(known):
                place = known.searchsorted(keys)
                found = known.take(place, mode="clip") == keys
                numbers[found] = number[place[found]]
        return numbers

    def numbers(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return each key's number, and the keys that were new in the order of their numbers."""
        unique, inverse = np.unique(keys, return_inverse=True)
        numbers = self.find(unique)
        new = unique[numbers < 0]
        if len(new):
            fresh = np.arange(self.size, self.size + len(new), dtype=np.int32)
            numbers[numbers < 0] = fresh
            self.size += len(new)
            long, short = self._runs[0], _merge(self._runs[1], (new, fresh))
            if len(short[0]) > 32 * len(long[0]) ** 0.5:
                long, short = _merge(long, short), (new[:0].copy(), fresh[:0].copy())
            self._runs = [long, short]
        return numbers[inverse], new

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return sum(keys.nbytes + numbers.nbytes for keys, numbers in self._runs)


def _merge(run: tuple[Ints, Ints], other: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    if not len(run[0]):
        return other
    place = run[0].searchsorted(other[0])
    return np.insert(run[0], place, other[0]), np.insert(run[1], place, other[1])


class Lists(Table):
    """A list of members for each owner, all in one pool. Members are only ever added."""

    def __init__(self) -> None:
        self.start = column(np.int64)  # where the owner's list begins in the pool
        self.count = column(np.int32)
        self.room = column(np.int32)
        self._pool = np.zeros(0, np.int32)
        self._used = 0

    def append(self, owners: Ints, members: Ints) -> None:
        """Add each member to its owner's list."""
        if not len(owners):
            return
        owners, members = unpack(np.sort(pack(owners, members)))
        first = np.flatnonzero(starts_of_runs(owners))
        owners, extra = owners[first], np.diff(first, append=len(members))
        self.reach(int(owners[-1]) + 1)
        count = self.count[owners]
        if (full := count + extra > self.room[owners]).any():
            self._move(owners[full], (count + extra + count // 2)[full])
        self._pool[spans(self.start[owners] + count, extra)] = members
        self.count[owners] += extra

    def _move(self, owners: Ints, room: Ints) -> None:
        """Give lists more room at the end of the pool; a full pool is first rewritten without its holes."""
        self.room[owners] = room
        pool = self._pool
        if self._used + room.sum() > len(pool):
            owners, room = np.arange(self.size), self.room[: self.size]
            pool, self._used = np.zeros(int(room.sum()) * 3 // 2 + 64, np.int32), 0
        start, count = self._used + np.cumsum(room) - room, self.count[owners]
        for at in range(0, len(owners), 2**16):  # in pieces, to bound the memory of the index arrays
            piece = slice(at, at + 2**16)
            pool[spans(start[piece], count[piece])] = self._pool[spans(self.start[owners[piece]], count[piece])]
        self.start[owners] = start
        self._pool, self._used = pool, self._used + int(room.sum())

    def members(self, owners: Ints) -> Ints:
        """Return the owners' lists, end to end."""
        return self._pool.take(spans(self.start.take(owners), self.count.take(owners))).astype(np.intp)

    def grouped(self, owners: Ints) -> tuple[Ints, Ints]:
        """Return the owners' members, and for each its owner's place in `owners`."""
        return self.members(owners), np.repeat(np.arange(len(owners)), self.count.take(owners))

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return super().nbytes + self._used * self._pool.itemsize
