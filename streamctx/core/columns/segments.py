"""An array that is cut into consecutive segments, such as labels by item."""

from functools import cached_property, reduce
from typing import Self

import numpy as np

from streamctx.core.columns.arrays import MANY_ROWS, Array, Ints, Rows, owners, ranges, totals
from streamctx.core.columns.grouping import starts_of_runs

_SHORT = 8  # up to this length, `reduceat` also adds the first value to the running sum of the others


class Segments:
    """Consecutive segments of the last axis of arrays, to sum over or to repeat values over.

    >>> labels = Segments(np.array([2, 0, 1]))
    >>> labels.sum(np.array([1.0, 2.0, 4.0])).tolist(), labels.spread(np.array([7, 8, 9])).tolist()
    ([3.0, 0.0, 4.0], [7, 7, 9])
    """

    def __init__(self, count: Ints) -> None:
        """Take the length of each segment."""
        self.count = count.astype(np.intp, copy=False)

    @classmethod
    def of_runs(cls, values: Ints) -> tuple[Self, Ints]:
        """Cut an array into runs of equal values. Return them, and the value of each."""
        start = starts_of_runs(values).nonzero()[0]
        end = np.empty_like(start)
        end[:-1] = start[1:]
        end[-1:] = len(values)
        return cls(end - start), values.take(start).astype(np.intp, copy=False)

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def start(self) -> Ints:
        """Where each segment begins."""
        start: Ints = self.count.cumsum() - self.count
        return start

    @cached_property
    def owner(self) -> Ints:
        """The segment of each place."""
        return owners(self.count)

    @cached_property
    def _none_is_empty(self) -> bool:
        return bool(len(self) and self.count.all())

    @cached_property
    def _common_length(self) -> int:
        """The length of every segment, if they are many, short and equally long; or else 0."""
        length = int(self.count[0]) if len(self) >= MANY_ROWS else 0
        return length if 1 < length <= _SHORT and (self.count == length).all() else 0

    def places(self, segments: Ints) -> Ints:
        """Return the places in some segments, end to end."""
        return ranges(self.start[segments], self.count[segments])

    def moved_to(self, start: Ints) -> Rows:
        """Return the places that the segments take if each begins at its `start`: a slice, if they follow on."""
        if len(start) >= MANY_ROWS and (start - self.start == start[0]).all():
            return slice(int(start[0]), int(start[-1] + self.count[-1]))
        return ranges(start, self.count)

    def sum(self, values: Array) -> Array:
        """Sum each segment of floats."""
        if length := self._common_length:  # `reduceat` is six times as slow on short segments
            first, *others = (values[..., place::length] for place in range(length))
            total: Array = first + reduce(np.add, others)
            return total
        if self._none_is_empty:
            return np.add.reduceat(values, self.start, axis=-1)
        return totals(values, self.owner, len(self))

    def spread(self, by_segment: Array) -> Array:
        """Give each place the value of its segment."""
        return by_segment.repeat(self.count, axis=-1)
