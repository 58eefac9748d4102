"""Calibration: a few numbers for each context, which shape what is published and never feed back into the fit.

They follow from sums over the context's items. A separate pass updates those, so that not every sweep pays for them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Table, column
from streamctx.inference.hierarchy.block import Batch, Block, add_by_context, replace_terms
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import ContextInputs


@dataclass(frozen=True)
class Calibrator:
    """How a model's calibration follows from its items."""

    size: int
    first: tuple[float, ...]  # the numbers before any estimate
    terms: Callable[[Block, Batch], Floats]  # (size, n) what items add to the sums
    estimate: Callable[[Floats, ContextInputs], Floats]  # (numbers, n) from contexts' sums
    log_odds: tuple[float, ...] = (1.0,)  # about how far a change of 1 in each moves a posterior; the first moves most


class _Items(Table):
    def __init__(self, size: int, float_type: type) -> None:
        self.terms = column(float_type, size)
        self.pending = self.attach(Flags(), "pending")  # yet to be visited by the pass that is under way


class _Contexts(Table):
    def __init__(self, calibrator: Calibrator) -> None:
        self.sums = column(float, calibrator.size)
        self.from_first = column(float, len(calibrator.first))  # the calibration, less `Calibrator.first`
        self.changed = self.attach(Flags(), "changed")  # whose sums have changed since their last estimate


class CalibrationPass:
    """Keeps the calibrations of a block's contexts up to date. Methods take rows."""

    def __init__(self, block: Block, calibrator: Calibrator) -> None:
        self._block = block
        self._calibrator = calibrator
        self._items = block.items.attach(_Items(calibrator.size, block.model.float_type), "calibration")
        self._contexts = block.contexts.attach(_Contexts(calibrator), "calibration")
        self._first, self._log_odds = np.array([calibrator.first, calibrator.log_odds])[:, :, None]
        self._last_sweep = block.common.sweeps

    def of(self, contexts: Ints) -> Floats:
        """Return the contexts' calibrations: (numbers, n)."""
        numbers: Floats = self._first + get(self._contexts.from_first, contexts)
        return numbers

    def in_log_odds(self, contexts: Ints) -> Floats:
        """Return about how far the contexts' calibrations move posteriors."""
        log_odds: Floats = (self._log_odds * get(self._contexts.from_first, contexts)).sum(axis=0)
        return log_odds

    def finish(self, items: Ints) -> None:
        """Count some items now, if they are due."""
        block = self._block
        items = items[self._items.pending.marked.take(items) | block.items.recently_updated.marked.take(items)]
        self._items.pending.clear(items)
        block.items.recently_updated.clear(items)
        for batch in block.batches(items):
            self._set_terms(batch.rows, self._calibrator.terms(block, batch))

    def unfinished(self) -> Ints:
        """Return the contexts whose calibration may be out of date, with repeats."""
        items = np.concatenate([self._block.items.recently_updated.peek(), self._items.pending.peek()])
        return np.concatenate([self._block.items.context[items], self._contexts.changed.peek()])

    def advance(self, budget: int | None, *, fit_is_idle: bool) -> None:
        """Visit the items that are due, within the budget, and recalibrate the contexts that have none left."""
        block, pending, changed = self._block, self._items.pending, self._contexts.changed
        if budget is None and not fit_is_idle:
            return
        self._begin(everywhere=fit_is_idle)
        rows = block.fair_share(pending.peek(), budget)
        pending.clear(rows)
        for batch in block.batches(rows):
            self._set_terms(batch.rows, self._calibrator.terms(block, batch))
        contexts = changed.peek()
        contexts = contexts[~block.contexts.among(block.items.context[pending.peek()])[contexts]]
        changed.clear(contexts)
        self._recalibrate(contexts)

    def _begin(self, *, everywhere: bool) -> None:
        """Queue the updated items of idle contexts or, at long intervals, of all contexts."""
        block, pending = self._block, self._items.pending
        items = block.items.recently_updated.peek()
        if everywhere or (block.common.sweeps >= self._last_sweep + FIT.calibration_interval and not pending):
            self._last_sweep = block.common.sweeps
        else:
            items = items[~block.busy_contexts()[block.items.context[items]]]
        block.items.recently_updated.clear(items)
        pending.mark(items)

    def forget(self, items: Ints) -> None:
        """Take items out of the sums."""
        self._set_terms(items, np.zeros((self._calibrator.size, len(items))))

    def _set_terms(self, items: Ints, terms: Floats) -> None:
        contexts = self._block.items.context.take(items)
        add_by_context(self._contexts.sums, contexts, replace_terms(self._items.terms, items, terms))
        self._contexts.changed.mark(contexts)

    def _recalibrate(self, contexts: Ints) -> None:
        block = self._block
        contexts = contexts[block.contexts.alive[contexts]]
        if not len(contexts):
            return
        new = self._calibrator.estimate(get(self._contexts.sums, contexts), block.context_inputs(contexts))
        was_estimated = get(self._contexts.from_first, contexts).any(axis=0)
        band = FIT.calibration_threshold * block.common.settings.tolerance * was_estimated
        moves = (np.abs(new - self.of(contexts)) * self._log_odds / self._log_odds[0]).max(axis=0) > band
        self._contexts.from_first[:, contexts[moves]] = new[:, moves] - self._first
        block.items.outdated.mark(block.items_in(contexts[moves]))
        block.common.gold_touched |= bool(block.contexts.gold_items[contexts[moves]].any())
