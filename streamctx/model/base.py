"""What every model provides: one update for each kind of node.

An item reads a *table* from each of its labels' pairs and the *balance* of its context, and hands each pair a
*share* of evidence. A pair turns its summed shares, its context's *challenge* and its annotator's *trust* into its
table, and into terms of the sums from which challenge and trust follow. Nodes are on the last axis of every array.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from streamctx.arrays import Array, Bools, Floats, Ints, totals

_LAST_RESTART = 2**14  # a context with more labels than this is past its sparse start


@dataclass(frozen=True)
class Evidence:
    """All that bears on `n` items, which have `L` labels between them."""

    owner: Ints  # (L,) each label's item, from 0 to n - 1, in order
    value: Array  # (width, L) what each label says: numbers, a class's tag or, for dense models, its place
    table: Floats  # (table, L) from the label's pair, for the class that it gave
    tally: Ints  # (classes, n) labels by class, for dense models
    count: Ints  # (n,) labels
    balance: Floats  # (balance, n) from the item's context
    calibration: Floats  # (calibration, n) likewise
    weight: Floats | None = None  # (L,) 1 over the item's labels from the same group; None where all are 1

    def weighted(self, by_label: Floats) -> Floats:
        """Scale values so that the labels of one group count as one."""
        return by_label if self.weight is None else by_label * self.weight

    def total(self, by_label: Floats) -> Floats:
        """Sum values over each item's sources."""
        return totals(self.weighted(by_label), self.owner, len(self.count))

    def mean(self, by_label: Floats) -> Floats:
        """Average values over each item's sources."""
        return self.total(by_label) / self.sources

    def total_by_class(self, by_label: Floats) -> Floats:
        """Sum values over each item's sources, by the class that they gave: (classes, n), for dense models."""
        return totals(self.weighted(by_label), self._cell, self.tally.size).reshape(self.tally.shape)

    @cached_property
    def _cell(self) -> Ints:
        cell: Ints = self.value[0] * len(self.count) + self.owner
        return cell

    @cached_property
    def sources(self) -> Floats:
        """Each item's number of sources: annotators, with a group counting as one."""
        return self.count.astype(float) if self.weight is None else self.total(np.ones(len(self.owner))).round()

    @cached_property
    def lone(self) -> Bools:
        """Whether each item has a single source, so that nothing checks its labels."""
        return self.sources < 2

    @cached_property
    def votes(self) -> Array:
        """Each item's sources by class: (classes, n), for dense models."""
        return self.tally if self.weight is None else self.total_by_class(np.ones(len(self.owner)))


@dataclass(frozen=True)
class Truth:
    """The update of `n` items."""

    belief: Floats  # (belief, n) what is published
    share: Floats  # (share, n) for dense models, else (share, L): added to the statistics of each label's pair
    summary: Floats  # (summary, n) added to the context's sums
    top: Ints  # (n,) the class to publish: its place for dense models, its tag for sparse ones
    sensitivity: Floats  # (n,) how far the belief can move for a residual of magnitude 1


@dataclass(frozen=True)
class Terms:
    """What `n` pairs add to the sums from which challenge and trust follow."""

    challenge: Floats  # (challenge_terms, n)
    trust: Floats  # (terms, trust keys, n)


@dataclass(frozen=True)
class Context:
    """What is known of `n` contexts."""

    frame: Floats
    challenge: Floats
    pair_sums: Floats  # of `Terms.challenge`
    item_sums: Floats  # of `Truth.summary`
    counts: Floats  # its labels by class, then its items that have any, for models that take a census


@dataclass(frozen=True)
class Sizes:
    """The lengths of a model's arrays, named as in `Evidence`, `Truth` and `Terms`."""

    width: int
    cells: int  # a pair keeps statistics and a table for each: one for each class given, or a single one
    table: int
    share: int
    belief: int
    summary: int
    residual: int  # what has changed in an item's evidence since it was updated
    balance: int
    challenge: int
    challenge_terms: int
    calibration: int = 0
    frame: int = 0  # constants that a context takes from its labels when it starts
    census: int = 0  # counts that pairs read after the challenge
    lesson: int = 0  # what the gold layer has learned of a pair, for models that have one
    grade: int = 0  # likewise: the first rows of a share, but from what is published


