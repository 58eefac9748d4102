"""The different values that labels have been given, each kept for as long as a label holds it."""

import sys
from typing import cast

import numpy as np

from streamctx.core.columns.arrays import Ints, add
from streamctx.core.columns.grouping import distinct, numbered
from streamctx.core.columns.index import ENTRY_BYTES
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.core.values import Tag, Value, tag_of

NOTHING = 0
"""The value number of a row whose label is retracted."""

_FLOAT_BYTES = sys.getsizeof(0.0)


def size_of(value: Value) -> int:
    """Return the memory that a value takes."""
    if not isinstance(value, tuple):
        return sys.getsizeof(value)
    return sys.getsizeof(value) + (sum(map(sys.getsizeof, value)) if tag_of(value) else _FLOAT_BYTES * len(value))


def words_in(value: Value) -> int:
    """Estimate a value's words, quickly. A character of three bytes counts as one, as in scripts without spaces.

    So does a mark.
    """
    if tag_of(value) == Tag.MARKS:
        return cast("tuple[str, str]", value)[1].count("{")
    return len(value.split()) + (len(value.encode()) - len(value)) // 2 if isinstance(value, str) else 0


class Values(Table):
    """Numbers values, counts the labels that hold each, and uses a number again once none does."""

    def __init__(self) -> None:
        self.holders = column(np.int64)
        self._values: list[Value] = [None]
        self._number: dict[Value, int] = {}
        self._free: list[int] = []
        self._value_bytes = 0
        self.ensure_size(1)

    def hold(self, given: Column[Value], rows: Ints) -> Ints:
        """Return the numbers of some rows' values, and count one more holder for each."""
        codes, place = numbered(given.codes.take(rows))
        values = map(given.values.__getitem__, codes.tolist())
        numbers = np.fromiter(map(self._number_of, values), np.intp, len(codes))
        self.ensure_size(len(self._values))
        add(self.holders, numbers, np.bincount(place))
        return numbers.take(place)

    def _number_of(self, value: Value) -> int:
        number = self._number.setdefault(value, self._free[-1] if self._free else len(self._values))
        if number == len(self._values):
            self._values.append(value)
        elif self._free and number == self._free[-1]:
            self._values[self._free.pop()] = value
        else:
            return number
        self._value_bytes += size_of(value)
        return number

    def release(self, numbers: Ints) -> None:
        """Count one holder fewer for each number, and forget the values that have none left."""
        numbers = numbers[numbers != NOTHING]
        if not len(numbers):
            return
        np.subtract.at(self.holders, numbers, 1)
        for number in distinct(numbers[self.holders[numbers] == 0]).tolist():
            self._value_bytes -= size_of(self._values[number])
            del self._number[self._values[number]]
            self._values[number] = None
            self._free.append(number)

    def at(self, numbers: Ints) -> Column[Value]:
        """Return the values with these numbers; `None` for `NOTHING`."""
        return Column.of_numbers(numbers).map(self._values.__getitem__)

    @property
    def nbytes(self) -> int:
        return super().nbytes + ENTRY_BYTES * len(self._number) + self._value_bytes
