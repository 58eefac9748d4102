"""The publishing rule: which items subscribers need to hear of again."""

import numpy as np

from streamctx.columns.arrays import Ints
from streamctx.columns.queue import fair
from streamctx.columns.table import Table, column
from streamctx.engine.decisions import OPEN, decide
from streamctx.engine.fit import Fit

_DRIFTED = 1
_RELABELLED = 2

EPOCH_LIMIT = 2**53 - 2**40
"""Revisions count up from an ownership epoch. This keeps them below 2**53, which JSON readers hold exactly."""


class Publisher(Table):
    """Each item's status, and what was last said of it."""

    def __init__(self, fit: Fit) -> None:
        self.status = column(np.int8)
        self.due = column(np.int8)  # why it is to be published, or 0
        self.revision = column(np.int64)
        self.shown = column(bool)  # whether its last publication was a posterior
        self.shown_status = column(np.int8)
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
        is_present = self._fit.is_present(items)
        self.due[items] = _RELABELLED * (is_present | self.shown[items])
        self.status[items[~is_present]] = OPEN

    def repeat(self, items: Ints) -> None:
        """Publish items again, whatever they now are."""
        self.due[items] = _RELABELLED
        self.shown[items] = True

    def review(self) -> None:
        """Decide the status of the items that were updated, and whether they have moved enough to publish."""
        fit = self._fit
        fit.refresh()
        for report, updated in fit.item_reports(fit.updated.items.drain()):
            self.status[updated] = decide(fit, report, updated, self.status.take(updated))
            items = updated[self.due.take(updated) != _RELABELLED]
            if len(items):
                has_new_status = self.status.take(items) != self.shown_status.take(items)
                self.due[items] = _DRIFTED * (has_new_status | report.has_moved(items, fit.settings.publish_threshold))

    def waiting(self) -> int:
        """Count the items that are due."""
        self.review()
        return int(np.count_nonzero(self.due[: self.size]))

    def take(self, limit: int | None, *, drifted: bool) -> Ints:
        """Choose the items to publish now, give them new revisions and record what they say."""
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
        self.shown[items] = self._fit.is_present(items)
        self.shown_status[items] = self.status[items]
        for report, some in self._fit.item_reports(items):
            report.mark_published(some)
        return items
