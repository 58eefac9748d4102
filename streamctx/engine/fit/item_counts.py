"""How many labels and sources each item has, and so which items have a posterior."""

from functools import cached_property

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, add
from streamctx.core.columns.table import Table, column
from streamctx.inference.protocols import ItemLabels
from streamctx.store.items import Items
from streamctx.store.parts import Parts


class _OfComposites(Table):
    """Sums over the composites of which an item is a part."""

    def __init__(self) -> None:
        self.labels = column(np.int32)
        self.sources = column(np.int32)
        self.answered = column(np.int32)  # composites that have a label or gold


class ItemCounts(Table):
    """A composite has no posterior. Its labels count toward each of its parts."""

    OF_COMPOSITES = "composites"

    def __init__(self, items: Items) -> None:
        self.own_labels = column(np.int32)  # that count, and are not predictions
        self.own_sources = column(np.int32)  # annotators, however many samples each gave; a group counts as one
        self.has_gold = column(bool)
        self.has_prediction = column(bool)
        self._items = items

    @cached_property
    def of_composites(self) -> _OfComposites:
        """The sums of parts. They take no memory until there is a composite."""
        return self._items.attach(_OfComposites(), self.OF_COMPOSITES)

    def replace(self, new: ItemLabels) -> None:
        """Count some items afresh."""
        items, votes, parts = new.items, new.votes, self._items.parts
        if parts is not None:
            self._add_to_parts(parts, items, -1)
        self.own_labels[items] = votes
        self.own_sources[items] = votes if new.weight is None else new.labels.sum(new.weight).round()
        for flags, values in ((self.has_gold, new.has_gold), (self.has_prediction, votes < new.labels.count)):
            if values.any() or flags.take(items).any():  # a column that is never written takes no memory
                flags[items] = values
        if parts is not None:
            self._add_to_parts(parts, items, 1)

    def _add_to_parts(self, parts: Parts, items: Ints, sign: int) -> None:
        composites, sums = items[parts.is_composite(items)], self.of_composites
        for part in parts.of(composites):
            add(sums.labels, part, sign * self.own_labels.take(composites))
            add(sums.sources, part, sign * self.own_sources.take(composites))
            add(sums.answered, part, sign * self._is_answered(composites))

    def _is_answered(self, items: Ints) -> Bools:
        return (self.own_labels.take(items) > 0) | self.has_gold.take(items)

    def labels(self, items: Ints) -> Ints:
        """Count each item's labels, including those of the composites that it is part of."""
        own = self.own_labels.take(items)
        return own if self._items.parts is None else own + self.of_composites.labels.take(items)

    def sources(self, items: Ints) -> Ints:
        """Count each item's sources, including those of the composites that it is part of."""
        own = self.own_sources.take(items)
        return own if self._items.parts is None else own + self.of_composites.sources.take(items)

    def is_part(self, items: Ints) -> Bools | None:
        """Tell which items are part of a composite that has a label or gold; `None` if there is no composite."""
        return None if self._items.parts is None else self.of_composites.answered.take(items) > 0

    def is_present(self, items: Ints) -> Bools:
        """Tell which items have a posterior: those with a label that counts, a prediction or gold."""
        present: Bools = self._is_answered(items) | self.has_prediction.take(items)
        if (parts := self._items.parts) is not None:
            present &= ~parts.is_composite(items)
            present |= self.of_composites.answered.take(items) > 0
        return present
