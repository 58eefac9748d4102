"""Work out the memory that the state needs before it is allocated, and which contexts do not fit."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, add, get
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.inference.protocols import Footprint
from streamctx.store.graph import Graph
from streamctx.store.values import words_in

PROCESS_BYTES = 128 * 2**20
"""What a daemon needs with no labels."""

HEADROOM = 3
"""A state needs this many times its size: tables are copied as they grow, and for a snapshot."""

ADMITTED_SHARE = 0.9
"""Labels are admitted up to this share of the limit. The rest is for retractions, and for errors of forecasts."""


class _Contexts(Table):
    def __init__(self) -> None:
        self.footprint = column(float, len(Footprint._fields))
        self.pairs = column(np.int64)  # that have a readable label
        self.words = column(np.int64)
        self.model_bytes = column(float)  # whether or not the model is loaded
        self.has_no_room = column(bool)


class Memory:
    """Sets the largest contexts aside while the limit cannot hold them all. Their labels stay, without a model."""

    def __init__(self, graph: Graph, limit: int) -> None:
        self.limit = limit
        self.needed = float(PROCESS_BYTES)
        self.room_elsewhere: dict[int, int] = {}  # by partition held elsewhere, its owner's `room`
        self.contexts = graph.contexts.attach(_Contexts())
        self.has_labels = graph.pairs.attach(Flags())
        self._graph = graph
        self._table_bytes = 0
        self._changed = graph.contexts.attach(Flags())

    @property
    def room(self) -> int:
        """The bytes that are left for further labels."""
        return max(int(ADMITTED_SHARE * self.limit - self.needed), 0)

    @property
    def least_room(self) -> int:
        """The room of the fullest instance, as far as is known here. Any thread may ask."""
        return min([self.room, *list(self.room_elsewhere.values())])

    def count_pairs(self, pairs: Ints, readable: Ints) -> None:
        """Note pairs, which may repeat, whose labels have changed. `readable` counts labels: (outcomes, all pairs)."""
        pairs = distinct(pairs)
        contexts, now = self._graph.pairs.context.take(pairs), get(readable, pairs).any(axis=0)
        add(self.contexts.pairs, contexts, now.astype(np.int64) - self.has_labels.marked.take(pairs))
        self.has_labels.marked[pairs] = now
        self._changed.mark(contexts)

    def count_words(self, contexts: Ints, labels: Column[Value], sign: int) -> None:
        """Count the words of labels that have come or, with a sign of -1, gone."""
        add(self.contexts.words, contexts, sign * labels.numbers(words_in))

    def sizes(self, contexts: Ints, labels: Ints) -> Floats:
        """Count what a `Footprint` is multiplied by, for contexts in which this many labels stand."""
        items = np.minimum(self._graph.items.of_context.count.take(contexts), labels)
        words = self.contexts.words.take(contexts)
        return np.array([labels > 0, items, self.contexts.pairs.take(contexts), labels, words], float)

    def review(self, standing: Ints, table_bytes: int) -> None:
        """Decide which contexts have room, given every context's number of standing labels."""
        contexts, changed = self.contexts, self._changed.drain()
        sizes = self.sizes(changed, standing.take(changed))
        contexts.model_bytes[changed] = (get(contexts.footprint, changed) * sizes).sum(axis=0)
        model_bytes, has_no_room = contexts.model_bytes[: contexts.size], contexts.has_no_room[: contexts.size]
        self._table_bytes = table_bytes
        needed = self._needed_with(bank_bytes=0)
        if needed > self.limit:
            loaded = HEADROOM * model_bytes * ~has_no_room
            largest = np.argsort(-loaded, kind="stable")[: np.count_nonzero(loaded)]
            has_no_room[largest[: loaded[largest].cumsum().searchsorted(needed - self.limit) + 1]] = True
        elif has_no_room.any():
            waiting = np.flatnonzero(has_no_room)
            room = max(ADMITTED_SHARE * self.limit - needed, 0.0)
            has_no_room[waiting[smallest_that_fit(HEADROOM * model_bytes[waiting], room)]] = False

    def settle(self, bank_bytes: int) -> None:
        """Work out `needed`, once the banks have followed a review.

        Banks also hold trust that belongs to no context here: that of other instances, and of retracted labels.
        """
        self.needed = self._needed_with(bank_bytes)

    def _needed_with(self, bank_bytes: int) -> float:
        loaded_bytes = float(self.contexts.model_bytes.sum(where=~self.contexts.has_no_room))
        return PROCESS_BYTES + HEADROOM * (self._table_bytes + max(loaded_bytes, bank_bytes))


def smallest_that_fit(sizes: Floats, room: float) -> Ints:
    """Return the places of as many sizes as fit together."""
    order = np.argsort(sizes, kind="stable")
    return order[sizes[order].cumsum() <= room]
