"""The input topics.

Each input partition is tied to a journal partition by a hash, and read by that partition's owner. So a new topic
needs no rebalance. Offsets are kept in the group `<prefix>.ingest`; reading a record twice does no harm.
"""

import fnmatch
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.bookmarks import Bookmarks, journal_partition_of
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.input_ends import ingest_group
from streamctx.backends.kafka.kafka_python.connector import attempt, close_consumer
from streamctx.backends.kafka.protocols import Consumer, FetchOptions, OffsetGoneError, UnreadableError
from streamctx.backends.kafka.reader import skip_unreadable
from streamctx.backends.kafka.topics import describe, id_of
from streamctx.backends.protocols import Delivery, Message, value_sizes

log = logging.getLogger(__name__)

_DISCOVER_SECONDS = 3.0
_COMMIT_SECONDS = 1.0
_RENEW_SECONDS = 3600.0  # the broker forgets an offset that is not committed again within days
_POLL_BYTES = 2**24  # once expanded; a poll ends when it has passed this
_FETCH_OPTIONS = FetchOptions(partition_bytes=2**16, total_bytes=2**18, committed_only=True, expanded_bytes=_POLL_BYTES)
_PAUSE_SECONDS = 1.0
_WAIT_SECONDS, _CATCH_UP_SECONDS = 0.5, 0.005
_SKIP_SECONDS = 3.0  # for one partition; more than a fetch that is already on its way can take

_BACKLOG_FETCHES = 48  # in one poll of a backlog, since large batches cost less
_LIVE_SECONDS = 30.0  # after a record on a partition with no backlog, polls stay small for this long, for its latency


