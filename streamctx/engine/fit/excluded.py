"""Count the labels that an exclusion covers. No bank holds them, and their annotators' cards still do."""

from enum import IntEnum

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, add, get, totals
from streamctx.core.columns.table import Values
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import LabelReader, Outcome
from streamctx.store.graph import GOLD


class Excluded(IntEnum):
    """What can be true of a label that only an exclusion keeps from standing. The numbers are stored."""

    AT_ALL = 0
    SKIP = 1
    READABLE = 2
    ON_GOLD = 3
    SCORED = 4  # against gold
    RIGHT = 5


class ExcludedLabels:
    """Counts those in memory when asked, and keeps each pair's counts of those that are cold."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._cold = fit.graph.pairs.attach(Values(np.int32, len(Excluded)), "excluded")

    def of_pairs(self, pairs: Ints) -> Ints:
        """Count the excluded labels of some distinct pairs: (`Excluded`, n)."""
        rows, order = self._fit.labels.of_pairs(pairs), pairs.argsort()
        owner = order[pairs.searchsorted(self._fit.labels.pair[rows], sorter=order)]
        counts: Ints = totals(self.of_rows(rows), owner, len(pairs)).astype(np.int64) + get(self._cold.value, pairs)
        return counts

    def count_cold(self, rows: Ints, facts: Bools | None, sign: int) -> None:
        """Count labels as cold or, with a sign of -1, as woken, given what `of_rows` said when they left."""
        if facts is not None:
            add(self._cold.value, self._fit.labels.pair.take(rows), sign * facts)

    def of_rows(self, rows: Ints) -> Bools:
        """Tell what is true of each of some rows of the label table: (`Excluded`, n)."""
        fit, labels = self._fit, self._fit.labels
        facts = np.zeros((len(Excluded), len(rows)), bool)
        at = np.flatnonzero(labels.is_excluded(rows))
        if not len(at := at[labels.is_current(rows[at])]):
            return facts
        rows, readings = rows[at], LabelReader(labels).read(labels.with_values(rows[at]))
        is_readable = readings.outcome >= Outcome.READABLE
        on_gold = is_readable & fit.items.has_gold[labels.item[rows]]
        scored = np.flatnonzero(on_gold & fit.has_classes(readings.context))
        beside = fit.counted(labels.item[rows[scored]])
        gold = np.flatnonzero(fit.annotators_of(beside.rows) == GOLD)
        given, answers = fit.domains.published(readings, scored), fit.domains.published(beside.readings, gold)
        facts[Excluded.AT_ALL, at] = True
        facts[Excluded.SKIP, at] = readings.outcome == Outcome.SKIP
        facts[Excluded.READABLE, at] = is_readable
        facts[Excluded.ON_GOLD, at] = on_gold
        facts[Excluded.SCORED, at[scored]] = True
        facts[Excluded.RIGHT, at[scored]] = [label == answer for label, answer in zip(given, answers, strict=True)]
        return facts
