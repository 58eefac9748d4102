"""All that the engine knows of a family of labels.

Contexts, items, annotators and pairs are numbers in the engine's `Graph`. A pair is an annotator in one context.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.events import Column
from streamctx.store.graph import Graph

Reading: TypeAlias = Any
"""What a label says, in a form that only its family understands."""

Fields: TypeAlias = dict[str, list[Any]]
"""For some fields of a message, the value in each of several messages."""


class Domain(Protocol):
    """What a context's truth ranges over, such as its classes or its vector length. Equal domains compare equal."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes as they are published, if it has any."""

    def accepts(self, term: Any) -> bool:
        """Tell whether standing labels with this term count."""

    def published(self, reading: Reading) -> Any:
        """Return a label as users are shown it."""


class Updated:
    """Where banks note the nodes whose reports may have changed, for the engine to drain."""

    def __init__(self, graph: Graph) -> None:
        self.items = graph.items.attach(Flags())
        self.pairs = graph.pairs.attach(Flags())
        self.contexts = graph.contexts.attach(Flags())
        self.item_updates = 0
        self.flips = 0  # of items' labels


@dataclass(frozen=True)
class ItemLabels:
    """All that now counts toward `n` items. An item with no labels and no gold is gone, unless it is a part."""

    items: Ints  # (n,) context by context
    labels: Segments  # the `L` labels, item by item
    pair: Ints  # (L,)
    said: Column[Reading]  # (L,)
    time: Ints  # (L,)
    weight: Floats | None  # (L,) a source's labels of an item share 1, and a prediction has 0; `None` if all are 1
    has_gold: Bools  # (n,)
    gold: Column[Reading]  # one for each item that has it
    is_part: Bools | None = None  # (n,) of a composite that has labels or gold; `None` where none is

    @property
    def votes(self) -> Ints:
        """Each item's labels that are not predictions."""
        if self.weight is None:
            return self.labels.count
        return np.bincount(self.labels.owner[self.weight > 0], minlength=len(self.items))

    def take(self, at: Ints) -> "ItemLabels":
        """Return the items at some places, which are in order."""
        if len(at) == len(self.items):
            return self
        labels = self.labels.places(at)
        gold = (self.has_gold.cumsum() - 1)[at[self.has_gold[at]]]
        return ItemLabels(
            items=self.items[at],
            labels=Segments(self.labels.count[at]),
            pair=self.pair[labels],
            said=self.said.take(labels),
            time=self.time[labels],
            weight=None if self.weight is None else self.weight[labels],
            has_gold=self.has_gold[at],
            gold=self.gold.take(gold),
            is_part=None if self.is_part is None else self.is_part[at],
        )


class Opened(NamedTuple):
    """What follows from giving contexts their domains."""

    emptied: Ints  # contexts whose labels the bank needs, all of them
    renamed: Ints  # items whose posteriors now read differently


class Backlog(NamedTuple):
    """The nodes that wait for a sweep."""

    items: Ints = NO_ROWS
    residuals: Array = NO_ROWS  # for each of those, the most that a probability may be out
    pairs: Ints = NO_ROWS
    contexts: Ints = NO_ROWS
    annotators: Ints = NO_ROWS


class Copies(NamedTuple):
    """What is known of near-copies: sets of annotators."""

    found: Ints = NO_ROWS
    due: Ints = NO_ROWS  # who wait to be looked at
    unknown: Ints = NO_ROWS  # who wait for their first look


class Parameters(NamedTuple):
    """Columns of parameters, with the node that each row belongs to."""

    kind: str  # of node: "contexts", "items" or "pairs"
    nodes: Ints
    columns: dict[str, Array]


@dataclass(frozen=True)
class Shared:
    """What a partition tells other instances, in the form in which it is sent."""

    rules: dict[str, dict[str, Any]] = field(default_factory=dict)  # sums for trust, by the name of their rule
    examples: dict[str, Any] | None = None  # gold items to learn from


class CommonestResults(NamedTuple):
    """For each of some contexts, the result that most items have."""

    label: list[str]
    item_share: Floats
    vote_share: Floats  # of the labels, for that result


class Offers(NamedTuple):
    """Questions that an annotator could be asked."""

    items: Ints
    partners: Ints  # the item that each is to be compared with, or -1
    gain: Floats  # the information expected from the answer, in nats

    @staticmethod
    def join(*parts: "Offers") -> "Offers":
        """Put some end to end."""
        columns: list[Any] = list(map(np.concatenate, zip(*parts, strict=True)))
        return Offers(*columns)

    def take(self, at: Ints | Bools | slice) -> "Offers":
        """Select some."""
        return Offers(self.items[at], self.partners[at], self.gain[at])


