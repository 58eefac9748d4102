"""The journal topic, and the consumer group that shares its partitions out."""

import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streamctx.backends.errors import RevokedError, UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.kafka.lease import Lease
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.writer import Writer
from streamctx.backends.protocols import Assignment, JournalRecords, Offsets

log = logging.getLogger(__name__)

_JOIN_POLL_MS = 300


class _Share(msgspec.Struct):
    owned: tuple[int, ...] = ()
    urls: tuple[str, ...] = ()  # of each partition's owner


class _OwnerAssignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """Deals the partitions out round-robin. Each member is assigned all, and told which it owns."""

    name = "streamctx-2"

    def __init__(self, topic: str, partitions: int, url: str) -> None:
        self._topic, self._partitions, self._url = topic, partitions, url
        self.share = _Share()

    def metadata(self, topics: Any) -> Any:
        return ConsumerProtocolSubscription(0, list(topics), self._url.encode())

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        members = sorted(members, key=lambda member: (member.metadata.user_data, member.member_id))
        partitions = list(range(self._partitions))
        urls = tuple(members[partition % len(members)].metadata.user_data.decode() for partition in partitions)
        assignments = {}
        for turn, member in enumerate(members):
            owned = tuple(partitions[turn :: len(members)])
            read = [(self._topic, partitions)]
            assignments[member.member_id] = ConsumerProtocolAssignment(
                0, read, msgspec.json.encode(_Share(owned, urls))
            )
        return assignments

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self.share = msgspec.json.decode(assignment.user_data, type=_Share)


def append_chunks(writer: Writer, topic: str, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
    """Do `Journal.append`."""
    offsets = writer.write(topic, ((partition, None, data, ()) for partition, data in chunks))
    return {partition: offset + 1 for (partition, _), offset in zip(chunks, offsets, strict=True)}


def _records(partition: int, records: list[ConsumerRecord]) -> JournalRecords:
    offsets = [record.offset for record in records]
    return JournalRecords(partition, offsets, [record.value or b"" for record in records], offsets[-1] + 1)


def _evict(cluster: KafkaCluster, group: str, identity: str) -> None:
    """Remove what a crash left of this instance from the group, which would otherwise wait for it to time out."""
    with closing(cluster.admin()) as admin, suppress(errors.KafkaError):
        members = admin.describe_groups([group])[group]["members"]
        dead = [MemberToRemove(member["member_id"]) for member in members if member["client_id"] == identity]
        admin.remove_group_members(group, dead)


class KafkaJournal(ConsumerRebalanceListener):  # type: ignore[misc]
    """A `Journal`. The listener's methods run on the consumer's I/O thread, while the loop waits in `poll`."""

    def __init__(
        self, cluster: KafkaCluster, topic: str, partitions: int, url: str, reader: Reader, writer: Writer
    ) -> None:
        self.partitions = partitions
        self._topic, self._url, self._reader, self._writer = topic, url, reader, writer
        self._assignor = _OwnerAssignor(topic, partitions, url)
        self._assignment: Assignment | None = None
        self._release: Callable[[bool], None] | None = None  # set while the loop holds `_assignment`
        self._next: Offsets = {}
        session_ms = round(cluster.settings.session_timeout * 1000)
        group = f"{cluster.settings.prefix}.owners"
        identity = f"streamctx-{blake2b(f'{socket.gethostname()} {url}'.encode(), digest_size=8).hexdigest()}"
        _evict(cluster, group, identity)
        self._consumer = cluster.consumer(
            group_id=group,
            client_id=identity,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(2000, session_ms // 5),
            max_poll_interval_ms=max(300_000, 4 * cluster.timeout_ms),
            fetch_max_bytes=2**22,
            auto_offset_reset="none",
        )
        self._lease = Lease(cluster, group, identity)
        self._consumer.subscribe([topic], listener=self)
        with suppress(errors.KafkaError):  # a leader that learns of the partitions after joining joins again
            self._consumer.partitions_for_topic(topic)

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        return append_chunks(self._writer, self._topic, chunks)

    def join(self, release: Callable[[bool], None]) -> Assignment | None:
        # kafka-python starts a join again if it ended between two polls, so nothing may come between these calls.
        if self._assignment is None:
            with attempt("join the group of instances"):
                try:
                    self._consumer.poll(_JOIN_POLL_MS)
                except errors.InconsistentGroupProtocolError:
                    raise UnavailableError("instances of another release use this prefix; stop them all") from None
        if self._assignment is not None:
            self._release = release
        return self._assignment

    def extents(self) -> dict[int, range]:
        return self._reader.extents(self._topic, self.partitions)

    def seek(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(self._topic, partition), offset)
            self._consumer.resume(TopicPartition(self._topic, partition))
        self._next = dict(offsets)

    def poll(self, timeout: float) -> list[JournalRecords]:
        with attempt(f"read {self._topic}"):
            try:
                batches = self._consumer.poll(round(timeout * 1000))
            except errors.OffsetOutOfRangeError:
                log.info("a compaction has overtaken this instance, which loads its partitions again")
                raise RevokedError from None
            if self._release is None:
                for _ in range(10):  # see `join`; the caller is about to spend time on freeing its state
                    if self._assignment is None:
                        self._consumer.poll(_JOIN_POLL_MS)
                raise RevokedError
            found = [_records(place.partition, records) for place, records in batches.items()]
            self._next |= {records.partition: records.end for records in found}
            return found or self._past_markers()

    def _past_markers(self) -> list[JournalRecords]:
        """Return no records of the partitions whose position has moved past a transaction's markers alone."""
        found = []
        for partition in self._behind():
            position = self._consumer.position(TopicPartition(self._topic, partition), 0)
            if position is not None and position > self._next[partition]:
                self._next[partition] = position
                found.append(JournalRecords(partition, [], [], position))
        return found

    def _behind(self) -> dict[int, int]:
        ends = {p: self._consumer.highwater(TopicPartition(self._topic, p)) or 0 for p in self._next}
        return {
            partition: end - self._next[partition] for partition, end in ends.items() if end > self._next[partition]
        }

    def is_still_owner(self, patience: float = 0) -> bool:
        return self._lease.holds(patience)

    def lag(self) -> int:
        return 0 if self._release is None else sum(self._behind().values())

    def close(self) -> None:
        """Leave the group."""
        self._release = None
        self._lease.close()
        close_consumer(self._consumer)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._end_share(in_time=False)
        self._lease.confirm(time.monotonic())
        self._consumer.pause(*assigned)
        for place in assigned:  # a poll needs a position, even for a partition that is paused
            self._consumer.seek(place, 0)
        owned, urls = self._assignor.share.owned, self._assignor.share.urls
        elsewhere = {partition: url for partition, url in enumerate(urls) if partition not in owned}
        if self._url in elsewhere.values():
            log.warning("another instance also has the URL %s, so reads will fail; set `advertise_url`", self._url)
        self._assignment = Assignment(owned, elsewhere)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._end_share(in_time=True)

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self._end_share(in_time=False)

    def _end_share(self, *, in_time: bool) -> None:
        release, self._release, self._assignment = self._release, None, None
        if release is not None:
            release(in_time)
