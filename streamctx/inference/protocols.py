"""The interface between the engine and a label type's model: a `Bank` fits labels, and its `Report`s describe the fit.

The engine calls `open` for a context, `replace` whenever its items' labels change, and `sweep` until the bank has
`converged`. It calls `refresh` before it reads a report. `hierarchy` implements both protocols for most models.

A *node* is a context, item, annotator or pair, by its number in the `Graph`. A pair is an annotator in one context.
A *cold* item or pair has left memory, and what it had added to sums is still there, as a constant.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.descriptions import Tags
from streamctx.core.events import Column
from streamctx.store.bundle import Bundle, Part
from streamctx.store.graph import Graph

Reading: TypeAlias = Any
"""What a label says, in a form that only its label type understands."""

NodeKind: TypeAlias = Literal["contexts", "pairs", "items"]

Fields: TypeAlias = dict[str, Sequence[Any]]
"""Columns of message fields: for each field's name, its value in each of several messages."""

TagsOf: TypeAlias = Callable[[Ints], list[Tags]]
"""Gives the tags of items."""


class Domain(Protocol):
    """What a context's truth ranges over, such as its classes. Equal domains compare equal."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes as they are published, if it has any."""

    def accepts(self, term: Any) -> bool:
        """Tell whether labels count under this domain, given their `Codec.term`."""

    def published(self, reading: Reading) -> Any:
        """Return a label as users are shown it."""


class Updated:
    """The nodes whose reports may have changed. Banks mark them, and the engine publishes and clears them."""

    def __init__(self, graph: Graph) -> None:
        self.items = graph.items.attach(Flags())
        self.pairs = graph.pairs.attach(Flags())
        self.contexts = graph.contexts.attach(Flags())
        self.cold_in_contexts = graph.contexts.attach(Flags())  # whose cold items are to be revised
        self.cold_of_pairs = graph.pairs.attach(Flags())  # likewise, for the items that they have labelled
        self.cold_of_parts = graph.items.attach(Flags())  # and for the composites of which they are parts
        self.item_updates = 0
        self.flips = 0  # how often an item's resulting label has changed


@dataclass(frozen=True)
class ItemLabels:
    """All labels and gold of `n` items. An item with neither is to be removed, unless `is_part` marks it."""

    items: Ints  # (n,) context by context
    labels: Segments  # the `L` labels, item by item
    pair: Ints  # (L,)
    readings: Column[Reading]  # (L,)
    time: Ints  # (L,)
    weight: Floats | None  # (L,) a source's labels of an item share 1, and a prediction has 0; `None` if all are 1
    has_gold: Bools  # (n,)
    gold: Column[Reading]  # one for each item that has it
    is_part: Bools | None = None  # (n,) of a composite that has labels or gold; `None` where none is
    is_swapped: Bools | None = None  # (L,) a composite's second part was shown first; `None` where none can have been

    @property
    def votes(self) -> Ints:
        """Each item's number of labels, without predictions."""
        if self.weight is None:
            return self.labels.count
        return np.bincount(self.labels.owner[self.weight > 0], minlength=len(self.items))

    def take(self, at: Ints) -> "ItemLabels":
        """Return the items at some places, which are in ascending order."""
        if len(at) == len(self.items):
            return self
        labels = self.labels.places(at)
        gold = (self.has_gold.cumsum() - 1)[at[self.has_gold[at]]]
        return ItemLabels(
            items=self.items[at],
            labels=Segments(self.labels.count[at]),
            pair=self.pair[labels],
            readings=self.readings.take(labels),
            time=self.time[labels],
            weight=None if self.weight is None else self.weight[labels],
            has_gold=self.has_gold[at],
            gold=self.gold.take(gold),
            is_part=None if self.is_part is None else self.is_part[at],
            is_swapped=None if self.is_swapped is None else self.is_swapped[labels],
        )


class Opened(NamedTuple):
    """What the engine must do after `Bank.open`."""

    emptied: Ints  # contexts that are now empty, and whose items must all be passed to `replace`
    renamed: Ints  # items to publish again, since their classes have new names


class Backlog(NamedTuple):
    """The nodes that wait for a sweep."""

    items: Ints = NO_ROWS
    residuals: Array = NO_ROWS  # for each of those, the most that a probability may be out
    pairs: Ints = NO_ROWS
    contexts: Ints = NO_ROWS
    annotators: Ints = NO_ROWS


