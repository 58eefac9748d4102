"""Apply the journal, sweep, publish and save, for as long as one assignment of partitions lasts."""

import logging
import time
from collections.abc import Callable

import numpy as np

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.core.events import Events, Kind
from streamctx.engine import Engine
from streamctx.engine.publish.publisher import Published
from streamctx.engine.state.erasing import affected_items
from streamctx.service.checkpoints import SnapshotSchedule
from streamctx.service.engine_factory import why_set_aside
from streamctx.service.erasure import Erased, ErasedError
from streamctx.service.journal import JournalWriter
from streamctx.service.metrics import Metrics
from streamctx.service.output_writer import OutputWriter
from streamctx.service.replay import Recovered
from streamctx.store.formats.snapshot import DamagedSnapshotError, NewerFormatError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5  # the longest wait for journal records
_QUIET_SECONDS = 0.15  # after this long without labels, the loop's time goes to convergence
_STALLED_SECONDS = 2.0  # replaces that while input is waiting, since its batches can be further apart

# A budget is the labels that a sweep may visit. It doubles while no label arrives, since a few whole sweeps converge
# far sooner than many small ones.
_FIRST_QUIET_BUDGET = 200_000  # some tens of milliseconds
_LAST_QUIET_BUDGET = 10_000_000  # about a second
_BUSY_BUDGET = 200_000  # while labels are arriving
_BUSY_SHARE = 0.15  # of the time goes to sweeps while labels are arriving
_BACKLOG_SHARE = 0.04  # replaces that during a backlog, which would soon outdate the sweeps
_BACKLOG_RECORDS = 100  # more waiting input records than this are a backlog

_WARM_UP_SECONDS = 1.0  # of sweeps, before a new engine serves
_TRUST_SECONDS = 2.0  # between exchanges of trust
_QUIET_TRUST_SECONDS = 0.2  # replaces that when idle, since each exchange is one step of convergence
_FROZEN_AT_ONCE = 5000  # items
_FREEZE_SECONDS = 5.0  # how long posteriors wait for convergence, while arriving labels prevent it


