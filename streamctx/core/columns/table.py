"""Columns that grow together."""

import math
import mmap
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from streamctx.core.columns.arrays import Array, Bools, Ints, Rows, get, put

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
    unstored: ClassVar[tuple[str, ...]] = ()  # attributes that `dump` leaves out, such as row numbers of other tables
    _attached: tuple["Table", ...] = ()
    _stored: tuple[tuple[str, "Table"], ...] = ()
    _followers: tuple[Callable[[Ints], None], ...] = ()

    def attach(self, other: T, stored_as: str | None = None) -> T:
        """Make an empty table grow and shrink with this one, so that they share row numbers. Return it.

        With `stored_as`, its columns go wherever this table's rows do: into snapshots, and to the cold store.
        """
        self._attached += (other,)
        if stored_as is not None:
            self._stored += ((stored_as, other),)
        other._reallocate(self.capacity, slice(other.size))
        other.ensure_size(self.size)
        return other

    def columns(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def _stored_columns(self) -> dict[str, Array]:
        columns = {name: values for name, values in self.columns().items() if name not in self.unstored}
        for prefix, other in self._stored:
            columns |= {f"{prefix}.{name}": values for name, values in other._stored_columns().items()}
        return columns

    def dump(self, rows: Rows) -> dict[str, Array]:
        """Return some rows of each stored column, leaving out the columns in which they are all 0."""
        taken = ((name, get(values, rows)) for name, values in self._stored_columns().items())
        return {name: values for name, values in taken if values.any()}

    def load(self, rows: Rows, dumped: Mapping[str, Any]) -> None:
        """Set some rows of each stored column to what `dump` returned."""
        for name, values in self._stored_columns().items():
            if name in dumped:
                put(values, rows, dumped[name])
            elif get(values, rows).any():  # a column that is never written takes no memory
                values[..., rows] = 0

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
        renumbered = np.full(self.size, -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        self._reallocate(2 * len(rows), rows)
        self._shrink(len(rows))
        for follower in self._followers:
            follower(renumbered)

    def on_keep(self, follower: Callable[[Ints], None]) -> None:
        """After each `keep`, call a function with the new number of every former row, or -1 for one that is gone."""
        self._followers += (follower,)

    def renumber(self, name: str, renumbered: Ints) -> None:
        """Update a column that holds row numbers of another table, given their new numbers."""
        references = getattr(self, name)[..., : self.size]
        references[...] = renumbered.take(references)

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


def renumber_keys(by_row: dict[int, Any], renumbered: Ints) -> None:
    """Give a dictionary's keys their new numbers, and remove those whose number is -1."""
    entries = [(int(renumbered[row]), value) for row, value in by_row.items()]
    by_row.clear()
    by_row.update((row, value) for row, value in entries if row >= 0)


class Values(Table):
    """A table of one column."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self.value = column(dtype, *shape)
