"""The consumer group that assigns the journal's partitions to instances. Its members read no records through it."""

import logging
import socket
import threading
import time
from collections.abc import Set
from contextlib import closing, suppress
from hashlib import blake2b

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.admin import MemberToRemove

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.assignor import OwnerAssignor
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python.connector import attempt, close_consumer
from streamctx.backends.protocols import Assignment

log = logging.getLogger(__name__)

_POLL_MS = 100
_JOIN_SECONDS, _CLOSE_SECONDS = 0.3, 3.0
_AWAITED_SHARE = 0.5  # of a session, for which a partition's next owner waits until it has been let go
_CHECKS_PER_SESSION = 5
_TRUSTED_SHARE = 0.75  # of a session, which began at the last heartbeat, up to a fifth of one earlier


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
    """This instance as a member. A thread polls the group without a pause, so a rebalance holds up nothing else.

    A partition moves in two rounds. Its owner is first told to give it up, and joins again once it has let go.
    """

    def __init__(self, cluster: KafkaCluster, topic: str, partitions: int, url: str) -> None:
        self._url, self._partitions = url, partitions
        self._assignor = OwnerAssignor(topic, partitions, url)
        self._revoked: frozenset[int] = frozenset()  # and not yet let go
        self._is_awaited = False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._session = cluster.settings.session_timeout
        session_ms = round(self._session * 1000)
        group = f"{cluster.settings.prefix}.owners"
        identity = f"streamctx-{blake2b(f'{socket.gethostname()} {url}'.encode(), digest_size=8).hexdigest()}"
        _evict(cluster, group, identity)
        self._consumer = cluster.control.consumer(
            identity,
            group_id=group,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 5),
            max_poll_interval_ms=max(300_000, 4 * cluster.timeout_ms),
        )
        self._lease = _Lease(cluster, group, identity)
        self._consumer.subscribe([topic], listener=self)
        with suppress(errors.KafkaError):  # a leader that learns of the partitions after joining joins again
            self._consumer.partitions_for_topic(topic)
        self._thread = threading.Thread(target=self._poll_until_closed, name="streamctx-member", daemon=True)
        self._thread.start()

    def _poll_until_closed(self) -> None:
        known = None
        try:
            while not self._closed.is_set():
                self._poll()
                if (assignment := self._assignor.assignment) is not None and assignment is not known:
                    known = assignment
                    self._lease.confirm(time.monotonic() - _POLL_MS / 1000)
                    if self._url in assignment.elsewhere.values():
                        log.warning(
                            "another instance also has the URL %s, so reads will fail; set `advertise_url`", self._url
                        )
                    with self._changed:
                        self._changed.notify_all()
        except Exception as error:
            self._error = error
        finally:
            self._closed.wait()
            close_consumer(self._consumer)

    def _poll(self) -> None:
        with attempt("join the group of instances"):
            try:
                self._consumer.poll(_POLL_MS)
            except errors.InconsistentGroupProtocolError:
                raise UnavailableError("instances of another release use this prefix; stop them all") from None

    @property
    def assignment(self) -> Assignment:
        """The latest assignment. A partition that has been revoked, and given back, is left out until it is let go."""
        owned, elsewhere = self._assignor.assignment or Assignment((), dict.fromkeys(range(self._partitions), ""))
        returned = self._revoked.intersection(owned)
        return Assignment(
            tuple(each for each in owned if each not in returned), elsewhere | dict.fromkeys(returned, "")
        )

    def join(self) -> bool:
        """Wait briefly for an assignment in which every partition has an owner."""
        self.let_go(self.revoked()[0])
        with self._changed:
            return self._changed.wait_for(lambda: all(self.assignment.elsewhere.values()), _JOIN_SECONDS)

    def revoked(self) -> tuple[Set[int], bool]:
        """Return the partitions to let go, and whether the group waits for that. Raises what polling has raised."""
        if self._error is not None:
            raise self._error
        with self._changed:
            return self._revoked, self._is_awaited

    def let_go(self, partitions: Set[int]) -> None:
        if partitions:
            with self._changed:
                self._revoked = self._revoked.difference(partitions)
                self._changed.notify_all()

    def is_certain(self, seconds: float) -> bool:
        """Tell whether the group has confirmed this member lately, waiting up to `seconds` for that."""
        return self._lease.holds(seconds)

    def close(self) -> None:
        """Leave the group."""
        self._closed.set()
        self._lease.close()
        self.let_go(self._revoked)
        self._thread.join(_CLOSE_SECONDS)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._lease.confirm(time.monotonic())
        self._consumer.pause(*assigned)
        for tp in assigned:  # a poll needs a position, even for a partition that is paused
            self._consumer.seek(tp, 0)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Wait until the partitions have been let go. This holds up heartbeats, so not for long."""
        with self._changed:
            self._revoked, self._is_awaited = self._revoked.union(tp.partition for tp in revoked), True
            self._changed.wait_for(lambda: not self._revoked or self._closed.is_set(), _AWAITED_SHARE * self._session)
            self._is_awaited = False

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        with self._changed:
            self._revoked = self._revoked.union(tp.partition for tp in lost)
            self._assignor.assignment = None
