"""Pace the exchange of annotators' sums with other instances."""

import logging
import time

from streamctx.backends.protocols import Assignment
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.errors import DamagedSnapshotError, NewerFormatError

log = logging.getLogger(__name__)

_SECONDS = 2.0  # between exchanges
_QUIET_SECONDS = 0.2  # replaces that when idle, since each exchange is one step of convergence


class TrustExchange:
    """Alone, an instance stores its sums only every `alone_seconds`, for one that joins later to start from."""

    def __init__(self, shared: SharedEngine, alone_seconds: float) -> None:
        self._shared, self._channel, self._alone_seconds = shared, shared.backend.trust, alone_seconds
        self._exchanged_at = self._heard_at = float("-inf")

    @property
    def is_lively(self) -> bool:
        """Whether other instances have sent anything lately."""
        return time.monotonic() - self._heard_at < _SECONDS

    def start_again(self) -> None:
        """Send and receive all sums afresh, after an erasure or a change of partitions."""
        if self._channel is not None:
            self._channel.rewind()
            with self._shared.locked() as engine:
                engine.exchange.resend()
        self._exchanged_at = float("-inf")

    def step(self, *, is_idle: bool) -> bool:
        """Exchange sums if that is due. Tell whether any came."""
        is_alone = len(self._shared.held) == self._shared.backend.journal.partitions
        pause = _QUIET_SECONDS if is_idle and self.is_lively else self._alone_seconds if is_alone else _SECONDS
        if time.monotonic() - self._exchanged_at < pause:
            return False
        self.send()
        have_come = self.receive()
        self._exchanged_at = time.monotonic()
        return have_come

    def send(self) -> None:
        if self._channel is not None:
            with self._shared.locked() as engine:
                sums = {partition: engine.exchange.export(partition) for partition in self._shared.assignment.owned}
            self._channel.share({partition: data for partition, data in sums.items() if data is not None})

    def receive(self) -> bool:
        """Count the sums that have changed elsewhere. Tell whether there were any."""
        if self._channel is None:
            return False
        held, partitions = self._shared.held, range(self._shared.backend.journal.partitions)
        news = self._channel.changed_sums(
            Assignment(tuple(held), {each: "" for each in partitions if each not in held})
        )
        for partition, data in news.items():
            try:
                with self._shared.locked() as engine:
                    engine.exchange.receive(partition, data)
            except (DamagedSnapshotError, NewerFormatError) as error:
                log.warning("the trust of partition %d is ignored: %s", partition, error)
            self._heard_at = time.monotonic()
        return bool(news)
