"""Numbering things in order of first appearance: a few by a dictionary, many by sorted keys."""

import sys
from bisect import bisect
from collections.abc import Hashable, Sequence
from itertools import filterfalse
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.columns.grouping import distinct, first_places, numbered

T = TypeVar("T", bound=Hashable)

_SAMPLE = 100  # names from which the size of all is estimated
ENTRY_BYTES = 100
"""The estimated memory of a name's entries in a dictionary and a list. Their true sizes grow in jumps."""

_SHORT_RUN = 32  # the short run is merged at this many times the square root of the long run's length


class Names(Generic[T]):
    """Numbers hashable values from 0, in order of first appearance."""

    def __init__(self, *first: T) -> None:
        """Give `first` the numbers from 0."""
        self.names: list[T] = list(first)
        self.number: dict[T, int] = {name: number for number, name in enumerate(first)}

    def __len__(self) -> int:
        return len(self.names)

    def numbers(self, names: Sequence[T]) -> Ints:
        """Return each name's number, adding the new ones."""
        new = dict.fromkeys(filterfalse(self.number.__contains__, names))
        self.number.update(zip(new, range(len(self.names), len(self.names) + len(new)), strict=True))
        self.names.extend(new)
        return np.fromiter(map(self.number.__getitem__, names), np.intp, len(names))

    def at(self, numbers: Ints) -> list[T]:
        """Return the names with these numbers."""
        return list(map(self.names.__getitem__, numbers.tolist()))

    def keep(self, numbers: Ints) -> None:
        """Forget all other names, and number these from 0."""
        self.names = self.at(numbers)
        self.number = {name: number for number, name in enumerate(self.names)}

    @property
    def nbytes(self) -> int:
        """The memory in use, estimated from a sample of the names."""
        sample = self.names[:: len(self.names) // _SAMPLE + 1]
        each = sum(map(sys.getsizeof, sample)) // max(len(sample), 1)
        return (ENTRY_BYTES + each) * len(self.names)


class Alphabet:
    """Keeps a growing set of names in alphabetical order, for paging."""

    def __init__(self, names: Names[str]) -> None:
        self._names = names
        self._known = names.names  # which `Names.keep` replaces
        self._sorted: list[str] = []
        self._numbers = NO_ROWS

    def after(self, name: str) -> Ints:
        """Return the numbers of all names that sort after `name`, in alphabetical order."""
        if self._known is not self._names.names:
            self._known, self._sorted, self._numbers = self._names.names, [], NO_ROWS
        if new := sorted(self._names.names[len(self._sorted) :]):
            places = [bisect(self._sorted, added) for added in new]
            self._numbers = np.insert(self._numbers, places, self._names.numbers(new))
            self._sorted = sorted(self._sorted + new)
        return self._numbers[bisect(self._sorted, name) :]


class _Run(NamedTuple):
    keys: Ints  # in order
    numbers: Ints

    def merged(self, other: "_Run") -> "_Run":
        if not len(self.keys):
            return other
        place = self.keys.searchsorted(other.keys)
        return _Run(np.insert(self.keys, place, other.keys), np.insert(self.numbers, place, other.numbers))


_EMPTY_RUN = _Run(np.zeros(0, np.int64), np.zeros(0, np.int32))


class Index:
    """Numbers 64-bit keys. A long sorted run and a short one keep insertion cheap."""

    def __init__(self, keys: Ints = NO_ROWS) -> None:
        """Give some distinct keys the numbers from 0."""
        self.size = len(keys)
        order = keys.argsort()
        self._long, self._short = _Run(keys.take(order), order.astype(np.int32)), _EMPTY_RUN

    def find(self, keys: Ints) -> Ints:
        """Return each key's number, or -1."""
        numbers = np.full(len(keys), -1)
        for run in (self._long, self._short):
            if len(run.keys):
                place = run.keys.searchsorted(keys)
                found = run.keys.take(place, mode="clip") == keys
                numbers[found] = run.numbers[place[found]]
        return numbers

    def numbers(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return each key's number, adding new keys; and, in order of number, where each new key first appears."""
        different, place = numbered(keys)
        numbers = self.find(different)
        new = (numbers < 0).nonzero()[0]
        if not len(new):
            return numbers.take(place), new
        first = distinct(first_places(place, len(different))[new])
        numbers[place[first]] = np.arange(self.size, self.size + len(new))
        self.size += len(new)
        self._short = self._short.merged(_Run(different[new], numbers[new].astype(np.int32)))
        if len(self._short.keys) > _SHORT_RUN * len(self._long.keys) ** 0.5:
            self._long, self._short = self._long.merged(self._short), _EMPTY_RUN
        return numbers.take(place), first

    @property
    def nbytes(self) -> int:
        return sum(run.keys.nbytes + run.numbers.nbytes for run in (self._long, self._short))
