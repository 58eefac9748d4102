"""Array types, and the few array operations that tables and models share.

Arrays of nodes keep the node on the last axis, so that work on a few classes runs along long rows.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Ints | slice

NO_ROWS: Ints = np.zeros(0, np.intp)

_ODD_MULTIPLIER = 0x1E3779B97F4A7C15

MANY_ROWS = 256
"""Below this, a step costs by its calls into numpy. From here, it costs by the memory that they read."""

_LOW_HALF = 2**32 - 1


def get(column: Array, rows: Rows) -> Array:
    """Return `column[..., rows]`, for rows that are known to exist. A slice gives a view."""
    if isinstance(rows, slice):
        return column[..., rows]
    return column.take(rows, axis=-1, mode="clip")


def put(column: Array, rows: Rows, values: Array) -> None:
    """Set `column[..., rows] = values`."""
    if isinstance(rows, slice) or len(rows) < MANY_ROWS:
        column[..., rows] = values
        return
    for line, new in zip(_lines(column), _lines(values), strict=True):
        line[rows] = new


def add(column: Array, rows: Ints, values: Array) -> None:
    """Add `values` to `column[..., rows]`, where rows may repeat."""
    if not values.size:
        return
    if column.ndim == 1:
        np.add.at(column, rows, values.astype(column.dtype, copy=False))
    elif len(rows) < MANY_ROWS:
        line_starts = np.arange(0, column.size, column.shape[-1])
        add(column.reshape(-1), (line_starts[:, None] + rows).ravel(), values.ravel())
    else:
        for line, new in zip(_lines(column), _lines(values), strict=True):
            add(line, rows, new)


def _lines(array: Array) -> Array:
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def as_slice(rows: Ints) -> Rows:
    """Return many consecutive rows as a slice, which `get` and `put` need not gather; otherwise return `rows`."""
    if len(rows) >= MANY_ROWS and rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def totals(values: Array, group: Ints, groups: int) -> Floats:
    """Sum the last axis of `values` by group, in their own precision.

    >>> totals(np.array([[1.0, 2.0, 4.0]]), np.array([0, 0, 2]), 3).tolist()
    [[3.0, 0.0, 4.0]]
    """
    sums = np.zeros((*values.shape[:-1], groups), values.dtype if values.dtype.kind == "f" else float)
    add(sums, group, values)
    return sums


def largest(values: Floats, group: Ints, groups: int) -> Floats:
    """Return each group's largest value, or 0 if that is larger."""
    found = np.zeros(groups, values.dtype)
    np.maximum.at(found, group, values)
    return found


def highest_first(values: Floats, limit: int) -> Ints:
    """Return the places of the `limit` highest values, highest first. Of equal values, the earlier comes first.

    >>> highest_first(np.array([1.0, 5.0, 1.0, 3.0]), 3).tolist()
    [1, 3, 0]
    """
    least = np.partition(values, -limit)[-limit] if 0 < limit < len(values) else -np.inf
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:limit]]


def ranges(start: Ints, count: Ints) -> Ints:
    """Join the ranges from each `start` to `start + count`.

    >>> ranges(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    places: Ints = (start - count.cumsum() + count).repeat(count)
    places += np.arange(len(places))
    return places


def owners(count: Ints) -> Ints:
    """Return, for each place of `ranges`, the number of its range.

    >>> owners(np.array([2, 3])).tolist()
    [0, 0, 1, 1, 1]
    """
    return np.arange(len(count)).repeat(count)


def pieces(nodes: Ints, cost: Ints | int, most: int) -> Iterator[Ints]:
    """Yield consecutive runs of nodes whose `cost`, by node or for each, adds up to about `most` at most."""
    total = cost * len(nodes) if isinstance(cost, int) else int(cost.sum())
    if total > most:
        spent = np.broadcast_to(cost, nodes.shape).cumsum()
        yield from filter(len, np.split(nodes, spent.searchsorted(np.arange(most, total, most))))
    elif len(nodes):
        yield nodes


def pack(high: Ints, low: Ints) -> Ints:
    """Join two 32-bit numbers into one key."""
    return high.astype(np.int64) << 32 | low


def mixed(*columns: Array) -> Ints:
    """Mix columns of whole numbers into one hash for each row."""
    digest = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        digest = digest * _ODD_MULTIPLIER + column.astype(np.int64)
    return digest


def unpack(keys: Ints) -> tuple[Ints, Ints]:
    """Split keys from `pack` into their high and low numbers."""
    return keys >> 32, keys & _LOW_HALF
