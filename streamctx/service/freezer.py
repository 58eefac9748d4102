"""Decide when posteriors are frozen."""

import logging
import time

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Journal
from streamctx.service.journal_writer import JournalWriter
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_ITEMS_AT_ONCE = 5000
_PATIENCE_SECONDS = 5.0  # how long posteriors wait for convergence, while arriving labels prevent it


class Freezer:
    """Journals the posteriors of closed contexts, and the settled ones of `final` contexts, before they are shown."""

    def __init__(self, shared: SharedEngine, journal: Journal, writer: JournalWriter) -> None:
        self._shared, self._journal, self._writer = shared, journal, writer
        self._waiting_since: float | None = None

    def step(self, *, quiet: bool) -> bool:
        """Freeze some posteriors if any are due, and tell whether any were."""
        now = time.monotonic()
        with self._shared.locked() as engine:
            if not engine.publisher.waits_to_freeze:
                self._waiting_since = None
                return False
            self._waiting_since = self._waiting_since or now
            if not (engine.converged or (not quiet and now - self._waiting_since >= _PATIENCE_SECONDS)):
                return False
            if not (self._writer.works and self._journal.is_still_owner()):  # or it could overrule a later owner
                return False
            events = engine.publisher.freeze_events(_ITEMS_AT_ONCE)
        try:
            if len(events):
                self._writer.append(events, time.time_ns() // 1000)
        except UnavailableError as error:
            log.debug("results wait to be frozen: %s", error)
            return False
        with self._shared.locked() as engine:
            engine.apply(events)
        return True
