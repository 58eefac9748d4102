"""Bound a poll by the size of its records once expanded. Kafka bounds a fetch only by their compressed size."""

from collections.abc import Mapping, Sequence
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.serializer import Deserializer

from streamctx.backends.protocols import Message

_ALL_RECORDS = 1_000_000  # a poll that is cut short leaves its partition out of the next fetch
_DROPPED = object()


class PollBudget(Deserializer):  # type: ignore[misc]
    """As a consumer's deserialiser, it drops the values past the budget as they are unpacked. They are read again.

    Polls then take one record at a time, and more as long as records stay small.
    """

    def __init__(self, most_bytes: int | None) -> None:
        self._most_bytes = self._room = most_bytes or 0
        self._most_records = _ALL_RECORDS

    def deserialize(self, topic: str, headers: Any, data: bytes | None) -> object:
        if self._room < 0 and self._most_records > 1:
            return _DROPPED
        self._room -= len(data or b"")
        return data

    def poll(self, consumer: KafkaConsumer, seconds: float) -> Mapping[TopicPartition, Sequence[Message]]:
        """Return the records within the budget."""
        self._room = self._most_bytes
        batches: dict[TopicPartition, list[Message]] = consumer.poll(round(seconds * 1000), self._most_records)
        if self._room >= 0:
            if batches and 2 * self._room >= self._most_bytes:
                self._most_records = min(2 * self._most_records, _ALL_RECORDS)
            return batches
        self._most_records = 1
        for tp, records in batches.items():
            kept = [record for record in records if record.value is not _DROPPED]
            if len(kept) < len(records):
                consumer.seek(tp, records[len(kept)].offset)
            batches[tp] = kept
        return {tp: records for tp, records in batches.items() if records}
