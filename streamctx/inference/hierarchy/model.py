"""The interface of a hierarchical model: one update for each kind of node. Nodes are on the last axis of every array.

    item      reads the *table* of each label's pair, and its context's *balance*
              writes a *share* of evidence for each label, which is summed into the pair's *statistics*
    pair      reads its statistics, its context's *challenge* and its annotator's *trust*
              writes its table, and *terms* that are summed by context and by annotator
    context   reads its sums, and writes its challenge and balance
    trust     reads its sums, and writes itself

A pair has statistics and a table for each *cell*: the class that a label gave, or 0 if the model has no classes.
*Drift* is how far a value has moved since the nodes that read it were last told. A *source* is an annotator, or a group
that counts as one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints, get, totals
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.trust import Step, TrustRule

_FINEST_IN_SINGLE_PRECISION = 1e-4  # tolerance


def float_type_for(tolerance: float) -> type[np.floating[Any]]:
    """Return the narrowest `Model.float_type` in which a fit can reach a tolerance."""
    return np.float32 if tolerance >= _FINEST_IN_SINGLE_PRECISION else np.float64


@dataclass(frozen=True)
class Sizes:
    """The length of the first axis of each of a model's arrays."""

    cells: int  # a pair keeps statistics and a table for each: one for each class given, or a single one
    value: int  # numbers in a label, besides its cell
    table: int
    share: int
    balance: int
    challenge: int
    challenge_terms: int
    trust_keys: int = 1  # rows of trust that a pair reads
    detail: int = 0  # values of a pair that only reports read
    frame: int = 0  # constants of a context
    reals: int = 0  # floats in a label, besides its cell and value
    moments: int = 0  # what each label adds to its pair, besides a share
    neighbours: int = 0  # what an item reads of other items; its report keeps that up to date
    context_stats: int = 0  # statistics of a context, which only some of its pairs read


@dataclass(frozen=True)
class Evidence:
    """The inputs for updating `n` items, which have `L` labels between them. An item may have none."""

    labels: Segments
    cells: int
    given: Ints  # (L,) each label's cell
    value: Array  # (value, L)
    reals: Floats  # (reals, L)
    table: Floats  # (table, L) from the label's pair, for its cell
    weight: Floats | None  # (L,) as in `ItemLabels`, but that copies which have been found count as a group
    find_samples: Callable[[], Ints | None]
    sources: Floats  # (n,) annotators, with a group counting as one
    balance: Floats  # (balance, n)
    neighbours: Floats  # (neighbours, n)
    has_gold: Bools  # (n,)
    gold: Array  # (value or 1, n) its value, or else its cell

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def samples(self) -> Ints | None:
        """A number for each label, as in `Block.samples`. It takes a sort, and most steps do not need it."""
        return self.find_samples()

    def weighted(self, by_label: Floats) -> Floats:
        """Scale values so that the labels of one source count as one."""
        return by_label if self.weight is None else by_label * self.weight

    def over_own_samples(self, by_label: Floats) -> Floats:
        """Give each label the sum of values over its annotator's samples of its item."""
        if self.samples is None:
            return by_label
        return get(totals(by_label, self.samples, len(self.samples)), self.samples).astype(by_label.dtype)

    def total(self, by_label: Floats) -> Floats:
        """Sum values over each item's sources."""
        return self.labels.sum(self.weighted(by_label))

    def mean(self, by_label: Floats) -> Floats:
        """Average values over each item's sources."""
        return self.total(by_label) / np.maximum(self.sources, 1)

    def total_by_cell(self, by_label: Floats) -> Floats:
        """Sum values over each item's sources, by the cell that they gave: (cells, n)."""
        sums = totals(self.weighted(by_label), self._cell_and_item, self.cells * len(self))
        return sums.reshape(self.cells, len(self))

    @cached_property
    def _cell_and_item(self) -> Ints:
        place: Ints = self.given * len(self)
        place += self.labels.owner
        return place

    @cached_property
    def lone(self) -> Bools:
        """Whether each item has at most one source, so that nothing checks its labels."""
        return self.sources < 2

    @cached_property
    def votes(self) -> Floats:
        """Each item's sources by cell: (cells, n)."""
        return self.total_by_cell(np.ones(len(self.given), self.sources.dtype))


