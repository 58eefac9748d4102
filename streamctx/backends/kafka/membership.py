"""The consumer group that assigns the journal's partitions to instances. Its members read no records through it."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import blake2b
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python import defects
from streamctx.backends.kafka.kafka_python.connector import attempt, close_consumer
from streamctx.backends.protocols import Assignment

log = logging.getLogger(__name__)

_JOIN_POLL_MS = 300
_CHECK_SECONDS = 0.2
_CHECKS_PER_SESSION = 5
_TRUSTED_SHARE = 0.75  # of a session, which began at the last heartbeat, up to a fifth of one earlier


class _UserData(msgspec.Struct):
    owned: tuple[int, ...] = ()
    urls: tuple[str, ...] = ()  # of each partition's owner


class _OwnerAssignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """Deals the partitions out round-robin. Each member is assigned all, and told which it owns."""

    name = "streamctx-2"

    def __init__(self, topic: str, partitions: int, url: str) -> None:
        self._topic, self._partitions, self._url = topic, partitions, url
        self.user_data = _UserData()

    def metadata(self, topics: Any) -> Any:
        return ConsumerProtocolSubscription(0, list(topics), self._url.encode())

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        members = sorted(members, key=lambda member: (member.metadata.user_data, member.member_id))
        partitions = list(range(self._partitions))
        urls = tuple(members[partition % len(members)].metadata.user_data.decode() for partition in partitions)
        assignments = {}
        for index, member in enumerate(members):
            user_data = msgspec.json.encode(_UserData(tuple(partitions[index :: len(members)]), urls))
            assignments[member.member_id] = ConsumerProtocolAssignment(0, [(self._topic, partitions)], user_data)
        return assignments

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self.user_data = msgspec.json.decode(assignment.user_data, type=_UserData)


def _evict(cluster: KafkaCluster, group: str, identity: str) -> None:
    """Remove what a crash left of this instance from the group, which would otherwise wait for it to time out."""
    with closing(cluster.control.admin()) as admin, suppress(errors.KafkaError):
        members = admin.describe_groups([group])[group]["members"]
        dead = [MemberToRemove(member["member_id"]) for member in members if member["client_id"] == identity]
        admin.remove_group_members(group, dead)


class _Lease:
    """Whether a member of a group, known by its client id, can be sure that its partitions are still its own.

    A consumer that is cut off learns only much later that its group has moved on. So a thread asks the group, several
    times a session, whether this is still a member. After a yes, no other can own its partitions for a session.
    """

    def __init__(self, cluster: KafkaCluster, group: str, client_id: str) -> None:
        self._cluster, self._group, self._client_id = cluster, group, client_id
        self._session = cluster.settings.session_timeout
        self._confirmed_at = float("-inf")
        self._confirmed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="streamctx-lease", daemon=True).start()

    def holds(self, seconds: float) -> bool:
        """Tell whether the member was in the group too recently to have been replaced. Wait `seconds` for that."""
        with self._confirmed:
            return self._confirmed.wait_for(self._is_recent, seconds)

    def _is_recent(self) -> bool:
        return time.monotonic() - self._confirmed_at < _TRUSTED_SHARE * self._session

    def confirm(self, moment: float) -> None:
        """Record that the member was in the group at a moment of the monotonic clock."""
        with self._confirmed:
            self._confirmed_at = max(self._confirmed_at, moment)
            self._confirmed.notify_all()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                self._watch_until_failure()
            except (UnavailableError, StartupError) as error:
                log.debug("%s", error)
                self._closed.wait(self._session / _CHECKS_PER_SESSION / 2)

    def _watch_until_failure(self) -> None:
        timeout_ms = round(1000 * max(self._session / 2, 1))
        with closing(self._cluster.control.admin(request_timeout_ms=timeout_ms)) as admin:
            while not self._closed.is_set():
                asked_at = time.monotonic()
                with attempt(f"describe the group {self._group}"):
                    group = admin.describe_groups([self._group])[self._group]
                if group["error"]:  # such as a coordinator that has moved, which a new client looks up
                    raise UnavailableError(f"cannot describe the group {self._group}: {group['error']}")
                if any(member["client_id"] == self._client_id for member in group["members"]):
                    self.confirm(asked_at)
                self._closed.wait(self._session / _CHECKS_PER_SESSION)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """This instance as a member. Rebalance callbacks run on the I/O thread, while `join` or `check` waits."""

    def __init__(self, cluster: KafkaCluster, topic: str, partitions: int, url: str) -> None:
        self._url = url
        self._assignor = _OwnerAssignor(topic, partitions, url)
        self._assignment: Assignment | None = None
        self._release: Callable[[bool], None] | None = None  # set while the loop holds `_assignment`
        self._checked_at = float("-inf")
        session_ms = round(cluster.settings.session_timeout * 1000)
        group = f"{cluster.settings.prefix}.owners"
        identity = f"streamctx-{blake2b(f'{socket.gethostname()} {url}'.encode(), digest_size=8).hexdigest()}"
        _evict(cluster, group, identity)
        self._consumer = cluster.control.consumer(
            identity,
            group_id=group,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(2000, session_ms // 5),
            max_poll_interval_ms=max(300_000, 4 * cluster.timeout_ms),
        )
        self._lease = _Lease(cluster, group, identity)
        self._consumer.subscribe([topic], listener=self)
        with suppress(errors.KafkaError):  # a leader that learns of the partitions after joining joins again
            self._consumer.partitions_for_topic(topic)

    def join(self, release: Callable[[bool], None]) -> Assignment | None:
        """Wait briefly for an assignment. `release` is called during the `check` that revokes it."""
        if self._assignment is None:
            self._poll(_JOIN_POLL_MS)
        if self._assignment is not None:
            self._release = release
        return self._assignment

    def check(self) -> None:
        """Take part in a rebalance if one has begun, and then raise `RevokedError`. Call it often."""
        if time.monotonic() - self._checked_at >= _CHECK_SECONDS:
            self._poll(0)
            self._checked_at = time.monotonic()
        if self._release is None:
            defects.finish_joining(lambda: self._poll(_JOIN_POLL_MS), lambda: self._assignment is not None)
            raise RevokedError

    def is_certain(self, seconds: float) -> bool:
        """Tell whether the group has confirmed this member lately, waiting up to `seconds` for that."""
        return self._lease.holds(seconds)

    def _poll(self, timeout_ms: int) -> None:
        with attempt("join the group of instances"):
            try:
                self._consumer.poll(timeout_ms)
            except errors.InconsistentGroupProtocolError:
                raise UnavailableError("instances of another release use this prefix; stop them all") from None

    def close(self) -> None:
        """Leave the group."""
        self._release = None
        self._lease.close()
        close_consumer(self._consumer)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._revoke(in_time=False)
        self._lease.confirm(time.monotonic())
        self._consumer.pause(*assigned)
        for tp in assigned:  # a poll needs a position, even for a partition that is paused
            self._consumer.seek(tp, 0)
        owned, urls = self._assignor.user_data.owned, self._assignor.user_data.urls
        elsewhere = {partition: url for partition, url in enumerate(urls) if partition not in owned}
        if self._url in elsewhere.values():
            log.warning("another instance also has the URL %s, so reads will fail; set `advertise_url`", self._url)
        self._assignment = Assignment(owned, elsewhere)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._revoke(in_time=True)

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self._revoke(in_time=False)

    def _revoke(self, *, in_time: bool) -> None:
        release, self._release, self._assignment = self._release, None, None
        if release is not None:
            release(in_time)
