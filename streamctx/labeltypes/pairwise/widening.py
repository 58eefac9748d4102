"""Widen candidates' variances for what their own matchups cannot show: doubt about their opponents, and about sides.

A candidate's curvature takes all else as known. The inverse of the whole Hessian does not. With `H` that of the scores,
`D` that of the side biases and `C` their cross terms, the variances of the centred scores are

    diag((H − C D⁻¹ Cᵀ)⁻¹) − 1 / candidates

A *factor* is that variance over the plain one, and at least 1. It takes all of a context's matchups, so it stays as
it was while any of them is cold, or while there are more candidates than `PAIRWISE.most_in_hessian`. In a large
context it also stays until some candidate's plain variance has moved, so that one label does not cost all the others.
"""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, pieces, totals
from streamctx.core.columns.grouping import by_number, numbered
from streamctx.core.columns.queue import Flags, within_budget
from streamctx.core.columns.table import Values
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.constants import FIT
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.members import Members
from streamctx.labeltypes.pairwise.model import BradleyTerry
from streamctx.labeltypes.pairwise.sides import SIDE_PRECISION

_CELLS_AT_ONCE = 2**20  # of Hessians
_PINNED = 1e9  # the precision of a gold score


class Widening:
    """Keeps each candidate's factor. Methods take rows."""

    def __init__(
        self, block: Block, model: BradleyTerry, members: Members, variances: Callable[[Ints], Floats]
    ) -> None:
        """Take a function that gives candidates' plain variances."""
        self._block, self._model, self._members, self._variances = block, model, members, variances
        self._last_variance = block.items.attach(Values(np.float32))  # when its factor was last updated
        self._excess = block.items.attach(Values(np.float32), "widening")  # the factor, less 1
        self.due = block.contexts.attach(Flags(), "widening")
        self._last_sweep = block.common.sweeps

    def factors(self, candidates: Ints) -> Floats:
        factors: Floats = 1 + self._excess.value.take(candidates).astype(float)
        return factors

    def advance(self, budget: int | None, busy: Ints) -> None:
        """Update the contexts that are due: those that are not `busy` or, under a budget and at intervals, any."""
        block, contexts = self._block, self.due.peek()
        if budget is not None and block.common.sweeps >= self._last_sweep + FIT.calibration_interval:
            self._last_sweep = block.common.sweeps
        elif len(contexts):
            contexts = contexts[~(block.busy_contexts() | block.contexts.among(busy)).take(contexts)]
        size = block.contexts.items.take
        self.due.clear(contexts := within_budget(contexts, budget, size, lambda some: -size(some)))
        contexts = contexts[block.contexts.alive.take(contexts) & (block.contexts.cold_items.take(contexts) == 0)]
        if not len(contexts) or not len(contexts := self._small_or_moved(contexts)):
            return
        counts = np.bincount(block.items.context.take(self._members.candidates(contexts)), None, block.contexts.size)
        for count, at in by_number(counts.take(contexts)):
            if 1 < count <= PAIRWISE.most_in_hessian:
                for some in pieces(contexts[at], count**2, _CELLS_AT_ONCE):
                    self._update(some, count)

    def _small_or_moved(self, contexts: Ints) -> Ints:
        """Choose the contexts to update, and note their candidates' present variances."""
        table, candidates = self._block.contexts, self._members.candidates(contexts)
        of_candidates, variance = self._block.items.context.take(candidates), self._variances(candidates)
        has_moved = np.abs(variance - self._last_variance.value.take(candidates)) > PAIRWISE.widening_drift * variance
        is_chosen = table.among(of_candidates[has_moved], contexts[table.items.take(contexts) <= PAIRWISE.few_matchups])
        at = np.flatnonzero(is_chosen.take(of_candidates))
        self._last_variance.value[candidates[at]] = variance[at]
        return np.compress(is_chosen.take(contexts), contexts)

    def _update(self, contexts: Ints, count: int) -> None:
        """Update contexts that each have `count` candidates."""
        block, items = self._block, self._block.items_in(contexts)
        is_matchup = self._members.is_matchup(items)
        candidates, matchups = items[~is_matchup], items[is_matchup]  # each context by context
        order = candidates.argsort()
        sides = order[candidates.searchsorted(self._members.candidates_of(matchups), sorter=order)]
        hessians, curvature = self._hessians(matchups, sides, len(contexts), count)
        is_pinned = block.items.has_gold.take(candidates).reshape(-1, count)
        hessians[:, np.arange(count), np.arange(count)] += 1 + _PINNED * is_pinned
        variance = np.linalg.inv(hessians).diagonal(axis1=1, axis2=2) - ~is_pinned.any(axis=1, keepdims=True) / count
        excess = np.maximum(variance.ravel() * (1 + curvature) - 1, 0)
        moves = np.abs(excess - self._excess.value.take(candidates)) > block.common.settings.tolerance
        self._excess.value[candidates[moves]] = excess[moves]
        block.items.stale.mark(candidates[moves])

    def _hessians(self, matchups: Ints, sides: Ints, contexts: int, count: int) -> tuple[Floats, Floats]:
        """Return H − C D⁻¹ Cᵀ without the prior of scores, (contexts, count, count), and each candidate's curvature.

        `sides` are the places of the matchups' candidates among all of the contexts': (2, n).
        """
        from scipy import sparse  # slow to import

        batch = self._block.batch(matchups)
        evidence, (pairs, pair) = self._block.evidence(batch), numbered(batch.pair)
        signs, matchup = np.repeat([1.0, -1.0], len(matchups)), np.tile(np.arange(len(matchups)), 2)
        differences = sparse.csr_array((signs, (sides.ravel(), matchup)), (contexts * count, len(matchups)))
        of_scores = differences * self._model.derivatives(evidence).curvature @ differences.T

        # Each pair's own part of its bias is eliminated first, and then the part that its context shares.
        by_label, of_bias = self._model.side_curvatures(evidence)
        cross = differences @ sparse.csr_array((by_label, (batch.labels.owner, pair)), (len(matchups), len(pairs)))
        share = SIDE_PRECISION / (totals(of_bias, pair, len(pairs)) + SIDE_PRECISION)
        cells = (of_scores - cross * (share / SIDE_PRECISION) @ cross.T).tocoo()
        hessians = np.zeros((contexts, count, count))
        hessians[cells.row // count, cells.row % count, cells.col % count] = cells.data
        context = np.zeros(len(pairs), np.intp)
        context[pair] = batch.labels.spread(sides[0] // count)
        of_shared = SIDE_PRECISION * (totals(1 - share, context, contexts) + 1)
        shared_cross = (cross @ share).reshape(contexts, count, 1)
        hessians -= shared_cross * shared_cross.swapaxes(1, 2) / of_shared[:, None, None]
        return hessians, of_scores.diagonal()
