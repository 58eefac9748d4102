"""Array types, and the few array operations that the model, state and engine share.

Arrays of nodes keep the node on the last axis, so that work on a few classes runs along long rows.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

NO_ROWS: Ints = np.zeros(0, np.intp)

_LOW = 2**32 - 1
_LONG = 256  # from this many nodes, a Python loop over the leading axes beats one N-dimensional call


def get(column: Array, rows: Ints) -> Array:
    """Return `column[..., rows]`, for rows that are known to exist."""
    return column.take(rows, axis=-1, mode="clip")


def put(column: Array, rows: Ints, values: Array) -> None:
    """Set `column[..., rows] = values`."""
    if len(rows) < _LONG or not values.size:
        column[..., rows] = values.reshape(*column.shape[:-1], len(rows))
        return
    if rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all():  # as in a full sweep
        column[..., rows[0] : rows[-1] + 1] = values.reshape(*column.shape[:-1], len(rows))
        return
    for line, new in zip(column.reshape(-1, column.shape[-1]), values.reshape(-1, len(rows)), strict=True):
        line[rows] = new


def add(column: Array, rows: Ints, values: Array) -> None:
    """Add `values` to `column[..., rows]`, where rows may repeat."""
    if not values.size:
        return
    lines, amounts = column.reshape(-1, column.shape[-1]), values.astype(column.dtype, copy=False)
    if len(rows) < _LONG:
        np.add.at(column.reshape(-1), (np.arange(len(lines))[:, None] * lines.shape[1] + rows).ravel(), amounts.ravel())
        return
    for line, new in zip(lines, amounts.reshape(-1, len(rows)), strict=True):
        np.add.at(line, rows, new)


def totals(values: Array, group: Ints, groups: int) -> Floats:
    """Sum the last axis of `values` by group.

    >>> totals(np.array([[1.0, 2.0, 4.0]]), np.array([0, 0, 2]), 3).tolist()
    [[3.0, 0.0, 4.0]]
    """
    sums = np.zeros((*values.shape[:-1], groups))
    add(sums, group, values)
    return sums


def starts_of_runs(ordered: Array) -> Bools:
    """Mark each element that differs from the one before it."""
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def distinct(values: Ints) -> Ints:
    """Return the different values, in order."""
    ordered = np.sort(values)
    return ordered[starts_of_runs(ordered)]


def groups(values: Array, owner: Ints) -> tuple[Ints, Ints]:
    """Number the different (owner, value) couples, in order. Return each element's number, and one element of each.

    >>> [part.tolist() for part in groups(np.array([7, 5, 7, 7]), np.array([0, 0, 0, 1]))]
    [[1, 0, 1, 2], [1, 0, 3]]
    """
    order = np.lexsort((values, owner))
    first = starts_of_runs(values[order]) | starts_of_runs(owner[order])
    number = np.empty(len(order), np.intp)
    number[order] = np.cumsum(first) - 1
    return number, order[first]


def spans(start: Ints, count: Ints) -> Ints:
    """Join the ranges from each `start` to `start + count`.

    >>> spans(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    places: Ints = np.repeat(start - np.cumsum(count) + count, count)
    places += np.arange(len(places))
    return places


def pack(high: Ints, low: Ints) -> Ints:
    """Join two 32-bit numbers into one key."""
    return high.astype(np.int64) << 32 | low


def unpack(keys: Ints) -> tuple[Ints, Ints]:
    """Undo `pack`."""
    return keys >> 32, keys & _LOW
