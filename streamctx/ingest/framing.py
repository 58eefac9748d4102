"""The framing that a Schema Registry's serialisers give to a key or a value."""

from collections.abc import Sequence
from uuid import UUID

KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"
"""Where newer serialisers may put the frame, in place of the start of the data."""

_ID, _GUID = b"\x00", b"\x01"
_ID_END, _GUID_END = 5, 17


def schema_of(data: bytes) -> int | UUID | None:
    r"""Return the schema that framed data names, or `None` if it is not framed. No plain message looks framed.

    >>> schema_of(b"\0\0\0\0\x07..."), schema_of(b"{}")
    (7, None)
    """
    if data.startswith(_ID) and len(data) >= _ID_END:
        return int.from_bytes(data[1:_ID_END])
    if data.startswith(_GUID) and len(data) >= _GUID_END:
        return UUID(bytes=data[1:_GUID_END])
    return None


def framed(data: bytes | None, headers: Sequence[tuple[str, bytes | None]], header: str) -> bytes | None:
    """Return a key or value with its frame in front, or `None` if it has none."""
    if data is None:
        return None
    whole = (dict(headers).get(header) or b"") + data
    return None if schema_of(whole) is None else whole


def needs_a_registry(data: bytes) -> str:
    """Return the rest of a sentence about framed data that arrived where no registry is set."""
    return (
        f"is framed for a Schema Registry, as Avro, JSON Schema or Protobuf with the schema id {schema_of(data)}; "
        "reading it from a topic needs `schema_registry_url` and streamctx's `registry` extra"
    )
