"""Append to the journal, and track whether that works."""

import logging
import threading
from contextlib import suppress

from streamctx.backends import chunks
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Journal, Offsets
from streamctx.core.events import Events
from streamctx.service.conflicts import Conflicts

log = logging.getLogger(__name__)

_PROBE_SECONDS = 1.0


class JournalWriter:
    """Threads may share one. After a failure it probes with blank writes, as an unready instance is sent no labels."""

    def __init__(self, journal: Journal, released: threading.Event, erased_until: int, conflicts: Conflicts) -> None:
        self.conflicts = conflicts
        self._journal, self._released, self._erased_until = journal, released, erased_until
        self._probing = threading.Lock()
        self.works = True  # whether the last write succeeded

    def append(self, events: Events, received: int) -> Offsets:
        """Return once the events are durable, with the offsets just past them."""
        self.conflicts.note(events)
        encoded = list(chunks.encode(events, self._journal.partitions, received, self._erased_until))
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
        return offsets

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
