"""Read back the posteriors that `aggregate`, `export` or `watch` wrote."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from streamctx.files import records
from streamctx.files.formulas import restore
from streamctx.files.records import Record
from streamctx.files.report import Report
from streamctx.files.table import Table
from streamctx.files.text import Source
from streamctx.messages import Posterior, Tombstone

_TELLTALE = {"item", "revision"}
_TEXT = ("context", "item", "status", "time")


def read_posteriors(source: Source) -> list[Posterior] | None:
    """Return each item's latest posterior, or `None` if the text holds something else, such as labels."""
    text, report = source.text, Report(source.report.name)
    rows = (
        records.one_by_one(records.batches(text, report)) if records.is_json(text, report.name) else _rows(text, report)
    )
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


def _rows(text: str, report: Report) -> Iterator[Record]:
    table = Table.find(text, report, lambda header: _TELLTALE | {"n_labels"} <= set(header))
    if "n_labels" not in table.header:
        return
    for line, row in table.rows(table.header, needed=len(table.header)):
        fields: dict[str, Any] = {"flags": row.pop("flags", "").split()}
        for name, cell in row.items():
            if name in _TEXT or (name == "label" and row.get("probabilities")):
                fields[name] = restore(cell)
            elif cell and name in Posterior.__struct_fields__:
                try:
                    fields[name] = msgspec.json.decode(cell)
                except (msgspec.DecodeError, RecursionError):
                    raise report.error(f"`{name}` is not a number or JSON", line) from None
        yield line, fields
