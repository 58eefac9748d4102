"""The input topics.

Each input partition is tied to a journal partition by a hash, and read by that partition's owner. So a new topic
needs no rebalance. Offsets are kept in the group `<prefix>.ingest`; reading a record twice does no harm.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.bookmarks import Bookmarks, journal_partition_of
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.kafka.topics import Topics, describe, id_of
from streamctx.backends.kafka.unreadable import is_unreadable, read_carefully, start_afresh
from streamctx.backends.protocols import Delivery

log = logging.getLogger(__name__)

_DISCOVER_SECONDS = 3.0
_COMMIT_SECONDS = 1.0
_RENEW_SECONDS = 3600.0  # the broker forgets an offset that is not committed again within days
_FETCH_BYTES = 2**17
_WAIT_MS, _CATCH_UP_MS = 500, 5
_CARE_SECONDS = 3.0  # for one partition; more than a fetch that is already on its way can take

_FETCHES_OF_A_BACKLOG, _LIVE_SECONDS = 8, 30.0
"""A backlog is read in large batches, which cost less, unless a partition without one has had a record this lately."""


class KafkaSource:
    """A `InputSource`. It connects when first polled, and again after `close`."""

    def __init__(
        self, cluster: KafkaCluster, partitions: int, owned: Collection[int], on_expired: Callable[[int], None]
    ) -> None:
        self.lag = 0
        self._cluster, self._partitions, self._owned, self._on_expired = cluster, partitions, owned, on_expired
        self._topics = Topics.under(cluster.settings.prefix)
        self._group = f"{cluster.settings.prefix}.ingest"
        self._bookmarks = Bookmarks(cluster, self._topics.state, partitions)
        self._admin: KafkaAdminClient | None = None
        self._consumer: KafkaConsumer | None = None
        self._places: dict[TopicPartition, str] = {}  # with the topic's id, which changes if the topic is recreated
        self._returned: dict[TopicPartition, int] = {}
        self._behind: dict[TopicPartition, int] = {}
        self._acknowledged: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._misdated: dict[TopicPartition, int] = {}  # of partitions that are being read again
        self._is_stuck = False  # at a record that cannot be parsed
        self._reported: set[str] = set()
        self._live_at = self._discovered_at = self._committed_at = self._renewed_at = float("-inf")

    def poll(self) -> list[Delivery]:
        now = time.monotonic()
        if now - self._committed_at >= _COMMIT_SECONDS:
            self._commit()
            self._measure(self._returned)  # those waiting for their turn in a fetch are behind too
        if self._consumer is None or now - self._discovered_at >= _DISCOVER_SECONDS:
            self._discover()
        deliveries: list[Delivery] = []
        with attempt("read the input topics"):
            try:
                for some in self._careful_reads() if self._is_stuck else self._fetches():
                    deliveries += some
            except errors.OffsetOutOfRangeError:
                self.close()
                return []
            except Exception as error:
                if not is_unreadable(error):
                    raise
                self._is_stuck = True
        return deliveries

    def _fetches(self) -> Iterator[list[Delivery]]:
        if not (first := self._fetch(_WAIT_MS)):
            return
        yield first
        if not self.lag:  # that fetch was sent as the last poll ended; the one now on its way has all that came since
            yield self._fetch(_CATCH_UP_MS)
        for _ in range(_FETCHES_OF_A_BACKLOG - 1):
            if self.lag and time.monotonic() - self._live_at >= _LIVE_SECONDS:
                yield self._fetch(_WAIT_MS // 10)

    def _careful_reads(self) -> Iterator[list[Delivery]]:
        """Read each partition alone, which tells where the records are that cannot be parsed."""
        consumer, places = self._consumer, list(self._places)
        assert consumer is not None
        for place, end in consumer.end_offsets(places).items():
            if extent := range(self._returned[place], end):
                unreadable, cause, records, self._returned[place] = read_carefully(
                    consumer, place, extent, _CARE_SECONDS
                )
                self._behind[place] = max(0, end - self._returned[place])
                yield [Delivery(place.topic, place.partition, self._context(place.topic), records, unreadable, cause)]
        start_afresh(consumer, self._returned)
        self.lag, self._is_stuck = sum(self._behind.values()), False

    def _fetch(self, timeout_ms: int) -> list[Delivery]:
        consumer = self._consumer
        assert consumer is not None
        batches = consumer.poll(timeout_ms)
        # A transaction's markers move a position, though they are never returned.
        for place in batches or [place for place, behind in self._behind.items() if behind]:
            self._returned[place] = consumer.position(place, 0) or self._returned[place]
        level = [place for place in batches if not self._behind[place]]
        self._measure(batches or self._returned)
        if not all(self._behind[place] for place in level):
            self._live_at = time.monotonic()
        return [Delivery(at.topic, at.partition, self._context(at.topic), records) for at, records in batches.items()]

    def _measure(self, places: Iterable[TopicPartition]) -> None:
        for place in places:
            if self._consumer is not None and (end := self._consumer.highwater(place)) is not None:
                self._behind[place] = max(0, end - self._returned[place])
        self.lag = sum(self._behind.values())

    def misdated_before(self, topic: str, partition: int) -> int:
        return self._misdated.get(TopicPartition(topic, partition), 0)

    def note_misdated(self, topic: str, partition: int, offset: int) -> None:
        place = TopicPartition(topic, partition)
        if offset >= self._misdated.get(place, 0):
            self._bookmarks.write("misdated", {place: OffsetAndMetadata(offset + 1, self._places[place], -1)})

    def acknowledge(self) -> None:
        self._acknowledged = dict(self._returned)

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._bookmarks.close)
            if self._admin is not None:
                stack.callback(self._admin.close)
            self._admin = None
            self._stop_reading()

    def _stop_reading(self) -> None:
        if self._consumer is not None:
            try:
                self._commit(timeout_ms=1000)
            except UnavailableError as error:
                log.info("some input will be read again: %s", error)
            finally:
                close_consumer(self._consumer)
                self._consumer, self._returned = None, {}

    def _context(self, topic: str) -> str:
        stem = f"{self._topics.labels}."
        return (topic.startswith(stem) and topic[len(stem) :]) or "default"

    def _commit(self, timeout_ms: int | None = None) -> None:
        self._committed_at = now = time.monotonic()
        if now - self._renewed_at >= _RENEW_SECONDS:
            self._renewed_at, self._committed = now, {}
        if self._consumer is None:
            return
        moved = {place: at for place, at in self._acknowledged.items() if at != self._committed.get(place)}
        if moved:
            offsets = {place: OffsetAndMetadata(at, self._places[place], -1) for place, at in moved.items()}
            with attempt("commit the input offsets"):
                self._consumer.commit(offsets, timeout_ms)
            self._bookmarks.write("input", offsets)
            self._committed |= moved

    def _discover(self) -> None:
        """Look for input topics, and start reading afresh if this instance's share of them has changed."""
        self._discovered_at = time.monotonic()
        self._admin = self._admin or self._cluster.admin()
        found, named = describe(self._admin), self._cluster.settings.topics
        for name in {*named, self._topics.labels} - set(found):
            self._report(f"the input topic {name} does not exist; it will be read once it does")
        for name in self._topics.partitioned:
            if name not in found:
                raise UnavailableError(f"the topic {name} is gone; restart the daemon to create it again")
            if (count := len(found[name]["partitions"])) != self._partitions:
                self._report(f"the topic {name} has a partition count of {count}; {self._partitions} are in use")
        places = {
            TopicPartition(name, partition): id_of(topic)
            for name, topic in found.items()
            if name in named or f"{name}.".startswith(f"{self._topics.labels}.")
            for partition in range(len(topic["partitions"]))
            if journal_partition_of(TopicPartition(name, partition), self._partitions) in self._owned
        }
        if self._consumer is None or places != self._places:
            self._acknowledged = {p: at for p, at in self._acknowledged.items() if places.get(p) == self._places[p]}
            self._misdated = {p: at for p, at in self._misdated.items() if places.get(p) == self._places[p]}
            self._stop_reading()
            self._places, self._acknowledged = places, {}
            self._start_reading(self._admin)

    def _report(self, warning: str) -> None:
        if warning not in self._reported:
            self._reported.add(warning)
            log.warning("%s", warning)

    def _start_reading(self, admin: KafkaAdminClient) -> None:
        self._consumer = consumer = self._cluster.consumer(
            group_id=self._group,
            isolation_level="read_committed",
            auto_offset_reset="none",
            max_partition_fetch_bytes=_FETCH_BYTES,
            fetch_max_bytes=2 * _FETCH_BYTES,
        )
        self._returned, self._behind, self._committed, self._is_stuck = {}, {}, {}, False
        if not (places := list(self._places)):
            return
        with attempt("find where the input was left"):
            consumer.assign(places)
            stored = admin.list_group_offsets({self._group: places})[self._group]
            starts, ends = consumer.beginning_offsets(places), consumer.end_offsets(places)
            # An offset that lacks the topic's id has been forgotten, or set by someone else.
            disturbed = [at for at in places if ends[at] and not (at in stored and stored[at].metadata)]
            marks = self._bookmarks.read(disturbed)
            self._misdated |= {at: self._offset_in(at, marks.get(("misdated", at))) for at in disturbed}
            for place in places:
                offset = self._offset_in(place, stored.get(place))
                offset = offset or min(starts[place], self._offset_in(place, marks.get(("input", place))))
                self._returned[place] = self._resume_at(place, offset, starts[place], ends[place])
                self._behind[place] = ends[place] - self._returned[place]
                consumer.seek(place, self._returned[place])
        self.acknowledge()

    def _resume_at(self, place: TopicPartition, offset: int, start: int, end: int) -> int:
        if offset < start:
            log.warning(
                "input expired unread: %s partition %d lost offsets %d to %d before they reached the journal",
                *(place.topic, place.partition, offset, start - 1),
            )
            self._on_expired(start - offset)
        elif offset > end:
            log.warning("%s partition %d is shorter than it was, and is read from its start", *place)
            return start
        return max(offset, start)

    def _offset_in(self, place: TopicPartition, stored: OffsetAndMetadata | None) -> int:
        """Return a stored offset, or 0 if there is none for this topic, as opposed to an earlier one of its name."""
        is_same_topic = stored is not None and stored.metadata in ("", None, self._places[place])
        return max(0, stored.offset) if stored is not None and is_same_topic else 0
