"""Read back the posteriors that `aggregate`, `export` or `watch` wrote."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from streamctx.core.messages import Posterior, Tombstone
from streamctx.files.formats.records import Record, Records
from streamctx.files.formats.sources import File
from streamctx.files.formats.table import Table
from streamctx.files.report import Report
from streamctx.files.writers.formulas import restore

_TELLTALE = {"item", "revision"}
_TEXT = ("context", "item", "status", "time")


def read_posteriors(file: File) -> list[Posterior] | None:
    """Return each item's latest posterior, or `None` if the file holds something else, such as labels."""
    source = file.sources[0]
    report = Report(file.name, source.report.sheet, typed=source.report.typed)  # the labels' reader keeps its own
    table = source.table(lambda header: _TELLTALE | {"n_labels"} <= set(header), report)
    rows = table.one_by_one() if isinstance(table, Records) else _rows(table)
    first = next(rows, None)
    if first is None or not set(first[1]) >= _TELLTALE or {"n_labels", "deleted"}.isdisjoint(first[1]):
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
    for line, row in table.rows(table.header, needed=len(table.header)):
        fields: dict[str, Any] = {"flags": row.pop("flags", "").split()}
        for name, cell in row.items():
            if name in _TEXT or (name == "label" and row.get("confidence")):
                fields[name] = restore(cell)
            elif cell and name in Posterior.__struct_fields__:
                try:
                    fields[name] = msgspec.json.decode(cell)
                except (msgspec.DecodeError, RecursionError):
                    raise table.report.error(f"`{name}` is not a number or JSON", line) from None
        yield line, fields
