"""Turn the rows of a plain table, or plain JSON objects, into unchecked events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.events import Column
from streamctx.files.columns import Naming
from streamctx.files.numbers import whole_number
from streamctx.files.records import Batch
from streamctx.files.report import Report
from streamctx.files.table import Table
from streamctx.ingest.parse import to_label
from streamctx.ingest.validate import Unchecked
from streamctx.messages import Label

_TRUE = frozenset({"true", "yes", "1"})


class Part(NamedTuple):
    """Some of a file's events, and the line that each came from."""

    rows: Unchecked
    lines: NDArray[np.int64]

    @classmethod
    def of(cls, lines: Sequence[int], labels: Sequence[Label]) -> "Part":
        """Turn messages into columns."""
        return cls(Unchecked.of(labels), np.array(lines, np.int64))


def without(part: Part, field: str) -> Part:
    """Blank one field of every row."""
    blank: dict[str, Any] = {field: Column.full(None, len(part.lines))}
    return Part(replace(part.rows, **blank), part.lines)


def is_true(cell: str) -> bool:
    """Read a cell as a boolean."""
    return cell.strip().lower() in _TRUE


def from_table(table: Table, naming: Naming) -> list[Part]:
    """Read a table with one event a row."""
    try:
        places = naming.locate(table.header)
    except ValueError as error:
        raise table.report.error(str(error), table.header_line) from None
    last = places["op"] if "op" in places else max(places[field] for field in naming.required)
    parts = []
    for lines, cells in table.blocks(list(places.values()), needed=last + 1):
        columns: dict[str, Column[Any]] = dict(zip(places, cells, strict=True))
        if "op" in columns:
            columns["op"] = columns["op"].map(lambda cell: cell.strip().lower() or "label")
            if "annotator" in columns:  # a cell cannot be left out
                columns["annotator"] = columns["annotator"].map(lambda cell: cell.strip() or None)
        backfill = columns.pop("backfill", Column.full("", len(lines))).numbers(is_true).astype(bool)
        absent = dict.fromkeys(("context", "item", "annotator", "id", "time"))
        for field, value in (absent | {"op": "gold" if naming.gold else "label", "label": msgspec.UNSET}).items():
            columns.setdefault(field, Column.full(value, len(lines)))
        parts.append(Part(Unchecked(**columns, backfill=backfill), lines))
    for field in ("context", "item", "annotator", "id"):
        _drop_number_format([getattr(part.rows, field) for part in parts])
    return parts


def _drop_number_format(columns: list[Column[Any]]) -> None:
    """Undo the format that a spreadsheet or a data frame has given to names that are all whole numbers."""
    formatted = []
    for column in columns:
        names = list(filter(None, column.values))
        if not ((text := "".join(names)).isascii() and text.isdigit()):
            if not all(map(whole_number, names)):
                return
            formatted.append(column)
    for column in formatted:
        column.values[:] = [name and whole_number(name) for name in column.values]


def from_records(batches: Iterable[Batch], naming: Naming, report: Report) -> Iterator[Part]:
    """Read JSON objects with one event each."""
    for number, (lines, given) in enumerate(batches):
        objects = given
        keys = sorted(set().union(*objects))
        try:
            names = {field: keys[place] for field, place in naming.locate(keys, complete=not number).items()}
        except ValueError as error:
            raise report.error(str(error), lines[0]) from None
        if naming.gold or any(names.get(f) != (f if f in keys else None) for f in Label.__struct_fields__):
            fixed = {"op": "gold"} if naming.gold else {}
            objects = [{f: record[key] for f, key in names.items() if key in record} | fixed for record in given]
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
