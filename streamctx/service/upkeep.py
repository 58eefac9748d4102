"""Pace the work that no label waits for: sweeps, freezing, and the revision of cold items."""

import logging
import time

from streamctx.backends.errors import UnavailableError
from streamctx.service.journal import JournalWriter
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

# A budget is the labels that a sweep may visit. It doubles while no label arrives, since a few whole sweeps converge
# far sooner than many small ones.
_FIRST_QUIET_BUDGET = 200_000  # some tens of milliseconds
_LAST_QUIET_BUDGET = 10_000_000  # about a second
_BUSY_BUDGET = 200_000  # while labels are arriving
_BUSY_SHARE = 0.15  # of the time goes to sweeps while labels are arriving, and as much to revision
_BACKLOG_SHARE = 0.04  # replaces that during a backlog, which would soon outdate the sweeps
_BACKLOG_RECORDS = 100  # more waiting input records than this are a backlog
_WARM_UP_SECONDS = 1.0  # of sweeps, before new partitions are served
_FROZEN_AT_ONCE = 5000  # items
_FREEZE_SECONDS = 5.0  # how long posteriors wait for convergence, while arriving labels prevent it


class Upkeep:
    """Each method tells whether it did anything. `quiet` says that no label has arrived for a while."""

    def __init__(self, shared: SharedEngine, writer: JournalWriter, metrics: Metrics) -> None:
        self._shared, self._writer, self._metrics = shared, writer, metrics
        self._budget = _FIRST_QUIET_BUDGET
        self._sweep_due = self._revision_due = float("-inf")
        self._waits_to_freeze_since: float | None = None

    def note_labels(self) -> None:
        """Record that labels have arrived."""
        self._budget = _FIRST_QUIET_BUDGET

    def warm_up(self) -> None:
        """Sweep for a moment, or until the fit has converged."""
        deadline = time.monotonic() + _WARM_UP_SECONDS
        self._sweep(0)
        while time.monotonic() < deadline and self._sweep(_LAST_QUIET_BUDGET):
            pass

    def refine(self, *, quiet: bool) -> bool:
        """Sweep, if there is work and time for it. New labels have their posteriors without this."""
        began = time.monotonic()
        if (not quiet and began < self._sweep_due) or not self._sweep(self._budget if quiet else _BUSY_BUDGET):
            return False
        if quiet:
            self._budget = min(2 * self._budget, _LAST_QUIET_BUDGET)
        else:
            self._sweep_due = self._next_turn(began)
        return True

    def _next_turn(self, began: float) -> float:
        share = _BACKLOG_SHARE if self._metrics.input_lag > _BACKLOG_RECORDS else _BUSY_SHARE
        return began + (time.monotonic() - began) / share

    def _sweep(self, budget: int) -> bool:
        with self._shared.locked() as engine:
            if budget and engine.converged:
                return False
            with self._metrics.sweep_seconds.time():
                self._metrics.flips.inc(engine.sweep(budget).flips)
        return True

    def revise(self, *, quiet: bool) -> bool:
        """Wake some cold items that wait to be revised, once the last have been frozen if they are to be."""
        began = time.monotonic()
        if not quiet and began < self._revision_due:
            return False
        with self._shared.locked() as engine:
            if not engine.hot_set.revision.is_due or engine.hot_set.problem or engine.publisher.waits_to_freeze:
                return False
            engine.hot_set.revise()
        self._revision_due = began if quiet else self._next_turn(began)
        return True

    def freeze(self, *, quiet: bool) -> bool:
        """Journal some posteriors that are due to be frozen, and only then show them."""
        now, shared = time.monotonic(), self._shared
        with shared.locked() as engine:
            if not engine.publisher.waits_to_freeze:
                self._waits_to_freeze_since = None
                return False
            self._waits_to_freeze_since = self._waits_to_freeze_since or now
            if not (engine.converged or (not quiet and now - self._waits_to_freeze_since >= _FREEZE_SECONDS)):
                return False
            is_owner = shared.backend.journal.is_still_owner() and shared.held == set(shared.assignment.owned)
            if not (self._writer.works and is_owner):  # it could overrule a later owner
                return False
            events = engine.publisher.freeze_events(_FROZEN_AT_ONCE)
        try:
            if len(events):
                self._writer.append(events, time.time_ns() // 1000)
        except UnavailableError as error:
            log.debug("results wait to be frozen: %s", error)
            return False
        with shared.locked() as engine:
            engine.apply(events)
        return True
