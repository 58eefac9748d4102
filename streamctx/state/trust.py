"""Annotators' trust: the only state that contexts, and so instances, have in common."""

from collections.abc import Sequence

import numpy as np

from streamctx.arrays import Floats, Ints, add, get, pack, put
from streamctx.model.base import TrustRule, relative_drift
from streamctx.model.reflexive import accelerate
from streamctx.state.tables import Index, Names, Table, column


class Trust(Table):
    """One row for each annotator and key of one rule, with the sums that its value follows from."""

    def __init__(self, rule: TrustRule, *, shared: bool) -> None:
        """Start empty. Trust that is not `shared` has rows for each pair instead."""
        self.annotator = column(np.int32)
        self.key = column(np.int32)
        self.prior = column(float, rule.size)
        self.value = column(float, rule.size)  # as last propagated
        self.velocity = column(float, rule.size)  # its last step
        self.sums = column(float, rule.terms)  # over all pairs, here and on other instances
        self.dirty = column(bool)
        self.rule = rule
        self.keys = Names[str]()
        self._shared = shared
        self._index = Index()
        self._remote: dict[int, tuple[Ints, Floats]] = {}  # by partition: rows, and their sums there

    def rows(self, annotator: Ints, key: Ints, pair: Ints | None = None) -> Ints:
        """Return each (annotator, key)'s row, adding the new ones."""
        first = self.size
        rows, new = self._index.numbers(pack(annotator if self._shared or pair is None else pair, key))
        if len(new):
            added, fresh = self.add(len(new)), rows >= first
            self.annotator[rows[fresh]], self.key[rows[fresh]] = annotator[fresh], key[fresh]
            keys, which = np.unique(self.key[added], return_inverse=True)
            priors = np.array([self.rule.prior(name) for name in self.keys.at(keys)]).T
            self.prior[:, added] = self.value[:, added] = priors[:, which]
        return rows

    def known(self, annotator: int, keys: Sequence[str]) -> Floats:
        """Return an annotator's trust, of shape (size, keys), with the prior for what is not known."""
        numbers = self.keys.numbers(keys)
        rows = self._index.find(pack(np.full(len(keys), annotator), numbers))
        values = np.array([self.rule.prior(key) for key in keys], float).T
        known = (rows >= 0) & self._shared
        values[:, known] = self.value[:, rows[known]]
        return values

    def credit(self, rows: Ints, terms: Floats) -> None:
        """Add to the sums."""
        add(self.sums, rows, terms)
        self.dirty[rows] = True

    def replace_remote(self, partition: int, rows: Ints, sums: Floats) -> None:
        """Count the sums of a partition that is held elsewhere, in place of its earlier ones."""
        if partition in self._remote:
            old_rows, old_sums = self._remote[partition]
            self.credit(old_rows, -old_sums)
        self._remote[partition] = rows, sums
        self.credit(rows, sums)

    def recall(self) -> None:
        """Set every value from its sums, as when they have been restored."""
        size = self.size
        self.value[:, :size] = self.rule.step(self.prior[:, :size], self.sums[:, :size])

    def update(self, threshold: float) -> tuple[Ints, Floats]:
        """Step the dirty rows. Return the annotators that drifted past the threshold, and how far."""
        rows = np.flatnonzero(self.dirty[: self.size])
        current, new = get(self.value, rows), self.rule.step(get(self.prior, rows), get(self.sums, rows))
        drift = relative_drift(current, new)
        self.dirty[rows] = moves = drift > threshold  # one that overshoots is looked at again
        if self.rule.reflexive:
            new, velocity = accelerate(current, new, get(self.velocity, rows))
            put(self.velocity, rows, velocity * moves)
        moved = np.flatnonzero(moves)
        put(self.value, rows[moved], get(new, moved))
        return self.annotator[rows[moved]], drift[moved]

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return super().nbytes + self._index.nbytes + sum(r.nbytes + s.nbytes for r, s in self._remote.values())
