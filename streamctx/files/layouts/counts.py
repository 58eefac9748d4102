"""Find and read the columns that count the votes for each class."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.fields import shown
from streamctx.files.cells.numbers import whole_number
from streamctx.files.cells.values import is_number, label_key
from streamctx.files.layouts.columns import name_key, names_things
from streamctx.files.layouts.raters import Cells, counts_rows
from streamctx.files.parts import Part
from streamctx.files.report import FileReport

MAX_COUNTED_VOTES = 2_000_000
"""The votes that one table of counts may stand for. Each becomes a label."""

_NO_CLASSES = ("total", "count", "sum", "n", "totalvotes", "totalcount", "nvotes", "label")
_ROWS_TO_TELL = 4  # with fewer, a last column may name each row's winner by chance


@lru_cache(maxsize=2**12)
def _count(cell: str) -> int | None:
    """Return the number of votes that a cell spells, held to just past the limit; or `None`."""
    with suppress(ValueError):
        number = min(float(whole_number(cell) or cell), MAX_COUNTED_VOTES + 1.0)
        return int(number) if number >= 0 and number.is_integer() else None
    return None


def _holds_counts(cells: Iterable[str]) -> bool:
    """Tell whether most filled cells are counts, so that a bad one cannot hide its column."""
    are_counts = [_count(cell) is not None for cell in filter(None, cells)]
    return 2 * sum(are_counts) > len(are_counts)


def columns(header: list[str], cells: Cells, among: list[int]) -> list[int]:
    """Return the columns of whole numbers, without the item's, one of totals, or a last one that names the winner."""
    places = [p for p in among if any(cells[p]) and name_key(header[p]) not in _NO_CLASSES]
    places = [p for p in places if p or not (names_things(header[p]) or counts_rows(cells[p]))]
    places = [p for p in places if _holds_counts(cells[p])]
    if len(places) < 3:
        return places
    table = np.array([[_count(cell) or 0 for cell in cells[place]] for place in places])
    is_derived = (2 * table == table.sum(axis=0)).all(axis=1)
    first_class = set(table[-1] - table[:-1].argmax(axis=0))
    is_derived[-1] |= len(cells[0]) >= _ROWS_TO_TELL and first_class in ({0}, {1})
    return [place for place, derived in zip(places, is_derived, strict=True) if not derived]


def are_possible(names: list[str], cells: Cells, declared: ContextSettings) -> bool:
    """Tell whether columns could count votes. Whole numbers can, unless the settings say that labels are numbers."""
    if not _holds_counts(chain.from_iterable(cells)):
        return False
    if all(map(is_number, names)):  # levels, or classes by number
        return True
    if declared.class_names:
        return not {*map(label_key, declared.class_names)}.isdisjoint(map(label_key, names))
    if {_count(cell) for column in cells for cell in set(column)} <= {0, 1, None}:
        return all(list(map(_count, row)).count(1) == 1 for row in zip(*cells, strict=True))
    return declared.has_classes and not declared.traits.is_ordered


def as_votes(parts: list[Part], report: FileReport) -> list[Part]:
    """Turn rows that have a class as their annotator, and a count as their label, into that many votes."""
    for part in parts:
        for line, cell in part.take(part.where("label", lambda cell: _count(cell) is None)).cells("label"):
            raise report.error(f"{shown(cell)} is not a count of votes; --label-columns chooses the classes", line)
    times = [part.rows.label.numbers(lambda cell: _count(cell) or 0) for part in parts]
    if sum(own.sum() for own in times) > MAX_COUNTED_VOTES:
        raise report.error(f"it counts more votes than the limit of {MAX_COUNTED_VOTES:,}")
    votes = (part.take(np.arange(len(own)).repeat(own)) for part, own in zip(parts, times, strict=True))
    return [part.with_column("label", part.rows.annotator) for part in votes]
