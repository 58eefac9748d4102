"""What all reports on a block have in common: beliefs that are worked out only when they are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, get, put
from streamctx.core.columns.grouping import is_among, numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.inference.alpha import Units
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.survey import Calibrator, Survey
from streamctx.inference.protocols import Checks, CommonestResults, Fields, ItemLabels, Offers
from streamctx.inference.tally import Tally

D = TypeVar("D")

DEFAULT_CONFIDENCE = 0.84
"""At which an item settles, unless its settings say otherwise."""


class Belief(NamedTuple):
    """What is published of `n` items."""

    value: Floats  # (rows, n)
    top: Ints  # (n,) a number, from 0, that changes when the item's label does
    sensitivity: Floats  # (n,) as in `ItemUpdate`
    against_vote: Bools  # (n,)


class Beliefs(Table):
    """Each item's belief, and the one that was last published."""

    def __init__(self, rows: int, float_type: type, top_type: type) -> None:
        self.value = column(float_type, rows)
        self.top_from_one = column(top_type)  # 0 before the first belief
        self.against_vote = column(bool)
        self.published = column(float_type, rows)
        self.published_top_from_one = column(top_type)


class BlockReport(ABC, Generic[D]):
    """Reads labels into a block and describes its nodes. The methods of `Report` take nodes, and the others rows."""

    def __init__(self, block: Block, domains: Mapping[int, D], beliefs: Beliefs, calibrator: Calibrator | None) -> None:
        """`domains` are the bank's, by context."""
        self.block = block
        self.domains = domains
        self.beliefs = block.items.attach(beliefs)
        self.survey = Survey(block, calibrator) if calibrator else None

    @abstractmethod
    def encode(self, labels: ItemLabels) -> Encoded:
        """Return labels as the model reads them. Every item has labels or gold, or is a part."""

    @abstractmethod
    def believe(self, batch: Batch) -> Belief:
        """Work out what is published of items."""

    def attach_all_tables(self) -> None:
        """Attach to the block any tables that would otherwise wait until they are needed."""

    def set_domain(self, contexts: Ints, domain: D) -> None:
        """Take note of the domain of some context rows."""

    def change_domain(self, context: int, old: D) -> Ints:
        """Take note of the new domain of a context node that keeps its fit. Return the item nodes that read anew."""
        return NO_ROWS

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of beliefs, in probability."""
        distance: Floats = np.abs(new - old).max(axis=0)
        return distance

    def forget(self, items: Ints) -> None:
        """Take items out of those of the report's own sums that go by their labels, before those are replaced."""

    def drop(self, items: Ints) -> None:
        """Take items that are about to be removed out of the report's other sums."""
        if self.survey:
            self.survey.forget(items)

    def filled(self, items: Ints) -> None:
        """Take note that items have their new labels, before they are updated."""

    def restart(self, contexts: Ints) -> None:
        """Take note that contexts have gone back to their seed."""

    def unfinished(self) -> Ints:
        """Return the contexts in which `advance` has work left, with repeats."""
        return self.survey.unfinished() if self.survey else NO_ROWS

    def refresh(self) -> None:
        """Work out the beliefs that are stale."""
        items, beliefs, updated = self.block.items, self.beliefs, self.block.common.updated
        if not len(rows := items.stale.drain()):
            return
        for batch in self.block.batches(rows[items.alive[rows]]):
            belief = self.believe(batch)
            former = beliefs.top_from_one[batch.items]
            updated.flips += int(np.count_nonzero((former != belief.top + 1) & (former > 0)))
            updated.items.mark(items.node[batch.items])
            put(beliefs.value, batch.items, belief.value)
            beliefs.top_from_one[batch.items] = belief.top + 1
            beliefs.against_vote[batch.items] = belief.against_vote
            items.sensitivity[batch.items] = np.maximum(items.sensitivity[batch.items], belief.sensitivity)

    def grade(self) -> None:
        """Bring what it says of pairs and contexts up to date."""
        self.refresh()

    def advance(self, budget: int | None, *, fit_rests: bool) -> None:
        """Do a sweep's share of recalibrating."""
        if self.survey:
            self.survey.advance(budget, fit_rests=fit_rests)
        items = self.block.items
        rows = self.block.fair_share(items.outdated.peek(), budget)
        items.outdated.clear(rows)
        items.stale.mark(rows)

    @property
    def is_busy(self) -> bool:
        """Whether `advance` has work left."""
        return bool(self.block.items.outdated or (self.survey and self.survey.is_busy))

    def parameters(self) -> dict[str, dict[str, Array]]:
        """Return the columns to store, by kind of node."""
        columns: dict[str, dict[str, Array]] = {"contexts": {}, "pairs": {}, "labels": {}}
        columns["items"] = self.beliefs.columns()
        for kind, more in (self.survey.parameters() if self.survey else {}).items():
            columns[kind] |= more
        return columns

    def recount(self, contexts: Ints, items: Ints) -> None:
        """Work out the report's own sums for some contexts, given all their items, from loaded columns."""
        if self.survey:
            self.survey.recount(contexts, items)

    def item_rows(self, items: Ints) -> Ints:
        """Return the rows of items that are nodes."""
        return self.block.items.places.rows(items)

    def belief(self, rows: Ints) -> Floats:
        """Return items' beliefs."""
        return get(self.beliefs.value, rows).astype(float, copy=False)

    def top(self, rows: Ints) -> Ints:
        """Return items' `Belief.top`."""
        return self.beliefs.top_from_one.take(rows).astype(np.int64) - 1

    def domains_of(self, contexts: Ints) -> list[D]:
        """Return the domain of each context row."""
        return list(map(self.domains.__getitem__, self.block.contexts.node.take(contexts).tolist()))

    def settings_of(self, items: Ints) -> tuple[list[ContextSettings], Ints]:
        """Return the different settings of some item nodes, and each item's place among them."""
        graph = self.block.graph
        profiles, place = numbered(graph.contexts.profile.take(graph.items.context.take(items)))
        return [graph.contexts.profiles[profile] for profile in profiles.tolist()], place

    def stddev_limits(self, items: Ints) -> Floats:
        """Return the standard deviation at which each item node settles, or -1."""
        profiles, place = self.settings_of(items)
        return np.array([profile.stddev or -1.0 for profile in profiles]).take(place)

    def inputs_of(self, annotator: int, contexts: Ints) -> PairInputs:
        """Return an annotator's pair in each context row. Where they have none, it has only challenge and trust."""
        block = self.block
        nodes = block.graph.pairs.find(block.contexts.node[contexts], annotator)
        pairs = np.where(nodes >= 0, block.pairs.places.rows(nodes), -1)
        worked = pairs >= 0
        inputs = block.blank_pair_inputs(contexts, annotator)
        own = self.reported_inputs(pairs[worked])
        for name in ("statistics", "moments", "given", "trust", "trust_terms"):
            getattr(inputs, name)[..., worked] = getattr(own, name)
        return inputs

    def reported_inputs(self, pairs: Ints) -> PairInputs:
        """Return the inputs by which pairs are described."""
        return self.block.pair_inputs(pairs)

    def against_vote(self, items: Ints) -> Bools:
        """See `Report`."""
        return self.beliefs.against_vote.take(self.item_rows(items))

    def has_moved(self, items: Ints, threshold: float) -> Bools:
        """See `Report`."""
        rows, beliefs = self.item_rows(items), self.beliefs
        has_new_label = beliefs.top_from_one.take(rows) != beliefs.published_top_from_one.take(rows)
        moved: Bools = has_new_label | (
            self.distance(get(beliefs.published, rows), get(beliefs.value, rows)) > threshold
        )
        return moved

    def mark_published(self, items: Ints) -> None:
        """See `Report`."""
        rows, beliefs = self.item_rows(items), self.beliefs
        put(beliefs.published, rows, get(beliefs.value, rows))
        beliefs.published_top_from_one[rows] = beliefs.top_from_one[rows]

    def tallies(self, pairs: Ints, *, checks_only: bool = False) -> Floats:
        """See `Report`."""
        tally = np.zeros((len(Tally), len(pairs)))
        rows = self.block.pairs.places.rows(pairs)
        for at in self.block.pair_pieces(np.flatnonzero(rows >= 0)):
            tally[:, at] = self.pair_tallies(rows[at], checks_only=checks_only)
        return tally

    def pair_tallies(self, pairs: Ints, *, checks_only: bool) -> Floats:
        """Return the tallies of pair rows."""
        tally = np.zeros((len(Tally), len(pairs)))
        tally[Tally.ON_GOLD] = self.block.pairs.on_gold[pairs]
        return tally

    def annotators(self, pairs: Ints) -> Fields:
        """See `Report`."""
        rows = self.block.pairs.places.rows(pairs)
        fields: Fields = {}
        for at in self.block.pair_pieces(np.flatnonzero(rows >= 0)):
            for name, values in self.describe_pairs(rows[at]).items():
                column_of_all: list[Any] = fields.setdefault(name, [None] * len(pairs))
                for place, value in zip(at.tolist(), values, strict=True):
                    column_of_all[place] = value
        return fields

    @abstractmethod
    def describe_pairs(self, pairs: Ints) -> Fields:
        """Return the family's own fields of the cards of pair rows."""

    def contexts(self, contexts: Ints) -> Fields:
        """See `Report`."""
        return self.describe_contexts(self.block.contexts.places.rows(contexts))

    @abstractmethod
    def describe_contexts(self, contexts: Ints) -> Fields:
        """Return the family's own fields of the cards of context rows."""

    def items_by_context(self, contexts: Ints) -> tuple[Ints, Segments]:
        """Return the items of different context rows, and how they are cut into contexts."""
        block = self.block
        nodes, owner = block.graph.items.of_context.grouped(block.contexts.node[contexts])
        rows = block.items.places.rows(nodes)
        return rows[rows >= 0], Segments(np.bincount(owner[rows >= 0], minlength=len(contexts)))

    def units(self, contexts: Ints) -> tuple[Batch, Units, Bools]:
        """Return the items of different context nodes, where each of their votes is, and which labels are votes."""
        items, of_contexts = self.items_by_context(self.block.contexts.places.rows(contexts))
        batch = self.block.batch(items)
        weight = self.block.weights(batch)
        is_vote = np.ones(len(batch.pair), bool) if weight is None else weight > 0
        item = batch.labels.owner[is_vote]
        return batch, Units(len(contexts), of_contexts.owner.take(item), item, batch.pair[is_vote]), is_vote

    def alpha(self, contexts: Ints) -> Floats:
        """Say that there is none."""
        return np.full(len(contexts), np.nan)

    def rates(self, contexts: Ints, sampled: Ints) -> Fields:
        """Say that there are none."""
        return {}

    def checks(self, items: Ints, pairs: Ints) -> Checks:
        """Say that labels cannot be checked."""
        return Checks(*np.full((len(Checks._fields), len(items)), np.nan))

    def commonest_results(self, contexts: Ints) -> CommonestResults:
        """Say that there is no commonest result."""
        return CommonestResults([""] * len(contexts), np.zeros(len(contexts)), np.zeros(len(contexts)))

    @abstractmethod
    def posteriors(self, items: Ints) -> Fields:
        """See `Report`."""

    @abstractmethod
    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        """See `Report`."""

    @abstractmethod
    def doubt(self, items: Ints) -> Floats:
        """See `Report`."""

    def scores(self, items: Ints) -> Floats:
        """Say that items have none."""
        return np.full(len(items), np.nan)

    @abstractmethod
    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        """See `Report`."""


def single_offers(items: Ints, answered: Ints, gain: Callable[[Ints], Floats]) -> Offers:
    """Offer each item that is not answered, on its own."""
    items = items[~is_among(items, answered)]
    return Offers(items, np.full(len(items), -1), gain(items) if len(items) else np.zeros(0))
