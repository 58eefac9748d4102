"""The publishing rule: which items subscribers need to hear of again."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.queue import fair
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.announcements import Announcements
from streamctx.engine.publish.decisions import OPEN, SETTLED, decide
from streamctx.engine.publish.frozen import Frozen
from streamctx.inference.protocols import Report

_DRIFTED = 1
_RELABELLED = 2
ANY_STATUS = -1  # shown by another engine

EPOCH_LIMIT = 2**53 - 2**40
"""Revisions count up from an ownership epoch. This keeps them below 2**53, which JSON readers hold exactly."""


class PublicationTable(Table):
    """Each item's status, and what was last said of it."""

    def __init__(self, fit: Fit) -> None:
        self.status = column(np.int8)
        self.due = column(np.int8)  # why it is to be published, or 0
        self.revision = column(np.int64)
        self.shown = column(bool)  # whether its last publication was a posterior
        self.shown_status = column(np.int8)
        self.frozen = Frozen(fit)
        self.announced = fit.graph.items.attach(Announcements())
        self._fit = fit
        self._epochs: Ints = np.zeros(fit.graph.partitions, np.int64)
        fit.graph.items.attach(self)

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions higher than those of any earlier epoch."""
        if not 0 <= epoch < EPOCH_LIMIT:
            raise ValueError(f"epoch {epoch} is past the limit of {EPOCH_LIMIT - 1}")
        self._epochs[partition] = epoch

    def raise_revisions(self) -> None:
        """Give every published item at least its partition's epoch as a revision."""
        items = np.flatnonzero(self.revision)
        self.revision[items] = self._at_least_epoch(items)

    def _at_least_epoch(self, items: Ints) -> Ints:
        graph = self._fit.graph
        epochs = self._epochs[graph.contexts.partition[graph.items.context[items]]]
        revisions: Ints = np.maximum(self.revision[items], epochs)
        return revisions

    def changed(self, items: Ints) -> None:
        """Note items whose votes changed. One that has nothing left needs a tombstone if it was ever shown."""
        fit = self._fit
        redeclared = fit.graph.items.of_context.members(fit.redeclared_contexts.drain())
        fit.updated.items.mark(redeclared)
        if self.frozen.is_in_use:
            items = self._follow_frozen(items, redeclared)
        has_posterior = self.has_posterior(items)
        self.due[items] = _RELABELLED * (has_posterior | self.shown[items])
        self.status[items[~has_posterior]] = OPEN

    def _follow_frozen(self, relabelled: Ints, redeclared: Ints) -> Ints:
        """See which frozen posteriors hold now. Return the items whose posteriors have changed."""
        is_held, refrozen = self.frozen.held.marked, self._fit.refrozen_items.drain()
        items = distinct(np.concatenate([relabelled, redeclared, refrozen]))
        was_held = is_held.take(items)
        held, status = self.frozen.update(items)
        self.status[held] = status
        switched = items[was_held != is_held.take(items)]
        self._fit.updated.items.mark(switched)
        self._fit.updated.contexts.mark(self._fit.graph.items.context.take(np.concatenate([switched, refrozen])))
        return distinct(np.concatenate([relabelled[~is_held.take(relabelled)], switched, refrozen]))

    def has_posterior(self, items: Ints) -> Bools:
        """Tell which items have one: from the fit, or frozen."""
        is_present = self._fit.is_present(items)
        return is_present | self.frozen.held.marked.take(items) if self.frozen.is_in_use else is_present

    def repeat(self, items: Ints) -> None:
        """Publish items again, whatever they now are."""
        self.due[items] = _RELABELLED
        self.shown[items] = True
        self.announced.forget(items)
        self.forget_statuses(items)

    def forget_statuses(self, items: Ints) -> None:
        """Note that subscribers may have last heard of any status for some items."""
        self.shown_status[items] = ANY_STATUS

    def review(self) -> None:
        """Decide the status of the items that were updated, and whether they have moved enough to publish."""
        fit = self._fit
        fit.refresh()
        drained = fit.updated.items.drain()
        for report, updated in fit.item_reports(drained[~self.frozen.held.marked.take(drained)]):
            self.status[updated] = self._decide(report, updated)
            items = updated[self.due.take(updated) != _RELABELLED]
            if len(items):
                has_new_status = self.status.take(items) != self.shown_status.take(items)
                self.due[items] = _DRIFTED * (has_new_status | report.has_moved(items, fit.settings.publish_threshold))

    def _decide(self, report: Report, items: Ints) -> Ints:
        """Return items' statuses. In a `final` context, only gold settles an item before it is frozen."""
        former = self.status.take(items)
        status = decide(self._fit, report, items, former)
        is_final = self.frozen.is_final(items) & (status == SETTLED)
        waits = is_final | self.frozen.is_closed(items)
        if waits.any() or self.frozen.waiting.marked.take(items).any():
            self.frozen.waiting.marked[items] = waits
        return np.where(is_final & ~self._fit.items.has_gold.take(items), former, status)

    def to_freeze(self, limit: int | None) -> tuple[Ints, Ints]:
        """Return some items that wait to be frozen, and the status that each is to have."""
        self.review()
        items = self.frozen.waiting.peek()
        is_aside = self._fit.census.set_aside.marked.take(self._fit.graph.items.context.take(items))
        self.frozen.waiting.clear(items[is_aside | ~self.has_posterior(items)])
        items = self.frozen.waiting.peek()[:limit]
        status = self.status.take(items)
        for report, some in self._fit.item_reports(items[~self.frozen.held.marked.take(items)]):
            status[items.searchsorted(some)] = decide(self._fit, report, some, self.status.take(some))
        return items, status

    def waiting(self) -> int:
        """Count the items that are due."""
        self.review()
        return int(np.count_nonzero(self.due[: self.size]))

    def take(self, limit: int | None, *, drifted: bool) -> tuple[Ints, Ints]:
        """Choose the items to publish now, give them new revisions and record what they say.

        Return them, and the status with which each was last published; its present one, if it never was.
        """
        self.review()
        graph, due = self._fit.graph, self.due[: self.size]
        items: Ints = np.flatnonzero(due >= (_DRIFTED if drifted else _RELABELLED))
        if set_aside := self._fit.census.set_aside:  # their last posteriors stay. All are due again when they return.
            is_aside = set_aside.marked.take(graph.items.context.take(items))
            self.due[items[is_aside]] = 0
            items = items[~is_aside]
        if limit is not None and len(items) > limit:
            priority = due[items] + fair(np.ones(len(items)), graph.items.context[items]) / 2
            items = np.sort(items[np.argpartition(-priority, limit)[:limit]])
        self.revision[items] = self._at_least_epoch(items) + 1
        self.due[items] = 0
        was_heard = self.shown[items] | (self.shown_status[items] == ANY_STATUS)
        former = np.where(was_heard, self.shown_status[items], self.status[items])
        self.shown[items] = self.has_posterior(items)
        self.shown_status[items] = self.status[items]
        for report, some in self._fit.item_reports(items):
            report.mark_published(some)
        return items, former
