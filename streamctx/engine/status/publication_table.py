"""Keep each item's status, and decide when its posterior is due to be published again."""

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.decisions import OPEN, SETTLED, decide
from streamctx.engine.status.frozen import Frozen
from streamctx.engine.status.held_back import HeldBack
from streamctx.inference.protocols import Report
from streamctx.store.cold import Mark

DRIFTED, RELABELLED = 1, 2  # why an item is due
_ANY_DECISION = 2  # equal to no digest
ANY_STATUS = -1  # another engine may have published any

EPOCH_LIMIT = 2**53 - 2**40
"""Revisions count up from an ownership epoch. This keeps them below 2**53, which JSON readers hold exactly."""


class PublicationTable(Table):
    """Each item's status, and what was last published of it."""

    def __init__(self, fit: Fit) -> None:
        self.status = column(np.int8)
        self.due = column(np.int8)  # why it is to be published, or 0
        self.revision = column(np.int64)
        self.is_published = column(bool)  # whether its last publication was a posterior, and no tombstone
        self.published_status = column(np.int8)
        self.published_decision = column(np.uint32)  # a digest of its status and label, or 0 if it was open
        self.frozen = Frozen(fit)
        self.held_back = HeldBack(fit)
        self._fit = fit
        self.least_revisions = [0] * fit.graph.partitions
        fit.graph.items.attach(self, "publication")

    def note_relabelled(self, items: Ints, loaded: Ints = NO_ROWS) -> None:
        """Note items whose votes changed. One that has nothing left needs a tombstone if it was ever published.

        Those that have been `loaded` are judged again, under the settings as they are now.
        """
        redeclared = np.append(self._fit.items_in(self._fit.redeclared_contexts.drain()), loaded)
        self._fit.updated.items.mark(redeclared)
        if self.frozen.is_in_use:
            items = self._follow_frozen(items, redeclared)
        has_posterior = self.has_posterior(items)
        self.due[items] = RELABELLED * (has_posterior | self.is_published[items])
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
        self._fit.updated.contexts.mark(self._fit.contexts_of(np.concatenate([switched, refrozen])))
        return distinct(np.concatenate([relabelled[~is_held.take(relabelled)], switched, refrozen]))

    def republish(self, items: Ints) -> None:
        """Make items due, whatever subscribers may have heard of them."""
        self.due[items] = RELABELLED
        self.is_published[items] = True
        self.published_status[items] = ANY_STATUS
        self.published_decision[items] = _ANY_DECISION

    def republish_known(self, items: Ints) -> None:
        """Make due those of some items that have a posterior, or have had one."""
        self.republish(items[self.has_posterior(items) | (self.revision[items] > 0)])

    def raise_revisions(self, items: Ints) -> None:
        """Raise the revisions of those of some items that have any to `least_revisions`."""
        items = items[self.revision.take(items) > 0]
        partitions = self._fit.graph.contexts.partition[self._fit.contexts_of(items)]
        self.revision[items] = np.maximum(self.revision[items], np.take(self.least_revisions, partitions))

    def marks(self, items: Ints) -> Ints:
        """Return the items' marks, as of the last review, but for the flags of their posteriors."""
        fit, labels = self._fit, self._fit.labels
        has_posterior, has_gold = self.has_posterior(items), fit.items.has_gold.take(items)
        is_described, is_sampled = labels.descriptions.has(items), fit.graph.arrivals.items.is_sampled.take(items)
        marks: Ints = has_posterior * (np.int32(Mark.OPEN) << self.status.take(items))
        for mark, has_it in (
            (Mark.HAS_GOLD, has_gold),
            (Mark.SAMPLED, is_sampled),
            (Mark.DESCRIBED, is_described),
            (Mark.UNLABELLED, is_described & ~has_posterior),
            (Mark.UNFROZEN, self.frozen.waiting.marked.take(items) & has_posterior),
            (Mark.UNFITTED, fit.deferred.marked.take(items)),
            (Mark.AUDITABLE, fit.items.is_present(items) & ~has_gold),
        ):
            marks[has_it] |= mark
        return marks

    def has_posterior(self, items: Ints) -> Bools:
        """Tell which items have a posterior, whether fitted or frozen."""
        is_present = self._fit.items.is_present(items)
        return is_present | self.frozen.held.marked.take(items) if self.frozen.is_in_use else is_present

    def review(self) -> None:
        """Decide the status of the items that were updated, and whether they have moved enough to publish."""
        fit = self._fit
        fit.refresh()
        drained = fit.updated.items.drain()
        for report, updated in fit.item_reports(drained[~self.frozen.held.marked.take(drained)]):
            self.status[updated] = self._decide(report, updated)
            items = updated[self.due.take(updated) != RELABELLED]
            if len(items):
                has_new_status = self.status.take(items) != self.published_status.take(items)
                self.due[items] = DRIFTED * (has_new_status | report.has_moved(items, fit.settings.publish_threshold))

    def next_statuses(self, report: Report, items: Ints) -> Ints:
        """Return the statuses that items deserve now. One that waits to be frozen again counts as settled so far."""
        former = self.status.take(items)
        waiting = np.flatnonzero(self.frozen.waiting.marked.take(items))
        if len(waiting):
            former[waiting[self.frozen.is_freed(items[waiting])]] = SETTLED
        is_held_back = self.held_back.items.marked.take(items)
        is_held_back[is_held_back] = self.frozen.is_final(items[is_held_back])
        return decide(self._fit, report, items, former, is_held_back)

    def _decide(self, report: Report, items: Ints) -> Ints:
        """Return the statuses to show. In a `final` context, only gold settles an item that is not frozen."""
        status = self.next_statuses(report, items)
        is_final = self.frozen.is_final(items) & (status == SETTLED)
        waits = is_final | self.frozen.is_closed(items)
        if waits.any() or self.frozen.waiting.marked.take(items).any():
            self.frozen.waiting.marked[items] = waits
        if len(at := np.flatnonzero(is_final & ~self._fit.items.has_gold.take(items))):
            status[at] = np.where(self.frozen.is_freed(items[at]), OPEN, self.status.take(items[at]))
        return status