class Copies(NamedTuple):
    """The state of the search for annotators who nearly copy another."""

    found: Ints = NO_ROWS  # annotators who have a near-copy
    group: Ints = NO_ROWS  # for each of those, a digest of them and their copies, which is never 0
    due: Ints = NO_ROWS  # who wait to be checked
    unknown: Ints = NO_ROWS  # who have never been checked


@dataclass(frozen=True)
class Shared:
    """What a partition sends to other instances."""

    rules: dict[str, dict[str, Any]] = field(default_factory=dict)  # sums for trust, by the name of their rule
    examples: dict[str, Any] | None = None  # gold items to learn from


class CommonestResults(NamedTuple):
    """The result that most items have, in each of some contexts."""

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
        columns: list[Any] = list(map(np.concatenate, zip(*parts, strict=True)))
        return Offers(*columns)

    def take(self, at: Ints | Bools | slice) -> "Offers":
        return Offers(self.items[at], self.partners[at], self.gain[at])


class Checks(NamedTuple):
    """Evidence on whether some labels are right, whoever gave them. NaN stands for a label that has none."""

    chance: Floats  # of being right, going by the item's gold or its other labels
    classes: Floats  # among which it chose
    usual: Floats  # the accuracy of labels in its context

    def take(self, at: slice) -> "Checks":
        return Checks(self.chance[at], self.classes[at], self.usual[at])


class Leans(NamedTuple):
    """Labels as numbers from 0 to 1, each less its mean over its pair's labels. NaN stands for one that has none."""

    own: Floats
    others: Floats  # the mean of its item's other labels, or its gold
    agreement: Floats  # with those


class Scale(NamedTuple):
    """The values that a context's items can have. Single numbers have no classes."""

    classes: tuple[str, ...] = ()
    levels: tuple[float, ...] | None = ()  # the number of each class; `None` if they have none


ANY_OUTCOME = ""
"""Names an item's number or, among classes, a probability that each class has beyond its own."""


class Outcomes(NamedTuple):
    """Items' probabilities of classes, or their numbers, one a row."""

    item: Ints  # the place of the row's item
    name: Column[str]  # a class, or `ANY_OUTCOME`
    without_gold: Floats  # as if its item had no gold
    published: Floats

    @staticmethod
    def of_numbers(without_gold: Floats, published: Floats) -> "Outcomes":
        return Outcomes(np.arange(len(published)), Column.full(ANY_OUTCOME, len(published)), without_gold, published)


class Report(Protocol):
    """Describes a bank's nodes, with one result for each node given, in order.

    It shows items as of the bank's last `refresh`. Subclass it to inherit the defaults of the optional methods.
    """

    @abstractmethod
    def posteriors(self, items: Ints) -> Fields:
        """Return the label type's own fields of `Posterior`, such as `label`."""

    @abstractmethod
    def against_vote(self, items: Ints) -> Bools:
        """Tell which items have a result that differs from their annotators' unanimous answer."""

    @abstractmethod
    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        """Tell which items can settle: their doubt is within `slack` times what their contexts' settings allow."""

    @abstractmethod
    def has_moved(self, items: Ints, threshold: float) -> Bools:
        """Tell which items have a new label, or have moved by `threshold` in probability, since `mark_published`."""

    @abstractmethod
    def mark_published(self, items: Ints) -> None:
        """Remember the items' present results, for `has_moved` to compare with."""

    @abstractmethod
    def doubt(self, items: Ints) -> Floats:
        """Return how uncertain each item is, from 0 toward 1."""

    @abstractmethod
    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        """Return what to ask an annotator, who may be new, about open items, leaving out the items `answered`."""

    @abstractmethod
    def tallies(self, pairs: Ints, *, checks_only: bool = False) -> Floats:
        """Return the pairs' tallies: (`Tally`, pairs). The engine fills `LABELS`, `SKIPS`, and from `DUPLICATE` on.

        With `checks_only`, only `COMPARED`, `CONFIRMED` and the rows about gold are needed.
        """

    @abstractmethod
    def annotators(self, pairs: Ints) -> Fields:
        """Return the label type's own fields of `AnnotatorCard`."""

    @abstractmethod
    def contexts(self, contexts: Ints) -> Fields:
        """Return the label type's own fields of `ContextCard`."""

    def scores(self, items: Ints) -> Floats:
        """Return the number by which each item can be ranked, or NaN."""
        return np.full(len(items), np.nan)

    def checks(self, items: Ints, pairs: Ints) -> Checks:
        """Return how likely the label of `items[k]` by `pairs[k]` is to be right, for each `k`."""
        return Checks(*np.full((len(Checks._fields), len(items)), np.nan))

    def leans(self, items: Ints, pairs: Ints) -> Leans:
        """Return how the label of `items[k]` by `pairs[k]` leans, for each `k`."""
        return Leans(*np.full((len(Leans._fields), len(items)), np.nan))

    def alpha(self, contexts: Ints) -> Floats:
        """Return each context's Krippendorff's alpha, or NaN. This may read all of their labels."""
        return np.full(len(contexts), np.nan)

    def rates(self, contexts: Ints, tags: TagsOf) -> Fields:
        """Return any fields of `ContextCard` about rates."""
        return {}

    def scale(self, context: int) -> Scale | None:
        """Return the values of a context's items, if `outcomes` gives them."""
        return None

    def outcomes(self, items: Ints) -> Outcomes:
        """Return what rates and differences by tag need of items that have labels."""
        return Outcomes.of_numbers(np.zeros(0), np.zeros(0))

    def commonest_results(self, contexts: Ints) -> CommonestResults:
        """Return each context's commonest result, by which the engine warns of a fit that has collapsed into it."""
        return CommonestResults([""] * len(contexts), np.zeros(len(contexts)), np.zeros(len(contexts)))


