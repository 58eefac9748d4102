"""Append events to the journal, noting those that could outrank a later write."""

import logging
import threading
import time
from contextlib import suppress

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Offsets
from streamctx.core.events import CLOCK_SKEW, Events, Kind, Variant, partition_of
from streamctx.core.times import NO_TIME
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_PROBE_SECONDS = 1.0


class Conflicts:
    """Tells cheaply that a write cannot be outranked, so its receipt need not wait for the engine. Thread-safe."""

    def __init__(self) -> None:
        self.dated_until = NO_TIME  # the latest time of an event that was dated in the future
        self._has_retracted_ids = False
        self._lock = threading.Lock()

    def note(self, events: Events) -> None:
        """Record events that are read from the journal, or written to it."""
        latest = int(events.time.max(initial=NO_TIME, where=events.kind < Kind.FREEZE))
        self._add(latest if latest > time.time_ns() // 1000 else NO_TIME, retracts_ids=Kind.RETRACT_ID in events.kind)

    def note_dated(self, until: int) -> None:
        """Record that another instance has read an event that is dated so far in the future."""
        self._add(until, retracts_ids=False)

    def note_snapshots(self, *, retract_ids: bool) -> None:
        """Allow for the events that snapshots stand for, whose times are not known here."""
        self._add(time.time_ns() // 1000 + CLOCK_SKEW, retracts_ids=retract_ids)

    def _add(self, dated_until: int, *, retracts_ids: bool) -> None:
        with self._lock:
            self.dated_until = max(self.dated_until, dated_until)
            self._has_retracted_ids |= retracts_ids

    def may_outrank(self, events: Events, received: int) -> bool:
        """Tell whether any of some events, received at a time in microseconds, could be outranked."""
        return bool(
            np.any(events.time < received)
            or received <= self.dated_until
            or Variant.FIRST in events.variant
            or (self._has_retracted_ids and events.id_key.any())
        )


class JournalWriter:
    """Threads may share one. After a failure it probes with blank writes, as an unready instance is sent no labels."""

    def __init__(self, shared: SharedEngine, conflicts: Conflicts) -> None:
        self.conflicts = conflicts
        self._shared = shared
        self._journal, self._released = shared.backend.journal, shared.released
        self._probing = threading.Lock()
        self.works = True  # whether the last write succeeded

    def append(self, events: Events, received: int, erased_until: int | None = None) -> Offsets:
        """Return once the events are durable, with the offsets just past those that this instance soon hears of.

        Those are in the owned partitions, and in any that was sent a crossing event or a lease. `erased_until` is
        the latest erasure that had been carried out when the events were made, if that was not just now.
        """
        erased_until = self._shared.erased_until if erased_until is None else erased_until
        self.conflicts.note(events)
        encoded = list(chunks.encode(events, self._journal.partitions, received, erased_until))
        try:
            offsets = self._journal.append(encoded)
        except UnavailableError as error:
            if self.works and not self._released.is_set():
                log.warning("not ready, until the journal takes writes again: %s", error)
            self.works = False
            sizes = {partition: len(data) for partition, data in encoded}
            threading.Thread(target=self._probe, args=(sizes,), name="streamctx-probe", daemon=True).start()
            raise
        self.works = True
        self._shared.note_written(offsets)
        if elsewhere := offsets.keys() - self._shared.served:
            contexts = events.context.take(events.crosses | (events.kind == Kind.LEASE)).values
            elsewhere -= {partition_of(context, self._journal.partitions) for context in contexts}
        return {partition: offset for partition, offset in offsets.items() if partition not in elsewhere}

    def _probe(self, sizes: dict[int, int]) -> None:
        if not self._probing.acquire(blocking=False):
            return
        blanks = [(partition, chunks.blank(self._journal.partitions, size)) for partition, size in sizes.items()]
        try:
            while not self._released.wait(_PROBE_SECONDS) and not self.works:
                with suppress(UnavailableError, StartupError):
                    self._journal.append(blanks)
                    self.works = True
        finally:
            self._probing.release()
