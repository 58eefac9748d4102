"""Finding and numbering the distinct values of an array. Integers in a narrow range need no sorting."""

from collections.abc import Iterator

import numpy as np

from streamctx.core.columns.arrays import MANY_ROWS, Array, Bools, Ints

_NARROW = 8  # a range of at most this many times the values is marked in a table, which is quicker than a sort


def starts_of_runs(ordered: Array) -> Bools:
    """Mark each element that differs from the one before it."""
    first = np.empty(len(ordered), bool)
    first[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def distinct(values: Ints) -> Ints:
    """Return the distinct values, sorted. None may be negative."""
    if len(values) >= MANY_ROWS and (end := int(values.max()) + 1) <= _NARROW * len(values):
        present = np.zeros(end, bool)
        present[values] = True
        return present.nonzero()[0]
    ordered = np.sort(values).astype(np.intp, copy=False)
    return ordered[starts_of_runs(ordered)]


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """Return the distinct values, sorted, and each value's place among them.

    >>> [part.tolist() for part in numbered(np.array([70, 5, 70]))]
    [[5, 70], [1, 0, 1]]
    """
    if len(values) < MANY_ROWS:
        ordered = np.sort(values)
        different = ordered[starts_of_runs(ordered)].astype(np.int64, copy=False)
        return different, different.searchsorted(values)
    low = int(values.min())
    width = int(values.max()) - low + 1
    if width <= _NARROW * len(values):
        offsets = np.subtract(values, low, dtype=np.intp)
        present = np.zeros(width, bool)
        present[offsets] = True
        different = present.nonzero()[0]
        place = np.empty(width, np.intp)
        place[different] = np.arange(len(different))
        return different + low, place.take(offsets)
    if (values[1:] > values[:-1]).all():
        return values.astype(np.int64), np.arange(len(values))
    order = _sort_order(values, low, width)
    ordered = values.take(order)
    first = starts_of_runs(ordered)
    place = np.empty(len(values), np.intp)
    place[order] = first.cumsum() - 1
    return ordered[first].astype(np.int64, copy=False), place


def _sort_order(values: Ints, low: int, width: int) -> Ints:
    """Return `argsort` of values. Sorting values that carry their place in their low bits is four times as quick."""
    place_bits = len(values).bit_length()
    if width.bit_length() + place_bits > 63:
        return values.argsort()
    keys = np.subtract(values, low, dtype=np.int64)
    keys <<= place_bits
    keys |= np.arange(len(values))
    keys.sort()
    keys &= 2**place_bits - 1
    return keys


def unique_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the distinct (first, second) pairs, sorted, as two arrays; and each given pair's place among them.

    >>> [part.tolist() for part in unique_pairs(np.array([1, 0, 1]), np.array([7, 7, 7]))]
    [[0, 1], [7, 7], [1, 0, 1]]
    """
    width = int(second.max(initial=0)) + 1 if len(second) >= MANY_ROWS else 2**32
    keys = np.multiply(first, width, dtype=np.int64)
    keys += second
    different, place = numbered(keys)
    firsts = different // width
    return firsts, different - firsts * width, place


def first_places(numbers: Ints, count: int) -> Ints:
    """Return where each number below `count` first appears. Every one of them must appear."""
    first = np.empty(count, np.intp)
    first[numbers[::-1]] = np.arange(len(numbers) - 1, -1, -1)  # of repeated places, the last assignment stays
    return first


def is_among(values: Ints, others: Ints) -> Bools:
    """Tell which values are among `others`. It has less overhead than `np.isin` on short arrays."""
    if not len(others):
        return np.zeros(len(values), bool)
    others = np.sort(others)
    found: Bools = others.take(others.searchsorted(values), mode="clip") == values
    return found


def by_number(numbers: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct value of an array of small numbers, with the places at which it occurs."""
    for number, count in enumerate(np.bincount(numbers).tolist()):
        if count:
            yield number, np.arange(count) if count == len(numbers) else np.flatnonzero(numbers == number)


def components(nodes: int, first: Ints, second: Ints) -> Ints:
    """Give the same number to the nodes that the links from `first` to `second` connect.

    >>> components(5, np.array([0, 3]), np.array([2, 2])).tolist()
    [0, 1, 0, 0, 2]
    """
    from scipy.sparse import coo_array, csgraph  # slow to import, and most fits do not need it

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(nodes, nodes))
    numbers: Ints = csgraph.connected_components(links, directed=False)[1]
    return numbers
