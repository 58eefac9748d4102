"""Decide when snapshots are taken."""

import logging
import time
from collections.abc import Iterable

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import StoredSnapshot
from streamctx.core.events import SHARED
from streamctx.service.journal_reader import JournalReader
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_TIME_SHARE = 0.02  # the most of the loop's time that periodic snapshots may take
REPLAY_RECORDS = 10_000  # this many journal records start a round of snapshots, so that a restart has few to replay
_PAUSE_SECONDS = 1.0  # between the snapshots of a round


class SnapshotSchedule:
    """Saves each partition that has changed, one at a time, so that labels never wait for all of them.

    Call it only between publications: a snapshot must not count as published what was never acknowledged.
    """

    def __init__(
        self,
        shared: SharedEngine,
        reader: JournalReader,
        loaded: dict[int, StoredSnapshot],
        interval: float,
        metrics: Metrics,
    ) -> None:
        self._shared, self._backend = shared, shared.backend
        self._reader = reader
        self._interval, self._metrics = interval, metrics
        self._saved = dict(loaded)  # without their data
        if 0 not in shared.assignment.owned:  # the first partition's owner saves what all of them share
            self._saved.pop(SHARED, None)
        self._round: list[int] = []
        self._spent = 0.0  # seconds, on this round
        self._due = time.monotonic() + interval
        covered = dict(enumerate(loaded[SHARED].followed)) if SHARED in loaded else {}
        covered |= {partition: loaded[partition].journal for partition in shared.assignment.owned}
        self._records = sum(covered.values())  # as the last round began

    def step(self) -> None:
        """Save one partition if that is due."""
        now, records = time.monotonic(), sum(self._shared.applied.values())
        if not self._round and (now >= self._due or records - self._records >= REPLAY_RECORDS):
            self._round, self._spent = self._changed(), 0.0
            self._due, self._records = now, records
        if now < self._due:
            return
        if self._round:
            self._save(self._round.pop())
            self._spent += time.monotonic() - now
        wait = min(_PAUSE_SECONDS, self._interval) if self._round else max(self._interval, self._spent / _TIME_SHARE)
        self._due = time.monotonic() + wait

    def finish(self, seconds: float) -> None:
        """Save what has changed, for as long as the time lasts. The journal has the rest."""
        deadline = time.monotonic() + seconds
        for partition in self._changed():
            if time.monotonic() >= deadline or not self._save(partition):
                return

    def replace(self, partitions: Iterable[int]) -> None:
        """Delete all that is stored of some partitions' snapshots, and save new ones."""
        for partition in self._saved.keys() & set(partitions):
            self._backend.snapshots.discard(partition)
            self._saved[partition] = StoredSnapshot(b"")
            self._save(partition)

    def _offsets(self, partition: int) -> StoredSnapshot:
        """Return the offsets that a snapshot would have now."""
        position = self._reader.position(partition)
        return position if partition == SHARED else position._replace(output=self._backend.output.position(partition))

    def _changed(self) -> list[int]:
        return [partition for partition, saved in self._saved.items() if self._has_changed(partition, saved)]

    def _has_changed(self, partition: int, saved: StoredSnapshot) -> bool:
        """Tell whether a snapshot is behind. A partition's need not follow other partitions where nothing crosses."""
        now, crossed = self._offsets(partition), self._reader.crossed
        if partition == SHARED:
            return now.followed != saved.followed
        if (now.journal, now.output) != (saved.journal, saved.output):
            return True
        followed = dict(enumerate(saved.followed)) | {partition: saved.journal}
        return any(followed.get(each, 0) < offset for each, offset in crossed.items())

    def _save(self, partition: int) -> bool:
        offsets = self._offsets(partition)
        try:
            with self._metrics.snapshot_seconds.time():
                with self._shared.locked() as engine:
                    data = engine.snapshots.take([partition])[partition]
                self._backend.snapshots.save(partition, offsets._replace(data=data))
        except (UnavailableError, MemoryError) as error:
            cause = str(error) or "out of memory"
            log.warning("no snapshot of partition %d was saved, so a restart will take longer: %s", partition, cause)
            self._metrics.errors.labels("snapshot").inc()
            self._round = []
            return False
        self._saved[partition] = offsets
        return True