class ItemUpdate(NamedTuple):
    """The update of `n` items with `L` labels."""

    share: Floats  # (share, n) or (share, L): added to the statistics of each label's pair
    sensitivity: Floats  # (n,) how far a probability can move for a unit of drift in what the item reads
    moments: Floats | None = None  # (moments, L) added to those of each label's pair


@dataclass(frozen=True)
class PairInputs:
    """The inputs for updating `n` pairs, which come in `c` runs of one context each."""

    statistics: Floats  # (share, cells, n)
    moments: Floats  # (moments, n)
    given: Floats  # (cells, n) labels
    challenge: Floats  # (challenge, n)
    trust: Floats  # (trust, trust_keys, n)
    trust_terms: Floats  # (terms, trust_keys, n) each pair's own part of the sums behind that trust
    runs: Segments
    context_stats: Floats  # (context_stats, c)


class PairUpdate(NamedTuple):
    """The update of `n` pairs."""

    table: Floats  # (table, cells, n)
    challenge_terms: Floats  # (challenge_terms, n)
    trust_terms: Floats  # (terms, trust_keys, n)
    detail: Floats | None = None  # (detail, n)


@dataclass(frozen=True)
class ContextInputs:
    """The inputs for updating `n` contexts."""

    frame: Floats  # (frame, n)
    challenge: Floats  # (challenge, n)
    pair_sums: Floats  # (challenge_terms, n)
    item_sums: Floats  # (share, n), where shares are by item
    given: Floats  # (cells, n) labels
    items: Ints  # (n,) that have labels


class Model(ABC):
    """A model for the contexts that have one shape, such as one number of classes. It has no state."""

    name: str  # one for each shape
    sizes: Sizes
    trust_rule: ClassVar[TrustRule]
    shares_by_item: ClassVar[bool] = False  # whether all labels of an item have the same share
    takes_predictions: ClassVar[bool] = False  # if so, labels have weights even where nobody is in a group
    value_type: ClassVar[type[np.number[Any]]] = np.int64
    challenge_rows: int = 0  # if its challenge terms begin with a `Gain` by pseudo-count, and one by row of those
    float_type: type[np.floating[Any]] = np.float64  # of items' and pairs' arrays; sums are always doubles

    def restarts(self, labels: Ints, labels_at_start: Ints) -> Bools:
        """Tell which contexts start again from their seed; `labels_at_start` is -1 for a new one.

        Doing so each time the labels double frees a fit that sparse data had trapped, at a constant cost a label.
        """
        return (labels > 2 * labels_at_start) & (labels_at_start <= FIT.last_restart)

    @abstractmethod
    def seed(self, evidence: Evidence) -> Floats:
        """Return the shares from which a fit starts. It must not read tables or balances, which are not set yet."""

    @abstractmethod
    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return items' new shares."""

    @abstractmethod
    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return pairs' tables and terms. A pair with no labels has terms of 0."""

    @abstractmethod
    def first_challenge(self, frame: Floats) -> Floats:
        """Return the challenge with which contexts start."""

    @abstractmethod
    def challenge_target(self, contexts: ContextInputs) -> Floats:
        """Return the challenge that one plain update gives, from the present sums."""

    @abstractmethod
    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        """Return a step toward the fixed point of `challenge_target`, which may be accelerated."""

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return the values that the contexts' items read: (balance, n). By default there are none."""
        return np.zeros((0, len(contexts.items)))

    @abstractmethod
    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Return the size of a change of tables, in log odds or a like unit: (cells, n)."""

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Return the size of a change of balances, in the unit of `table_drift`: (n,)."""
        drift: Floats = np.abs(new - old).sum(axis=0)
        return drift

    def frame(self, value: Array, labels: Segments, items: Segments, samples: Ints | None) -> Floats | None:
        """Return the constants of contexts that are (re)starting, from all their labels; `None` leaves them alone."""
        return None

    def context_stats(self, contexts: ContextInputs) -> Floats:
        """Return the statistics of contexts that some of their pairs read."""
        return np.zeros((0, len(contexts.items)))

    def reads_context_stats(self, given: Floats, runs: Segments, context_stats: Floats) -> Bools:
        """Tell which pairs' tables depend on those statistics. The arguments are as in `PairInputs`."""
        return np.zeros(given.shape[1], bool)
