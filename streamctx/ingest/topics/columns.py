"""The values that Kafka Connect and Debezium write in a column, where they do not mean what they seem to."""

import base64
import binascii
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeAlias

_UNAVAILABLE = "__debezium_unavailable_value"
_UNAVAILABLE_SCALARS = (
    _UNAVAILABLE,
    _UNAVAILABLE.encode(),
    base64.b64encode(_UNAVAILABLE.encode()).decode(),
    _UNAVAILABLE.encode().hex(),
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",  # the UUID that Debezium derives from it
    f'{{"{_UNAVAILABLE}":"{_UNAVAILABLE}"}}',  # an hstore
)
_UNAVAILABLE_FORMS = (
    *_UNAVAILABLE_SCALARS,
    *([scalar] for scalar in _UNAVAILABLE_SCALARS),
    list(_UNAVAILABLE.encode()),
    {_UNAVAILABLE: _UNAVAILABLE},
)
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_PADDED_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,5}([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)")
_LONGEST_DECIMAL, _LARGEST_SCALE = 400, 1000  # characters of base64, and digits

WAS_NOT_SENT = (
    "is Debezium's `unavailable.value.placeholder`, since the update left a large value as it was; "
    "give the table REPLICA IDENTITY FULL, or the connector a ReselectColumnsPostProcessor"
)
MAY_BE_NULL = (
    "is its column's default, which Kafka Connect also writes for NULL; give the connector "
    "`value.converter.replace.null.with.default=false` (for Avro, `value.converter.ignore.default.for.nullables=true`) "
    "and then this input `keeps_nulls = true`, or make the column NOT NULL"
)
MAY_BE_DECIMAL = (
    "looks like a decimal in base64, whose scale is unknown; give the connector `decimal.handling.mode=double`, "
    "or `value.converter.schemas.enable=true`"
)


class Column(NamedTuple):
    """What a schema says of a column."""

    default: Any = None  # if it may also be NULL
    scale: int | None = None  # if it is a decimal


Columns: TypeAlias = Mapping[str, Column]


class Doubtful(NamedTuple):
    """Stands in a row for a value that cannot be relied on. `reason` is the rest of a sentence."""

    value: Any
    reason: str


def columns_of(schema: Any) -> Columns | None:
    """Return the columns in the schema of a row or of a change, as Connect's JSON converter or Avro writes it."""
    if (fields := _fields_of(schema)) is None:
        return None
    if "op" in fields:
        sides = (_fields_of(_type_of(fields[side])) for side in ("after", "before") if side in fields)
        fields = next(filter(None, sides), fields)  # Avro spells out only the first that it meets
    return {name: Column(_default_of(field), _scale_of(field)) for name, field in fields.items()}


def _fields_of(schema: Any) -> dict[str, Any] | None:
    if not isinstance(schema, dict) or not isinstance(fields := schema.get("fields"), list):
        return None
    return {str(each.get("field", each.get("name"))): each for each in fields if isinstance(each, dict)}


def _type_of(field: dict[str, Any]) -> Any:
    """Return a field's own schema. Connect's is the field itself, and Avro's may be one of a union."""
    kinds = field.get("type")
    return next((kind for kind in (kinds if isinstance(kinds, list) else [kinds]) if isinstance(kind, dict)), field)


def _default_of(field: dict[str, Any]) -> Any:
    """Return the default that Connect writes for NULL. In Avro, only Connect writes `connect.default`."""
    if field.get("optional") is True:
        return field.get("default")
    is_nullable = isinstance(kinds := field.get("type"), list) and "null" in kinds
    return _type_of(field).get("connect.default") if is_nullable else None


def _scale_of(field: dict[str, Any]) -> int | None:
    parameters = field.get("parameters")
    scale = str(parameters.get("scale")) if isinstance(parameters, dict) else ""
    return int(scale) if field.get("name") == _CONNECT_DECIMAL and re.fullmatch(r"-?\d{1,4}", scale) else None


def read_row(row: Any, columns: Columns | None, *, keeps_nulls: bool, is_of_a_table: bool) -> Any:
    """Return a row with its decimals as text, and with `Doubtful` for the values that may not be the table's."""
    if not isinstance(row, dict):
        return row
    read = partial(_read, keeps_nulls=keeps_nulls, is_of_a_table=is_of_a_table)
    return {name: read(value, (columns or {}).get(name)) for name, value in row.items()}


def _read(value: Any, column: Column | None, *, keeps_nulls: bool, is_of_a_table: bool) -> Any:
    if value in _UNAVAILABLE_FORMS:
        return Doubtful(None, WAS_NOT_SENT)
    if is_of_a_table and isinstance(value, dict) and value.keys() == {"scale", "value"}:  # a VariableScaleDecimal
        read = _decimal(value["value"], value["scale"], otherwise=value)
    else:
        read = _decimal(value, column.scale, otherwise=value) if column else value
    may_be_null = column and column.default is not None and value == column.default and not keeps_nulls
    return Doubtful(read, MAY_BE_NULL) if may_be_null else read


def _decimal(unscaled: Any, scale: Any, *, otherwise: Any) -> Any:
    """Read the bytes of a decimal, which JSON has in base64.

    >>> _decimal("AcI=", 2, otherwise=None)
    '4.50'
    """
    if not (isinstance(unscaled, str | bytes) and isinstance(scale, int)):
        return otherwise
    if len(unscaled) > _LONGEST_DECIMAL or abs(scale) > _LARGEST_SCALE:
        return otherwise
    try:
        data = unscaled if isinstance(unscaled, bytes) else base64.b64decode(unscaled, validate=True)
    except (binascii.Error, ValueError):
        return otherwise
    return format(Decimal(f"{int.from_bytes(data, signed=True)}e{-scale}"), "f")


def may_be_decimal(value: Any) -> bool:
    """Tell whether a value in a row with no schema looks like a decimal's bytes. No class is spelled like that."""
    return isinstance(value, str) and _PADDED_BASE64.fullmatch(value) is not None
