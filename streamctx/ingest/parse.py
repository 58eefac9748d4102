"""Parse JSON or MessagePack into `Label`s, with a reason in place of each element that is not one."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple
from uuid import UUID

import msgpack
import msgspec
import numpy as np

from streamctx.core.events import Column, Events
from streamctx.core.limits import (
    MAX_MESSAGE_BYTES,
    MAX_MESSAGE_CONTAINERS,
    MAX_MESSAGE_EVENTS,
    MAX_NESTING,
    MAX_QUOTED_LENGTH,
)
from streamctx.core.messages import Label
from streamctx.engine.event_messages import message_of
from streamctx.ingest import framing
from streamctx.ingest.extras import OP_OF_FIELD
from streamctx.ingest.validate import OPS
from streamctx.labeltypes.base.keys import Sides


class _Plain(Label, forbid_unknown_fields=True, gc=False):
    """A label with no unknown fields, and so with no nesting to measure."""


class Refusal(NamedTuple):
    """Stands for an element that was refused before it could become a message."""

    reason: str
    element: object = None


class _Format(NamedTuple):
    plain: Callable[[bytes], Any]
    extended: Callable[[bytes], Label | list[Label]]
    openers: bytes  # the bytes that can begin an object or an array


_JSON = _Format(
    msgspec.json.Decoder(_Plain | list[_Plain]).decode, msgspec.json.Decoder(Label | list[Label]).decode, b"[{"
)
_MSGPACK = _Format(
    msgspec.msgpack.Decoder(_Plain | list[_Plain]).decode,
    msgspec.msgpack.Decoder(Label | list[Label]).decode,
    bytes((*range(0x80, 0xA0), *range(0xDC, 0xE0))),
)
_UNPARSED = (msgspec.DecodeError, ValueError, OverflowError, RecursionError)
TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels"
_TOO_MANY_CONTAINERS = f"has more objects and arrays than the limit of {MAX_MESSAGE_CONTAINERS:,}"
_LONG_ARRAY = 0xDD  # followed by its length, in four bytes
_LONGEST_INTEGER = 400  # digits; a longer one is past every limit, and slow to convert
_NAME = "text or a number"
_EXPECTED = {
    "label": "text, a number, a boolean, an array of numbers, options or marks, an object of probabilities or null",
    "op": f"one of {', '.join(OPS)}",
    **dict.fromkeys(("time", "since"), "ISO 8601 text or a Unix time"),
    **dict.fromkeys(("backfill", "sampled", "closed", "if_unset"), "true or false"),
    **dict.fromkeys(("text", "url"), "text"),
    "tags": "an object whose values are text or numbers",
    "settings": "an object of settings",
}


def parse_plain(payload: bytes) -> Label | list[Label] | None:
    """Parse the usual message quickly, or return `None` if it needs `parse_any` and `to_label`."""
    if len(payload) > MAX_MESSAGE_EVENTS:
        try:
            _check_size(payload)
        except ValueError:
            return None
    form = _MSGPACK if payload[0] in _MSGPACK.openers else _JSON
    try:
        parsed: Label | list[Label] = form.plain(payload)
    except _UNPARSED:
        try:
            parsed = form.extended(payload)
        except _UNPARSED:
            return None
        openers = len(payload) - len(payload.translate(None, form.openers))
        if openers - (0 if isinstance(parsed, Label) else len(parsed)) > MAX_NESTING:
            return None
    return parsed


def parse_any(payload: bytes) -> Any:
    """Parse a whole message into plain values. Raises `ValueError` with the rest of a sentence about it."""
    _check_size(payload)
    if framing.schema_of(payload) is not None:
        raise ValueError(framing.needs_a_registry(payload))
    parsed = _parse_msgpack(payload) if payload[0] in _MSGPACK.openers else parse_json(payload)
    if isinstance(parsed, list):
        check_count(len(parsed))
    return parsed


def _check_size(payload: bytes) -> None:
    """Refuse, before parsing, a message that would take too much memory to parse."""
    if not payload:
        raise ValueError("is empty")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"has {len(payload):,} bytes, more than the limit of {MAX_MESSAGE_BYTES:,}")
    if payload[0] not in _MSGPACK.openers:
        if payload.count(b"{") + payload.count(b"[") > MAX_MESSAGE_CONTAINERS:
            raise ValueError(_TOO_MANY_CONTAINERS)
    elif payload[0] == _LONG_ARRAY and (elements := int.from_bytes(payload[1:5])) < len(payload):
        check_count(elements)


def check_count(elements: int) -> None:
    """Refuse an array that is too long, with the rest of a sentence."""
    if elements > MAX_MESSAGE_EVENTS:
        raise ValueError(f"has {elements:,} elements, more than the limit of {MAX_MESSAGE_EVENTS:,}")


def _parse_msgpack(payload: bytes) -> Any:
    containers = count(1)

    def counted(container: Any) -> Any:
        if next(containers) > MAX_MESSAGE_CONTAINERS:
            raise MemoryError
        return container

    try:
        # Skipping through first proves that the stated lengths are real, before anything is allocated for them.
        msgspec.msgpack.decode(payload, type=msgspec.Raw)
        return msgpack.unpackb(
            payload,
            unicode_errors="surrogateescape",
            timestamp=3,
            strict_map_key=False,
            list_hook=counted,
            object_pairs_hook=lambda pairs: counted(
                {str(key): value for key, value in pairs if isinstance(key, str | int)}
            ),
        )
    except MemoryError:
        raise ValueError(_TOO_MANY_CONTAINERS) from None
    except (RecursionError, msgpack.StackError):
        raise ValueError(TOO_DEEP) from None
    except (msgspec.DecodeError, ValueError, OverflowError) as error:
        raise ValueError(f"is not valid MessagePack: {error}") from None


def parse_json(text: bytes | str) -> Any:
    """Parse JSON, leaving bare NaN, lone surrogates and bad UTF-8 for the checks on the element that holds them.

    Raises `ValueError` with the rest of a sentence.
    """
    try:
        return LENIENT_JSON.decode(text if isinstance(text, str) else text.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON, at character {error.pos + 1}: {error.msg}") from None


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)


LENIENT_JSON = json.JSONDecoder(parse_int=_integer)


def to_label(element: object) -> Label:
    """Convert a parsed element, or a caller's own mapping or `Label`. Raises `ValueError` with the reason."""
    if isinstance(element, Label):
        element = msgspec.structs.asdict(element)
    if not isinstance(element, Mapping):
        raise ValueError("an event must be an object with fields such as `item`, `annotator` and `label`")
    if _too_deep(element.values()):
        raise ValueError(f"the event {TOO_DEEP}")
    try:
        return msgspec.convert(element, Label)
    except (msgspec.ValidationError, ValueError, OverflowError, SystemError):
        fields = {name: builtin(element[name]) for name in Label.__struct_fields__ if name in element}
    fields = {k: v for k, v in fields.items() if v is not msgspec.UNSET and (v is not None or k == "label")}
    for name, value in list(fields.items()):
        try:
            msgspec.convert({name: value}, Label)
        except (msgspec.ValidationError, ValueError, OverflowError, SystemError):
            if _is_ignored(name, fields):
                del fields[name]
                continue
            raise ValueError(f"`{name}` must be {_EXPECTED.get(name, _NAME)}") from None
    return msgspec.convert(fields, Label)


