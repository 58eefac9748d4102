"""Annotators' trust: the only state that contexts, and so instances, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, add, get, pack, put, totals
from streamctx.core.columns.grouping import first_places, is_among, numbered, unique_pairs
from streamctx.core.columns.index import Index, Names
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Table, column


class Step(NamedTuple):
    """A proposed move of challenge or trust."""

    value: Floats
    velocity: Floats  # to be passed to the next step
    drift: Floats  # (n,) roughly how much it would change pairs' tables


class TrustRule(ABC):
    """How an annotator's trust follows from sums over their pairs. Models with the same rule share trust."""

    name: ClassVar[str]
    size: ClassVar[int]  # numbers in a row of trust
    terms: ClassVar[int]  # sums that they follow from
    sent_terms: ClassVar[int]  # how many of those, from the first, instances send to each other

    @abstractmethod
    def prior(self, key: str) -> Sequence[float]:
        """Return the trust of an annotator who is not known yet."""

    @abstractmethod
    def target(self, prior: Floats, sums: Floats) -> Floats:
        """Return the trust of shape (size, n) that one plain update gives, from sums of shape (terms, n)."""

    @abstractmethod
    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        """Return a step toward the fixed point of `target`, which may be accelerated."""

    @abstractmethod
    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Return the evidence for and against each annotator, whose ratio ranks them on cards."""


def relative_drift(old: Floats, new: Floats) -> Floats:
    """Return the largest change in each column of pseudo-counts, relative to one more than the old count."""
    drift: Floats = (np.abs(new - old) / (1 + np.abs(old))).max(axis=0, initial=0)
    return drift


class Trust(Table):
    """One row for each annotator and key of one rule, with the sums that its value follows from."""

    def __init__(self, rule: TrustRule, *, shared: bool) -> None:
        """Unless trust is `shared` between contexts, each pair has rows of its own."""
        self.annotator = column(np.int32)
        self.owner = column(np.int32)  # the annotator or, where trust is not shared, the pair
        self.key = column(np.int32)
        self.prior = column(float, rule.size)
        self.value = column(float, rule.size)  # as pairs read it
        self.velocity = column(float, rule.size)
        self.sums = column(float, rule.terms)  # over all pairs, here and on other instances
        self.waiting = self.attach(Flags())
        self.rule = rule
        self.keys = Names[str]()
        self.shared = shared
        self._index = Index()
        self._remote: dict[int, tuple[Ints, Floats]] = {}  # by partition: rows, and their sums there
        self.on_keep(self._follow_keep)

    def rows(self, key: Ints, annotator: Ints, pair: Ints) -> Ints:
        """Return the rows for keys of shape (keys, n) and `n` pairs of annotators, adding the new ones."""
        owner = np.broadcast_to(annotator if self.shared else pair, key.shape)
        owners, keys, place = unique_pairs(owner.ravel(), key.ravel())
        rows, new = self._index.numbers(pack(owners, keys))
        if len(new):
            added = self.append(len(new))
            self.annotator[added] = annotator[first_places(place, len(rows))[new] % len(annotator)]
            self.owner[added], self.key[added] = owners[new], keys[new]
            self.prior[:, added] = self.value[:, added] = self._priors(self.key[added])
        return rows.take(place).reshape(key.shape)

    def follow_owners(self, renumbered: Ints) -> None:
        """Give the owners their new numbers, and remove the rows of those that have gone."""
        self.renumber("owner", renumbered)
        self.keep(np.flatnonzero(self.owner[: self.size] >= 0))
        self._index = Index(pack(self.owner[: self.size], self.key[: self.size]))

    def _follow_keep(self, renumbered: Ints) -> None:
        for partition, (rows, sums) in self._remote.items():
            is_kept = renumbered.take(rows) >= 0
            self._remote[partition] = renumbered.take(rows[is_kept]), sums[:, is_kept]

    def _priors(self, key: Ints) -> Floats:
        different, place = numbered(key)
        return get(np.array([self.rule.prior(name) for name in self.keys.at(different)], float).T, place)

    def of_newcomer(self, annotator: int, key: Ints) -> Floats:
        """Return the trust that an annotator would bring to new pairs with these keys: (size, keys, n)."""
        rows = self._index.find(pack(np.array(annotator), key).ravel())
        known = (rows >= 0) & self.shared
        values = self._priors(key.ravel())
        values[:, known] = self.value[:, rows[known]]
        return values.reshape(-1, *key.shape)

    def add_terms(self, rows: Ints, terms: Floats) -> None:
        """Add terms to the sums of some rows, which may repeat, and queue those rows."""
        add(self.sums, rows.ravel(), terms.reshape(self.rule.terms, -1))
        self.waiting.mark(rows.ravel())

    def step(self, threshold: float, held: Ints) -> Ints:
        """Step the waiting rows that are not `held`, where the drift passes `threshold`. Return the rows that moved."""
        self.waiting.clear(held)
        rows = self.waiting.drain()
        self.waiting.mark(held)
        if not len(rows):
            return NO_ROWS
        step = self.rule.step(*(get(values, rows) for values in (self.prior, self.sums, self.value, self.velocity)))
        moves = step.drift > threshold
        put(self.velocity, rows, step.velocity * moves)
        put(self.value, rows[moves], step.value[:, moves])
        moved: Ints = rows[moves]
        self.waiting.mark(moved)  # a row with no local pairs would otherwise never take its next step
        return moved

    def jump_to_target(self, rows: Ints, threshold: float) -> Ints:
        """Set distinct rows to their targets, where the drift passes `threshold`. Return the rows that moved."""
        target = self.rule.target(get(self.prior, rows), get(self.sums, rows))
        moves = relative_drift(get(self.value, rows), target) > threshold
        moved: Ints = rows[moves]
        put(self.value, moved, target[:, moves])
        self.velocity[:, moved] = 0
        return moved

    def evidence(self, annotators: int) -> Floats:
        """Return the evidence for and against each annotator."""
        by_row = self.rule.evidence(self.prior[:, : self.size], self.value[:, : self.size])
        return totals(np.array(by_row), self.annotator[: self.size], annotators)

    def to_record(self, rows: Ints, terms: Floats, annotators: Ints) -> dict[str, Any]:
        """Sum some pairs' terms by row, for other instances. Annotators are named by their place in `annotators`."""
        rows, place = numbered(rows)
        return {
            "annotator": annotators.searchsorted(self.annotator[rows]),
            "keys": self.keys.names,
            "key": self.key[rows],
            "sums": totals(terms[: self.rule.sent_terms].astype(float), place, len(rows)),
        }

    def receive(self, partition: int, record: dict[str, Any] | None, annotators: Ints) -> None:
        """Add another instance's `to_record` of a partition to the sums, in place of what it last sent of these."""
        rows, sums = self._remote.pop(partition, (NO_ROWS, np.zeros((self.rule.terms, 0))))
        is_replaced = is_among(self.annotator.take(rows), annotators)
        self.add_terms(rows[is_replaced], -sums[:, is_replaced])
        rows, sums = rows[~is_replaced], sums[:, ~is_replaced]
        if record and len(at := np.flatnonzero(annotators[record["annotator"]] >= 0)):
            key = self.keys.numbers(record["keys"])[record["key"][at]]
            new_rows = self.rows(key[None], annotators[record["annotator"][at]], NO_ROWS)[0]
            new_sums = np.pad(record["sums"][:, at], [(0, self.rule.terms - self.rule.sent_terms), (0, 0)])
            self.add_terms(new_rows, new_sums)
            rows, sums = np.append(rows, new_rows), np.hstack([sums, new_sums])
        if len(rows):
            self._remote[partition] = rows, sums

    @property
    def nbytes(self) -> int:
        remote = sum(rows.nbytes + sums.nbytes for rows, sums in self._remote.values())
        return super().nbytes + self._index.nbytes + remote
