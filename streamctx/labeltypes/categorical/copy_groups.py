"""Has the default model weigh near-copies as one source, where they would otherwise outvote the other annotators.

Copies confirm each other, so the fit takes them for the best annotators. That does harm where they give much of the
evidence on many items, as in a panel of judges. But a panel's best judges are often alike too, and labels alone cannot
tell the two apart. So only copies that are nearly exact, or far weaker than the others, are grouped.
"""

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, totals
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.table import Values
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.constants import FIT
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.constants import DUPLICATES
from streamctx.labeltypes.categorical.duplicates import DuplicateFinder
from streamctx.labeltypes.categorical.report import ClassReport

_FEWEST_LABELS = 2 * DUPLICATES.least_disagreements  # with which a copy could be found
_PAIRS_AN_ITEM = 1000  # a review reads every pair, so it waits for one changed item for each so many


class CopyGroups:
    """Keeps the groups that a bank's blocks read in step with what its `DuplicateFinder` finds."""

    def __init__(self, bank: HierarchyBank[Classes, ClassReport], finder: DuplicateFinder) -> None:
        self._bank, self._graph, self._finder = bank, bank.graph, finder
        self._groups = bank.graph.annotators.attach(Values(np.int64), "copy group")
        self._changed_items = 0
        self._last_sweep = 0

    def note_changed(self, items: int) -> None:
        """Take note that the labels of some items have changed."""
        self._changed_items += items * (self._bank.settings.model == "robust")

    def note_loaded(self) -> None:
        """Hand the blocks the groups of annotators who have just been loaded."""
        self._bank.common.found_groups = self._groups if self._groups.value.any() else None

    @property
    def is_due(self) -> bool:
        return self._changed_items * _PAIRS_AN_ITEM > self._graph.pairs.size

    def advance(self, budget: int | None, *, fit_converged: bool) -> Ints:
        """Review the groups if that is due: under a budget, at intervals. Return the pair nodes whose group changed."""
        sweeps = self._bank.common.sweeps
        must_wait = budget is not None and not fit_converged and sweeps < self._last_sweep + FIT.calibration_interval
        if must_wait or not self.is_due:
            return NO_ROWS
        self._changed_items, self._last_sweep = 0, sweeps
        former = self._groups.value[: self._groups.size]
        on_panels = sum(_labels_on_panels(report.block) for report in self._bank.by_number.values())
        if not len(wanted := np.flatnonzero((former != 0) | (on_panels >= _FEWEST_LABELS))):
            return NO_ROWS
        copies, new = self._finder.find(wanted, others_too=False), np.zeros_like(former)
        groups, place = np.unique(copies.group, return_inverse=True)
        is_misleading = np.bincount(place, self._finder.are_misleading(copies.found) - 0.5, len(groups)) >= 0
        is_on_panel = np.bincount(place, is_among(copies.found, wanted), len(groups)) > 0
        new[copies.found] = copies.group * (is_misleading & is_on_panel)[place]
        changed = np.flatnonzero(new != former)
        self._groups.value[changed] = new[changed]
        self.note_loaded()
        return self._graph.pairs.of_annotator.members(changed)


def _labels_on_panels(block: Block) -> Floats:
    """Count each annotator's labels in the contexts of whose items in memory they have labelled a large part."""
    pairs, used = block.pairs, slice(block.pairs.size)
    labels = get(pairs.given, used).sum(axis=0) - pairs.cold_labels[used]
    items = (block.contexts.items - block.contexts.cold_items).take(pairs.context[used])
    at = np.flatnonzero(pairs.alive[used] & (labels >= DUPLICATES.panel_share * items))
    return totals(labels[at], block.annotators(at), block.graph.annotators.size)
