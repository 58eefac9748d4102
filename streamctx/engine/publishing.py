"""The publishing rule: which items subscribers need to hear of again."""

import numpy as np

from streamctx.arrays import Ints, get, put
from streamctx.engine.decisions import Rules
from streamctx.engine.queue import fair
from streamctx.engine.scheduler import Scheduler
from streamctx.state.tables import Table, column

_DRIFTED, _RELABELLED = 1, 2

EPOCH_SHIFT = 32
"""A revision is its partition's ownership epoch, shifted by this many bits, plus a counter."""

EPOCH_LIMIT = 2**21
"""Keeps revisions below 2**53, which JSON readers hold exactly."""


class Publisher(Table):
    """Each item's status, and what was last said of it."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.status = column(np.int8)
        self.due = column(np.int8)  # why it is to be published, or 0
        self.revision = column(np.int64)
        self.shown = column(bool)  # whether its last publication was a posterior
        self.shown_top = column(np.int64)
        self.shown_status = column(np.int8)
        self._scheduler, self._fit = scheduler, scheduler.fit
        self._rules = Rules(self._fit)
        self._epochs: Ints = np.zeros(self._fit.graph.partitions, np.int64)

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions higher than those of any earlier epoch."""
        if not 0 <= epoch < EPOCH_LIMIT:
            raise ValueError(f"epoch {epoch} is past the limit of {EPOCH_LIMIT - 1}")
        self._epochs[partition] = epoch

    def changed(self, items: Ints) -> None:
        """Note items whose votes changed. One that has nothing left needs a tombstone if it was ever shown."""
        self.reach(self._fit.graph.items.size)
        present = self._fit.places.items.slot[items] > 0
        self.due[items] = _RELABELLED * (present | self.shown[items])
        self.status[items[~present]] = 0

    def repeat(self, items: Ints) -> None:
        """Publish items again, whatever they now are."""
        self.reach(self._fit.graph.items.size)
        self.due[items], self.shown[items] = _RELABELLED, True

    def review(self) -> None:
        """Decide the status of the items that were updated, and whether they have moved enough to publish."""
        for bank, items in self._fit.items_by_bank(self._scheduler.updated_items.drain()):
            status = self.status[items] = self._rules.decide(bank, items, self.status[items])
            slots = bank.places.items.slot[items]
            distance = bank.model.distance(get(bank.items.published, slots), get(bank.items.belief, slots))
            moved = distance > self._fit.settings.publish_threshold
            moved |= (status != self.shown_status[items]) | (bank.places.items.top[items] != self.shown_top[items])
            self.due[items] = np.where(self.due[items] == _RELABELLED, _RELABELLED, _DRIFTED * moved)

    def waiting(self) -> int:
        """Count the items that are due."""
        self.review()
        return int(np.count_nonzero(self.due[: self.size]))

    def take(self, limit: int | None, *, drifted: bool) -> Ints:
        """Choose the items to publish now, give them new revisions and record what they say."""
        self.review()
        graph, due = self._fit.graph, self.due[: self.size]
        items: Ints = np.flatnonzero(due >= (_DRIFTED if drifted else _RELABELLED))
        if limit is not None and len(items) > limit:
            priority = due[items] + fair(np.ones(len(items)), graph.items.context[items]) / 2
            items = np.sort(items[np.argpartition(-priority, limit)[:limit]])
        epochs = self._epochs[graph.partition[graph.items.context[items]]]
        self.revision[items] = np.maximum(self.revision[items], epochs << EPOCH_SHIFT) + 1
        self.due[items], self.shown[items] = 0, self._fit.places.items.slot[items] > 0
        self.shown_top[items], self.shown_status[items] = self._fit.places.items.top[items], self.status[items]
        for bank, some in self._fit.items_by_bank(items):
            slots = bank.places.items.slot[some]
            put(bank.items.published, slots, get(bank.items.belief, slots))
        return items
