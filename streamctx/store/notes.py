"""What the journal says of items, besides labels: descriptions, frozen posteriors and leases."""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.table import column
from streamctx.core.events import Column, Events, Kind
from streamctx.store.graph import Graph
from streamctx.store.values import NOTHING, Values
from streamctx.store.versions import Versions


def _items_of(graph: Graph, events: Events) -> Ints:
    return graph.items.numbers(graph.contexts.numbers(events.context), events.item)


class Notes(Versions):
    """Each item's highest event of one kind. The table ends where the items did at the last one."""

    def __init__(self, graph: Graph, values: Values, kind: Kind) -> None:
        super().__init__()
        self.value = column(np.int32)  # a number in `values`
        self._graph, self._values, self._kind = graph, values, kind

    def record(self, events: Events) -> Ints:
        """Keep each item's highest event, and return the items whose notes changed."""
        if not len(events):
            return NO_ROWS
        items = _items_of(self._graph, events)
        self.ensure_size(self._graph.items.size)
        winners = self.keep_highest(items, events.time, events.order)
        items = items.take(winners)
        replaced = self.value.take(items)
        self.value[items] = self._values.hold(events.label, winners)
        self._values.release(replaced)
        return items

    def has(self, items: Ints) -> Bools:
        """Tell which items have a note."""
        has: Bools = items < self.size
        has[has] = self.value[items[has]] != NOTHING
        return has

    def at(self, items: Ints) -> list[Any]:
        """Return the notes of items that have one."""
        return self._values.at(self.value.take(items)).tolist()

    def events(self, items: Ints) -> Events:
        """Return the events that hold the notes of some items."""
        items = items[self.has(items)]
        context, item = self._graph.item_columns(items)
        notes = self._values.at(self.value.take(items))
        return Events.of(self._kind, self.time[items], order=self.order[items], context=context, item=item, label=notes)


class Leases:
    """When each lease of an item to an annotator ends. Annotators go by name, since they may have no label yet."""

    def __init__(self, graph: Graph) -> None:
        self.ends: dict[tuple[int, str], int] = {}  # in microseconds since 1970
        self._graph = graph

    def record(self, events: Events) -> None:
        """Record leases. Of two for one item and annotator, the one that ends later holds."""
        if len(events):
            keys = zip(_items_of(self._graph, events).tolist(), events.annotator.tolist(), strict=True)
            for key, end in zip(keys, events.time.tolist(), strict=True):
                self.ends[key] = max(end, self.ends.get(key, end))

    def expire(self, now: int) -> None:
        """Forget the leases that have ended."""
        self.ends = {key: end for key, end in self.ends.items() if end > now}

    def events(self, contexts: Ints) -> Events:
        """Return the leases in some contexts."""
        is_wanted, context_of = self._graph.contexts.among(contexts), self._graph.items.context
        ends = {key: end for key, end in self.ends.items() if is_wanted[context_of[key[0]]]}
        context, item = self._graph.item_columns(np.array([item for item, _ in ends], np.intp))
        annotator = Column.of([annotator for _, annotator in ends])
        return Events.of(Kind.LEASE, list(ends.values()), context=context, item=item, annotator=annotator)
