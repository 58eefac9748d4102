"""Whether this instance can be sure that its partitions are still its own.

A consumer that is cut off learns only much later that its group has moved on. So the group is asked, several times
a session, whether this is still a member. After a yes, no other can own its partitions for a session.
"""

import logging
import threading
import time
from contextlib import closing

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python.errors import attempt

log = logging.getLogger(__name__)

_CHECKS_PER_SESSION = 5
_TRUSTED_SHARE = 0.75  # of a session, which began at the last heartbeat, up to a fifth of one earlier


class Lease:
    """Watches a member of a group, known by its client id, from a thread of its own."""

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
        """Stop watching."""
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
