"""Choosing among the rows of columns."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column

T = TypeVar("T", bound=Hashable)


def named(column: Column[str]) -> NDArray[np.bool_]:
    """Tell which rows have a name."""
    if "" not in column.values:
        return np.ones(len(column.codes), bool)
    return np.fromiter(map(bool, column.values), bool, len(column.values))[column.codes]


def only(rows: NDArray[np.bool_], column: Column[T], blank: T) -> Column[T]:
    """Blank the rows to which a field does not apply."""
    return column if rows.all() else where(rows, column, Column.full(blank, len(rows)))


def where(rows: NDArray[np.bool_], chosen: Column[T], otherwise: Column[T]) -> Column[T]:
    """Take some rows from one column, and the rest from another."""
    if rows.all():
        return chosen
    codes = np.where(rows, chosen.codes, otherwise.codes + len(chosen.values)).astype(np.int32)
    return Column(chosen.values + otherwise.values, codes).take(slice(None))
