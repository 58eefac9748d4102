"""The input topics.

Each input partition is tied to a journal partition by a hash, and read by that partition's owner. So a new topic
needs no rebalance. Offsets are kept in the group `<prefix>.ingest`; reading a record twice does no harm.
"""

import fnmatch
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.bookmarks import Bookmarks, journal_partition_of
from streamctx.backends.kafka.clients import Consumer, Fetching, OffsetGoneError, UnreadableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python.connector import close_consumer
from streamctx.backends.kafka.kafka_python.errors import attempt
from streamctx.backends.kafka.topics import Topics, describe, id_of
from streamctx.backends.kafka.unreadable import read_carefully
from streamctx.backends.protocols import Delivery

log = logging.getLogger(__name__)

_DISCOVER_SECONDS = 3.0
_COMMIT_SECONDS = 1.0
_RENEW_SECONDS = 3600.0  # the broker forgets an offset that is not committed again within days
_FETCHING = Fetching(partition_bytes=2**16, total_bytes=2**18, committed_only=True)
_WAIT_SECONDS, _CATCH_UP_SECONDS = 0.5, 0.005
_CARE_SECONDS = 3.0  # for one partition; more than a fetch that is already on its way can take

_FETCHES_OF_A_BACKLOG, _LIVE_SECONDS = 48, 30.0
"""A backlog is read in large batches, which cost less, unless a partition without one has had a record this lately."""


class KafkaSource:
    """An `InputSource`. It connects when first polled, and again after `close`."""

    def __init__(
        self, cluster: KafkaCluster, partitions: int, owned: Collection[int], on_expired: Callable[[int], None]
    ) -> None:
        self.lag = 0
        self._cluster, self._partitions, self._owned, self._on_expired = cluster, partitions, owned, on_expired
        self._topics = Topics.under(cluster.settings.prefix)
        self._group = f"{cluster.settings.prefix}.ingest"
        self._bookmarks = Bookmarks(cluster, self._topics.state, partitions)
        self._admin: KafkaAdminClient | None = None
        self._committer: KafkaConsumer | None = None
        self._consumer: Consumer | None = None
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
        try:
            for some in self._careful_reads() if self._is_stuck else self._fetches():
                deliveries += some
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
        if not self.lag:  # that fetch was sent as the last poll ended; the one now on its way has all that came since
            yield self._fetch(_CATCH_UP_SECONDS)
        for _ in range(_FETCHES_OF_A_BACKLOG - 1):
            if self.lag and time.monotonic() - self._live_at >= _LIVE_SECONDS:
                yield self._fetch(_WAIT_SECONDS / 10)

    def _careful_reads(self) -> Iterator[list[Delivery]]:
        """Read each partition alone, which tells where the records are that cannot be parsed."""
        consumer, places = self._consumer, list(self._places)
        assert consumer is not None
        for place, end in consumer.ends(places).items():
            if extent := range(self._returned[place], end):
                unreadable, cause, records, self._returned[place] = read_carefully(
                    consumer, place, extent, _CARE_SECONDS
                )
                self._behind[place] = max(0, end - self._returned[place])
                yield [Delivery(place.topic, place.partition, self._context(place.topic), records, unreadable, cause)]
        consumer.assign(self._returned)
        self.lag, self._is_stuck = sum(self._behind.values()), False

    def _fetch(self, seconds: float) -> list[Delivery]:
        consumer = self._consumer
        assert consumer is not None
        batches = consumer.poll(seconds)
        # A transaction's markers move a position, though they are never returned.
        for place in batches or [place for place, behind in self._behind.items() if behind]:
            self._returned[place] = consumer.position(place) or self._returned[place]
        level = [place for place in batches if not self._behind[place]]
        self._measure(batches or self._returned)
        if not all(self._behind[place] for place in level):
            self._live_at = time.monotonic()
        return [Delivery(at.topic, at.partition, self._context(at.topic), records) for at, records in batches.items()]

    def _measure(self, places: Iterable[TopicPartition]) -> None:
        for place in places:
            if self._consumer is not None and (end := self._consumer.known_end(place)) is not None:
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
                self._consumer, self._returned = None, {}

    def _context(self, topic: str) -> str:
        return self._cluster.settings.context_of(topic)

    def _commit(self, timeout_ms: int | None = None) -> None:
        self._committed_at = now = time.monotonic()
        if now - self._renewed_at >= _RENEW_SECONDS:
            self._renewed_at, self._committed = now, {}
        if self._consumer is None or self._committer is None:
            return
        moved = {place: at for place, at in self._acknowledged.items() if at != self._committed.get(place)}
        if moved:
            offsets = {place: OffsetAndMetadata(at, self._places[place], -1) for place, at in moved.items()}
            with attempt("commit the input offsets"):
                self._committer.commit(offsets, timeout_ms)
            self._bookmarks.write("input", offsets)
            self._committed |= moved

    def _discover(self) -> None:
        """Look for input topics, and start reading afresh if this instance's share of them has changed."""
        self._discovered_at = time.monotonic()
        self._admin = self._admin or self._cluster.control.admin()
        found, settings = describe(self._admin), self._cluster.settings
        inputs = list(filter(settings.is_input, found))
        for pattern in (*settings.topics, *settings.inputs, self._topics.labels):
            if not fnmatch.filter(inputs, pattern):
                self._report(f"the input topic {pattern} does not exist; it will be read once it does")
        for name in self._topics.partitioned:
            if name not in found:
                raise UnavailableError(f"the topic {name} is gone; restart the daemon to create it again")
            if (count := len(found[name]["partitions"])) != self._partitions:
                self._report(f"the topic {name} has a partition count of {count}; {self._partitions} are in use")
        places = {
            TopicPartition(name, partition): id_of(found[name])
            for name in inputs
            for partition in range(len(found[name]["partitions"]))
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
        self._committer = self._committer or self._cluster.control.consumer(group_id=self._group)
        self._consumer = consumer = self._cluster.client.consumer(_FETCHING)
        self._returned, self._behind, self._committed, self._is_stuck = {}, {}, {}, False
        if not (places := list(self._places)):
            return
        with attempt("find where the input was left"):
            stored = admin.list_group_offsets({self._group: places})[self._group]
            starts, ends = consumer.starts(places), consumer.ends(places)
            # An offset that lacks the topic's id has been forgotten, or set by someone else.
            disturbed = [at for at in places if ends[at] and not (at in stored and stored[at].metadata)]
            marks = self._bookmarks.read(disturbed)
            self._misdated |= {at: self._offset_in(at, marks.get(("misdated", at))) for at in disturbed}
            for place in places:
                offset = self._offset_in(place, stored.get(place))
                offset = offset or min(starts[place], self._offset_in(place, marks.get(("input", place))))
                self._returned[place] = self._resume_at(place, offset, starts[place], ends[place])
                self._behind[place] = ends[place] - self._returned[place]
        consumer.assign(self._returned)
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
