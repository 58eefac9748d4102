"""Follow the group's assignment: load the partitions that come, and drop those that go, while the others run on."""

import logging
import time
from collections.abc import Collection
from concurrent.futures import Future

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import StoredSnapshot
from streamctx.core.events import SHARED
from streamctx.service.background import in_background
from streamctx.service.checkpoints import SnapshotSchedule
from streamctx.service.cold_cache import ColdCache
from streamctx.service.journal_reader import JournalReader
from streamctx.service.loading import Found, Loader
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 5.0


class Partitions:
    """A partition is *held* once its snapshot is in the engine, and *arriving* until it has caught up and is served.

    Making one loads the first assignment.
    """

    def __init__(
        self, shared: SharedEngine, cache: ColdCache, loader: Loader, snapshot_interval: float, metrics: Metrics
    ) -> None:
        self.arriving: dict[int, Found] = {}
        self._shared, self._cache, self._loader = shared, cache, loader
        self._journal = journal = shared.backend.journal
        self._scan: tuple[Collection[int], Future[None]] | None = None  # of the copies of some partitions' bundles
        self._scanned: set[int] = set()
        self._reported_at = time.monotonic()
        owned = journal.assignment.owned
        shared.engine.erasing.done_until.clear()
        found = {
            partition: self._load_now(partition)
            for partition in ((SHARED, *owned) if journal.partitions > 1 or not owned else owned)
        }
        crossing = (
            found[SHARED].position if SHARED in found else StoredSnapshot(b"", followed=(found[0].position.journal,))
        )
        self.reader = JournalReader(journal, crossing, metrics)
        self.snapshots = SnapshotSchedule(shared, self.reader, cache, snapshot_interval, metrics)
        self._hold(found)

    def _load_now(self, partition: int) -> Found:
        found, state = self._loader.read(partition)  # only once, since another instance may be replacing `SHARED`
        if self._cache.needs_scan(partition, has_snapshot=state is not None):
            self._cache.scan(partition, is_owner=partition != SHARED)
        return self._loader.load(partition, found, state)

    def _load_unless_unscanned(self, partition: int) -> Found | None:
        found, state = self._loader.read(partition)
        if partition not in self._scanned and self._cache.needs_scan(partition, has_snapshot=state is not None):
            return None
        return self._loader.load(partition, found, state)

    def _hold(self, found: dict[int, Found]) -> None:
        """Begin to read the journal after some snapshots that have just been loaded."""
        shared, reader = self._shared, self.reader
        own = {partition: each for partition, each in found.items() if partition != SHARED}
        with shared.locked() as engine:
            for partition in found:
                engine.erasing.done_until.setdefault(partition, engine.erasures.latest)  # it has no snapshot
            reader.erasures = engine.erasures
            retracts_ids = engine.labels.ids.retracted.any() or bool(engine.archive) or reader.crossed[0] > 0
        if any(each.position.journal or any(each.position.followed) for each in found.values()):
            reader.conflicts.note_snapshots(retract_ids=bool(retracts_ids))
        reader.own({partition: each.position for partition, each in own.items()})
        shared.held |= own.keys()
        self.arriving |= own
        if 0 in own and self._journal.partitions > 1:  # its owner also saves what all partitions share
            own[SHARED] = found[SHARED] if SHARED in found else self._loader.read(SHARED)[0]
        elif SHARED in found:
            del self._cache.saved[SHARED]
        self.snapshots.add(own)

    @property
    def is_scanning(self) -> bool:
        """Whether bundles are being fetched for partitions that are yet to be loaded."""
        return self._scan is not None

    def load_assigned(self) -> bool:
        """Load the partitions that have been assigned, once their bundles are here. Tell whether there were any."""
        if self._scan is not None:
            partitions, scan = self._scan
            if not scan.done():
                return False
            scan.result()
            self._scanned, self._scan = set(partitions), None
        wanted = sorted(set(self._journal.assignment.owned) - self._shared.held)
        found = {partition: self._load_unless_unscanned(partition) for partition in wanted}
        for partition in self._scanned.difference(wanted):  # it was taken away again meanwhile
            self._cache.saved.pop(partition, None)
        self._scanned = set()
        if unscanned := [partition for partition, each in found.items() if each is None]:
            self._scan = unscanned, in_background("fetch", lambda: self._scan_all(unscanned))
        if loaded := {partition: each for partition, each in found.items() if each is not None}:
            self._hold(loaded)
        return bool(loaded)

    def _scan_all(self, partitions: Collection[int]) -> None:
        for partition in partitions:
            self._cache.scan(partition)

    def have_caught_up(self) -> bool:
        """Tell whether the journal has been read as far as it went when the last partitions were loaded."""
        if (remaining := self.reader.remaining) and time.monotonic() - self._reported_at >= _PROGRESS_SECONDS:
            log.info("replaying the journal: %d records to go", remaining)
            self._reported_at = time.monotonic()
        return not remaining

    def drop(self, partitions: Collection[int], seconds: float) -> None:
        """Forget some held partitions, after saving snapshots of them for up to about so many seconds."""
        shared = self._shared
        shared.serve(shared.served - set(partitions))
        try:
            self.snapshots.finish(seconds, {*partitions, *([SHARED] if 0 in partitions else [])} - self.arriving.keys())
        except UnavailableError as error:
            log.warning("the next owner will have more to replay: %s", error)
        self.reader.disown(partitions)
        self.snapshots.drop([*partitions, *([SHARED] if 0 in partitions else [])])
        shared.backend.output.forget(partitions)
        for partition in partitions:
            self.arriving.pop(partition, None)
            with shared.locked() as engine:
                engine.drop_partition(partition)
                shared.held -= {partition}
        log.info("%d partitions have gone to other instances", len(partitions))
