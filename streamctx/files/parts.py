"""A file's events before they are checked, each with its line."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.core.messages import Label
from streamctx.files.cells.numbers import whole_number
from streamctx.files.cells.values import is_number, is_true
from streamctx.files.report import FileReport
from streamctx.ingest.extras import NO_EXTRAS, ExtraFields, as_json
from streamctx.ingest.validate import ABSENT, Unchecked

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|mean|average|count)\s*:?\s*", re.IGNORECASE)
_FLAGS = ("sampled", "closed", "if_unset")

TAG_FIELD = "tag "
"""Begins the field of a column that holds one tag. The tag's name follows."""


class Part(NamedTuple):
    """Some of a file's events, and the line that each came from."""

    rows: Unchecked
    lines: NDArray[np.int64]

    @classmethod
    def of(cls, lines: Sequence[int], labels: Sequence[Label]) -> "Part":
        """Turn messages into columns."""
        return cls(Unchecked.of(labels), np.array(lines, np.int64))

    @classmethod
    def of_columns(
        cls, lines: NDArray[np.int64], columns: dict[str, Column[Any]], backfill: NDArray[np.bool_] | None = None
    ) -> "Part":
        """Make a part from a column for each field that the rows have."""
        backfill = np.zeros(len(lines), bool) if backfill is None else backfill
        return cls(Unchecked.of_columns(backfill, **columns), lines)

    def take(self, rows: NDArray[Any]) -> "Part":
        """Select rows by mask or index."""
        columns = {field: getattr(self.rows, field).take(rows) for field in ABSENT}
        return Part.of_columns(self.lines[rows], columns, self.rows.backfill[rows])

    def where(self, field: str, test: Callable[[Any], bool]) -> NDArray[np.bool_]:
        """Tell in which rows a field passes a test, which is run once for each distinct value."""
        column: Column[Any] = getattr(self.rows, field)
        return column.mask(test)

    def with_column(self, field: str, column: Any) -> "Part":
        """Return a copy with another column for one field."""
        return Part(replace(self.rows, **{field: column}), self.lines)

    def filled(self, field: str, value: object) -> "Part":
        """Return a copy in which one field has the same value in every row."""
        return self.with_column(field, Column.full(value, len(self.lines)))

    def cells(self, *fields: str) -> Iterable[tuple[Any, ...]]:
        """Return a tuple for each row: its line, and then these fields."""
        return zip(self.lines.tolist(), *(getattr(self.rows, field).tolist() for field in fields), strict=True)


def extras_column(columns: dict[str, Column[str]], length: int) -> Column[ExtraFields]:
    """Remove from `columns` the fields of `ExtraFields`, which only some ops have, and return them as one column."""
    if fields := [field for field in columns if field.startswith(TAG_FIELD)]:
        columns["tags"] = _tags({field.removeprefix(TAG_FIELD): columns.pop(field).map(str.strip) for field in fields})
    if not (given := {field: columns.pop(field).tolist() for field in ExtraFields._fields if field in columns}):
        return Column.full(NO_EXTRAS, length)
    rows = Column.of(list(zip(*given.values(), strict=True)))
    return rows.map(lambda cells: _extras(dict(zip(given, cells, strict=True))))


def _tags(columns: dict[str, Column[str]]) -> Column[str]:
    """Return each row's tags in JSON, or nothing if all its cells are blank."""
    rows = Column.of(list(zip(*(column.tolist() for column in columns.values()), strict=True)))
    return rows.map(lambda cells: as_json(dict(zip(columns, cells, strict=True))) if any(cells) else "")


def _extras(cells: dict[str, str]) -> ExtraFields:
    filled: dict[str, Any] = {name: cell for name, cell in cells.items() if cell.strip()}
    filled |= {name: is_true(filled[name]) for name in filled.keys() & _FLAGS}
    return ExtraFields(**filled)


def drop_number_formats(parts: list[Part], keywords: Collection[str] = ()) -> None:
    """Undo, in place, the format that a spreadsheet or a data frame has given to names that are all whole numbers.

    Where rows have sides, every label but the `keywords` names one, so the three columns are judged together.
    """
    for field in ("context", "item", "annotator", "id", "sample"):
        _drop_number_format([getattr(part.rows, field) for part in parts], ())
    if any(any(part.rows.left.values) for part in parts):
        named = [column for part in parts for column in (part.rows.left, part.rows.right, part.rows.label)]
        _drop_number_format(named, keywords)


def _drop_number_format(columns: list[Column[Any]], keywords: Collection[str]) -> None:
    formatted = []
    for column in columns:
        names = list(filter(None, set(column.values).difference(keywords) if keywords else column.values))
        if not ((text := "".join(names)).isascii() and text.isdigit()):
            if not all(map(whole_number, names)):
                return
            formatted.append(column)
    for column in formatted:
        column.values[:] = [name if not name or name in keywords else whole_number(name) for name in column.values]


def drop_totals(parts: list[Part], report: FileReport) -> None:
    """Drop, in place, the last rows if their item is a word such as `Total` and their labels are numbers."""
    if not parts:
        return
    last = parts[-1]
    named = last.where("item", lambda item: _TOTAL.fullmatch(str(item)) is not None)
    if named.any():
        numeric = last.where("label", lambda label: is_number(str(label)))
        totals = np.logical_and.accumulate((named & numeric)[::-1])[::-1]
        if totals.any():
            report.left_out["rows of totals"] += len(set(last.lines[totals].tolist()))
        parts[-1] = last.take(~totals)
