"""Reading records as the daemon does, without a broker."""

import json
from typing import Any, NamedTuple

import msgspec

from streamctx.config.loading import load
from streamctx.config.service import Settings
from streamctx.core.id_keys import scope_key, spelled_key
from streamctx.engine.event_messages import messages_of
from streamctx.ingest.decode import Decoder, MessageRun
from streamctx.ingest.topics.reader import RecordReader

TOPIC = "reviews"


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Any = ()
    offset: int = 0
    timestamp: int = 0


def record(value, key=None, **headers):
    """Bytes and `None` stay as they are, and anything else becomes JSON."""
    value, key = (part if isinstance(part, bytes | None) else json.dumps(part).encode() for part in (value, key))
    return Record(value, key, [(name, text.encode()) for name, text in headers.items()])


def read(mapping, *records, **settings):
    """Return the events, as messages with their ids and without their times, and the rejections."""
    events, rejections = decode(mapping, *records, **settings)
    messages = msgspec.to_builtins(messages_of(events))
    for message, given_id in zip(messages, events.id.tolist(), strict=True):
        del message["time"]
        if given_id:
            message["id"] = given_id
        if message.get("id_scope") == spelled_key(scope_key(TOPIC)):
            message["id_scope"] = TOPIC
    return messages, rejections


def decode(mapping, *records, **settings):
    settings = load(Settings, settings | {"inputs": {} if mapping is None else {TOPIC: mapping}}, None, {})
    decoder, offsets = Decoder(settings), list(range(len(records)))
    times = [1_800_000_000_000_000 + offset for offset in offsets]
    records = [each._replace(offset=offset) for offset, each in enumerate(records)]
    RecordReader(settings).add(
        decoder, MessageRun(TOPIC, 0, settings.context_of(TOPIC), offsets, times, times), records
    )
    return decoder.take()


def reasons(mapping, *records, **settings):
    events, rejections = read(mapping, *records, **settings)
    assert events == []
    return [rejection.reason for rejection in rejections]
