"""Krippendorff's alpha of contexts with classes: by the ordinal metric where those are levels, or else the nominal."""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.inference.alpha import NOMINAL_ROWS, RANK_ROWS, Units, by_rank, nominal, nominal_terms, rank_terms
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.labeltypes.categorical.classes import Classes


class ClassAlpha:
    """Works out alpha from the votes in memory, and from sums of those that are cold. Methods take rows."""

    def __init__(
        self,
        report: BlockReport[Classes],
        votes: Callable[[Ints, Segments], tuple[Units, Ints]],
        class_number: Callable[[Classes, str], int],
    ) -> None:
        """`votes` and `class_number` are as in `ClassReport`."""
        self._report, self._votes, self._class_number = report, votes, class_number
        self._cold_nominal = report.new_cold_sums("cold alpha", rows=NOMINAL_ROWS)
        self._cold_ordinal = report.new_cold_sums("cold coincidences", rows=RANK_ROWS, key_parts=2)

    def _are_ordered(self, contexts: Ints) -> Bools:
        return np.array([domain.is_ordered for domain in self._report.domains_of(contexts)], bool)

    def of(self, contexts: Ints) -> Floats:
        """Return the alpha of distinct contexts."""
        is_ordered, alpha = self._are_ordered(contexts), np.zeros(len(contexts))
        if len(rows := contexts[~is_ordered]):
            alpha[~is_ordered] = nominal(
                *self._votes(*self._report.items_by_context(rows)), self._cold_nominal.of(rows)
            )
        if len(rows := contexts[is_ordered]):
            (units, given), cold = self._votes(*self._report.items_by_context(rows)), self._cold_ordinal.of(rows)
            context = np.concatenate([units.context, cold.context, cold.context])
            levels = self._levels(rows, context, np.append(given, cold.keys))
            alpha[is_ordered] = by_rank(units, levels[: len(given)], cold, levels[len(given) :])
        return alpha

    def _levels(self, contexts: Ints, context: Ints, classes: Ints) -> Floats:
        """Return the level of each class number, given the place of its context."""
        levels = [
            {self._class_number(domain, key): domain.level_of[name] for key, name in domain.name_of.items()}
            for domain in self._report.domains_of(contexts)
        ]
        numbers, classes = numbered(classes)
        context, classes, place = unique_pairs(context, classes)
        level = [levels[at][number] for at, number in zip(context.tolist(), numbers[classes].tolist(), strict=True)]
        return np.array(level, float).take(place)

    def count_cold(self, items: Ints, sign: int) -> None:
        """Add items to the sums of the cold ones or, with a sign of -1, take them back."""
        different, place = numbered(self._report.block.items.context.take(items))
        is_ordered = self._are_ordered(different).take(place)
        for piece, runs, contexts in self._report.in_runs(items[~is_ordered]):
            self._cold_nominal.add(contexts, nominal_terms(*self._votes(piece, runs)), sign)
        for piece, runs, contexts in self._report.in_runs(items[is_ordered]):
            self._cold_ordinal.add(contexts, rank_terms(*self._votes(piece, runs)), sign)