class Footprint(NamedTuple):
    """The bytes that a model takes for a context, and for each of its items, pairs, labels and words of labels."""

    context: float = 0
    item: float = 0
    pair: float = 0
    label: float = 0
    word: float = 0


class Bank(Protocol):
    """The parameters of all contexts of one label type, or of several types that share a model."""

    def footprint(self, domain: Any) -> Footprint:
        """Return the memory that a context with this domain would take, without allocating it."""

    def open(self, domains: Mapping[int, Any]) -> Opened:
        """Add contexts, or change their domains. `domains` are by context."""

    def close(self, contexts: Ints) -> None:
        """Remove contexts, and free their memory."""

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
        """Yield the nodes that wait for a sweep."""

    def refresh(self) -> None:
        """Bring reports on items up to date, and mark in `Updated` the items whose results may have changed."""

    def refresh_cards(self) -> None:
        """Bring reports on items, pairs and contexts up to date, for cards."""

    def reports(self, contexts: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of these contexts, which may repeat, with their places in `contexts`."""

    def trust(self) -> Floats:
        """Return the evidence for and against every annotator, of shape (2, annotators)."""

    def find_copies(self, wanted: Ints) -> Copies:
        """Search for annotators who nearly copy another: the `wanted` ones that are due, and a few more."""
        return Copies()

    def lack_skill(self, items: Ints) -> Bools:
        """Tell which items rest only on annotators who have shown no skill, as far as the label type can tell."""
        return np.zeros(len(items), bool)

    def share(self, contexts: Ints, annotators: Ints) -> Shared:
        """Return what other instances need of some contexts. Annotators are named by their place in `annotators`."""

    def receive(self, partition: int, shared: Shared, annotators: Ints) -> None:
        """Use what another instance shares of a partition, in place of what it last shared of the same annotators.

        An annotator of -1 is not in memory here, and is passed over.
        """

    def dump(self, kind: NodeKind, nodes: Ints, *, to_evict: bool = False) -> dict[str, Part]:
        """Return all that the bank holds of some nodes, as parts of a bundle. Its sums are included."""

    def load(self, kind: NodeKind, nodes: Ints, bundle: Bundle, labels: ItemLabels | None = None) -> None:
        """Restore what `dump` returned: of contexts that have just been opened, then of pairs, and then of items.

        Items come with the `labels` that they had. No sum changes, since the sums were stored too.
        """

    def renew_frames(self, contexts: Ints) -> None:
        """Fit again those of some contexts that took a centre and a unit from their labels, as after an erasure."""

    def finish(self, items: Ints) -> None:
        """Do now all the work that waits for some items, which are about to be evicted."""

    def count_cold(self, items: Ints) -> None:
        """Count items as cold, before they and their pairs are dumped. `wake` undoes it."""

    def evict(self, kind: NodeKind, nodes: Ints, bundle: Bundle) -> None:
        """Remove items, or pairs that have no label in memory, once they are dumped. No sum changes."""

    def wake(self, kind: NodeKind, nodes: Ints, bundle: Bundle | None = None) -> None:
        """Count as in memory again the cold nodes that `load` has just restored, and bring them up to date."""

    def review_cold(self) -> None:
        """Mark in `Updated` the nodes that have moved so far that their cold items are to be revised."""

    @property
    def nbytes(self) -> int:
        """The memory in use, without tables that are attached to the graph's."""
