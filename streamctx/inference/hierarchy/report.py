"""The base of reports on a block. It encodes labels for the model, and summarises items lazily, when they are read."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, get, put
from streamctx.core.columns.grouping import is_among, numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.inference.alpha import Units
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.calibration import CalibrationPass, Calibrator
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.tables import CORRECTIONS, PAIR_TOTALS
from streamctx.inference.keyed_sums import KeyedSums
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
        self.summaries = block.items.attach(summaries, "summary")
        self.calibration = CalibrationPass(block, self.calibrator) if self.calibrator and not self.is_vote else None
        self.cold_sums: dict[str, KeyedSums] = {}  # by the name under which they are stored

    def new_cold_sums(self, name: str, *, rows: int, key_parts: int = 1) -> KeyedSums:
        """Return empty sums for `count_cold` to keep. They are stored with their contexts."""
        self.cold_sums[name] = KeyedSums(self.block.contexts, rows=rows, key_parts=key_parts)
        return self.cold_sums[name]

    @abstractmethod
    def encode(self, labels: ItemLabels) -> Encoded:
        """Return labels as arrays for the model. Every item has labels or gold, or is a part."""

    @abstractmethod
    def summarise(self, batch: Batch) -> ItemSummary:
        """Return the summaries of a batch of items, from the present fit."""

    def attach_all_tables(self) -> None:
        """Attach any tables that are otherwise attached on first use, so that they can be measured and loaded."""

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

    def placed(self, items: Ints) -> None:
        """Called with the rows of the items that `encode` was last given, whether they are new or being loaded."""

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

    def finish(self, items: Ints) -> None:
        """Do now what `advance` and `refresh` have yet to do for items that are about to become cold."""
        if self.calibration:
            self.calibration.finish(items)
        outdated = items[self.block.items.outdated.marked.take(items)]
        self.block.items.outdated.clear(outdated)
        self.block.items.stale.mark(outdated)

    def before_cold(self, items: Ints) -> None:
        """Called before items become cold, to store with them what `count_cold` could not work out again on waking."""

    def count_cold(self, items: Ints, sign: int) -> None:
        """Called as items become cold or, with a sign of -1, are woken: to keep the sums that cards need of them."""

    def pair_totals(self, pairs: Ints) -> Floats:
        """Return what a context's card needs of pairs that are about to become cold: (`PAIR_TOTALS`, n)."""
        return np.zeros((PAIR_TOTALS, len(pairs)))

    def pair_corrections(self, pairs: Ints) -> Floats:
        """Return about how far the report moves the log odds of each pair's items, beyond what the fit says."""
        return np.zeros(len(pairs))

    def context_corrections(self, contexts: Ints) -> Floats:
        """Return the ways in which the report moves the log odds of all of a context's items."""
        corrections = np.zeros((CORRECTIONS + self.model.sizes.cells, len(contexts)))
        if self.calibration:
            corrections[0] = self.calibration.in_log_odds(contexts)
        return corrections

    def review_cold(self) -> None:
        """Mark in `Updated` any further nodes whose cold items are to be revised."""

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
        return graph.contexts.distinct_settings(graph.items.context.take(items))

    def stddev_limits(self, items: Ints) -> Floats:
        """Return the standard deviation at which each item node settles, or -1 where the setting `stddev` is unset."""
        profiles, place = self.settings_of(items)
        return np.array([profile.stddev or -1.0 for profile in profiles]).take(place)

    def inputs_of(self, annotator: int, contexts: Ints) -> PairInputs:
        """Return the inputs of an annotator's pair in each context row, or blank ones where they have no labels."""
        block = self.block
        nodes = block.graph.pairs.find(block.contexts.node[contexts], annotator)
        pairs = np.full(len(nodes), -1)
        pairs[nodes >= 0] = block.pairs.places.rows(nodes[nodes >= 0])  # there may be no pair in memory at all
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
        """Return the items in memory of distinct context rows, with a segment for each context."""
        block = self.block
        nodes, owner = block.graph.items.of_context.grouped(block.contexts.node[contexts])
        rows = block.items.places.rows(nodes)
        return rows[rows >= 0], Segments(np.bincount(owner[rows >= 0], minlength=len(contexts)))

    def in_runs(self, items: Ints) -> Iterator[tuple[Ints, Segments, Ints]]:
        """Yield items a piece at a time, with a segment for each run of one context, and the row of that context."""
        for piece in self.block.item_pieces(items):
            yield piece, *Segments.of_runs(self.block.items.context.take(piece))

    def units(self, items: Ints, of_contexts: Segments) -> tuple[Batch, Units, Bools]:
        """Return a batch of items, their votes as `Units`, and which of their labels are votes."""
        batch = self.block.batch(items)
        is_vote = self.block.all_weights(batch) > 0
        item = batch.labels.owner[is_vote]
        return batch, Units(len(of_contexts), of_contexts.owner.take(item), item, batch.pair[is_vote]), is_vote
