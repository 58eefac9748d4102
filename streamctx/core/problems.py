"""Collect the reasons for which rows of events are refused."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Column
from streamctx.core.fields import read_name, shown
from streamctx.core.limits import MAX_NAME_LENGTH
from streamctx.core.values import LARGEST_REAL

T = TypeVar("T", bound=Hashable)


class Problems:
    """The first thing found wrong with each row."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}
        self.wrong_type: set[int] = set()  # the rows whose reason is a `WrongTypeError`

    def add(self, rows: Bools, reason: str) -> None:
        """Refuse some rows."""
        for row in np.flatnonzero(rows).tolist():
            self.reasons.setdefault(row, reason)

    def add_by_code(self, codes: Ints, reasons: dict[int, str]) -> None:
        """Refuse the rows whose codes have a reason."""
        if reasons:
            rows = np.flatnonzero(np.isin(codes, list(reasons)))
            for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
                self.reasons.setdefault(row, reasons[code])

    def read(
        self, field: str, column: Column[Any], reader: Callable[[Any], T], fallback: T, rows: Bools | None = None
    ) -> Column[T]:
        """Read each distinct value. One that cannot be read refuses its rows, among `rows`, and becomes `fallback`."""
        values, reasons = [], {}
        for code, value in enumerate(column.values):
            try:
                values.append(reader(value))
            except ValueError as error:
                values.append(fallback)
                reasons[code] = f"`{field}` {shown(value)} {error}"
        self.add_by_code(column.codes if rows is None else np.where(rows, column.codes, -1), reasons)
        return Column(values, column.codes)

    def names(self, field: str, column: Column[Any], rows: Bools | None = None) -> Column[str]:
        """Read a column of names."""
        plain = _plain_names(column.values)
        return self.read(field, column, read_name, "", rows) if plain is None else Column(plain, column.codes)


def _plain_names(values: list[Any]) -> list[str] | None:
    """Read many names at once if all are short ASCII text or all are integers, as most are; or else return `None`."""
    if values and type(values[0]) is int and set(map(type, values)) == {int}:
        return list(map(str, values)) if max(map(abs, values)) <= LARGEST_REAL else None
    try:
        plain = "".join(values).isascii() and max(map(len, values), default=0) <= MAX_NAME_LENGTH
    except TypeError:
        return None
    return list(map(str.strip, values)) if plain else None
