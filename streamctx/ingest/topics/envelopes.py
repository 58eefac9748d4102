"""Taking a row out of Kafka Connect's and Debezium's envelopes."""

from contextlib import suppress
from typing import Any, NamedTuple

from streamctx.core.fields import shown
from streamctx.ingest.parse import parse_json

_ROW_OPS, _DELETE, _TRUNCATE = ("c", "r", "u"), "d", "t"


class Row(NamedTuple):
    """A row found in a record. `layers` are the row itself and then its envelopes, from the inside out."""

    layers: tuple[Any, ...]
    is_deleted: bool = False
    is_table_row: bool = False
    former: "Row | None" = None  # before an update, if the record tells


def without_schema(value: Any) -> Any:
    """Return the payload of what Connect's JSON converter writes with `schemas.enable`; anything else as it is."""
    is_wrapped = isinstance(value, dict) and value.keys() == {"schema", "payload"}
    return value["payload"] if is_wrapped else value


def unwrap(value: Any) -> Row:
    """Find the row in a value. Raises `ValueError` for a change that is not about one row.

    >>> unwrap({"op": "d", "before": {"id": 7}, "after": None}).layers[0]
    {'id': 7}
    """
    payload = without_schema(value)
    if not _is_change(payload):
        if isinstance(payload, dict) and "__deleted" in payload:  # flattened by Debezium's ExtractNewRecordState
            return Row(_layers(payload, value), payload["__deleted"] in (True, "true"), is_table_row=True)
        return Row(_layers(payload, value))
    if payload["op"] == _DELETE:
        return _side(payload, "before", value)._replace(is_deleted=True)
    if payload["op"] in _ROW_OPS:
        return _side(payload, "after", value)._replace(former=_side(payload, "before", value))
    if payload["op"] == _TRUNCATE:
        raise ValueError("the table was truncated, which retracts nothing; delete its rows, or the context")
    raise ValueError(f"the change has the `op` {shown(payload['op'])}, which is not about a row")


def _is_change(payload: Any) -> bool:
    if not isinstance(payload, dict) or not isinstance(op := payload.get("op"), str) or len(op) != 1:
        return False
    return "before" in payload or "after" in payload or isinstance(payload.get("source"), dict)


def _side(change: dict[str, Any], side: str, value: Any) -> Row:
    """Put one side of a change in the place of `after`, so that the same paths lead into either."""
    row = change.get(side)
    if isinstance(row, str):  # a MongoDB document
        with suppress(ValueError):
            row = parse_json(row)
    changed = change | {"after": row}
    return Row((row, changed) if value is change else (row, changed, {"payload": changed}), is_table_row=True)


def _layers(payload: Any, value: Any) -> tuple[Any, ...]:
    return (payload,) if payload is value else (payload, {"payload": payload})
