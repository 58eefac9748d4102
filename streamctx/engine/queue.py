"""Nodes that wait for work, served largest residual first and fairly between contexts."""

from collections.abc import Callable

import numpy as np

from streamctx.arrays import Array, Floats, Ints, distinct
from streamctx.state.tables import Table, column


class Flags(Table):
    """A set of nodes."""

    def __init__(self) -> None:
        self.waiting = column(bool)

    def __bool__(self) -> bool:
        """Tell whether any node waits."""
        return bool(self.waiting[: self.size].any())

    def __len__(self) -> int:
        """Count the waiting nodes."""
        return int(np.count_nonzero(self.waiting[: self.size]))

    def mark(self, nodes: Ints) -> None:
        """Add nodes."""
        self.waiting[nodes.astype(np.intp, copy=False)] = True  # twice as fast as indexing by 32-bit numbers

    def peek(self) -> Ints:
        """Return the waiting nodes, in order."""
        return np.flatnonzero(self.waiting[: self.size])

    def union(self, parts: list[Ints]) -> Ints:
        """Return the different nodes of this kind among some arrays of them, in order."""
        if sum(map(len, parts)) < self.size // 16:
            return distinct(np.concatenate(parts))
        present = np.zeros(self.size, bool)
        for nodes in parts:
            present[nodes.astype(np.intp, copy=False)] = True
        return np.flatnonzero(present)

    def drain(self) -> Ints:
        """Remove and return all nodes, in order."""
        nodes = self.peek()
        self.waiting[nodes] = False
        return nodes


class Queue(Flags):
    """Nodes that each have a residual: how much serving them would change."""

    def __init__(self) -> None:
        super().__init__()
        self.residual = column(np.float32)

    def push(self, nodes: Ints, drift: Floats) -> None:
        """Make nodes wait, with these residuals."""
        self.residual[nodes] = drift
        self.mark(nodes)

    def measure(self, nodes: Ints, drift: Floats, threshold: Floats) -> None:
        """Make those nodes wait whose drift is past the threshold, and no others of them."""
        self.waiting[nodes], self.residual[nodes] = drift > threshold, drift

    def clear(self, nodes: Ints) -> None:
        """Record that nodes were served."""
        self.waiting[nodes] = False
        self.residual[nodes] = 0

    def choose_by_yield(self, budget: int | None, cost: Ints) -> Ints:
        """Choose by residual for each unit of cost, so that a large node cannot hold up the small ones."""
        return self.choose(budget, cost.take, lambda nodes: self.residual[nodes] / (cost[nodes] + 1))

    def choose(self, budget: int | None, cost: Callable[[Ints], Ints], priority: Callable[[Ints], Array]) -> Ints:
        """Return the waiting nodes of highest priority until their cost reaches the budget."""
        nodes = self.peek()
        if budget is None or len(nodes) < 2:
            return nodes
        costs = cost(nodes)
        if costs.sum() <= budget:
            return nodes
        keys = -priority(nodes)
        most = min(int(2 * budget / costs.mean()) + 1, len(nodes))
        best = np.argpartition(keys, most - 1)[:most]
        best = best[np.argsort(keys[best])]
        return np.sort(nodes[best[: int(np.cumsum(costs[best]).searchsorted(budget)) + 1]])


def fair(residual: Array, context: Ints, cost: Ints | None = None) -> Floats:
    """Rank nodes by residual within their context, and contexts by how little work they have waiting.

    A flooded context then cannot starve a quiet one.
    """
    backlog = np.bincount(context, cost)
    largest = np.zeros(len(backlog), residual.dtype)
    np.maximum.at(largest, context, residual)
    priority: Floats = residual / np.maximum(largest * backlog, 1e-30)[context]
    return priority