class AssignmentLoop:
    """Keeps a recovered engine, its output and its snapshots up to date, one `step` at a time."""

    def __init__(
        self,
        recovered: Recovered,
        settings: Settings,
        metrics: Metrics,
        notify: Callable[[Published], None],
        erased: Erased,
    ) -> None:
        shared, self._reader, snapshots, erased_until, self._unscoped_ids, overlapping = recovered
        engine, backend, assignment = shared.engine, shared.backend, shared.assignment
        self.shared, self._backend, self._metrics = shared, backend, metrics
        self.sizes = self._reader.sizes  # of the journal's partitions
        self._erased_until = engine.erasures.latest
        self.writer = JournalWriter(shared, self._erased_until, self._reader.conflicts)
        self._make_cross(overlapping)
        self._output = OutputWriter(shared, metrics, notify)
        self._output.take_over({partition: snapshots[partition].output for partition in assignment.owned})
        self._snapshots = SnapshotSchedule(shared, self._reader, snapshots, settings.snapshot_interval, metrics)
        # Alone, trust is stored only so that an instance that joins later has something to start from.
        self._trust_seconds = _TRUST_SECONDS if assignment.elsewhere else settings.snapshot_interval
        self._labels_at = self._sweep_due = float("-inf")
        self._exchanged_at = self._heard_at = float("-inf")  # of trust
        self._wait, self._budget = 0.0, _FIRST_QUIET_BUDGET
        self._set_aside: set[str] = set()
        self._waits_to_freeze_since: float | None = None
        self._report_set_aside(engine)
        if backend.trust is not None:
            backend.trust.rewind()
        self._import_trust()
        deadline = time.monotonic() + _WARM_UP_SECONDS
        self._sweep(engine, 0)
        while not engine.converged and time.monotonic() < deadline:
            self._sweep(engine, _LAST_QUIET_BUDGET)
        if erased.items is not None:  # event streams stay open, and the refit may have changed any status
            engine.publisher.forget_statuses()
        self._output.republish(erased.items or [])
        self._erase_from_stores(engine, erased_until)

    def _erase_from_stores(self, engine: Engine, erased_until: dict[int, int]) -> None:
        """Remove erased names from the cards, trust and snapshots of partitions that predate an erasure."""
        behind = [partition for partition, until in erased_until.items() if until < engine.erasures.latest]
        if owned := [partition for partition in behind if partition in self.shared.assignment.owned]:
            self._backend.output.erase_cards(owned, engine.erasures.after(min(map(erased_until.__getitem__, owned))))
            if (trust := self._backend.trust) is not None:
                for partition in owned:
                    trust.discard(partition)
        self._snapshots.replace(behind)  # last, since the new snapshots record that this was done

    def step(self) -> None:
        """Apply new journal records, publish and sweep. Wait for records only if there is no other work."""
        events, received = self._reader.poll(self._wait)
        now = time.monotonic()
        if labels := int(np.count_nonzero(events.kind < Kind.FREEZE)):
            self._labels_at, self._budget = now, _FIRST_QUIET_BUDGET
        if len(events):
            with self.shared.locked() as engine:
                engine.apply(events)
                self._check_for_erasures(engine)
                self._report_set_aside(engine)
                overlapping = self._unscoped_ids.overlapping(events) if self._unscoped_ids else None
            self._make_cross(overlapping)
            self._output.note_change()
        self.shared.note_applied(self._reader.offsets, self._reader.crossed)
        quiet = now - self._labels_at >= (_STALLED_SECONDS if self._metrics.input_lag else _QUIET_SECONDS)
        self._output.publish(labels, received if labels else [], quiet=quiet)
        swept = self._refine(quiet=quiet)
        froze = self._freeze(quiet=quiet)
        if quiet or not swept:  # a sweep and a snapshot together would delay the next labels too long
            self._snapshots.step()
        is_exchanging = quiet and now - self._heard_at < _TRUST_SECONDS
        if now - self._exchanged_at >= (_QUIET_TRUST_SECONDS if is_exchanging and not swept else self._trust_seconds):
            self._export_trust()
            self._import_trust()
            self._exchanged_at = time.monotonic()
        repairing = self._output.repair()
        self._metrics.journal_lag = self._backend.journal.lag()
        with self.shared.locked() as engine:
            working = repairing or froze or self._output.busy or (quiet and (swept or not engine.converged))
        self._wait = 0.0 if working else _IDLE_SECONDS if quiet and not is_exchanging else _QUIET_SECONDS

    def _make_cross(self, overlapping: Events | None) -> None:
        """Journal what `UnscopedIds` has found, before any snapshot covers the events that led to it."""
        if overlapping:
            self.shared.note_appended(self.writer.append(overlapping, time.time_ns() // 1000), 0, reads_wait=True)

    def _check_for_erasures(self, engine: Engine) -> None:
        if engine.erasures.latest > self._erased_until:
            new = engine.erasures.after(self._erased_until)
            items = None if self._backend.output.is_retained else affected_items(new, engine.fit)
            raise ErasedError(Erased(engine.erasures, items))

    def hand_over(self, seconds: float) -> None:
        """Save snapshots for up to about this long, and export trust, so that the next owner starts quickly."""
        self._snapshots.finish(seconds)
        self._export_trust()

    def _report_set_aside(self, engine: Engine) -> None:
        former, self._set_aside = self._set_aside, set(engine.contexts.set_aside())
        for context in sorted(self._set_aside - former):
            log.error("%s", why_set_aside(engine, context))
        for context in sorted(former - self._set_aside):
            log.info("the context %r is no longer set aside", context)

    def _refine(self, *, quiet: bool) -> bool:
        """Sweep, if there is work and time for it. New labels have their posteriors without this."""
        began = time.monotonic()
        if not quiet and began < self._sweep_due:
            return False
        with self.shared.locked() as engine:
            if engine.converged:
                return False
            self._sweep(engine, self._budget if quiet else _BUSY_BUDGET)
        if quiet:
            self._budget = min(2 * self._budget, _LAST_QUIET_BUDGET)
        else:
            share = _BACKLOG_SHARE if self._metrics.input_lag > _BACKLOG_RECORDS else _BUSY_SHARE
            self._sweep_due = began + (time.monotonic() - began) / share
        return True

    def _sweep(self, engine: Engine, budget: int) -> None:
        with self._metrics.sweep_seconds.time():
            self._metrics.flips.inc(engine.sweep(budget).flips)
        self._output.note_change()

    def _freeze(self, *, quiet: bool) -> bool:
        """Journal some posteriors that are due to be frozen, and only then show them. Tell whether there were any."""
        now = time.monotonic()
        with self.shared.locked() as engine:
            if not engine.publisher.waits_to_freeze:
                self._waits_to_freeze_since = None
                return False
            self._waits_to_freeze_since = self._waits_to_freeze_since or now
            if not (engine.converged or (not quiet and now - self._waits_to_freeze_since >= _FREEZE_SECONDS)):
                return False
            if not (self.writer.works and self._backend.journal.is_still_owner()):  # it could overrule a later owner
                return False
            events = engine.publisher.freeze_events(_FROZEN_AT_ONCE)
        try:
            if len(events):
                self.writer.append(events, time.time_ns() // 1000)
        except UnavailableError as error:
            log.debug("results wait to be frozen: %s", error)
            return False
        with self.shared.locked() as engine:
            engine.apply(events)
        self._output.note_change()
        return True

    def _export_trust(self) -> None:
        if self._backend.trust is not None:
            with self.shared.locked() as engine:
                sums = {partition: engine.exchange.export(partition) for partition in self.shared.assignment.owned}
            self._backend.trust.share({partition: data for partition, data in sums.items() if data is not None})

    def _import_trust(self) -> None:
        if self._backend.trust is not None:
            for partition, data in self._backend.trust.changed_sums(self.shared.assignment).items():
                try:
                    with self.shared.locked() as engine:
                        engine.exchange.receive(partition, data)
                except (DamagedSnapshotError, NewerFormatError) as error:
                    log.warning("the trust of partition %d is ignored: %s", partition, error)
                self._heard_at = time.monotonic()
                self._output.note_change()
