"""Getting past records that kafka-python cannot parse, such as one with a header key that is not UTF-8.

Its error names neither partition nor offset, and it cannot read the rest of that record's batch either.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

_POLL_MS = 100


class Passage(NamedTuple):
    """Offsets that cannot be read, and why; then the records that follow them, and the offset after those."""

    unreadable: range
    cause: str
    records: list[ConsumerRecord]
    end: int


def is_unreadable(error: Exception) -> bool:
    """Tell whether a poll failed on the records themselves, so that trying again would not help."""
    is_empty_marker = isinstance(error, RuntimeError) and isinstance(error.__context__, StopIteration)
    return is_empty_marker or isinstance(error, errors.CorruptRecordError)


def read_carefully(consumer: KafkaConsumer, place: TopicPartition, extent: range, seconds: float) -> Passage:
    """Try one offset after another until some can be read, or time is up. Only this partition stays assigned."""
    deadline, offset, cause = time.monotonic() + seconds, extent.start, ""
    start_afresh(consumer, {place: offset})
    while offset in extent and time.monotonic() < deadline:
        try:
            records = consumer.poll(_POLL_MS).get(place, [])
        except Exception as error:
            if not is_unreadable(error):
                raise
            offset, cause = offset + 1, cause or str(error)
            start_afresh(consumer, {place: offset})
            continue
        if (position := consumer.position(place, 0) or offset) > offset:
            return Passage(range(extent.start, offset), cause, records, position)
    return Passage(range(extent.start, offset), cause, [], offset)


def start_afresh(consumer: KafkaConsumer, offsets: Mapping[TopicPartition, int]) -> None:
    """Make the client drop a fetch that it has failed to parse. At that one's offset it would spin for ever."""
    consumer.assign([])
    consumer.poll(0)
    consumer.assign(list(offsets))
    for place, offset in offsets.items():
        consumer.seek(place, offset)