class TrustRule(ABC):
    """How an annotator's trust follows from sums over their pairs. Models with the same rule share trust."""

    name: ClassVar[str]
    size: ClassVar[int]
    terms: ClassVar[int]
    reflexive: ClassVar[bool] = True  # whether trust, and its models' challenge, take the reflexive fit's step

    @abstractmethod
    def prior(self, key: str) -> Sequence[float]:
        """Return the trust of an annotator who is not known yet."""

    @abstractmethod
    def step(self, prior: Floats, sums: Floats) -> Floats:
        """Step trust, of shape (size, n), from sums of shape (terms, n)."""

    @abstractmethod
    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Return what trust says for and against its annotator, for the scorecard."""


class Model(ABC):
    """A model for the contexts that have one number of classes, or one vector length."""

    form: ClassVar[Literal["dense", "sparse", "real"]]
    recalibrates: ClassVar[bool] = False  # whether gold sets a temperature for each context
    sizes: Sizes
    trust_rule: ClassVar[TrustRule]

    @property
    def has_gold_layer(self) -> bool:
        """Whether gold stays out of the fit, and corrects what is published instead."""
        return self.sizes.lesson > 0

    def trust_keys(self, classes: Sequence[str]) -> Sequence[str]:
        """Name the parts of an annotator's trust that a context with these classes uses."""
        return ("",)

    def restarts(self, labels: Ints, labels_at_start: Ints) -> Bools:
        """Tell which contexts start again from the vote; `labels_at_start` is -1 for a new one.

        Doing so each time the labels double frees a fit that sparse data had trapped, at a constant cost a label.
        """
        return (labels > 2 * labels_at_start) & (labels_at_start <= _LAST_RESTART)

    def frame(self, value: Floats, item: Ints, context: Ints, contexts: int) -> Floats:
        """Return each starting context's constants from all of its labels."""
        return np.zeros((0, contexts))

    @abstractmethod
    def vote(self, evidence: Evidence) -> Truth:
        """Weigh all labels equally."""

    def seed(self, evidence: Evidence) -> Truth:
        """Return the truth from which a fit starts."""
        return self.vote(evidence)

    @abstractmethod
    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Update items. `temperature` is the log of the factor by which gold has shown the belief to be too sure."""

    def correct(self, evidence: Evidence, truth: Truth, lesson: Floats) -> Truth:
        """Apply the gold layer to what is published, given each label's pair's lesson: (lesson, L)."""
        return truth

    @abstractmethod
    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Update items whose truth is known."""

    def loss(self, evidence: Evidence, truth: Truth, gold: Floats) -> Floats:
        """Return the negative log probability that `truth` gave to each item's gold, for models that fit the gold."""
        raise NotImplementedError

    @abstractmethod
    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return pairs' terms from statistics (share, cells, n), challenge (challenge, n), trust (size, keys, n)."""

    @abstractmethod
    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return pairs' tables, of shape (table, cells, n)."""

    @abstractmethod
    def first_challenge(self, frame: Floats) -> Floats:
        """Return the challenge with which contexts start."""

    @abstractmethod
    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Step what a context's pairs read."""

    def census(self, context: Context) -> Floats:
        """Return the counts that a context's pairs read after the challenge."""
        return context.frame[:0]

    @abstractmethod
    def balance(self, context: Context) -> Floats:
        """Return what a context's items read."""

    def calibration(self, context: Context) -> Floats:
        """Return what a context's items read only to publish their beliefs."""
        return context.frame[:0]

    @abstractmethod
    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Return what a change of tables adds to the residual of each item that reads them: (residual, cells, n)."""

    @abstractmethod
    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Return what a change of balances adds to the residual of their items: (residual, n)."""

    def magnitude(self, residual: Floats) -> Floats:
        """Measure residuals, over their first axis, in log odds."""
        first: Floats = residual[0]
        return first

    def challenge_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of challenge by the most that it can do to a table."""
        return relative_drift(old, new)

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of beliefs, in probability."""
        distance: Floats = np.abs(new - old).max(axis=0)
        return distance


def relative_drift(old: Floats, new: Floats) -> Floats:
    """Measure a change of pseudo-counts that are used with at least 1 added."""
    drift: Floats = (np.abs(new - old) / (1 + np.abs(old))).max(axis=0)
    return drift