def _is_ignored(name: str, fields: Mapping[str, object]) -> bool:
    """Tell whether a known field does not apply to this message, so that its sender may put anything in it."""
    if name in OP_OF_FIELD:
        return fields.get("op") != OP_OF_FIELD[name]
    return name in Sides._fields and "item" in fields


def builtin(value: object) -> object:
    """Return the plain value behind a NumPy value, a gap in a data frame, a date, a UUID or a decimal."""
    if type(value).__name__ in ("NAType", "NaTType"):  # by name, since pandas is optional
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return list(map(_plain_part, value))
    if isinstance(value, Mapping):
        return {_key(key): _plain_part(part) for key, part in value.items()}
    return str(value) if isinstance(value, UUID | Decimal) else value


def _plain_part(part: object) -> object:
    return builtin(part) if isinstance(part, np.generic | np.ndarray | list | tuple | Mapping) else part


def _key(name: object) -> str:
    """Spell a class that is the key of a probability."""
    return str(name).lower() if isinstance(name, bool | np.bool_) else str(name)


def _too_deep(values: Iterable[object]) -> bool:
    for _ in range(MAX_NESTING):
        containers = [value for value in values if isinstance(value, dict | list | tuple)]
        if not containers:
            return False
        values = [value for c in containers for value in (c.values() if isinstance(c, dict) else c)]
    return True


def quote(refused: object) -> str:
    """Return the start of a refused message or element, as text that can be encoded."""
    if isinstance(refused, bytes):
        text = refused[: 4 * MAX_QUOTED_LENGTH].decode(errors="backslashreplace")
    else:
        try:
            plain = msgspec.to_builtins(refused) if isinstance(refused, Label) else refused
            text = json.dumps(plain, ensure_ascii=False, default=str, skipkeys=True)
        except (ValueError, TypeError, RecursionError):
            text = f"<{type(refused).__name__}>"
    return text[:MAX_QUOTED_LENGTH].encode(errors="backslashreplace").decode()[:MAX_QUOTED_LENGTH]


def quote_event(events: Events, row: int) -> str:
    """Return the start of the message behind an event that is refused after it was read."""
    columns: list[Column[Any]] = [events.context, events.item, events.annotator, events.label, events.sample]
    fields = [column.values[column.codes[row]] for column in columns]
    return quote(message_of(int(events.kind[row]), int(events.variant[row]), *fields))
