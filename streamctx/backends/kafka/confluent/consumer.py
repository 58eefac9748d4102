"""Reading records with confluent-kafka."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any

import confluent_kafka as confluent
import msgspec
from confluent_kafka import KafkaException
from kafka import TopicPartition

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.confluent.errors import ErrorTracker
from streamctx.backends.kafka.protocols import OffsetGoneError, UnreadableError, topics_of
from streamctx.backends.protocols import Message

log = logging.getLogger(__name__)

_MAX_RECORDS = 100_000  # the bytes that are read ahead bound a poll long before this


class _Record(msgspec.Struct, gc=False):
    """A `Message`. Few keys and headers are ever looked at, so they are converted only then."""

    offset: int
    timestamp: int
    value: bytes | None
    original: confluent.Message
    known_headers: Sequence[tuple[str, bytes | None]] | None = None

    @property
    def key(self) -> bytes | None:
        return self.original.key()

    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]:
        """Given a name that is not UTF-8, confluent-kafka returns a list that would crash the interpreter.

        Only the first call also sets an error, and a plain call that Python has optimised does not look for one.
        """
        if self.known_headers is None:
            try:
                self.known_headers = methodcaller("headers")(self.original) or ()
            except (UnicodeDecodeError, SystemError):
                self.known_headers = ()
        return self.known_headers


class ConfluentConsumer:
    """A `Consumer`."""

    def __init__(self, consumer: confluent.Consumer, tracker: ErrorTracker, timeout: float) -> None:
        self._consumer, self._tracker, self._timeout = consumer, tracker, timeout
        self._positions: dict[TopicPartition, int] = {}

    def assign(self, positions: Mapping[TopicPartition, int]) -> None:
        self._positions = dict(positions)
        try:
            self._consumer.assign([_at(tp, offset) for tp, offset in positions.items()])
        except KafkaException as error:
            raise self._tracker.error("start reading", error.args[0]) from None

    def poll(self, seconds: float) -> Mapping[TopicPartition, Sequence[Message]]:
        try:
            messages = self._consumer.consume(1, seconds)  # a call returns only when it has all that it asks for
            if messages:
                messages += self._consumer.consume(_MAX_RECORDS, 0)
        except KafkaException as error:
            raise self._tracker.error("read from Kafka", error.args[0]) from None
        batches: dict[TopicPartition, list[_Record]] = {}
        start = 0
        for (topic, partition, is_event), size in _runs(messages):
            tp, run = TopicPartition(topic, partition), messages[start : start + size]
            start += size
            if is_event:
                for event in run:
                    self._handle_event(event, tp)
            else:
                batches.setdefault(tp, []).extend(_records(run))
                self._positions[tp] = batches[tp][-1].offset + 1
        return batches

    def _handle_event(self, event: confluent.Message, tp: TopicPartition) -> None:
        """Act on an event among the records. librdkafka itself recovers from those that are not named here."""
        problem = event.error()
        assert problem is not None
        match problem.name():
            case "_PARTITION_EOF":
                self._positions[tp] = event.offset() or 0
            case "_AUTO_OFFSET_RESET":
                raise OffsetGoneError(problem.str())
            case "_BAD_MSG" | "_BAD_COMPRESSION" | "_NOT_IMPLEMENTED":
                self.assign({})
                raise UnreadableError(problem.str())
            case "TOPIC_AUTHORIZATION_FAILED":
                raise StartupError(f"this user is not authorized to read the topic {tp.topic}")
            case _:
                log.debug("reading %s: %s", tp.topic, problem.str())

    def position(self, tp: TopicPartition) -> int | None:
        return self._positions.get(tp)

    def known_end(self, tp: TopicPartition) -> int | None:
        _, end = self._consumer.get_watermark_offsets(confluent.TopicPartition(*tp), cached=True)
        return end if end >= 0 else None

    def starts(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._look_up(tps, confluent.OFFSET_BEGINNING, f"find the start of {topics_of(tps)}")

    def ends(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._look_up(tps, confluent.OFFSET_END, f"find the end of {topics_of(tps)}")

    def _look_up(self, tps: Collection[TopicPartition], mark: int, action: str) -> dict[TopicPartition, int]:
        """Ask for many partitions at once. Kafka takes the marks of a start and an end in place of a time."""
        if not tps:
            return {}
        wanted = [_at(tp, mark) for tp in tps]
        try:
            found = self._consumer.offsets_for_times(wanted, self._timeout)
        except KafkaException as error:
            if not self._positions:  # only a poll reports trouble with connections
                with suppress(KafkaException):
                    self._consumer.consume(_MAX_RECORDS, 0)
            raise self._tracker.error(action, error.args[0]) from None
        for each in found:
            if each.error is not None:
                raise self._tracker.error(action, each.error)
        return {TopicPartition(each.topic, each.partition): each.offset for each in found}

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


def _runs(messages: list[confluent.Message]) -> list[tuple[tuple[Any, ...], int]]:
    """Return the topic and partition of each run of messages, whether they are events, and how many there are."""
    kind = confluent.Message
    columns: list[list[Any]] = [list(map(field, messages)) for field in (kind.topic, kind.partition)]
    columns.append(list(map(bool, map(kind.error, messages))))
    if messages and all(column.count(column[0]) == len(messages) for column in columns):  # as in a backlog
        return [(tuple(column[0] for column in columns), len(messages))]
    return [(label, len(list(run))) for label, run in groupby(zip(*columns, strict=True))]


def _at(tp: TopicPartition, offset: int) -> confluent.TopicPartition:
    return confluent.TopicPartition(tp.topic, tp.partition, offset)


def _records(messages: list[confluent.Message]) -> "map[_Record]":
    kind = confluent.Message
    timestamps = map(itemgetter(1), map(kind.timestamp, messages))
    return map(_Record, map(kind.offset, messages), timestamps, map(kind.value, messages), messages)  # type: ignore[arg-type]
