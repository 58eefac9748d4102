"""The base of reports on a block. It encodes labels for the model, and summarises items lazily, when they are read."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, get, put
from streamctx.core.columns.grouping import is_among, numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.inference.alpha import Units
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.calibration import CalibrationPass, Calibrator
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.protocols import Fields, ItemLabels, Offers, Report
from streamctx.inference.tally import Tally

D = TypeVar("D")

DEFAULT_CONFIDENCE = 0.84
"""The confidence at which an item settles, unless its settings say otherwise."""


class ItemSummary(NamedTuple):
    """The numbers from which the posteriors of `n` items are published."""

    value: Floats  # (rows, n)
    top: Ints | int = 0  # (n,) a number, from 0, that changes when the item's resulting label does
    sensitivity: Floats | float = 0.0  # (n,) as in `ItemUpdate`
    against_vote: Bools | bool = False  # (n,)


class ItemSummaries(Table):
    """Each item's present summary, and the one that was last published."""

    def __init__(self, rows: int, float_type: type, top_type: type) -> None:
        self.value = column(float_type, rows)
        self.top_from_one = column(top_type)  # 0 before the first summary
        self.against_vote = column(bool)
        self.published = column(float_type, rows)
        self.published_top_from_one = column(top_type)


class BlockReport(Report, Generic[D]):
    """Implements `Report` for a block whose contexts have domains `D`.

    A subclass writes `encode`, `summarise`, `describe_pairs` and `describe_contexts`, and from `Report`, `posteriors`
    and `doubt`. The methods of `Report` take nodes, and the others take rows.
    """

    calibrator: ClassVar[Calibrator | None] = None  # the plain vote is never calibrated

    def __init__(self, block: Block, domains: Mapping[int, D], summaries: ItemSummaries) -> None:
        """Take the bank's `domains` by context, and an empty table for summaries."""
        self.block = block
        self.model = block.model
        self.is_vote = block.common.settings.model == "vote"
        self.domains = domains
        self.summaries = block.items.attach(summaries)
        self.calibration = CalibrationPass(block, self.calibrator) if self.calibrator and not self.is_vote else None

    @abstractmethod
    def encode(self, labels: ItemLabels) -> Encoded:
        """Return labels as arrays for the model. Every item has labels or gold, or is a part."""

    @abstractmethod
    def summarise(self, batch: Batch) -> ItemSummary:
        """Return the summaries of a batch of items, from the present fit."""

    def attach_all_tables(self) -> None:
        """Attach any tables that are otherwise attached on first use, so that `footprint` can measure them."""

    def set_domain(self, contexts: Ints, domain: D) -> None:
        """Called with the domain of some new context rows."""

    def change_domain(self, context: int, old: D) -> Ints:
        """Called when a context node keeps its fit under a new domain. Return the item nodes to publish again."""
        return NO_ROWS

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Return the size of a change of summaries, as a change of probability."""
        distance: Floats = np.abs(new - old).max(axis=0)
        return distance

    def forget(self, items: Ints) -> None:
        """Called before items' labels are replaced or removed, to take them out of the report's own sums."""

    def drop(self, items: Ints) -> None:
        """Called after `forget`, for items that are about to be removed."""
        if self.calibration:
            self.calibration.forget(items)

    def filled(self, items: Ints) -> None:
        """Called when items have their new labels, before they are updated."""

    def restart(self, contexts: Ints) -> None:
        """Called when contexts have been reset to the model's seed."""

    def unfinished(self) -> Ints:
        """Return the contexts in which `advance` has work left, with repeats."""
        return self.calibration.unfinished() if self.calibration else NO_ROWS

    def refresh(self) -> None:
        """Compute the summaries that are stale."""
        items, summaries, updated = self.block.items, self.summaries, self.block.common.updated
        if not len(rows := items.stale.drain()):
            return
        for batch in self.block.batches(rows[items.alive[rows]]):
            summary = self.summarise(batch)
            former = summaries.top_from_one[batch.items]
            updated.flips += int(np.count_nonzero((former != summary.top + 1) & (former > 0)))
            updated.items.mark(items.node[batch.items])
            put(summaries.value, batch.items, summary.value)
            summaries.top_from_one[batch.items] = summary.top + 1
            summaries.against_vote[batch.items] = summary.against_vote
            items.sensitivity[batch.items] = np.maximum(items.sensitivity[batch.items], summary.sensitivity)

    def advance(self, budget: int | None, *, fit_is_idle: bool) -> None:
        """Do the report's part of a sweep. `fit_is_idle` tells whether no item, pair, context or trust waits."""
        if self.calibration:
            self.calibration.advance(budget, fit_is_idle=fit_is_idle)
        items = self.block.items
        rows = self.block.fair_share(items.outdated.peek(), budget)
        items.outdated.clear(rows)
        items.stale.mark(rows)

    @property
    def is_busy(self) -> bool:
        """Whether `advance` has work left."""
        return bool(self.block.items.outdated or len(self.unfinished()))

    def parameters(self) -> dict[str, dict[str, Array]]:
        """Return the columns to store, by kind of node."""
        columns = {"contexts": {}, "pairs": {}, "items": self.summaries.columns(), "labels": {}}
        for kind, more in (self.calibration.parameters() if self.calibration else {}).items():
            columns[kind] |= more
        return columns

    def recount(self, contexts: Ints, items: Ints) -> None:
        """Recompute the report's own sums for some contexts and all their items, after a snapshot is loaded."""
        if self.calibration:
            self.calibration.recount(contexts, items)

    def item_rows(self, items: Ints) -> Ints:
        """Return the rows of item nodes."""
        return self.block.items.places.rows(items)

    def summary(self, rows: Ints) -> Floats:
        """Return the values of items' summaries: (rows, n)."""
        return get(self.summaries.value, rows).astype(float, copy=False)

    def top(self, rows: Ints) -> Ints:
        return self.summaries.top_from_one.take(rows).astype(np.int64) - 1

    def domains_of(self, contexts: Ints) -> list[D]:
        """Return the domain of each context row."""
        return list(map(self.domains.__getitem__, self.block.contexts.node.take(contexts).tolist()))

    def settings_of(self, items: Ints) -> tuple[list[ContextSettings], Ints]:
        """Return the distinct settings of some item nodes, and each item's place among them."""
        graph = self.block.graph
        profiles, place = numbered(graph.contexts.profile.take(graph.items.context.take(items)))
        return [graph.contexts.profiles[profile] for profile in profiles.tolist()], place

    def stddev_limits(self, items: Ints) -> Floats:
        """Return the standard deviation at which each item node settles, or -1 where the setting `stddev` is unset."""
        profiles, place = self.settings_of(items)
        return np.array([profile.stddev or -1.0 for profile in profiles]).take(place)

    def inputs_of(self, annotator: int, contexts: Ints) -> PairInputs:
        """Return the inputs of an annotator's pair in each context row, or blank ones where they have no labels."""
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
        """Return the inputs from which pairs' cards are computed."""
        return self.block.pair_inputs(pairs)

    def gain(self, items: Ints, inputs: PairInputs, place: Ints) -> Floats:
        """Return the information, in nats, in a label of each item by the pair at its `place` in `inputs`."""
        return self.doubt(self.block.items.node.take(items))

    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        items = items[~is_among(items, answered)]
        rows = self.item_rows(items)
        contexts, place = numbered(self.block.items.context.take(rows))
        gain = self.gain(rows, self.inputs_of(annotator, contexts), place) if len(items) else np.zeros(0)
        return Offers(items, np.full(len(items), -1), gain)

    def needed_confidence(self, items: Ints) -> Floats:
        """Return the confidence at which each item node settles."""
        profiles, place = self.settings_of(items)
        return np.array([profile.confidence or DEFAULT_CONFIDENCE for profile in profiles]).take(place)

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        return self.doubt(items) <= slack * (1 - self.needed_confidence(items))

    def against_vote(self, items: Ints) -> Bools:
        return self.summaries.against_vote.take(self.item_rows(items))

    def has_moved(self, items: Ints, threshold: float) -> Bools:
        rows, summaries = self.item_rows(items), self.summaries
        has_new_label = summaries.top_from_one.take(rows) != summaries.published_top_from_one.take(rows)
        distance = self.distance(get(summaries.published, rows), get(summaries.value, rows))
        moved: Bools = has_new_label | (distance > threshold)
        return moved

    def mark_published(self, items: Ints) -> None:
        rows, summaries = self.item_rows(items), self.summaries
        put(summaries.published, rows, get(summaries.value, rows))
        summaries.published_top_from_one[rows] = summaries.top_from_one[rows]

    def tallies(self, pairs: Ints, *, checks_only: bool = False) -> Floats:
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
        rows = self.block.pairs.places.rows(pairs)
        fields: dict[str, Any] = {}
        for at in self.block.pair_pieces(np.flatnonzero(rows >= 0)):
            for name, values in self.describe_pairs(rows[at]).items():
                column_of_all: list[Any] = fields.setdefault(name, [None] * len(pairs))
                for place, value in zip(at.tolist(), values, strict=True):
                    column_of_all[place] = value
        return fields

    @abstractmethod
    def describe_pairs(self, pairs: Ints) -> Fields:
        """Return the label type's own fields of `AnnotatorCard`, for pair rows."""

    def contexts(self, contexts: Ints) -> Fields:
        return self.describe_contexts(self.block.contexts.places.rows(contexts))

    @abstractmethod
    def describe_contexts(self, contexts: Ints) -> Fields:
        """Return the label type's own fields of `ContextCard`, for context rows."""

    def items_by_context(self, contexts: Ints) -> tuple[Ints, Segments]:
        """Return the items of distinct context rows, with a segment for each context."""
        block = self.block
        nodes, owner = block.graph.items.of_context.grouped(block.contexts.node[contexts])
        rows = block.items.places.rows(nodes)
        return rows[rows >= 0], Segments(np.bincount(owner[rows >= 0], minlength=len(contexts)))

    def units(self, contexts: Ints) -> tuple[Batch, Units, Bools]:
        """Return the items of distinct context nodes, their votes as `Units`, and which of their labels are votes."""
        items, of_contexts = self.items_by_context(self.block.contexts.places.rows(contexts))
        batch = self.block.batch(items)
        is_vote = self.block.all_weights(batch) > 0
        item = batch.labels.owner[is_vote]
        return batch, Units(len(contexts), of_contexts.owner.take(item), item, batch.pair[is_vote]), is_vote
