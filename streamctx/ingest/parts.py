"""Turn the rows of a plain table, or plain JSON objects, into unchecked events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.events import Column
from streamctx.ingest.columns import Naming
from streamctx.ingest.numbers import whole_number
from streamctx.ingest.parse import to_label
from streamctx.ingest.records import Batch
from streamctx.ingest.report import Report
from streamctx.ingest.table import Block, Table
from streamctx.ingest.validate import Unchecked
from streamctx.messages import Label

_BLOCKS_A_PART = 16
_TRUE = frozenset({"true", "yes", "1"})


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
    for lines, columns in _encoded(table.blocks(needed=last + 1), places):
        if "op" in columns:
            columns["op"] = columns["op"].map(lambda cell: cell.strip().lower() or "label")
            if "annotator" in columns:  # a cell cannot be left out
                columns["annotator"] = columns["annotator"].map(lambda cell: cell.strip() or None)
        for field in {"context", "item", "annotator", "id"} & set(columns):
            columns[field] = _unformatted(columns[field])
        backfill = columns.pop("backfill", Column.full("", len(lines))).numbers(is_true).astype(bool)
        absent = dict.fromkeys(("context", "item", "annotator", "id", "time"))
        for field, value in (absent | {"op": "gold" if naming.gold else "label", "label": msgspec.UNSET}).items():
            columns.setdefault(field, Column.full(value, len(lines)))
        yield Part(Unchecked(**columns, backfill=backfill), lines)


def _encoded(
    blocks: Iterator[Block], places: dict[str, int]
) -> Iterator[tuple[NDArray[np.int64], dict[str, Column[Any]]]]:
    """Encode the wanted columns in one pass, with one dictionary for a run of blocks."""
    while True:
        codebooks = {field: defaultdict[str, int](count().__next__) for field in places}
        codes: dict[str, list[NDArray[np.int32]]] = {field: [] for field in places}
        lines = []
        for block in islice(blocks, _BLOCKS_A_PART):
            lines.append(block.lines)
            for field, place in places.items():
                cells = block.columns[place]
                codes[field].append(np.fromiter(map(codebooks[field].__getitem__, cells), np.int32, len(cells)))
        if not lines:
            return
        yield np.concatenate(lines), {f: Column(list(codebooks[f]), np.concatenate(codes[f])) for f in places}


def _unformatted(names: Column[Any]) -> Column[Any]:
    """Undo the number format that a spreadsheet or a data frame has given to a column of whole numbers."""
    given = list(filter(None, names.values))
    if ((text := "".join(given)).isascii() and text.isdigit()) or not all(map(whole_number, given)):
        return names
    return names.map(lambda name: name and whole_number(name))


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
