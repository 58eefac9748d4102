"""Check the messages that declare a context, and work out the settings under which the others are read."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from streamctx.config.loading import suggestion
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Column, Events, Kind, where
from streamctx.core.fields import shown
from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.limits import MAX_CLASSES, MAX_DECLARATION_LENGTH
from streamctx.core.problems import Problems
from streamctx.core.values import Value, spelling
from streamctx.ingest.extras import ExtraFields
from streamctx.store.declarations import CLOSED, as_json

S = TypeVar("S", bound=ModelSettings)

_IS_CLOSED = "the context is closed"


def _merged(settings: ModelSettings, context: str, fields: dict[str, Any]) -> bytes:
    """Return a context's declaration with some fields changed."""
    return as_json(msgspec.json.decode(settings.declared.get(context) or b"{}") | fields)


def _changed(settings: S, context: str, fields: dict[str, Any]) -> S:
    """Return the settings that a declaration of some fields leaves."""
    closing = settings.closed.get(context)
    if CLOSED in fields:
        closing = 0 if fields[CLOSED] else None
    return settings.with_declaration(context, _merged(settings, context, fields), closing)


def check(
    rows: Bools, contexts: Column[str], extras: Column[ExtraFields], settings: S, problems: Problems
) -> tuple[Column[Value], S]:
    """Read the declarations in some rows, in order. Return their labels, and the settings that they leave.

    Any other row is refused if its context, or the question of that, is closed at that point.
    """
    is_closed = contexts.mask(settings.is_closed) if settings.closed else rows & False
    labels: Column[Value] = Column.full(None, len(rows))
    if rows.any():
        texts = list[Value]([None] * len(rows))
        for row, (context, given) in enumerate(zip(contexts.tolist(), extras.tolist(), strict=True)):
            is_closed[row] = settings.is_closed(context)
            if rows[row] and row not in problems.reasons:
                try:
                    fields = _fields_to_declare(settings, context, given)
                    texts[row], settings = msgspec.json.encode(fields).decode(), _changed(settings, context, fields)
                except ValueError as error:
                    problems.reasons[row] = str(error)
        labels = where(rows, Column.of(texts), labels)
    problems.add(is_closed & ~rows, _IS_CLOSED)
    return labels, settings


def after(events: Events, settings: S) -> S:
    """Return the settings that the declarations among some events leave."""
    if not (is_declaration := events.kind == Kind.DECLARE).any():
        return settings
    own = events.take(is_declaration)
    for context, text in zip(own.context.tolist(), own.label.tolist(), strict=True):
        fields = msgspec.json.decode(str(text))
        if not _reason_to_refuse(settings, context, fields):  # the settings may have moved on since
            settings = _changed(settings, context, fields)
    return settings


def _fields_to_declare(settings: ModelSettings, context: str, given: ExtraFields) -> dict[str, Any]:
    fields = _read_settings(given.settings or "{}")
    if given.if_unset:
        fields = unset_among(fields, context, settings.for_context(context))
    if given.closed is not None and not (given.closed and context in settings.closed):  # closing again changes nothing
        fields[CLOSED] = given.closed
    if reason := _reason_to_refuse(settings, context, fields):
        raise ValueError(reason)
    return fields


def _read_settings(text: str) -> dict[str, Any]:
    if len(text) > MAX_DECLARATION_LENGTH:
        raise ValueError(f"`settings` has {len(text):,} characters, more than the limit of {MAX_DECLARATION_LENGTH:,}")
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ValueError(f"`settings` {shown(text)} is not an object of settings") from None
    for name in fields:
        if name not in (known := ContextSettings.__struct_fields__):
            raise ValueError(f"{shown(name)} is not a setting of a context{suggestion(name, known)}")
    for name in ("classes", "options"):
        if isinstance(names := fields.get(name), list) and len(names) > MAX_CLASSES:
            raise ValueError(f"there are {len(names):,} {name}, more than the limit of {MAX_CLASSES:,}")
    return fields


def _reason_to_refuse(settings: ModelSettings, context: str, fields: dict[str, Any]) -> str | None:
    merged = _merged(settings, context, fields)
    try:
        settings.check_declaration(context, msgspec.json.decode(merged, type=ContextSettings))
    except (msgspec.ValidationError, ValueError) as error:
        return f"bad settings: {error}".replace("`$.", "`")
    if context in settings.closed and fields.get(CLOSED, True) and merged != _merged(settings, context, {}):
        return f"{_IS_CLOSED}; open it again to change its settings"
    return None


def unset_among(fields: dict[str, Any], context: str, present: ContextSettings) -> dict[str, Any]:
    """Return the fields that are not yet set in a context. Raises `ValueError` if one is set to another value."""
    given = present.given()
    asks_for_levels = any(traits.is_ordered and name == fields.get("type") for name, traits in LABEL_TYPES.items())
    if present.classes and not present.type and not asks_for_levels:
        given["type"] = present.label_type
    if fields.get("classes") and not present.has_classes:
        raise ValueError(
            f"the context {shown(context)} is declared with `type` {shown(present.type)}, and has no classes"
        )
    for name in fields.keys() & given.keys():
        if _comparable(fields[name], present) != _comparable(given[name], present):
            was, wanted = shown(given[name], 200), shown(fields[name], 200)
            raise ValueError(f"the context {shown(context)} is declared with `{name}` {was}, not {wanted}")
    return {name: value for name, value in fields.items() if name not in given}


def _comparable(value: Any, present: ContextSettings) -> Any:
    """Normalise a list of names. Their order matters only if they are levels."""
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        return value
    names = list(map(spelling, value))
    return names if present.traits.is_ordered else sorted(names)
