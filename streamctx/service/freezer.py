"""When results are frozen."""

import logging
import time

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Journal
from streamctx.service.journal_writer import JournalWriter
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_ITEMS_AT_ONCE = 5000

_PATIENCE_SECONDS = 5.0
"""How long results wait for the fit to converge, while labels keep it from doing so."""


class Freezer:
    """Journals the posteriors of closed contexts, and the settled ones of `final` contexts, before they are shown."""

    def __init__(self, shared: SharedEngine, journal: Journal, writer: JournalWriter) -> None:
        self._shared, self._journal, self._writer = shared, journal, writer
        self._waiting_since: float | None = None

    def step(self, *, quiet: bool) -> bool:
        """Freeze some results if that is due, and tell whether it was."""
        now = time.monotonic()
        with self._shared.turn() as engine:
            if not engine.publisher.waits_to_freeze:
                self._waiting_since = None
                return False
            self._waiting_since = self._waiting_since or now
            if not (engine.converged or (not quiet and now - self._waiting_since >= _PATIENCE_SECONDS)):
                return False
            if not (self._writer.works and self._journal.is_still_owner()):  # a later owner's must not be replaced
                return False
            events = engine.publisher.freeze_events(_ITEMS_AT_ONCE)
        try:
            if len(events):
                self._writer.append(events, time.time_ns() // 1000)
        except UnavailableError as error:
            log.debug("results wait to be frozen: %s", error)
            return False
        with self._shared.turn() as engine:
            engine.apply(events)
        return True
