"""The fields that only one `op` has. They share a column, and end up in the event's label or its variant."""

from functools import partial
from typing import Any, NamedTuple

import msgspec

from streamctx.core.columns.arrays import Bools
from streamctx.core.events import NO_TIME, Column
from streamctx.core.fields import Given, Problems, read_text, read_time
from streamctx.core.limits import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from streamctx.core.messages import Label
from streamctx.core.values import Tag, Value


class ExtraFields(NamedTuple):
    """The fields of one message that belong to its `op`, as they were given."""

    text: str | None = None
    url: str | None = None
    sampled: bool = False
    since: Given = None
    settings: str | None = None  # in JSON
    closed: bool | None = None
    if_unset: bool = False

    @classmethod
    def of(cls, message: Label) -> "ExtraFields":
        """Take these fields from a message. A label has none."""
        if message.op == "label":
            return NO_EXTRAS
        settings = None if message.settings is None else _as_json(message.settings)
        return cls(
            message.text, message.url, message.sampled, message.since, settings, message.closed, message.if_unset
        )


NO_EXTRAS = ExtraFields()

OP_OF_FIELD = {"text": "item", "url": "item", "sampled": "gold", "since": "exclude"} | dict.fromkeys(
    ("settings", "closed", "if_unset"), "context"
)
"""The `op` that each field belongs to. Beside any other `op`, the field is ignored."""


def _as_json(settings: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(settings).decode()
    except UnicodeEncodeError:
        return "text that is not valid Unicode"


def descriptions(rows: Bools, extras: Column[ExtraFields], problems: Problems) -> Column[Value]:
    """Return the text and URL of each row as a stored value. Only the marked rows can be refused."""
    texts, urls = extras.map(lambda given: given.text or ""), extras.map(lambda given: given.url or "")
    texts = problems.read("text", texts, partial(read_text, limit=MAX_TEXT_LENGTH), "", rows)
    urls = problems.read("url", urls, partial(read_text, limit=MAX_NAME_LENGTH), "", rows)
    pairs = zip(texts.values, urls.values, strict=True)
    return Column([(Tag.ITEM, text, url.strip()) for text, url in pairs], extras.codes)


def exclusion_times(rows: Bools, extras: Column[ExtraFields], problems: Problems) -> Column[Value]:
    """Return the time from which each row's exclusion holds, or `None`. Only the marked rows can be refused."""
    times = problems.read("since", extras.map(lambda given: given.since), read_time, NO_TIME, rows)
    return times.map(lambda time: None if time == NO_TIME else time)
