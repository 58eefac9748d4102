"""Carry out an erasure, once it is in the journal, while reads and writes go on.

1. Every instance that reads it takes its subject out of the engine and the cold store, and publishes what follows.
2. Each then tombstones the cards, and replaces the snapshots, cold bundles and trust, of its partitions.
3. The first partition's owner waits until all have sent new trust, compacts the journal, empties the crossing log,
   and records the completion.

Each step follows from what is stored, so after a crash the next owner goes on with it.
"""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Backend
from streamctx.core.events import SHARED, Events, partition_of
from streamctx.service.background import in_background
from streamctx.service.checkpoints import SnapshotSchedule
from streamctx.service.cold_cache import ColdCache
from streamctx.service.outages import retry_through_outages
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.erasures import Erasures, Stage
from streamctx.store.errors import ColdStoreError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1.0


class EngineErasure:
    """The first step, which the loop takes a little at a time."""

    def __init__(self, shared: SharedEngine) -> None:
        self._shared, self._erasing = shared, shared.engine.erasing
        self._steps: Iterator[None] | None = None
        self._held: list[tuple[Events, int]] = []  # and the time of the latest erasure before each
        self._retry_at = 0.0

    @property
    def is_due(self) -> bool:
        return self._erasing.is_due or bool(self._held)

    def hold_back(self, events: Events) -> Events:
        """Return events without those that use a name again while it is still being erased, which wait for that."""
        if not self._erasing.is_due:
            return events
        erasures = self._shared.engine.erasures
        must_wait = erasures.after(self._erasing.all_done_until).cover(events, 0)
        if must_wait.any():
            self._held.append((events.take(must_wait), erasures.latest))
        return events.take(~must_wait)

    def start_again(self) -> None:
        """Note that partitions have come or gone."""
        self._steps = None

    def step(self) -> Events | None:
        """Erase a little more. Once all is done, return the events that have waited."""
        if time.monotonic() < self._retry_at:
            return None
        with self._shared.locked() as engine:
            self._steps = self._steps or self._erasing.steps()
            try:
                next(self._steps)
            except StopIteration:
                self._steps = None
            except ColdStoreError as error:
                log.warning("an erasure waits: %s", error)
                self._steps, self._retry_at = None, time.monotonic() + _RETRY_SECONDS
        if self._erasing.is_due:
            return None
        held, self._held, self._steps = self._held, [], None
        events = Events.concat(each.take(~engine.erasures.cover(each, written)) for each, written in held)
        partitions = self._shared.backend.journal.partitions
        is_here = events.context.mask(lambda context: partition_of(context, partitions) in self._shared.held)
        return Events.concat([events.take(is_here), events.take(~is_here).across_contexts()])


class StoreErasure:
    """The second step. What is slow in it runs beside the loop, which must then save nothing and publish no card."""

    def __init__(self, shared: SharedEngine, snapshots: SnapshotSchedule, cache: ColdCache) -> None:
        self._shared, self._snapshots, self._cache = shared, snapshots, cache
        self._scan: tuple[tuple[int, list[int]], Future[None]] | None = None  # with its erasure and its partitions
        self._retry_at = 0.0

    def _behind(self) -> tuple[int, list[int]]:
        until = self._shared.erased_until
        return until, sorted(partition for partition, own in self._snapshots.erased_until.items() if own < until)

    @property
    def is_due(self) -> bool:
        return (
            self._scan is not None
            or bool(self._behind()[1])
            or self._shared.stores_erased_until < self._shared.erased_until
        )

    def step(self) -> None:
        """Go on, once the engine has been through the erasure and has sent all its tombstones."""
        shared, snapshots = self._shared, self._snapshots
        until, partitions = behind = self._behind()
        if self._scan is None or (self._scan[1].done() and self._scan[0] != behind):
            since = min(map(snapshots.erased_until.__getitem__, partitions), default=until)
            erasures = shared.engine.erasures.after(since)
            self._scan = behind, in_background("erasure", lambda: self._scan_topics(partitions, erasures))
        if not self._scan[1].done() or time.monotonic() < self._retry_at:
            return
        self._scan[1].result()
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        for partition in partitions:
            if shared.backend.trust is not None and partition != SHARED:
                shared.backend.trust.discard(partition)
            if not snapshots.replace(partition):  # last, since the new snapshot records that all this was done
                return
            snapshots.erased_until[partition] = until
        try:
            self._cache.delete_unused(shared)
        except ColdStoreError as error:
            log.warning("an erasure waits: %s", error)
            return
        self._scan, self._retry_at, shared.stores_erased_until = None, 0.0, until

    def _scan_topics(self, partitions: list[int], erasures: Erasures) -> None:
        """Tombstone the erased cards, and the copies of bundles that a crash left with no snapshot to name them."""
        if owned := [partition for partition in partitions if partition != SHARED]:
            self._shared.backend.output.erase_cards(owned, erasures)
        for partition in partitions:
            self._cache.scan(partition)


class Eraser:
    """The third step: compacts the journal, and records that the erasures are complete."""

    def __init__(self) -> None:
        self.compacting = threading.Lock()  # held by any compaction
        self.problem: str | None = None  # why the last attempt failed, if it did

    def run(self, shared: SharedEngine) -> None:
        """Complete each erasure that every instance has carried out, until the engine is dropped."""
        completed = 0
        while not shared.released.wait(_POLL_SECONDS):
            erasures = shared.engine.erasures
            if erasures.latest > completed and self._is_due(shared, erasures):
                retry_through_outages(
                    partial(self._compact, shared.backend, erasures), shared.released, self._note_failure
                )
                completed = erasures.latest

    @staticmethod
    def _is_due(shared: SharedEngine, erasures: Erasures) -> bool:
        owned, elsewhere = shared.assignment
        is_done_here = 0 in owned and shared.stores_erased_until >= erasures.latest
        return is_done_here and not erasures.are_complete and shared.engine.exchange.is_erased_elsewhere(elsewhere)

    def _compact(self, backend: Backend, erasures: Erasures, _: object) -> None:
        try:
            with self.compacting, closing(backend.store()) as store:
                compact(store)
                store.delete_reports()
                completion = erasures.events(Stage.COMPLETE)
                store.append(list(chunks.encode(completion, store.partitions, time.time_ns() // 1000)))
        except StartupError as error:
            raise UnavailableError(str(error)) from error
        self.problem = None
        log.info("an erasure is complete")

    def _note_failure(self, cause: str, pause: float) -> None:
        self.problem = cause
        log.warning("an erasure has yet to be completed: %s; trying again in %.1f s", cause, pause)
