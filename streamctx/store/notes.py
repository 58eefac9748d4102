"""What the journal says of items, besides labels: notes, such as texts and frozen posteriors, and leases."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.columns.table import column, renumber_keys
from streamctx.core.events import Column, Events, Kind
from streamctx.core.values import Value
from streamctx.store.bundle import Part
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
        graph.items.on_keep(self.keep_items)

    def keep_items(self, renumbered: Ints) -> None:
        self._values.release(self.value[: self.size][renumbered[: self.size] < 0])
        super().keep_items(renumbered)

    def record(self, events: Events) -> Ints:
        """Keep each item's highest event, and return the items whose notes changed."""
        if not len(events):
            return NO_ROWS
        return self.record_for(_items_of(self._graph, events), events.time, events.order, events.label)

    def record_for(self, items: Ints, time: Ints, order: Ints, notes: Column[Value]) -> Ints:
        """Keep each item's highest note, and return the items whose notes changed."""
        self.ensure_size(self._graph.items.size)
        winners = self.keep_highest(items, time, order)
        items = items.take(winners)
        replaced = self.value.take(items)
        self.value[items] = self._values.hold(notes, winners)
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

    def part(self, items: Ints) -> Part:
        """Return the notes of some items, as a part of a bundle."""
        has_note = self.has(items)
        rows = items[has_note]
        note = self._values.at(self.value.take(rows))
        return Part(has_note.astype(np.intp), {"time": self.time[rows], "order": self.order[rows], "note": note})

    def events(self, items: Ints) -> Events:
        """Return the events that hold the notes of some items."""
        items = items[self.has(items)]
        context, item = self._graph.item_columns(items)
        notes = self._values.at(self.value.take(items))
        return Events.of(self._kind, self.time[items], order=self.order[items], context=context, item=item, label=notes)


class Held(NamedTuple):
    """Some leases."""

    item: Ints
    holder: list[str]
    end: Ints  # in microseconds since 1970


_LEASE_BYTES = 350


class Leases:
    """When each lease of an item to an annotator ends. Annotators go by name, since they may have no label yet."""

    def __init__(self, graph: Graph) -> None:
        self._ends: dict[int, dict[tuple[int, str], int]] = {}  # by context, and then by item and holder
        self._count = 0
        self._graph = graph
        graph.items.on_keep(self._follow_items)
        graph.contexts.on_keep(self._follow_contexts)

    def record(self, events: Events) -> None:
        """Record leases. Of two for one item and annotator, the one that ends later holds."""
        if len(events):
            self.add(Held(_items_of(self._graph, events), events.annotator.tolist(), events.time))

    def add(self, leases: Held) -> None:
        """Record leases of items that are given by number."""
        contexts = self._graph.items.context.take(leases.item).tolist()
        keys = zip(leases.item.tolist(), leases.holder, strict=True)
        for context, key, end in zip(contexts, keys, leases.end.tolist(), strict=True):
            ends = self._ends.setdefault(context, {})
            self._count += key not in ends
            ends[key] = max(end, ends.get(key, end))

    def in_contexts(self, contexts: Ints | None = None) -> Held:
        """Return the leases in some contexts, or in all."""
        wanted = self._ends.keys() if contexts is None else self._ends.keys() & contexts.tolist()
        found = [self._ends[context] for context in sorted(wanted)]
        items = np.array([item for ends in found for item, _ in ends], np.intp)
        ends = np.array([end for ends in found for end in ends.values()], np.int64)
        return Held(items, [holder for ends in found for _, holder in ends], ends)

    def of_items(self, items: Ints) -> Held:
        """Return the leases of some items."""
        leases = self.in_contexts(distinct(self._graph.items.context.take(items)))
        return _take(leases, is_among(leases.item, items))

    def forget(self, leases: Held, chosen: Bools) -> Held:
        """Remove the chosen ones of some leases, and return the others."""
        items, holders, _ = _take(leases, chosen)
        contexts = self._graph.items.context.take(items).tolist()
        for context, item, holder in zip(contexts, items.tolist(), holders, strict=True):
            del self._ends[context][item, holder]
            if not self._ends[context]:
                del self._ends[context]
        self._count -= len(items)
        return _take(leases, ~chosen)

    def expire(self, now: int, contexts: Ints | None = None) -> Held:
        """Forget the leases that have ended, in some contexts or in all. Return the others there."""
        leases = self.in_contexts(contexts)
        return self.forget(leases, leases.end <= now)

    def _follow_contexts(self, renumbered: Ints) -> None:
        renumber_keys(self._ends, renumbered)

    def _follow_items(self, renumbered: Ints) -> None:
        leases = self.in_contexts()
        leases = leases._replace(item=renumbered.take(leases.item))
        self._ends, self._count = {}, 0
        self.add(_take(leases, leases.item >= 0))

    def events(self, items: Ints) -> Events:
        """Return the leases of some items, as events."""
        leases = self.of_items(items)
        context, item = self._graph.item_columns(leases.item)
        return Events.of(Kind.LEASE, leases.end, context=context, item=item, annotator=Column.of(leases.holder))

    @property
    def nbytes(self) -> int:
        return _LEASE_BYTES * self._count


def _take(leases: Held, chosen: Bools) -> Held:
    return Held(leases.item[chosen], list(compress(leases.holder, chosen)), leases.end[chosen])
