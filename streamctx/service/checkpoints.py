"""Decide when snapshots are taken."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Offsets, StoredSnapshot
from streamctx.core.events import SHARED
from streamctx.service.cold_cache import ColdCache, sizes_of
from streamctx.service.journal_reader import JournalReader
from streamctx.service.loading import Found
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.errors import ColdStoreError

log = logging.getLogger(__name__)

_TIME_SHARE = 0.02  # the most of the loop's time that periodic snapshots may take, beside copying new cold bundles
REPLAY_RECORDS = 10_000  # this many journal records start a round of snapshots, so that a restart has few to replay
_PAUSE_SECONDS = 1.0  # between the snapshots of a round


class SnapshotSchedule:
    """Saves each partition that has changed, one at a time, so that labels never wait for all of them.

    Call it only between publications: a snapshot must not count as published what was never acknowledged. And the
    engine must have applied all that the reader has delivered, erasures included.
    """

    def __init__(
        self, shared: SharedEngine, reader: JournalReader, cache: ColdCache, interval: float, metrics: Metrics
    ) -> None:
        self.erased_until: dict[int, int] = {}  # by partition, the latest erasure that its stores have been through
        self._shared, self._backend = shared, shared.backend
        self._reader, self._cache = reader, cache
        self._interval, self._metrics = interval, metrics
        self._saved: dict[int, StoredSnapshot] = {}  # without their data
        self._round: list[int] = []
        self._spent = 0.0  # seconds, on this round
        self._due = time.monotonic() + interval
        self._records = 0  # as the last round began
        self._compacted: Offsets = {}  # the reader's, when last looked at

    def add(self, found: Mapping[int, Found]) -> None:
        """Begin to save some partitions, given the snapshots that they have."""
        self._saved |= {partition: each.position for partition, each in found.items()}
        self.erased_until |= {partition: each.erased_until for partition, each in found.items()}
        self._records = sum(self._reader.offsets.values())

    def drop(self, partitions: Iterable[int]) -> None:
        """Stop saving some partitions."""
        for partition in partitions:
            for of_partition in (self._saved, self.erased_until, self._cache.saved):
                of_partition.pop(partition, None)
        self._round = []

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def step(self) -> bool:
        """Save one partition if that is due. Tell whether that ended a round."""
        now, records = time.monotonic(), sum(self._reader.offsets.values())
        if not self._round and (now >= self._due or records - self._records >= REPLAY_RECORDS):
            self._round, self._spent = self._changed(), 0.0
            self._due, self._records = now, records
        if outdated := self._outdated_by_compaction():
            self._round = [*(partition for partition in self._round if partition not in outdated), *outdated]
            self._due = now
        if now < self._due:
            return False
        if self._round:
            self._save(self._round.pop())
        wait = min(_PAUSE_SECONDS, self._interval) if self._round else max(self._interval, self._spent / _TIME_SHARE)
        self._due = time.monotonic() + wait
        return not self._round

    def _outdated_by_compaction(self) -> list[int]:
        """Return, once, the snapshots that end in what a compaction deletes. A start from one would replay it all."""
        before, self._compacted = self._compacted, dict(self._reader.compacted)
        outdated = [
            partition
            for partition, offset in self._compacted.items() - before.items()
            if partition in self._saved and self._saved[partition].journal < offset
        ]
        return [SHARED, *outdated] if outdated and SHARED in self._saved else outdated

    def finish(self, seconds: float, partitions: Collection[int] | None = None) -> None:
        """Save what has changed, of some partitions or of all, for as long as the time lasts."""
        deadline = time.monotonic() + seconds
        for partition in self._changed(partitions) if seconds else ():
            if time.monotonic() >= deadline or not self._save(partition):
                return

    def replace(self, partition: int) -> bool:
        """Delete all that is stored of a partition's snapshots, and save a new one. Tell whether that worked."""
        return self._save(partition, discarding=True)

    def _offsets(self, partition: int) -> StoredSnapshot:
        """Return the offsets that a snapshot would have now."""
        position = self._reader.position(partition)
        return position if partition == SHARED else position._replace(output=self._backend.output.position(partition))

    def _changed(self, among: Collection[int] | None = None) -> list[int]:
        partitions = [partition for partition in self._saved if among is None or partition in among]
        return list(filter(self._has_changed, partitions))

    def _has_changed(self, partition: int) -> bool:
        """Tell whether a snapshot is behind. A partition's need not follow other partitions where nothing crosses."""
        saved, now, crossed = self._saved[partition], self._offsets(partition), self._reader.crossed
        with self._shared.locked() as engine:
            if self._cache.saved[partition] != sizes_of(engine.archive.of_partition(partition)):
                return True
        if partition == SHARED:
            return now.followed != saved.followed
        if (now.journal, now.output) != (saved.journal, saved.output):
            return True
        followed = dict(enumerate(saved.followed)) | {partition: saved.journal}
        return any(followed.get(each, 0) < offset for each, offset in crossed.items())

    def _save(self, partition: int, *, discarding: bool = False) -> bool:
        offsets, stored = self._offsets(partition), self._backend.snapshots
        try:
            with self._metrics.snapshot_seconds.time():
                began = time.monotonic()
                with self._shared.locked() as engine:
                    data = engine.snapshots.take([partition])[partition]
                    bundles = sizes_of(engine.archive.of_partition(partition))
                self._spent += time.monotonic() - began
                self._cache.secure(partition, bundles)
                if discarding:
                    stored.discard(partition)
                    self._saved[partition] = StoredSnapshot(b"")
                    self._cache.note_saved(partition, bundles)
                began = time.monotonic()
                stored.save(partition, offsets._replace(data=data))
                self._spent += time.monotonic() - began
                self._saved[partition] = offsets
                self._cache.note_saved(partition, bundles)
        except (UnavailableError, ColdStoreError, MemoryError) as error:
            cause = str(error) or "out of memory"
            log.warning("no snapshot of partition %d was saved, so a restart will take longer: %s", partition, cause)
            self._metrics.errors.labels("snapshot").inc()
            self._round = []
            return False
        return True
