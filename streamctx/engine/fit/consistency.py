"""How often two of an annotator's samples of one item agree."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, add, get
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.engine.fit.domain_tracker import DomainTracker
from streamctx.engine.fit.readings import Outcome, Read
from streamctx.store.table import Labels


class _Sums(Table):
    def __init__(self, dtype: type) -> None:
        self.sums = column(dtype, 2)  # items with several samples, and the shares of their pairs of samples that agree


class Consistency:
    """Sums for each pair. Samples agree if they are published alike, and each item counts once."""

    def __init__(self, labels: Labels, census: DomainTracker) -> None:
        self._labels, self._census = labels, census
        self._of_pairs = labels.graph.pairs.attach(_Sums(float))
        self._of_rows = _Sums(np.float32)  # what each label adds; it ends at the last one that has added anything

    def replace(self, items: Ints, rows: Ints, read: Read) -> None:
        """Count some items afresh, from the rows that now count toward them and what those say."""
        labels = self._labels
        if not labels.graph.has_samples:
            return
        former = labels.of_item.members(items)
        self._set(former[former < self._of_rows.size], 0.0)

        at = np.flatnonzero(read.outcome == Outcome.READABLE)
        *_, couple = unique_pairs(labels.item[rows[at]], labels.pair[rows[at]])
        samples = np.bincount(couple).take(couple)
        at, couple, samples = at[samples > 1], couple[samples > 1], samples[samples > 1]
        if len(at):
            answers = Column.of(list(map(repr, self._census.published(read, at))))
            *_, answer = unique_pairs(numbered(couple)[1], answers.codes)
            agreement = (np.bincount(answer).take(answer) - 1) / (samples - 1)
            self._of_rows.ensure_size(int(rows[at].max()) + 1)
            self._set(rows[at], np.array([1 / samples, agreement / samples]))

    def _set(self, rows: Ints, terms: Floats | float) -> None:
        before = get(self._of_rows.sums, rows).astype(float)
        self._of_rows.sums[:, rows] = terms
        add(self._of_pairs.sums, self._labels.pair[rows], get(self._of_rows.sums, rows) - before)

    def of_pairs(self, pairs: Ints) -> Floats:
        """Return pairs' items that have several samples, and the sum of the agreement on those: (2, n)."""
        return get(self._of_pairs.sums, pairs)

    @property
    def nbytes(self) -> int:
        """The memory in use, but for what is attached to the graph."""
        return self._of_rows.nbytes
