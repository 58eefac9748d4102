"""Carry out an erasure, once it is in the journal.

1. Every instance that reads it builds its engine again, from the journal without what is erased.
2. Each then tombstones the cards, and replaces the snapshots and the trust, of its partitions.
3. The first partition's owner waits until all have sent new trust, compacts the journal, empties the crossing log,
   and records the completion.

Each step follows from what is stored, so after a crash the next owner goes on with it.
"""

import logging
import threading
import time
from contextlib import closing
from typing import NamedTuple

from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Backend
from streamctx.service.outages import retry_through_outages
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.erasures import Erasures, Stage

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class Erased(NamedTuple):
    """What an engine that has met an erasure passes on to its replacement."""

    erasures: Erasures = Erasures()
    items: list[tuple[str, str]] | None = None  # to publish again, if the output is not retained


class ErasedError(Exception):
    """The journal has a new erasure, so the engine must be built again."""

    def __init__(self, erased: Erased) -> None:
        self.erased = erased


class Eraser:
    """Compacts the journal and records that the erasures are complete, once every instance has carried them out."""

    def __init__(self) -> None:
        self.compacting = threading.Lock()  # held by any compaction
        self.problem: str | None = None  # why the last attempt failed, if it did

    def finish(self, shared: SharedEngine) -> None:
        """Complete the engine's erasures, trying until that works or the engine is dropped."""
        while not shared.released.wait(_POLL_SECONDS):
            with shared.locked() as engine:
                is_due, erasures = engine.exchange.is_erased_elsewhere(shared.assignment.elsewhere), engine.erasures
            if is_due:
                break
        retry_through_outages(lambda _: self._compact(shared.backend, erasures), shared.released, self._note_failure)

    def _compact(self, backend: Backend, erasures: Erasures) -> None:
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
