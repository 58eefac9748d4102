"""The order in which each context's items got their first labels, and how far its audits reach in that order."""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, add
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column


class Stamps(NamedTuple):
    """Some items, each with its context and the version of an event about it."""

    items: Ints
    contexts: Ints
    time: Ints
    order: Ints


class _Items(Table):
    def __init__(self) -> None:
        self.number = column(np.uint32)  # from 1 in each context; 0 until it has a label or a prediction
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

    def add(self, labelled: Stamps, sampled: Stamps) -> None:
        """Number items that have just got their first labels, and note those that have just got sampled gold."""
        events = Stamps(*map(np.concatenate, zip(labelled, sampled, strict=True)))
        order = np.lexsort((events.order, events.time, events.contexts))
        items, contexts, is_label = events.items[order], events.contexts[order], order < len(labelled.items)
        runs, _ = Segments.of_runs(contexts)
        so_far = is_label.cumsum()
        number = self.contexts.arrived.take(contexts) + so_far - runs.spread((so_far - is_label)[runs.start])
        self.items.number[items[is_label]] = number[is_label]
        add(self.contexts.arrived, contexts, is_label.astype(np.int64))
        np.maximum.at(self.contexts.before_audit, contexts[~is_label], number[~is_label])
        self.items.is_sampled[sampled.items] = True
        in_sample = self.items.is_sampled.take(items)
        np.maximum.at(self.contexts.last_sampled, contexts[in_sample], self.items.number[items[in_sample]])

    def are_in_sample(self, items: Ints) -> Bools:
        """Tell which items have sampled gold, and labels or predictions to set against it."""
        in_sample: Bools = self.items.is_sampled.take(items) & (self.items.number.take(items) > 0)
        return in_sample

    def reach(self, context: int) -> int:
        """Return the last number that a context's audits can have reached.

        Gold that came before its own item's labels, as from a file, says nothing of when it was drawn.
        """
        table = self.contexts
        came_after_labels = table.before_audit[context] >= table.last_sampled[context]
        return int(table.before_audit[context] if came_after_labels else table.arrived[context])
