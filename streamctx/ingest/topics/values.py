"""What a Schema Registry's format gives, and the fields that proto3 cannot leave out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from streamctx.ingest.topics.columns import Columns
from streamctx.ingest.validate import OPS

_OPTIONAL = ("time", "id", "id_scope", "since")


class Deserialized(NamedTuple):
    """A record's key or value."""

    value: Any
    columns: Columns | None = None  # if it has an Avro schema
    as_sent: Any = None  # if it is Protobuf: the value without the zeros that stand for unset fields


def may_be_unset(field: str, value: Any) -> bool:
    """Tell whether a message lacks a field for which proto3 sent nothing. A `label` or an `item` of 0 is a real one."""
    return field in _OPTIONAL or (field == "op" and not (isinstance(value, str) and value in OPS))


def without_unset(message: Mapping[str, Any], as_sent: Mapping[str, Any]) -> dict[str, Any]:
    """Return a Protobuf message's fields, without the optional ones that were not sent."""
    return {field: value for field, value in message.items() if field in as_sent or not may_be_unset(field, value)}
