"""Count each context's cold items and pairs, for cards and metrics."""

import numpy as np

from streamctx.core.columns.arrays import Ints, add
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.readings import Outcome
from streamctx.store.cold import Mark

_BITS = np.arange(len(Mark))[:, None]


class ColdCounts(Table):
    """A row for each context."""

    def __init__(self) -> None:
        self.items = column(np.int64)
        self.marked = column(np.int32, len(Mark))  # its cold items, and the overall cards that its cold pairs have
        self.overall_cards = column(np.int32)
        self.annotators = column(np.int32)  # cold pairs that have a readable label
        self.standing = column(np.int64, len(Outcome))  # of cold pairs

    def count_items(self, contexts: Ints, marks: Ints, sign: int) -> None:
        """Count items as cold or, with a sign of -1, as woken."""
        add(self.items, contexts, np.full(len(contexts), sign))
        self._count_marks(contexts, marks, sign)

    def count_overall_cards(self, contexts: Ints, marks: Ints, sign: int) -> None:
        """Count annotators as cold or woken, each in the context of the pair that has their overall card."""
        add(self.overall_cards, contexts, np.full(len(contexts), sign))
        self._count_marks(contexts, marks, sign)

    def _count_marks(self, contexts: Ints, marks: Ints, sign: int) -> None:
        add(self.marked, contexts, sign * (marks.astype(np.int32) >> _BITS & 1))

    def count_pairs(self, contexts: Ints, standing: Ints, sign: int) -> None:
        """Count pairs as cold or woken, given their numbers of labels by outcome."""
        add(self.standing, contexts, sign * standing)
        add(self.annotators, contexts, sign * (standing[Outcome.READABLE] > 0))

    def with_mark(self, mark: Mark) -> Ints:
        """Return every context's number of cold nodes that have a mark."""
        counts: Ints = self.marked[mark.bit_length() - 1, : self.size]
        return counts
