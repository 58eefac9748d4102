"""The fields that only one `op` has. They share a column, and end up in the event's label or its variant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from streamctx.core.columns.arrays import Bools
from streamctx.core.events import NO_TIME, Column
from streamctx.core.fields import Given, read_text, read_time, shown
from streamctx.core.limits import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from streamctx.core.masks import only, where
from streamctx.core.messages import Label
from streamctx.core.problems import Problems
from streamctx.core.values import Tag, Value


class Extras(NamedTuple):
    """The fields of one message that belong to its `op`, as they were given."""

    text: str | None = None
    url: str | None = None
    sampled: bool = False
    since: Given = None
    settings: str | None = None  # in JSON
    closed: bool | None = None
    if_unset: bool = False

    @classmethod
    def of(cls, message: Label) -> "Extras":
        """Take these fields from a message. A label has none."""
        if message.op == "label":
            return NO_EXTRAS
        settings = None if message.settings is None else _as_json(message.settings)
        return cls(
            message.text, message.url, message.sampled, message.since, settings, message.closed, message.if_unset
        )


NO_EXTRAS = Extras()

OP_OF_FIELD = {"text": "item", "url": "item", "sampled": "gold", "since": "exclude"} | dict.fromkeys(
    ("settings", "closed", "if_unset"), "context"
)
"""Beside any other `op`, a field of one of these names is the sender's own."""


def _as_json(settings: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(settings).decode()
    except UnicodeEncodeError:
        return "text that is not valid Unicode"


def as_labels(
    rows: Bools,
    extras: Column[Extras],
    read: Callable[[Extras], Value],
    labels: Column[Value],
    problems: Problems,
) -> Column[Value]:
    """Return labels with what `read` makes of the extras in some rows. Its `ValueError` refuses a row."""
    if not rows.any():
        return labels
    extras = only(rows, extras, NO_EXTRAS)
    values: list[Value] = [None] * len(extras.values)
    reasons = {}
    for code, given in enumerate(extras.values):
        try:
            values[code] = read(given)
        except ValueError as error:
            reasons[code] = str(error)
    problems.add_by_code(extras.codes, reasons)
    return where(rows, Column(values, extras.codes), labels)


def description(extras: Extras) -> Value:
    """Return an item's text and URL as a stored value."""
    return Tag.ITEM, _text("text", extras.text, MAX_TEXT_LENGTH), _text("url", extras.url, MAX_NAME_LENGTH).strip()


def _text(field: str, text: str | None, limit: int) -> str:
    try:
        return read_text(text or "", limit)
    except ValueError as error:
        raise ValueError(f"`{field}` {shown(text)} {error}") from None


def since(extras: Extras) -> Value:
    """Read the time from which an exclusion holds."""
    try:
        moment = read_time(extras.since)
    except ValueError as error:
        raise ValueError(f"`since` {shown(extras.since)} {error}") from None
    return None if moment == NO_TIME else moment
