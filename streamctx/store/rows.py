"""The columns of the label table. `table.py` decides which event each row holds."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import column
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.store.graph import Graph
from streamctx.store.values import NOTHING, Values
from streamctx.store.versions import Versions


class LabelRows(NamedTuple):
    """Some rows of the label table, and a value for each."""

    rows: Ints
    values: Column[Value]


class LabelColumns(Versions):
    """One row for each (item, annotator, sample) ever named, with the version and the value of its highest event."""

    unstored = ("item", "pair", "sample", "id", "value")

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.item = column(np.int32)
        self.pair = column(np.int32)
        self.sample = column(np.int32)  # a number in `graph.samples`
        self.id = column(np.int32)  # a row of `ids`
        self.value = column(np.int32)  # a number in `values`
        self.variant = column(np.uint8)
        self.stands = column(bool)  # never where the value is NOTHING
        self.is_superseded = column(bool)  # by a version or retraction of its id, which may have left memory since
        self.of_item = graph.items.attach(Lists())
        self.values = Values()
        self.graph = graph
        graph.items.on_keep(self._follow_items)
        graph.pairs.on_keep(partial(self.renumber, "pair"))
        self.on_keep(self.of_item.renumber_members)

    def _follow_items(self, renumbered: Ints) -> None:
        """Remove the rows of items that have gone, with the values and the names of samples that only those had."""
        self.renumber("item", renumbered)
        is_kept = self.item[: self.size] >= 0
        self.values.release(self.value[: self.size][~is_kept])
        self.keep(np.flatnonzero(is_kept))
        if self.graph.has_samples:
            samples, place = numbered(np.append(0, self.sample[: self.size]))
            self.sample[: self.size] = place[1:]
            self.graph.samples.keep(samples)

    def append_rows(self, item: Ints, pair: Ints, sample: Ints) -> Ints:
        """Add rows that hold no event yet, and return them."""
        first = self.size
        rows = self.append(len(item))
        self.item[first : self.size] = item
        self.pair[first : self.size] = pair
        if sample.any():  # a column that is never written takes no memory
            self.sample[first : self.size] = sample
        self.of_item.extend(item, rows)
        return rows

    def rows_involving(self, items: Ints) -> Ints:
        """Return the rows of some items, and of the composites of which they are parts."""
        if (parts := self.graph.items.parts) is not None:
            items = np.concatenate([items, parts.composites.members(items)])
        return self.of_item.members(items)

    def of_pairs(self, pairs: Ints) -> Ints:
        """Return the rows of some pairs, by a scan of the table: an index would add 5 bytes to every label."""
        if not len(pairs):
            return NO_ROWS
        return np.flatnonzero(self.graph.pairs.among(pairs)[self.pair[: self.size]])

    def with_values(self, rows: Ints) -> LabelRows:
        """Return rows with their values."""
        return LabelRows(rows, self.values.at(self.value.take(rows)))

    def _standing_values(self, rows: Ints) -> Ints:
        return np.where(self.stands.take(rows), self.value.take(rows), NOTHING)

    def _difference(self, rows: Ints, before: Ints) -> tuple[LabelRows, LabelRows]:
        """Return the values that stood in some rows and no longer do, and those that newly stand there."""
        after = self._standing_values(rows)
        is_removed = (before != after) & (before != NOTHING)
        is_added = (before != after) & (after != NOTHING)
        removed = LabelRows(rows[is_removed], self.values.at(before[is_removed]))
        added = LabelRows(rows[is_added], self.values.at(after[is_added]))
        return removed, added
