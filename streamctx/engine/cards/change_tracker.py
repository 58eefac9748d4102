"""Track which cards changed enough to republish."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import column

_NOTICEABLE = 0.02  # the move in any measure for which a card is published again


class CardChangeTracker(Flags):
    """Marks the cards that may have changed, and keeps a summary of each as it was last published."""

    def __init__(self, measures: int) -> None:
        super().__init__()
        self.exact = column(np.int32)  # a digest of the counts and flags; 0 if never published
        self.measures = column(np.float32, measures)
        self._turn = -1

    def next(self, limit: int, cost: Floats | None = None) -> Ints:
        """Return marked nodes in round-robin order, so that busy cards cannot keep the others waiting.

        Given every node's `cost`, stop once they have used up the limit.
        """
        waiting = self.peek()
        nodes = np.roll(waiting, -int(waiting.searchsorted(self._turn, "right")))[:limit]
        if cost is not None:
            nodes = nodes[: cost.take(nodes).cumsum().searchsorted(limit) + 1]
        self._turn = int(nodes[-1]) if len(nodes) else self._turn
        return nodes

    def moved(self, nodes: Ints, exact: Ints, measures: Floats) -> Ints:
        """Return the nodes whose cards differ noticeably from the last ones, and record them as published."""
        digest = (exact % (2**31 - 1) + 1).astype(np.int32)
        moved = (digest != self.exact[nodes]) | (np.abs(measures - self.measures[:, nodes]).max(axis=0) > _NOTICEABLE)
        self.exact[nodes[moved]] = digest[moved]
        self.measures[:, nodes[moved]] = measures[:, moved]
        self.clear(nodes)
        return np.compress(moved, nodes)
