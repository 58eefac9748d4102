"""Read back the posteriors that `aggregate`, `export` or `watch` wrote."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.messages import Posterior, Tombstone
from streamctx.files.cells.values import structure
from streamctx.files.formats.records import Record, Records
from streamctx.files.formats.sources import File
from streamctx.files.formats.table import Table
from streamctx.files.writers.delimited import unescape_formula

_IDENTIFYING = {"item", "revision"}
_TEXT = ("context", "item", "status", "time")


def read_posteriors(file: File) -> list[Posterior] | None:
    """Return each item's latest posterior, or `None` if the file holds something else, such as labels."""
    source = file.sources[0]
    report = source.report.of_sheet(source.report.sheet)  # the labels' reader keeps its own
    table = source.table(lambda header: _IDENTIFYING | {"n_labels"} <= set(header), report)
    rows = table.one_by_one() if isinstance(table, Records) else _rows(table)
    first = next(rows, None)
    if first is None or not set(first[1]) >= _IDENTIFYING or {"n_labels", "deleted"}.isdisjoint(first[1]):
        return None
    latest: dict[tuple[str, str], Posterior | Tombstone] = {}
    for line, row in chain([first], rows):
        try:
            message = msgspec.convert(row, Tombstone) if "deleted" in row else msgspec.convert(row, Posterior)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise report.error(f"not a posterior: {error}", line) from None
        if message.revision >= latest.get(key := (message.context, message.item), message).revision:
            latest[key] = message
    for line, reason in report.skipped:
        raise report.error(reason, line)
    return [message for message in latest.values() if isinstance(message, Posterior)]


def _rows(table: Table) -> Iterator[Record]:
    if "n_labels" not in table.header:
        return
    as_written = str if table.report.form == "Parquet" else unescape_formula
    for line, row in table.rows(table.header, needed=len(table.header)):
        flags = row.pop("flags", "")
        fields: dict[str, Any] = {"flags": structure(flags) if flags.startswith("[") else flags.split()}
        for name, cell in row.items():
            if name in _TEXT or (name == "label" and _has_text_label(row)) or (name == "type" and cell):
                fields[name] = as_written(cell)
            elif cell and name in Posterior.__struct_fields__:
                try:
                    fields[name] = msgspec.json.decode(cell)
                except (msgspec.DecodeError, RecursionError):
                    if name != "label" or not row.get("type"):
                        raise table.report.error(f"`{name}` is not a number or JSON", line) from None
                    fields[name] = as_written(cell)
        yield line, fields


def _has_text_label(row: dict[str, str]) -> bool:
    """Tell whether a row's label is text even if it looks like JSON. With no `type`, those with a confidence are."""
    traits = LABEL_TYPES.get(row.get("type", ""))
    return traits.has_classes or traits.is_free_text if traits else bool(row.get("confidence"))
