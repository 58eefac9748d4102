"""Compact the journal unasked, when about half of it is waste."""

import logging
import threading
from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from streamctx.backends.compaction import Compaction
from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Backend
from streamctx.backends.waste import Size
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

LEAST_EVENTS = 250_000  # a smaller journal takes a few megabytes, and replays in about a second
_ESTIMATED_SHARE = 0.5  # of waste, at which the journal is surveyed; each event is then rewritten about once
_SURVEYED_SHARE = 0.4  # of waste, at which it is rewritten; lower, to allow for the estimate's error
_GROWTH = 0.25  # the share by which it must grow after an attempt that left it as it was
_CHECK_SECONDS = 2.0
_SETTLE_SECONDS = 10.0  # after a compaction, for the owners to report their partitions' new sizes


class _Futile(NamedTuple):
    """An attempt that left the journal as it was."""

    events: int  # as they were tallied then
    growth: int  # in events, for which the next attempt waits

    def holds(self, events: int) -> bool:
        return self.events / 2 <= events < self.events + self.growth  # with fewer, it has been compacted since


class Compactor:
    """Works on the first partition's owner. It outlasts reloads, so that they do not repeat a futile attempt."""

    def __init__(self, compacting: threading.Lock) -> None:
        self._compacting = compacting
        self._futile: _Futile | None = None

    def run(self, shared: SharedEngine, sizes: Mapping[int, Size]) -> None:
        """Watch the partitions' `sizes`, which another thread updates, until the engine is dropped."""
        backend, released = shared.backend, shared.released
        while not released.wait(_CHECK_SECONDS):
            events, waste = map(sum, zip(*list(sizes.values()), strict=True))
            if 0 in shared.served and self._is_due(events, waste) and self._compacting.acquire(blocking=False):
                try:
                    self._attempt(backend, events, released)
                finally:
                    self._compacting.release()
                released.wait(_SETTLE_SECONDS)

    def _is_due(self, events: int, waste: int) -> bool:
        if self._futile is not None and self._futile.holds(events):
            return False
        return events >= LEAST_EVENTS and waste >= _ESTIMATED_SHARE * events

    def _attempt(self, backend: Backend, tallied: int, released: threading.Event) -> None:
        try:
            with closing(backend.store()) as store:
                # Delete nothing, to learn that deleting is allowed: otherwise each attempt would only add a copy.
                store.delete_before({partition: extent.start for partition, extent in store.extents().items()})
                compaction = Compaction(store, released)
                if compaction.waste < _SURVEYED_SHARE * compaction.events:
                    self._futile = _Futile(tallied, round(_GROWTH * max(tallied, compaction.events)))
                    return
                counts = compaction.rewrite()
        except (UnavailableError, StartupError, RevokedError) as error:
            if not released.is_set():
                self._futile = _Futile(tallied, tallied)  # a failure may itself have added up to 60% in repeats
                log.warning("the journal was not compacted, and waits until it has doubled: %s", error)
            return
        self._futile = None
        log.info("compacted the journal from %d events to %d", counts.before, counts.after)
