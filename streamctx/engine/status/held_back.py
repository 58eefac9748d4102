"""Items of `final` contexts that are sure enough to settle, but rest on annotators who have shown no skill."""

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.queue import Flags
from streamctx.engine.fit.fit import Fit


class HeldBack:
    """They do not settle, and are looked at again whenever labels have changed, since any may show that skill."""

    def __init__(self, fit: Fit) -> None:
        self.items = fit.graph.items.attach(Flags())
        self._fit = fit
        self._changes_at_review = 0

    @property
    def _changes(self) -> int:
        return int(self._fit.contexts.changes.sum())

    @property
    def is_due(self) -> bool:
        """Whether any item is held back, and labels have changed since the last review."""
        return bool(self.items) and self._changes != self._changes_at_review

    def review(self, about_to_settle: Ints) -> None:
        """Decide which of some further items, and of those that are held back, must wait."""
        fit = self._fit
        former = self.items.drain() if self.is_due else self.items.peek()[:0]
        items = np.union1d(former, about_to_settle)
        items = items[fit.items.is_present(items) & ~fit.items.has_gold.take(items)]
        for bank in fit.banks.values() if len(items) else ():
            self.items.mark(items[bank.lack_skill(items)])
        self._changes_at_review = self._changes
        fit.updated.items.mark(np.union1d(former, items[self.items.marked.take(items)]))
