"""The journal topic, and the consumer group that shares its partitions out."""

import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streamctx.backends.errors import RevokedError, StartupError
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.writer import Writer
from streamctx.backends.protocols import Assignment, JournalRecords, Offsets

log = logging.getLogger(__name__)

_JOIN_POLL_MS = 300


class _OwnerAssignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """Assigns the partitions round-robin, and tells every member the URL of each partition's owner."""

    name = "streamctx-1"

    def __init__(self, topic: str, partitions: int, url: str) -> None:
        self._topic, self._partitions, self._url = topic, partitions, url
        self.urls: list[str] = []

    def metadata(self, topics: Any) -> Any:
        return ConsumerProtocolSubscription(0, list(topics), self._url.encode())

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        members = sorted(members, key=lambda member: (member.metadata.user_data, member.member_id))
        owners = [members[partition % len(members)] for partition in range(self._partitions)]
        urls = msgspec.json.encode([owner.metadata.user_data.decode() for owner in owners])
        return {
            member.member_id: ConsumerProtocolAssignment(
                0, [(self._topic, list(range(turn, self._partitions, len(members))))], urls
            )
            for turn, member in enumerate(members)
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self.urls = msgspec.json.decode(assignment.user_data, type=list[str])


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
        )
        self._consumer.subscribe([topic], listener=self)
        with suppress(errors.KafkaError):  # a leader that learns of the partitions after joining joins again
            self._consumer.partitions_for_topic(topic)

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        offsets = self._writer.write(self._topic, ((partition, None, data, ()) for partition, data in chunks))
        return {partition: offset + 1 for (partition, _), offset in zip(chunks, offsets, strict=True)}

    def join(self, release: Callable[[bool], None]) -> Assignment | None:
        # kafka-python starts a join again if it ended between two polls, so nothing may come between these calls.
        if self._assignment is None:
            with attempt("join the group of instances"):
                self._consumer.poll(_JOIN_POLL_MS)
        if self._assignment is not None:
            self._release = release
        return self._assignment

    def seek(self, offsets: Offsets) -> Offsets:
        starts, ends = self._reader.starts(self._topic, offsets), self._reader.ends(self._topic, offsets)
        for partition, offset in offsets.items():
            if offset < starts[partition]:
                raise StartupError(
                    f"{self._topic} partition {partition} has lost its records before offset {starts[partition]}, "
                    "and no snapshot covers them"
                )
            self._consumer.seek(TopicPartition(self._topic, partition), offset)
            self._consumer.resume(TopicPartition(self._topic, partition))
        self._next = dict(offsets)
        return ends

    def poll(self, timeout: float) -> list[JournalRecords]:
        with attempt(f"read {self._topic}"):
            batches = self._consumer.poll(round(timeout * 1000))
            if self._release is None:
                for _ in range(10):  # see `join`; the caller is about to spend time on freeing its state
                    if self._assignment is None:
                        self._consumer.poll(_JOIN_POLL_MS)
                raise RevokedError
        found = []
        for place, records in batches.items():
            offsets = [record.offset for record in records]
            found.append(JournalRecords(place.partition, offsets, [record.value or b"" for record in records]))
            self._next[place.partition] = offsets[-1] + 1
        return found

    def lag(self) -> int:
        if self._release is None:
            return 0
        ends = {p: self._consumer.highwater(TopicPartition(self._topic, p)) or 0 for p in self._next}
        return sum(max(0, ends[partition] - offset) for partition, offset in self._next.items())

    def close(self) -> None:
        """Leave the group."""
        self._release = None
        close_consumer(self._consumer)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._end_share(in_time=False)
        self._consumer.pause(*assigned)
        owned = tuple(sorted(place.partition for place in assigned))
        elsewhere = {partition: url for partition, url in enumerate(self._assignor.urls) if partition not in owned}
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
