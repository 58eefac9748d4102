"""Apply the journal, sweep, publish and save, for whatever partitions are assigned to this instance."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from streamctx.config.service import Settings
from streamctx.core.events import Events, Kind
from streamctx.engine.publish.publisher import Published
from streamctx.ingest import declarations
from streamctx.service.cold_cache import ColdCache
from streamctx.service.engine_factory import why_set_aside
from streamctx.service.erasure import EngineErasure, StoreErasure
from streamctx.service.journal import JournalWriter
from streamctx.service.loading import Loader, rare_garbage_collection
from streamctx.service.metrics import Metrics
from streamctx.service.output_writer import OutputWriter
from streamctx.service.partitions import Partitions
from streamctx.service.shared_engine import SharedEngine
from streamctx.service.text_queue import TextQueue
from streamctx.service.trust_exchange import TrustExchange
from streamctx.service.upkeep import Upkeep
from streamctx.store.errors import ColdStoreError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5  # the longest wait for journal records
_QUIET_SECONDS = 0.15  # after this long without labels, the loop's time goes to convergence
_STALLED_SECONDS = 2.0  # replaces that while input is waiting, since its batches can be further apart
_ROOM_SECONDS = 1.0  # between attempts to evict, while the cold store cannot be written


class AssignmentLoop:
    """Keeps an engine, its output and its snapshots up to date, one `step` at a time."""

    def __init__(
        self,
        shared: SharedEngine,
        cache: ColdCache,
        loader: Loader,
        settings: Settings,
        metrics: Metrics,
        notify: Callable[[Published], None],
    ) -> None:
        self.shared, self._cache, self._metrics = shared, cache, metrics
        self.has_caught_up = False  # with its first assignment
        self._journal, self._hand_over_seconds = shared.backend.journal, settings.session_timeout / 3
        self._partitions = Partitions(shared, cache, loader, settings.snapshot_interval, metrics)
        self._reader, self._snapshots = self._partitions.reader, self._partitions.snapshots
        self.sizes = self._reader.sizes  # of the journal's partitions
        self.writer = JournalWriter(shared, self._reader.conflicts)
        self._texts = TextQueue(self._reader.offsets)
        self._output = OutputWriter(shared, metrics, notify)
        self._upkeep = Upkeep(shared, self.writer, metrics)
        self._trust = TrustExchange(shared, settings.snapshot_interval)
        self._erasure, self._store_erasure = EngineErasure(shared), StoreErasure(shared, self._snapshots, cache)
        self._labels_at = self._room_sought_at = float("-inf")
        self._wait = 0.0
        self._set_aside: set[str] = set()
        self._problem: str | None = None  # of the cold store, as last logged

    @property
    def _is_between_events(self) -> bool:
        """Whether the engine has been through all that the reader has delivered, as it must have for a snapshot."""
        return not (self._texts or self._erasure.is_due or self._store_erasure.is_due)

    def step(self) -> None:
        """Apply new journal records, publish and sweep. Wait for records only if there is no other work."""
        self._follow_group()
        is_replaying = bool(self._partitions.arriving) or not self.has_caught_up
        with rare_garbage_collection() if is_replaying else nullcontext():
            labels, received = self._apply_next()
        self._erase()
        self._report()
        self._metrics.journal_lag = self._journal.lag() + len(self._texts)
        if not is_replaying:
            self._tend(labels, received)
        elif self._partitions.have_caught_up() and not (self._texts or self._erasure.is_due):
            self._take_over()
        else:  # what is published or frozen now could be older than what the last owner left
            self._wait = _QUIET_SECONDS if self._reader.remaining else 0.0

    def _follow_group(self) -> None:
        revoked, is_awaited = self._journal.revoked()
        if leaving := self.shared.held & revoked:
            while self._texts:
                self._apply(self._texts.take(Events.empty(), self._reader.offsets, self.shared.engine.settings))
            self._partitions.drop(leaving, self._hand_over_seconds * (is_awaited and self._is_between_events))
            self._erasure.start_again()
            self._trust.start_again()
        self._journal.let_go(revoked)
        if not self._texts and self._partitions.load_assigned():
            self._erasure.start_again()
            self._wait = 0.0

    def _apply_next(self) -> tuple[int, list[int]]:
        """Apply what is next. Return the number of labels among it, and when each polled chunk came."""
        events, received = self._poll()
        events = self._texts.take(events, self._reader.offsets, declarations.after(events, self.shared.engine.settings))
        if labels := int(np.count_nonzero(events.kind < Kind.FREEZE)):
            self._labels_at = time.monotonic()
            self._upkeep.note_labels()
        if len(events):
            self._apply(events)
        elif time.monotonic() - self._room_sought_at >= _ROOM_SECONDS:  # reads wake items too
            with self.shared.locked() as engine:
                if engine.hot_set.problem or not engine.publisher.waits_to_freeze:
                    engine.hot_set.make_room()
            self._room_sought_at = time.monotonic()
        self.shared.note_applied(self._texts.applied, self._reader.crossed, self._texts.read, self._texts.behind())
        return labels, received

    def _poll(self) -> tuple[Events, list[int]]:
        """Read the journal, unless texts must be applied first or there is no room for more than reads wait for."""
        is_wanted = (
            self._snapshots.is_due
            or self._erasure.is_due
            or self._journal.assignment.owned != tuple(sorted(self.shared.held))
        )
        if self._texts.is_full or (self._texts and is_wanted):
            return Events.empty(), []
        if self.shared.engine.hot_set.problem and not self.shared.backlog:
            self.shared.released.wait(_QUIET_SECONDS)
            return Events.empty(), []
        events, received = self._reader.poll(0.0 if self._texts else self._wait)
        return self._erasure.hold_back(events), received

    def _apply(self, events: Events) -> None:
        with self.shared.locked() as engine:
            engine.apply(events)
            crossing, engine.to_journal = Events.concat(engine.to_journal), []
        if crossing:
            self.shared.note_appended(self.writer.append(crossing, time.time_ns() // 1000), 0, reads_wait=True)
        self._output.note_change()

    def _erase(self) -> None:
        shared = self.shared
        if self._erasure.is_due and not self._texts and (waited := self._erasure.step()) is not None:
            self._output.claim(shared.served)  # so that a name that is used again has revisions above its tombstones'
            self._apply(waited)
            self._trust.start_again()
        if not self._erasure.is_due:
            shared.erased_until = shared.engine.erasures.latest

    def _report(self) -> None:
        """Log what has gone wrong in the engine, or has come right."""
        with self.shared.locked() as engine:
            former, self._set_aside = self._set_aside, set(engine.contexts.set_aside())
            for context in sorted(self._set_aside - former):
                log.error("%s", why_set_aside(engine, context))
            if (problem := engine.hot_set.problem) and not self._problem:
                log.error("not ready, until the cold store takes writes again: %s", problem)
            self._problem = problem

    def _take_over(self) -> None:
        """Begin to publish and to serve the partitions that have caught up."""
        arrived, self._partitions.arriving = self._partitions.arriving, {}
        self._output.take_over({partition: found.position.output for partition, found in arrived.items()})
        self._trust.start_again()
        self._trust.receive()
        self._upkeep.warm_up()
        self.shared.serve(self.shared.held)
        self.has_caught_up, self._wait = True, 0.0
        self._metrics.takeovers.inc()
        self._delete_unused()

    def _tend(self, labels: int, received: list[int]) -> None:
        """Publish, and do the work that no label waits for."""
        quiet = time.monotonic() - self._labels_at >= (_STALLED_SECONDS if self._metrics.input_lag else _QUIET_SECONDS)
        is_erasing = self._erasure.is_due or self._store_erasure.is_due
        self._output.publish(labels, received if labels else [], quiet=quiet, cards=not is_erasing)
        swept = self._upkeep.refine(quiet=quiet)
        may_freeze = not (self._texts or self._erasure.is_due)  # a closed context may have labels in the queue
        changed = may_freeze and self._upkeep.freeze(quiet=quiet)
        changed |= may_freeze and self._upkeep.revise(quiet=quiet)
        if self._is_between_events:
            # A sweep and a snapshot together would delay the next labels too long.
            if (quiet or not swept) and self._snapshots.step():
                self._delete_unused()
        elif may_freeze and not self.shared.engine.publisher.in_outbox and not self._partitions.is_scanning:
            self._store_erasure.step()
        if not is_erasing:
            changed |= self._trust.step(is_idle=quiet and not swept and not self._output.busy)
        if changed or swept:
            self._output.note_change()
        repairing = self._output.repair()
        with self.shared.locked() as engine:
            is_unfinished = self._erasure.is_due or (quiet and (swept or not engine.converged))
        is_waiting = is_erasing or self._trust.is_lively or self._partitions.is_scanning or not quiet
        is_working = is_unfinished or repairing or changed or self._output.busy
        self._wait = 0.0 if is_working else _QUIET_SECONDS if is_waiting else _IDLE_SECONDS

    def _delete_unused(self) -> None:
        if not self._partitions.is_scanning:
            try:
                self._cache.delete_unused(self.shared)
            except ColdStoreError as error:
                log.warning("old bundles stay in the cold store: %s", error)

    def hand_over(self, seconds: float) -> None:
        """Save snapshots for up to about this long, and send trust, so that the next owner starts quickly."""
        if self.has_caught_up and self._is_between_events and not self._partitions.arriving:
            self._snapshots.finish(seconds)
            self._trust.send()
