"""The ranks that each candidate could have, at 90%. The best is 1.

One candidate is surely above another where their scores are further apart than 1.645 of the deviation of the one being
ranked, plus one deviation of the other. That is near the 90% bound of their difference, and takes only a sort.
Cold candidates count by a histogram of their scores, one deviation up and one down.
"""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, get, put, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.table import Table, column
from streamctx.core.messages import Rank
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.keyed_sums import Terms

_NORMAL_QUANTILE = 1.645
_BIN = 0.01  # of scores
_APART = 1000.0  # more than any two scores, so that one sort serves all contexts


class _Items(Table):
    def __init__(self) -> None:
        self.rank = column(np.int32, 2)  # low and high
        self.published = column(np.int32, 2)


class Ranks:
    """Keeps candidates' ranks in step with their summaries. Methods take rows."""

    def __init__(self, report: BlockReport[Any]) -> None:
        self._report, self._block = report, report.block
        self._items = report.block.items.attach(_Items(), "ranks")
        self._cold = report.new_cold_sums("cold scores", rows=0, key_parts=2)  # by the sign of the deviation, and bin

    def of(self, candidates: Ints) -> list[Rank]:
        return list(map(Rank, *get(self._items.rank, candidates).tolist()))

    def update(self, candidates: Ints) -> None:
        """Rank all the candidates in memory of some contexts."""
        block, (score, stddev) = self._block, self._report.summary(candidates)
        contexts, context = numbered(block.items.context.take(candidates))
        cold, beyond = self._cold.of(contexts), []
        for sign in (1, -1):  # those who are surely above, and then surely below
            at = cold.keys[0] == sign
            others = np.append(sign * score - stddev, cold.keys[1, at] * _BIN)
            weight = np.append(np.ones(len(candidates)), cold.counts[at])
            limit = sign * score + _NORMAL_QUANTILE * stddev
            beyond.append(_weight_above(limit, context, others, np.append(context, cold.context[at]), weight))
        everyone = np.bincount(context) + self.cold_candidates(contexts)
        rank = np.array([1 + beyond[0], everyone[context] - beyond[1]]).round()
        changed = candidates[(rank != get(self._items.rank, candidates)).any(axis=0)]
        put(self._items.rank, candidates, rank)
        block.common.updated.items.mark(block.items.node.take(changed))

    def cold_candidates(self, contexts: Ints) -> Floats:
        """Count the cold candidates of distinct contexts."""
        cold = self._cold.of(contexts)
        return totals(cold.counts / 2, cold.context, len(contexts))

    def count_cold(self, candidates: Ints, sign: int) -> None:
        (score, stddev), contexts = self._report.summary(candidates), self._block.items.context.take(candidates)
        for side in (1, -1):
            keys = np.array([np.full(len(score), side), ((side * score - stddev) / _BIN).round()], np.int64)
            self._cold.add(contexts, Terms.each(np.arange(len(contexts)), keys), sign)

    def have_moved(self, candidates: Ints, threshold: float) -> Bools:
        """Tell whose ranks have moved by more than a part of themselves since `mark_published`."""
        rank = get(self._items.rank, candidates)
        moved: Bools = (np.abs(rank - get(self._items.published, candidates)) > threshold * rank).any(axis=0)
        return moved

    def mark_published(self, candidates: Ints) -> None:
        put(self._items.published, candidates, get(self._items.rank, candidates))


def _weight_above(limit: Floats, context: Ints, others: Floats, of_others: Ints, weight: Floats) -> Floats:
    """Sum, for each limit, the weights of the others in its context that lie above it."""
    order = (keys := of_others * _APART + others).argsort()
    up_to = np.append(0, weight[order].cumsum())
    start, end = keys[order].searchsorted([context * _APART + limit, (context + 0.5) * _APART], side="right")
    above: Floats = up_to[end] - up_to[start]
    return above
