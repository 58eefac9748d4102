"""Reading and writing records with confluent-kafka."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

import confluent_kafka as confluent
import msgspec
from confluent_kafka import KafkaError, KafkaException
from kafka import TopicPartition

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.protocols import (
    CONNECT_SECONDS,
    LARGEST_RECORD,
    FetchOptions,
    OffsetGoneError,
    Record,
    UnreadableError,
    topics_of,
)
from streamctx.backends.kafka.tokens import Tokens
from streamctx.backends.protocols import Message
from streamctx.config.service import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

_LONGEST_WAIT_MS = 100  # a partition that becomes ready to fetch waits for the fetch that is under way
_BATCH_HEADER_BYTES = 1000
_MAX_RECORDS = 100_000  # the bytes that are read ahead bound a poll long before this
_POLL_SECONDS = 0.1
_FATAL = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.POLICY_VIOLATION,
)


class _ErrorTracker:
    """Remembers a client's last trouble with a connection, which is the likely cause when a call times out."""

    def __init__(self) -> None:
        self._last = ""

    def note(self, error: KafkaError) -> None:
        """Record an error; this is the client's `error_cb`. That all brokers are down says less than any other."""
        if not self._last or error.name() != "_ALL_BROKERS_DOWN":
            self._last = error.str()

    def error(self, action: str, cause: KafkaError) -> Exception:
        """Return an error that begins "cannot `action`"."""
        kind = StartupError if cause.code() in _FATAL else UnavailableError
        trouble, self._last = self._last, ""
        return kind(f"cannot {action}: {cause.str()}" + (f", after {trouble}" if trouble else ""))


class ConfluentClient:
    """A `Client`. `confluent_properties` override its own choices."""

    def __init__(self, settings: Settings, timeout_ms: int, tokens: Tokens | None) -> None:
        self._settings, self._timeout_ms, self._tokens = settings, timeout_ms, tokens

    def consumer(self, options: FetchOptions) -> "ConfluentConsumer":
        properties = {
            "group.id": f"{self._settings.prefix}.ingest",  # it must have one, which it neither joins nor commits to
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "auto.offset.reset": "earliest" if options.skips_deleted else "error",
            "isolation.level": "read_committed" if options.committed_only else "read_uncommitted",
            "max.partition.fetch.bytes": options.partition_bytes,
            "fetch.max.bytes": options.total_bytes,
            "message.max.bytes": options.total_bytes,  # of a request; it may not be more than the line above
            "queued.max.messages.kbytes": options.partition_bytes // 2048,  # so that one fetch is read ahead
            "fetch.wait.max.ms": _LONGEST_WAIT_MS if options.waits else 1,
            "fetch.queue.backoff.ms": 2,
            "fetch.error.backoff.ms": 100,
        }
        tracker = _ErrorTracker()
        consumer = self._connect(confluent.Consumer, properties, tracker)
        return ConfluentConsumer(consumer, tracker, self._timeout_ms / 1000)

    def writer(self, *, idempotent: bool = False) -> "ConfluentWriter":
        """Connect a writer that is always idempotent, since nothing else keeps concurrent requests in order."""
        properties = {
            "enable.idempotence": True,
            "message.timeout.ms": self._timeout_ms,
            "request.timeout.ms": self._timeout_ms // 2,
            "batch.size": LARGEST_RECORD,
            "message.max.bytes": LARGEST_RECORD + _BATCH_HEADER_BYTES,
            "linger.ms": 1,
            "queue.buffering.max.messages": 0,  # no limit, since every write waits for its records
        }
        tracker = _ErrorTracker()
        return ConfluentWriter(partial(self._connect, confluent.Producer, properties, tracker), tracker)

    def _connect(self, kind: Callable[[dict[str, Any]], T], properties: dict[str, Any], tracker: _ErrorTracker) -> T:
        settings = self._settings
        common = {
            "bootstrap.servers": ",".join(settings.servers),
            "client.id": "streamctx",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.timeout.ms": self._timeout_ms // 2,
            "socket.connection.setup.timeout.ms": CONNECT_SECONDS * 1000,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
            "logger": logging.getLogger("kafka.librdkafka"),
            "error_cb": tracker.note,
        }
        if self._tokens is not None:
            self._tokens.current()  # the constructor would only time out
        try:
            return kind(common | self._security() | properties | settings.confluent_properties)
        except KafkaException as error:
            problem = settings.hide_secrets(f"confluent-kafka cannot start: {error.args[0].str()}")
            got_no_token = error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED
            raise (UnavailableError if got_no_token else StartupError)(problem) from None

    def _security(self) -> dict[str, Any]:
        settings = self._settings
        properties: dict[str, Any] = {
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ssl_cafile,
            "ssl.certificate.location": settings.ssl_certfile,
            "ssl.key.location": settings.ssl_keyfile or settings.ssl_certfile,
            "ssl.key.password": settings.ssl_password,
        }
        if self._tokens is not None:
            properties |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": partial(self._token, self._tokens)}
        elif settings.security_protocol.startswith("SASL"):
            properties["sasl.mechanism"] = settings.sasl_mechanism
            properties |= {"sasl.username": settings.sasl_username, "sasl.password": settings.sasl_password}
        if settings.sasl_mechanism == "GSSAPI":  # the ticket is the environment's, as for kafka-python
            properties["sasl.kerberos.min.time.before.relogin"] = 0
        return {name: value for name, value in properties.items() if value is not None}

    def _token(self, tokens: Tokens, config: str) -> tuple[str, float, str, dict[str, str]]:
        text, expires = tokens.current()
        return text, expires, "streamctx", self._settings.sasl_oauth_extensions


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

    def __init__(self, consumer: confluent.Consumer, tracker: _ErrorTracker, timeout: float) -> None:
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


