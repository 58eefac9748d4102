"""How often two of an annotator's samples of one item agree."""

from functools import cached_property

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, add, get
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.engine.fit.domain_tracker import DomainTracker
from streamctx.engine.fit.readings import Outcome, Readings
from streamctx.store.table import Labels


class _Sums(Table):
    def __init__(self, dtype: type) -> None:
        self.sums = column(dtype, 2)  # items with several samples, and the shares of their pairs of samples that agree


class Consistency:
    """Keeps sums for each pair. Samples agree if they are published alike, and each item counts once."""

    def __init__(self, labels: Labels, domains: DomainTracker) -> None:
        self._labels, self._domains = labels, domains
        self._of_pairs = labels.graph.pairs.attach(_Sums(float), "consistency")

    @cached_property
    def of_rows(self) -> _Sums:
        """What each label adds. It takes no memory until there are samples."""
        return self._labels.attach(_Sums(np.float32), "consistency")

    def replace(self, items: Ints, rows: Ints, readings: Readings) -> None:
        """Count some items afresh, from the rows that now count toward them and their readings."""
        labels = self._labels
        if not labels.graph.has_samples:
            return
        former = labels.of_item.members(items)
        self._set(former[self.of_rows.sums[0].take(former) > 0], 0.0)

        item = labels.item.take(rows)
        has_samples = np.isin(item, item[labels.sample.take(rows) > 0])
        at = np.flatnonzero(has_samples & (readings.outcome == Outcome.READABLE))
        *_, group = unique_pairs(labels.item[rows[at]], labels.pair[rows[at]])
        samples = np.bincount(group).take(group)
        at, group, samples = at[samples > 1], group[samples > 1], samples[samples > 1]
        if len(at):
            answers = Column.of(list(map(repr, self._domains.published(readings, at))))
            *_, answer = unique_pairs(numbered(group)[1], answers.codes)
            agreement = (np.bincount(answer).take(answer) - 1) / (samples - 1)
            self._set(rows[at], np.array([1 / samples, agreement / samples]))

    def _set(self, rows: Ints, terms: Floats | float) -> None:
        before = get(self.of_rows.sums, rows).astype(float)
        self.of_rows.sums[:, rows] = terms
        add(self._of_pairs.sums, self._labels.pair[rows], get(self.of_rows.sums, rows) - before)

    def of_pairs(self, pairs: Ints) -> Floats:
        """Return each pair's number of items with several samples, and the sum of its agreement on them: (2, n)."""
        return get(self._of_pairs.sums, pairs)