class KafkaSource:
    """An `InputSource`. It connects when first polled, and again after `close`."""

    def __init__(
        self, cluster: KafkaCluster, partitions: int, owned: Collection[int], on_expired: Callable[[int], None]
    ) -> None:
        self._cluster, self._on_expired = cluster, on_expired
        self._partitions, self._owned = partitions, owned
        self._topics, self._context = cluster.topics, cluster.settings.context_of
        self._group = ingest_group(cluster.settings)
        self._bookmarks = Bookmarks(cluster, self._topics.state, partitions)
        self._admin: KafkaAdminClient | None = None
        self._committer: KafkaConsumer | None = None
        self._consumer: Consumer | None = None
        self._topic_ids: dict[TopicPartition, str] = {}  # of the partitions read; a recreated topic has a new id
        self._positions: dict[TopicPartition, int] = {}  # after what `poll` has returned
        self._lags: dict[TopicPartition, int] = {}
        self._paused: dict[TopicPartition, float] = {}  # and until when
        self._acknowledged: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._misdated: dict[TopicPartition, int] = {}  # of partitions that are being read again
        self._is_stuck = False  # at a record that cannot be parsed
        self._warn_once = cache(partial(log.warning, "%s"))
        self._live_at = self._discovered_at = float("-inf")
        self._committed_at = self._renewed_at = float("-inf")

    @property
    def lag(self) -> int:
        return sum(self._lags.values())

    @property
    def has_backlog(self) -> bool:
        return any(lag for tp, lag in self._lags.items() if tp not in self._paused)

    def _keep_up_to_date(self) -> None:
        """Commit offsets, and look for new topics, if it is time to."""
        now = time.monotonic()
        if now - self._committed_at >= _COMMIT_SECONDS:
            self._commit()
            self._update_lag(self._positions)  # those waiting for their turn in a fetch are behind too
        if self._consumer is None or now - self._discovered_at >= _DISCOVER_SECONDS:
            self._discover()

    def measure_lag(self) -> None:
        self._keep_up_to_date()
        assert self._consumer is not None
        for tp, end in self._consumer.ends(self._positions).items() if self._positions else ():
            self._lags[tp] = max(0, end - self._positions[tp])

    def pause(self, topic: str, partition: int, offset: int) -> None:
        tp = TopicPartition(topic, partition)
        self._lags[tp] += self._positions[tp] - offset
        self._positions[tp], self._paused[tp] = offset, time.monotonic() + _PAUSE_SECONDS
        self._assign()

    def _assign(self) -> None:
        assert self._consumer is not None
        self._consumer.assign({tp: offset for tp, offset in self._positions.items() if tp not in self._paused})

    def poll(self) -> list[Delivery]:
        self._keep_up_to_date()
        if self._paused and time.monotonic() >= min(self._paused.values()):
            self._paused = {}
            self._assign()
        deliveries: list[Delivery] = []
        room = _POLL_BYTES
        try:
            for some in [self._read_past_bad_records()] if self._is_stuck else self._fetches():
                deliveries += some
                room -= sum(sum(value_sizes(delivery.messages)) for delivery in some)
                if room < 0:
                    break
        except OffsetGoneError:
            self.close()
            return []
        except UnreadableError:
            self._is_stuck = True
        return deliveries

    def _fetches(self) -> Iterator[list[Delivery]]:
        if not (first := self._fetch(_WAIT_SECONDS)):
            return
        yield first
        # That fetch was sent as the last poll ended; the one now on its way has all that came since.
        if not self.has_backlog:
            yield self._fetch(_CATCH_UP_SECONDS)
        for _ in range(_BACKLOG_FETCHES - 1):
            if self.has_backlog and time.monotonic() - self._live_at >= _LIVE_SECONDS:
                yield self._fetch(_WAIT_SECONDS / 10)

    def _read_past_bad_records(self) -> list[Delivery]:
        """Read each partition alone, to find and skip the records that cannot be parsed."""
        consumer, tps = self._consumer, [tp for tp in self._topic_ids if tp not in self._paused]
        assert consumer is not None
        deliveries = []
        for tp, end in consumer.ends(tps).items():
            if extent := range(self._positions[tp], end):
                unreadable, cause, records, self._positions[tp] = skip_unreadable(consumer, tp, extent, _SKIP_SECONDS)
                self._lags[tp] = max(0, end - self._positions[tp])
                deliveries.append(self._delivery(tp, records)._replace(unreadable=unreadable, cause=cause))
        self._assign()
        self._is_stuck = False
        return deliveries

    def _delivery(self, tp: TopicPartition, records: Sequence[Message]) -> Delivery:
        return Delivery(tp.topic, tp.partition, self._context(tp.topic), records, topic_id=self._topic_ids[tp])

    def _fetch(self, seconds: float) -> list[Delivery]:
        consumer = self._consumer
        assert consumer is not None
        batches = consumer.poll(seconds)
        # A transaction's markers move a position, though they are never returned.
        for tp in batches or [tp for tp, lag in self._lags.items() if lag and tp not in self._paused]:
            self._positions[tp] = consumer.position(tp) or self._positions[tp]
        caught_up = [tp for tp in batches if not self._lags[tp]]
        self._update_lag(batches or self._positions)
        if not all(self._lags[tp] for tp in caught_up):
            self._live_at = time.monotonic()
        return [self._delivery(tp, records) for tp, records in batches.items()]

    def _update_lag(self, tps: Iterable[TopicPartition]) -> None:
        for tp in tps:
            if self._consumer is not None and (end := self._consumer.known_end(tp)) is not None:
                self._lags[tp] = max(0, end - self._positions[tp])

    def misdated_before(self, topic: str, partition: int) -> int:
        return self._misdated.get(TopicPartition(topic, partition), 0)

    def note_misdated(self, topic: str, partition: int, offset: int) -> None:
        tp = TopicPartition(topic, partition)
        if offset >= self._misdated.get(tp, 0):
            self._bookmarks.write("misdated", {tp: OffsetAndMetadata(offset + 1, self._topic_ids[tp], -1)})

    def acknowledge(self, reread: Mapping[tuple[str, int], int]) -> None:
        self._acknowledged = {tp: min(offset, reread.get(tp, offset)) for tp, offset in self._positions.items()}

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._bookmarks.close)
            if self._admin is not None:
                stack.callback(self._admin.close)
            if self._committer is not None:
                stack.callback(close_consumer, self._committer)
            try:
                self._stop_reading()
            finally:
                self._admin = self._committer = None

    def _stop_reading(self) -> None:
        if self._consumer is not None:
            try:
                self._commit(timeout_ms=1000)
            except UnavailableError as error:
                log.info("some input will be read again: %s", error)
            finally:
                self._consumer.close()
                self._consumer, self._positions = None, {}

    def _commit(self, timeout_ms: int | None = None) -> None:
        self._committed_at = now = time.monotonic()
        if now - self._renewed_at >= _RENEW_SECONDS:
            self._renewed_at, self._committed = now, {}
        if self._consumer is None or self._committer is None:
            return
        moved = {tp: at for tp, at in self._acknowledged.items() if at != self._committed.get(tp)}
        if moved:
            offsets = {tp: OffsetAndMetadata(at, self._topic_ids[tp], -1) for tp, at in moved.items()}
            with attempt("commit the input offsets"):
                self._committer.commit(offsets, timeout_ms)
            self._bookmarks.write("input", offsets)
            self._committed |= moved

    def _discover(self) -> None:
        """Look for input topics, and start reading afresh if this instance's partitions of them have changed."""
        self._discovered_at = time.monotonic()
        self._admin = self._admin or self._cluster.control.admin()
        found, settings = describe(self._admin), self._cluster.settings
        inputs = list(filter(settings.is_input, found))
        for pattern in (*settings.topics, *settings.inputs, self._topics.labels):
            if not fnmatch.filter(inputs, pattern):
                self._warn_once(f"the input topic {pattern} does not exist; it will be read once it does")
        for name in self._topics.partitioned:
            if name not in found:
                raise UnavailableError(f"the topic {name} is gone; restart the daemon to create it again")
            if (count := len(found[name]["partitions"])) != self._partitions:
                self._warn_once(f"the topic {name} has a partition count of {count}; {self._partitions} are in use")
        ids = {
            TopicPartition(name, partition): id_of(found[name])
            for name in inputs
            for partition in range(len(found[name]["partitions"]))
            if journal_partition_of(TopicPartition(name, partition), self._partitions) in self._owned
        }
        if self._consumer is None or ids != self._topic_ids:
            self._acknowledged = {p: at for p, at in self._acknowledged.items() if ids.get(p) == self._topic_ids[p]}
            self._misdated = {p: at for p, at in self._misdated.items() if ids.get(p) == self._topic_ids[p]}
            self._stop_reading()
            self._topic_ids, self._acknowledged = ids, {}
            self._start_reading(self._admin)

    def _start_reading(self, admin: KafkaAdminClient) -> None:
        self._committer = self._committer or self._cluster.control.consumer(group_id=self._group)
        self._consumer = consumer = self._cluster.client.consumer(_FETCH_OPTIONS)
        self._positions, self._lags, self._committed, self._paused = {}, {}, {}, {}
        self._is_stuck = False
        if not (tps := list(self._topic_ids)):
            return
        with attempt("find where the input was left"):
            stored = admin.list_group_offsets({self._group: tps})[self._group]
            starts, ends = consumer.starts(tps), consumer.ends(tps)
            # An offset that lacks the topic's id has been forgotten, or set by someone else.
            forgotten = [tp for tp in tps if ends[tp] and not (tp in stored and stored[tp].metadata)]
            marks = self._bookmarks.read(forgotten)
            self._misdated |= {tp: self._valid_offset(tp, marks.get(("misdated", tp))) for tp in forgotten}
            for tp in tps:
                offset = self._valid_offset(tp, stored.get(tp))
                offset = offset or min(starts[tp], self._valid_offset(tp, marks.get(("input", tp))))
                self._positions[tp] = self._resume_at(tp, offset, starts[tp], ends[tp])
                self._lags[tp] = ends[tp] - self._positions[tp]
        consumer.assign(self._positions)
        self.acknowledge({})

    def _resume_at(self, tp: TopicPartition, offset: int, start: int, end: int) -> int:
        if offset < start:
            log.warning(
                "input expired unread: %s partition %d lost offsets %d to %d before they reached the journal",
                *(tp.topic, tp.partition, offset, start - 1),
            )
            self._on_expired(start - offset)
        elif offset > end:
            log.warning("%s partition %d is shorter than it was, and is read from its start", *tp)
            return start
        return max(offset, start)

    def _valid_offset(self, tp: TopicPartition, stored: OffsetAndMetadata | None) -> int:
        """Return a stored offset, or 0 if it is missing or belongs to a deleted topic of the same name."""
        is_same_topic = stored is not None and stored.metadata in ("", None, self._topic_ids[tp])
        return max(0, stored.offset) if stored is not None and is_same_topic else 0