class ConfluentWriter:
    """A `Writer`."""

    def __init__(self, connect: Callable[[], confluent.Producer], tracker: _ErrorTracker) -> None:
        self._connect, self._tracker = connect, tracker
        self._producer: confluent.Producer | None = connect()
        self._polling = threading.Lock()  # a poll serves every thread's reports, so the others must not sit in one

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        producer = self._open_producer()
        partitions: list[int] = []
        reports: list[confluent.Message] = []

        def report(error: KafkaError | None, message: confluent.Message) -> None:
            reports.append(message)

        try:
            for partition, key, value, headers in records:
                producer.produce(topic, value, key, partition, report, headers=list(headers))
                partitions.append(partition)
            while len(reports) < len(partitions):
                self._open_producer()
                with self._polling:
                    if len(reports) < len(partitions):
                        producer.poll(_POLL_SECONDS)
            for error in filter(None, map(confluent.Message.error, reports)):
                raise KafkaException(error)
        except KafkaException as failure:
            self._replace(producer)
            raise self._tracker.error(f"write to {topic}", failure.args[0]) from None
        return _in_order_of(partitions, reports)

    def _open_producer(self) -> confluent.Producer:
        if (producer := self._producer) is None:
            raise UnavailableError("the connection to Kafka is closed")
        return producer

    def _replace(self, failed: confluent.Producer) -> None:
        """Start afresh, since some failures leave an idempotent producer unusable."""
        with self._polling:
            if self._producer is failed:
                self._producer = self._connect()

    def close(self) -> None:
        with self._polling:
            producer, self._producer = self._producer, None
            if producer is not None:
                producer.purge(blocking=False)
                producer.poll(0)


def _in_order_of(partitions: list[int], reports: list[confluent.Message]) -> list[int]:
    """Return each record's offset, given its partition. Within a partition, offsets rise in the order of writing."""
    offsets: dict[int | None, list[int]] = defaultdict(list)
    for message in reports:
        offsets[message.partition()].append(message.offset() or 0)
    rising = {partition: iter(sorted(some)) for partition, some in offsets.items()}
    return [next(rising[partition]) for partition in partitions]
