"""The fields that only one `op` has. They share a column, and end up in the event's label or its variant."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from streamctx.core.columns.arrays import Bools
from streamctx.core.descriptions import Description, read_tags
from streamctx.core.events import Column
from streamctx.core.fields import Given, read_text, read_time
from streamctx.core.limits import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from streamctx.core.messages import Label
from streamctx.core.problems import Problems
from streamctx.core.times import NO_TIME
from streamctx.core.values import Value


class ExtraFields(NamedTuple):
    """The fields of one message that belong to its `op`, as they were given."""

    text: str | None = None
    url: str | None = None
    sampled: bool = False
    since: Given = None
    settings: str | None = None  # in JSON
    closed: bool | None = None
    if_unset: bool = False
    tags: str | None = None  # in JSON

    @classmethod
    def of(cls, message: Label) -> "ExtraFields":
        """Take these fields from a message. A label has none."""
        if message.op == "label":
            return NO_EXTRAS
        settings, tags = (None if given is None else as_json(given) for given in (message.settings, message.tags))
        flags = message.closed, message.if_unset
        return cls(message.text, message.url, message.sampled, message.since, settings, *flags, tags)


NO_EXTRAS = ExtraFields()

OP_OF_FIELD = {
    **dict.fromkeys(("text", "url", "tags"), "item"),
    "sampled": "gold",
    "since": "exclude",
    **dict.fromkeys(("settings", "closed", "if_unset"), "context"),
}
"""The `op` that each field belongs to. Beside any other `op`, the field is ignored."""


def as_json(fields: dict[str, Any]) -> str:
    """Encode the object of a field. What cannot be encoded becomes text that is refused when it is read."""
    try:
        return msgspec.json.encode(fields).decode()
    except UnicodeEncodeError:
        return "text that is not valid Unicode"


def descriptions(rows: Bools, extras: Column[ExtraFields], problems: Problems) -> Column[Value]:
    """Return the text, URL and tags of each row as a stored value. Only the marked rows can be refused."""
    texts, urls, tags = (
        problems.read(field, extras.map(attrgetter(field)), read, None, rows) for field, read in _OF_AN_ITEM.items()
    )
    fields = zip(texts.values, urls.values, tags.values, strict=True)
    return Column([Description(text or "", url or "", own).value for text, url, own in fields], extras.codes)


def _normal_tags(encoded: str | None) -> str | None:
    if encoded is None:
        return None
    try:
        given = msgspec.json.decode(encoded, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ValueError('is not an object of names and values, such as {"system": "v2"}') from None
    return as_json(read_tags(given))


_OF_AN_ITEM: dict[str, Callable[[str | None], str | None]] = {
    "text": lambda text: read_text(text or "", MAX_TEXT_LENGTH),
    "url": lambda url: read_text(url or "", MAX_NAME_LENGTH).strip(),
    "tags": _normal_tags,
}


def is_valid_description(given: ExtraFields) -> bool:
    try:
        for field, read in _OF_AN_ITEM.items():
            read(getattr(given, field))
    except ValueError:
        return False
    return True


def exclusion_times(rows: Bools, extras: Column[ExtraFields], problems: Problems) -> Column[Value]:
    """Return the time from which each row's exclusion holds, or `None`. Only the marked rows can be refused."""
    times = problems.read("since", extras.map(lambda given: given.since), read_time, NO_TIME, rows)
    return times.map(lambda time: None if time == NO_TIME else time)
