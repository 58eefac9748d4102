"""Tell cheaply that a write cannot be outranked, so that its receipt need not wait for the engine."""

import threading
import time

import numpy as np

from streamctx.core.events import CLOCK_SKEW, NO_TIME, Events, Kind, Variant


class Conflicts:
    """Tracks what in the journal could outrank an event that has no time of its own. Any thread may use it."""

    def __init__(self) -> None:
        self._dated_until = NO_TIME  # the latest time of an event that was dated in the future
        self._has_retracted_ids = False
        self._lock = threading.Lock()

    def note(self, events: Events) -> None:
        """Record events that are read from the journal, or written to it."""
        latest = int(events.time.max(initial=NO_TIME, where=events.kind < Kind.FREEZE))
        self._add(latest if latest > _now() else NO_TIME, retracts_ids=Kind.RETRACT_ID in events.kind)

    def note_snapshots(self, *, retract_ids: bool) -> None:
        """Allow for the events that snapshots stand for, whose times are not known here."""
        self._add(_now() + CLOCK_SKEW, retracts_ids=retract_ids)

    def _add(self, dated_until: int, *, retracts_ids: bool) -> None:
        with self._lock:
            self._dated_until = max(self._dated_until, dated_until)
            self._has_retracted_ids |= retracts_ids

    def may_outrank(self, events: Events, received: int) -> bool:
        """Tell whether any of some events, received at a time in microseconds, could be outranked."""
        return bool(
            np.any(events.time < received)
            or received <= self._dated_until
            or Variant.FIRST in events.variant
            or (self._has_retracted_ids and events.id_key.any())
        )


def _now() -> int:
    return time.time_ns() // 1000
