"""Columns that grow together."""

import math
import mmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from streamctx.core.columns.arrays import Array, Bools, Ints, get

T = TypeVar("T", bound="Table")

_OWN_PAGES_FROM = 2**18  # bytes
_REFERENCES = "TO"  # the kinds of array that hold strings and objects


def column(dtype: DTypeLike, *shape: int) -> Array:
    """Declare a column of a `Table`; each row holds an array of `shape`."""
    return np.zeros((*shape, 0), dtype)


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Allocate an array that will live long.

    A large one gets pages of its own. They take no room until they are written, and go back to the system with the
    array, where the heap would keep them.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _OWN_PAGES_FROM or dtype.kind in _REFERENCES:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


class Table:
    """A set of columns with a common number of rows. Every public array attribute is one, and new rows are zeros.

    Growing replaces the arrays, so do not hold one across `append` or `ensure_size`. Pages of memory that are never
    written take no room, so a column that is seldom used is cheap.
    """

    size = 0
    capacity = 0  # the length of the columns' last axis
    _attached: tuple["Table", ...] = ()

    def attach(self, other: T) -> T:
        """Make an empty table grow and shrink with this one, so that they share row numbers. Return it."""
        self._attached += (other,)
        other._reallocate(self.capacity, slice(other.size))
        other.ensure_size(self.size)
        return other

    def columns(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def columns_named(self, *names: str) -> dict[str, Array]:
        return {name: getattr(self, name) for name in names}

    def ensure_size(self, size: int) -> None:
        """Make sure that there are `size` rows."""
        if size <= self.size:
            return
        if size > self.capacity:
            self._reallocate(2 * size, slice(self.size))
        self.size = size
        for other in self._attached:
            other.ensure_size(size)

    def append(self, count: int) -> Ints:
        """Add `count` rows, and return them."""
        first = self.size
        self.ensure_size(first + count)
        return np.arange(first, self.size)

    def among(self, *rows: Ints) -> Bools:
        """Return a mask of all rows, in which the given ones are true."""
        is_among = np.zeros(self.size, bool)
        for some in rows:
            is_among[some] = True
        return is_among

    def keep(self, rows: Ints) -> None:
        """Remove all other rows and give their memory back. Those kept are numbered from 0, in the order given."""
        self._reallocate(2 * len(rows), rows)
        self._shrink(len(rows))

    def _shrink(self, size: int) -> None:
        self.size = size
        for other in self._attached:
            other._shrink(size)

    def _reallocate(self, capacity: int, rows: Ints | slice) -> None:
        self.capacity = capacity
        for other in self._attached:
            other._reallocate(capacity, rows)
        for name in list(self.columns()):
            kept = get(getattr(self, name), rows)
            new = zeros((*kept.shape[:-1], capacity), kept.dtype)
            if kept.dtype.kind in _REFERENCES or kept.any():
                new[..., : kept.shape[-1]] = kept
            setattr(self, name, new)

    @property
    def row_bytes(self) -> int:
        """The memory of one row, with those of attached tables."""
        own = sum(math.prod(values.shape[:-1]) * values.itemsize for values in self.columns().values())
        return own + sum(other.row_bytes for other in self._attached)

    @property
    def nbytes(self) -> int:
        """The memory of the rows in use, those of attached tables included."""
        own = sum(values[..., : self.size].nbytes for values in self.columns().values())
        return own + sum(other.nbytes for other in self._attached)


class Values(Table):
    """A table of one column."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self.value = column(dtype, *shape)
