"""Choosing among the rows of columns."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Column

T = TypeVar("T", bound=Hashable)


def named(column: Column[str]) -> Bools:
    """Tell which rows have a name."""
    if "" not in column.values:
        return np.ones(len(column.codes), bool)
    return np.fromiter(map(bool, column.values), bool, len(column.values))[column.codes]


def only(rows: Bools, column: Column[T], blank: T) -> Column[T]:
    """Blank the rows to which a field does not apply."""
    return column if rows.all() else where(rows, column, Column.full(blank, len(rows)))


def where(rows: Bools, chosen: Column[T], otherwise: Column[T]) -> Column[T]:
    """Take some rows from one column, and the rest from another."""
    if rows.all():
        return chosen
    codes = np.where(rows, chosen.codes, otherwise.codes + len(chosen.values)).astype(np.int32)
    return Column(chosen.values + otherwise.values, codes).take(slice(None))
