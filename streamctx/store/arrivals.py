"""The order in which each context's items got their first labels, and how far its audits reach in that order."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, add
from streamctx.core.columns.grouping import first_places, numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column


class _Items(Table):
    def __init__(self) -> None:
        self.number = column(np.uint32)  # from 1 in each context; 0 until it has had a label, a skip or a prediction
        self.is_sampled = column(bool)  # whether its gold is part of an audit


class _Contexts(Table):
    def __init__(self) -> None:
        self.arrived = column(np.int64)  # the last number given
        self.before_audit = column(np.int64)  # the last number given before its latest sampled gold came
        self.last_sampled = column(np.int64)  # the highest number of an item that has had sampled gold


class Arrivals:
    """Numbers items as they arrive, since an audit stands only for the items from which it could be drawn."""

    NUMBER = "arrival.number"  # the stored name of that column

    def __init__(self, items: Table, contexts: Table) -> None:
        self.items = items.attach(_Items(), "arrival")
        self.contexts = contexts.attach(_Contexts(), "arrival")

    def add(self, items: Ints, contexts: Ints, is_label: Bools) -> None:
        """Take the items of some events in order. Each is a label, or else makes its item's gold sampled."""
        labels = np.flatnonzero(is_label & (self.items.number.take(items) == 0))
        different, place = numbered(items[labels])
        at = np.sort(np.append(labels[first_places(place, len(different))], np.flatnonzero(~is_label)))
        at = at[contexts[at].argsort(kind="stable")]
        items, contexts, is_label = items[at], contexts[at], is_label[at]
        (runs, _), so_far = Segments.of_runs(contexts), is_label.cumsum()
        number = self.contexts.arrived.take(contexts) + so_far - runs.spread((so_far - is_label)[runs.start])
        self.items.number[items[is_label]] = number[is_label]
        add(self.contexts.arrived, contexts, is_label.astype(np.int64))
        np.maximum.at(self.contexts.before_audit, contexts[~is_label], number[~is_label])

    def set_sampled(self, items: Ints, contexts: Ints, is_sampled: Bools) -> None:
        """Note which of some items have sampled gold that counts."""
        self.items.is_sampled[items[self.items.is_sampled.take(items) != is_sampled]] ^= True
        np.maximum.at(self.contexts.last_sampled, contexts[is_sampled], self.items.number[items[is_sampled]])

    def are_in_sample(self, items: Ints) -> Bools:
        """Tell which items have sampled gold, and a place in the order of arrival."""
        in_sample: Bools = self.items.is_sampled.take(items) & (self.items.number.take(items) > 0)
        return in_sample

    def reach(self, context: int) -> int:
        """Return the last number that a context's audits can have reached.

        Gold that came before its own item's labels, as from a file, says nothing of when it was drawn.
        """
        table = self.contexts
        came_after_labels = table.before_audit[context] >= table.last_sampled[context]
        return int(table.before_audit[context] if came_after_labels else table.arrived[context])
