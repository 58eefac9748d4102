"""Getting past records that the client cannot parse, and the rest of their batch."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from kafka import TopicPartition

from streamctx.backends.kafka.clients import Consumer, UnreadableError
from streamctx.backends.protocols import Message

_POLL_SECONDS = 0.1


class Passage(NamedTuple):
    """Offsets that cannot be read, and why; then the records that follow them, and the offset after those."""

    unreadable: range
    cause: str
    records: Sequence[Message]
    end: int


def read_carefully(consumer: Consumer, place: TopicPartition, extent: range, seconds: float) -> Passage:
    """Try one offset after another until some can be read, or time is up. Only this partition stays assigned."""
    deadline, offset, cause = time.monotonic() + seconds, extent.start, ""
    consumer.assign({place: offset})
    while offset in extent and time.monotonic() < deadline:
        try:
            records = consumer.poll(_POLL_SECONDS).get(place, ())
        except UnreadableError as error:
            offset, cause = offset + 1, cause or str(error)
            consumer.assign({place: offset})
            continue
        if (position := consumer.position(place) or offset) > offset:
            return Passage(range(extent.start, offset), cause, records, position)
    return Passage(range(extent.start, offset), cause, [], offset)
