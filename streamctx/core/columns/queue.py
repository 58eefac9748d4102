"""Sets of rows that wait for work, and choosing among them under a budget."""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import Array, Floats, Ints, Rows, largest
from streamctx.core.columns.table import Table, column


class Flags(Table):
    """A set of the rows of the table that it is attached to."""

    def __init__(self) -> None:
        self.marked = column(bool)

    def __bool__(self) -> bool:
        return bool(self.marked[: self.size].any())

    def __len__(self) -> int:
        return int(np.count_nonzero(self.marked[: self.size]))

    def mark(self, rows: Rows) -> None:
        self.marked[rows] = True

    def clear(self, rows: Rows) -> None:
        self.marked[rows] = False

    def peek(self) -> Ints:
        """Return the marked rows, in order."""
        return self.marked[: self.size].nonzero()[0]

    def drain(self) -> Ints:
        """Return the marked rows, in order, and clear them."""
        rows = self.peek()
        self.clear(rows)
        return rows


def within_budget(
    rows: Ints, budget: int | None, cost: Callable[[Ints], Ints], priority: Callable[[Ints], Array]
) -> Ints:
    """Return the rows of highest priority until their cost reaches the budget, and at least one, sorted."""
    if budget is None or len(rows) < 2:
        return rows
    costs = cost(rows)
    if costs.sum() <= budget:
        return rows
    keys = -priority(rows)
    most = min(int(2 * budget / max(costs.mean(), 1)) + 1, len(rows))
    best = np.argpartition(keys, most - 1)[:most]
    best = best[np.argsort(keys[best])]
    affordable = int(costs[best].cumsum().searchsorted(budget)) + 1
    return np.sort(rows[best[:affordable]])


def fair(urgency: Floats, context: Ints, cost: Ints | None = None) -> Floats:
    """Return priorities that rank rows by urgency within a context, and favour contexts with little work waiting.

    A flooded context then cannot starve a quiet one.
    """
    backlog = np.bincount(context, cost)
    scale = np.maximum(largest(urgency, context, len(backlog)) * backlog, np.finfo(np.float32).tiny)
    priority: Floats = urgency / scale[context]
    return priority