class Checks(NamedTuple):
    """What is known of some labels, without regard to who gave them. All is NaN for one that cannot be checked."""

    chance: Floats  # of being right, going by the item's gold or its other labels
    classes: Floats  # among which it chose
    usual: Floats  # the accuracy of labels in its context

    def take(self, at: slice) -> "Checks":
        """Select some."""
        return Checks(self.chance[at], self.classes[at], self.usual[at])


class Report(Protocol):
    """Describes nodes of a bank, as columns. What it says of items dates from the bank's last `refresh`."""

    def posteriors(self, items: Ints) -> Fields:
        """Return the family's own fields of `Posterior`."""

    def against_vote(self, items: Ints) -> Bools:
        """Tell which items have a label that differs from their annotators' unanimous answer."""

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        """Tell which items are within `slack` times the doubt that their contexts' settings allow."""

    def has_moved(self, items: Ints, threshold: float) -> Bools:
        """Tell which items have a new label, or have moved by this much in probability, since they were published."""

    def mark_published(self, items: Ints) -> None:
        """Remember what items now say."""

    def doubt(self, items: Ints) -> Floats:
        """Rank items from 0, certain, toward 1."""

    def scores(self, items: Ints) -> Floats:
        """Return the number by which each item can be ranked, or NaN."""

    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        """Return questions about some open items, other than those `answered`. The annotator's number may be new."""

    def tallies(self, pairs: Ints, *, checks_only: bool = False) -> Floats:
        """Return the pairs' rows of `Tally`, but for `LABELS`, `SKIPS`, and those from `DUPLICATE` on.

        With `checks_only`, only `COMPARED`, `CONFIRMED` and the rows about gold are needed.
        """

    def checks(self, items: Ints, pairs: Ints) -> Checks:
        """Check each pair's label of the item beside it."""

    def annotators(self, pairs: Ints) -> Fields:
        """Return the family's own fields of `AnnotatorCard`."""

    def contexts(self, contexts: Ints) -> Fields:
        """Return the family's own fields of `ContextCard`."""

    def alpha(self, contexts: Ints) -> Floats:
        """Return Krippendorff's alpha, or NaN. This reads all of the contexts' labels."""

    def rates(self, contexts: Ints, sampled: Ints) -> Fields:
        """Return the fields of `ContextCard` about rates, given the items whose gold is sampled."""

    def commonest_results(self, contexts: Ints) -> CommonestResults:
        """Return what tells whether contexts have collapsed into one result."""


class Footprint(NamedTuple):
    """The bytes that a model takes for a context, and for each of its items, pairs, labels and words of labels."""

    context: float = 0
    item: float = 0
    pair: float = 0
    label: float = 0
    word: float = 0


class Bank(Protocol):
    """The parameters of one family's contexts, in arrays that are its own business."""

    def footprint(self, domain: Any) -> Footprint:
        """Tell what a context with this domain would take, without allocating it."""

    def open(self, domains: Mapping[int, Any]) -> Opened:
        """Hold these contexts from now on, or give them new domains."""

    def close(self, contexts: Ints) -> None:
        """Forget contexts, and give their memory back."""

    def replace(self, labels: ItemLabels) -> None:
        """Replace all of some items' labels. They have their new posteriors after the next `refresh`."""

    def sweep(self, budget: int | None) -> None:
        """Refine the fit by one pass, which visits about `budget` labels at most."""

    @property
    def converged(self) -> bool:
        """Whether one more full sweep would move no probability by more than the tolerance."""

    @property
    def last_residual(self) -> float:
        """The largest residual of the items that the last sweep served."""

    def backlog(self) -> Iterator[Backlog]:
        """Yield the nodes that wait."""

    def refresh(self) -> None:
        """Bring what reports say of items up to date."""

    def grade(self) -> None:
        """Bring what reports say of items, pairs and contexts up to date."""

    def reports(self, contexts: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of these contexts, which may repeat, and the places of those."""

    def trust(self) -> Floats:
        """Return the evidence for and against every annotator, of shape (2, annotators)."""

    def find_copies(self, wanted: Ints) -> Copies:
        """Look for annotators who nearly copy another. Of those who are due, take the `wanted` and a few more."""

    def share(self, contexts: Ints, annotators: Ints) -> Shared:
        """Return what other instances need of some contexts. Annotators are named by their place in `annotators`."""

    def receive(self, partition: int, shared: Shared, annotators: Ints) -> None:
        """Count what another instance shares of a partition, in place of what it shared before."""

    def dump(self, contexts: Ints) -> dict[str, Parameters]:
        """Return the contexts' parameters, never sums."""

    def load(self, dumped: Mapping[str, Parameters]) -> None:
        """Undo `dump`, for any of those contexts, once they have the labels that they had then."""

    @property
    def nbytes(self) -> int:
        """The memory in use, but for tables that are attached to the graph's."""
