"""Keep a step of the fit from allocating more than the hot set has room for."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.grouping import first_places, numbered
from streamctx.core.columns.table import Table, column
from streamctx.inference.protocols import Footprint
from streamctx.store.bundle import Bundle
from streamctx.store.item_parts import LABELS
from streamctx.store.table import Labels
from streamctx.store.values import words_in

PROCESS_BYTES = 256 * 2**20
"""What a busy daemon needs beside its state: its code, the batches under way, and a compaction."""
HEADROOM = 4
"""A state needs this many times its size: tables are copied as they grow or shrink, and for a snapshot."""

_LEAST_HOT_SET = 2**23  # bytes
_LEAST_STEP = 2**22


def hot_bytes(memory_limit: int) -> int:
    """Return the size of the state that a daemon can keep in memory under a limit."""
    return max((memory_limit - PROCESS_BYTES) // HEADROOM, _LEAST_HOT_SET)


class Footprints(Table):
    """The memory that each context's model takes, and from that what some of its items would."""

    def __init__(self, labels: Labels, hot_bytes: int) -> None:
        self.of_context = column(float, len(Footprint._fields))
        self.largest_step = max(hot_bytes // 2, _LEAST_STEP)
        """The most that one step may add, for a while, to a hot set that is full. Contexts may take as much again."""
        self._labels = labels
        labels.graph.contexts.attach(self)

    def too_many(self, new: Ints) -> Ints:
        """Return those of some contexts with new models for which there is no room, the largest going first."""
        own = self.of_context[Footprint._fields.index("context")]
        new = new[np.argsort(-own[new], kind="stable")]
        excess = own.sum() - self.largest_step
        return new[: own[new].cumsum().searchsorted(excess) + 1 if excess > 0 else 0]

    def of_cold_items(self, bundle: Bundle) -> Floats:
        """Return the most that waking each item of a bundle could add to the models, with its annotators' pairs."""
        contexts = bundle.context.numbers(self._labels.graph.contexts.number_of)
        _, of_item, of_pair, of_label, _ = get(self.of_context, contexts)
        size: Floats = of_item + (of_pair + of_label) * bundle[LABELS].segments.count
        return size

    def of_items(self, items: Ints) -> tuple[Floats, Floats]:
        """Return the most that each item could need by itself, and what it adds to those before it."""
        labels = self._labels
        rows, owner = labels.of_item.grouped(items)
        rows, owner = rows[labels.stands.take(rows)], owner[labels.stands.take(rows)]
        _, of_item, of_pair, of_label, of_word = get(self.of_context, labels.graph.items.context.take(items))
        own = of_item + of_label * np.bincount(owner, minlength=len(items))
        if len(worded := np.flatnonzero(of_word.take(owner))):
            words = labels.with_values(rows[worded]).values.numbers(words_in)
            own += of_word * np.bincount(owner[worded], words, len(items))
        pairs, place = numbered(labels.pair.take(rows))
        first_pairs = np.bincount(owner[first_places(place, len(pairs))], minlength=len(items))
        annotators = np.minimum(np.bincount(owner, minlength=len(items)), len(pairs))
        return own + of_pair * annotators, own + of_pair * first_pairs
