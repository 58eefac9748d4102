"""Turn the rows of a plain table, or plain JSON objects, into unchecked events."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.events import Column
from streamctx.ingest.columns import Naming
from streamctx.ingest.parse import to_label
from streamctx.ingest.records import Record
from streamctx.ingest.report import Report
from streamctx.ingest.table import Table
from streamctx.ingest.validate import Unchecked
from streamctx.messages import Label

_TRUE = frozenset({"true", "yes", "1"})
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")


class Part(NamedTuple):
    """Some of a file's events, and the line that each came from."""

    rows: Unchecked
    lines: NDArray[np.int64]

    @classmethod
    def of(cls, lines: Sequence[int], labels: Sequence[Label]) -> "Part":
        """Turn messages into columns."""
        return cls(Unchecked.of(labels), np.array(lines, np.int64))


def is_true(cell: str) -> bool:
    """Read a cell as a boolean."""
    return cell.strip().lower() in _TRUE


def from_table(table: Table, naming: Naming) -> Iterator[Part]:
    """Read a table with one event a row."""
    try:
        places = naming.locate(table.header)
    except ValueError as error:
        raise table.report.error(str(error), table.header_line) from None
    last = places["op"] if "op" in places else max(places[field] for field in naming.required)
    for lines, cells in table.blocks(needed=last + 1):
        columns: dict[str, Column[Any]] = {field: Column.of(cells[place]) for field, place in places.items()}
        if "op" in columns:
            columns["op"] = columns["op"].map(lambda cell: cell.strip().lower() or "label")
            if "annotator" in columns:  # a cell cannot be left out
                columns["annotator"] = columns["annotator"].map(lambda cell: cell.strip() or None)
        for field in {"context", "item", "annotator", "id"} & set(columns):
            columns[field] = _without_points(columns[field])
        backfill = columns.pop("backfill", Column.full("", len(lines))).numbers(is_true).astype(bool)
        absent = dict.fromkeys(("context", "item", "annotator", "id", "time"))
        for field, value in (absent | {"op": "gold" if naming.gold else "label", "label": msgspec.UNSET}).items():
            columns.setdefault(field, Column.full(value, len(lines)))
        yield Part(Unchecked(**columns, backfill=backfill), lines)


def _without_points(names: Column[Any]) -> Column[Any]:
    """Undo what a data frame does to a column of whole numbers that has a gap: all of them gain `.0`."""
    if all(not name or _WHOLE_WITH_POINT.fullmatch(name) for name in names.values):
        return names.map(lambda name: name and name.removesuffix(".0"))
    return names


def from_records(batches: Iterable[list[Record]], naming: Naming, report: Report) -> Iterator[Part]:
    """Read JSON objects with one event each."""
    for number, batch in enumerate(batches):
        lines, objects = zip(*batch, strict=True)
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        try:
            names = {field: keys[place] for field, place in naming.locate(keys, complete=not number).items()}
        except ValueError as error:
            raise report.error(str(error), lines[0]) from None
        if naming.gold or any(names.get(f) != (f if f in keys else None) for f in Label.__struct_fields__):
            fixed = {"op": "gold"} if naming.gold else {}
            objects = tuple({f: given[key] for f, key in names.items() if key in given} | fixed for given in objects)
        try:
            yield Part.of(lines, msgspec.convert(objects, list[Label]))
        except (msgspec.ValidationError, ValueError, OverflowError, SystemError):
            yield from_messages(zip(lines, objects, strict=True), report)


def from_messages(messages: Iterable[tuple[int, object]], report: Report) -> Part:
    """Read messages one by one, skipping those with a field of the wrong type."""
    lines, labels = [], []
    for line, message in messages:
        try:
            labels.append(to_label(message))
            lines.append(line)
        except ValueError as error:
            report.skip(line, str(error))
    return Part.of(lines, labels)
