"""Taking a row out of Kafka Connect's and Debezium's envelopes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from streamctx.core.fields import shown
from streamctx.ingest.parse import parse_json
from streamctx.ingest.topics.columns import Columns, columns_of, read_row

_ROW_OPS, _SNAPSHOT, _DELETE, _TRUNCATE = ("c", "r", "u"), "r", "d", "t"
_FLATTENED = ("__deleted", "__op", "__lsn", "__source_lsn")  # by Debezium's ExtractNewRecordState
_TRUNCATED = (
    "the table was truncated, and its labels still stand; delete their context and take a new snapshot. "
    "The connector reports this only with `skipped.operations=none`"
)


class Row(NamedTuple):
    """A row found in a record. `layers` are the row itself and then its envelopes, from the inside out."""

    layers: tuple[Any, ...]
    is_deleted: bool = False
    is_table_row: bool = False
    former: "Row | None" = None  # before an update, if the record tells
    source: Mapping[str, Any] = {}  # what Debezium says of the change's time and position
    is_from_snapshot: bool = False
    has_schema: bool = False
    as_sent: Any = None  # as in `Deserialized`


def without_schema(value: Any) -> Any:
    """Return the payload of what Connect's JSON converter writes with `schemas.enable`; anything else as it is."""
    is_wrapped = isinstance(value, dict) and value.keys() == {"schema", "payload"}
    return value["payload"] if is_wrapped else value


def read_key(key: Any) -> Any:
    """Return a record's key without any schema, and with its decimals as a row has them."""
    payload = without_schema(key)
    columns = None if payload is key else columns_of(key["schema"])
    return read_row(payload, columns, keeps_nulls=True, is_of_a_table=True)


def unwrap(value: Any, columns: Columns | None = None, *, keeps_nulls: bool = False) -> Row:
    """Find the row in a value, whose schema is in it or has these `columns`. Raises `ValueError` if it has no row.

    >>> unwrap({"op": "d", "before": {"id": 7}, "after": None}).layers[0]
    {'id': 7}
    """
    payload = without_schema(value)
    columns = columns if payload is value else columns_of(value["schema"])
    is_change, is_flattened = _is_change(payload), _is_flattened(payload)
    is_of_a_table = is_change or is_flattened or columns is not None
    read = partial(read_row, columns=columns, keeps_nulls=keeps_nulls, is_of_a_table=is_of_a_table)
    if is_change:
        row = _row_of_change(payload, read)
    else:
        row = _flattened_row(payload, read) if is_flattened else Row((read(payload),))
    row = row._replace(has_schema=columns is not None)
    return row if payload is value else _in_envelope(row)


def _in_envelope(row: Row) -> Row:
    former = row.former and _in_envelope(row.former)
    return row._replace(layers=(*row.layers, {"payload": row.layers[-1]}), former=former)


def _is_flattened(payload: Any) -> bool:
    return isinstance(payload, dict) and any(name in payload for name in _FLATTENED)


def _flattened_row(payload: dict[str, Any], read: Callable[[Any], Any]) -> Row:
    source = {name.removeprefix("__").removeprefix("source_"): payload[name] for name in payload if _is_source(name)}
    is_deleted = payload.get("__deleted") in (True, "true") or payload.get("__op") == _DELETE
    return Row((read(payload),), is_deleted, True, None, source, payload.get("__op") == _SNAPSHOT)


def _is_source(name: object) -> bool:
    """Tell whether a flattened field came from `source`. A plain `__ts_ms` is the connector's time."""
    return isinstance(name, str) and name.startswith("__") and not name.startswith("__ts_")


def _is_change(payload: Any) -> bool:
    if not isinstance(payload, dict) or not isinstance(op := payload.get("op"), str) or len(op) != 1:
        return False
    return "before" in payload or "after" in payload or isinstance(payload.get("source"), dict)


def _row_of_change(change: dict[str, Any], read: Callable[[Any], Any]) -> Row:
    op, source = change["op"], change.get("source")
    if op == _TRUNCATE:
        raise ValueError(_TRUNCATED)
    if op != _DELETE and op not in _ROW_OPS:
        raise ValueError(f"the change has the `op` {shown(op)}, which is not about a row")
    before = _side(change, "before", read)
    row = before._replace(is_deleted=True) if op == _DELETE else _side(change, "after", read)._replace(former=before)
    return row._replace(source=source if isinstance(source, dict) else {}, is_from_snapshot=op == _SNAPSHOT)


def _side(change: dict[str, Any], side: str, read: Callable[[Any], Any]) -> Row:
    """Put one side of a change in the place of `after`, so that the same paths lead into either."""
    row = change.get(side)
    if isinstance(row, str):  # a MongoDB document
        with suppress(ValueError):
            row = parse_json(row)
    else:
        row = read(row)
    return Row((row, change | {"after": row}), is_table_row=True)
