"""The report on spans and boxes, and their bank."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get, put
from streamctx.core.columns.table import Table, Values, column
from streamctx.core.messages import Estimate
from streamctx.inference.estimates import beta_interval, rounded_estimates
from streamctx.inference.hierarchy.agreement import AgreementReport
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import Model
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.inference.protocols import Fields, Footprint, ItemLabels
from streamctx.inference.tally import Tally
from streamctx.labeltypes.marks.boxes import Boxes
from streamctx.labeltypes.marks.candidates import ITEM_BYTES, MARK_BYTES, ItemMarks, sort_marks
from streamctx.labeltypes.marks.codec import MarkType
from streamctx.labeltypes.marks.consensus import Consensus
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.model import CHANCES, FALSE, HITS, REAL, MarksModel
from streamctx.labeltypes.marks.spans import Spans

GEOMETRIES = {geometry.name: geometry for geometry in (Spans(), Boxes())}

_DECIMALS = 4
_NO_MARKS = 0.5  # expected, below which there is no estimate
_FEWEST_CHECKED = 2  # labels of an item that check each other
_JEFFREYS = 0.5
_Z = 1.645  # for 90%


class _Sizes(Table):
    """The memory that each item's `ItemMarks` takes, outside the tables."""

    def __init__(self) -> None:
        self.of_marks = column(np.int64)

    @property
    def nbytes(self) -> int:
        return super().nbytes + int(self.of_marks[: self.size].sum())


class MarksReport(AgreementReport[MarkType]):
    """An item's summary is its confidence and its marks' mean one. The marks themselves are worked out when read."""

    model: MarksModel
    chance = 0.0

    def __init__(self, block: Block, domains: Mapping[int, MarkType]) -> None:
        super().__init__(block, domains, ItemSummaries(2, float, np.int64))
        sizes = self.model.sizes
        self._sizes = block.items.attach(_Sizes())
        self._tables = block.pool.attach(Values(float, sizes.table), "table")  # with which its item was last summarised
        self._balances = block.items.attach(Values(float, sizes.balance), "balance")  # likewise
        self._encoded: list[ItemMarks] = []  # kept from `encode` to `placed`

    def encode(self, labels: ItemLabels) -> Encoded:
        """Cluster each item's marks."""
        self._encoded, reals = [], np.zeros((self.model.sizes.reals, 0))
        if len(labels.items):
            self._encoded, agreements = sort_marks(labels, self.model.geometry)
            reals = np.array(agreements)
        items = np.fromiter(self._encoded, object)[None]
        return Encoded.in_one_cell(labels, labels.labels.spread(items), items[:, labels.has_gold], reals)

    def placed(self, items: Ints) -> None:
        self._sizes.of_marks[items] = [item.nbytes for item in self._encoded]
        self._encoded = []

    def forget(self, items: Ints) -> None:
        """Let go of the items' marks, which would otherwise stay until the pool is compacted."""
        self.block.pool.value[0, self.block.batch(items).places] = None
        self.block.items.gold[0, items] = None
        self._sizes.of_marks[items] = 0

    def _consensus(self, batch: Batch) -> Consensus:
        table, balance = get(self._tables.value, batch.places), get(self._balances.value, batch.items)
        evidence = replace(self.block.evidence(batch), table=table, balance=balance)
        return Consensus.of(evidence, self.model.geometry, is_vote=self.is_vote)

    def summarise(self, batch: Batch) -> ItemSummary:
        evidence = self.block.evidence(batch)
        put(self._tables.value, batch.places, evidence.table)
        put(self._balances.value, batch.items, evidence.balance)
        consensus = self._consensus(batch)
        value = np.array([consensus.least_confidence(), consensus.mean_confidence()])
        return ItemSummary(value, consensus.digests(self.model.geometry), against_vote=consensus.against_vote())

    def posteriors(self, items: Ints) -> Fields:
        rows, kept, dropped = self.item_rows(items), [], []
        for batch in self.block.batches(rows):
            own_kept, own_dropped = self._consensus(batch).lists()
            kept += own_kept
            dropped += own_dropped
        return {"label": kept, "dropped": dropped, "confidence": self.summary(rows)[0].round(_DECIMALS).tolist()}

    def doubt(self, items: Ints) -> Floats:
        """Return the chance that the least certain decision is wrong."""
        doubt: Floats = 1 - self.summary(self.item_rows(items))[0]
        return doubt

    def describe_pairs(self, pairs: Ints) -> Fields:
        """Add precision and recall, from the labels that another label or gold has checked."""
        sums = np.maximum(self.block.pair_inputs(pairs).statistics[:, 0], 0)
        found, false = sums[HITS][REAL].sum(axis=0), sums[HITS][FALSE]
        missed = np.maximum(sums[CHANCES][REAL].sum(axis=0) - found, 0)
        tally = self.pair_tallies(pairs, checks_only=True)
        without_gold = 1 - tally[Tally.GOLD_SCORED] / np.maximum(tally[Tally.COMPARED], 1)
        of_crowd = MARKS.shared_error / np.sqrt(self._independent_labels(pairs))
        precision, recall = (_shares(found, wrong, without_gold, of_crowd) for wrong in (false, missed))
        return super().describe_pairs(pairs) | {"precision": precision, "recall": recall}

    def _independent_labels(self, pairs: Ints) -> Floats:
        """Return how many independent labels an item's are worth, in each pair's context."""
        labels = np.maximum(self.block.labels_an_item(self.block.pairs.context.take(pairs)), _FEWEST_CHECKED)
        worth: Floats = labels / (1 + MARKS.existence_temper * (labels - 1))
        return worth


def _shares(right: Floats, wrong: Floats, without_gold: Floats, of_crowd: Floats) -> list[Estimate | None]:
    """Return Jeffreys intervals, widened by the error that the whole crowd shares. No count of items removes that."""
    mean = (right + _JEFFREYS) / (right + wrong + 2 * _JEFFREYS)
    shared = without_gold * np.maximum(of_crowd * np.sqrt(mean * (1 - mean)), MARKS.least_shared_error)
    margins = _Z * np.array([shared, MARKS.upward_share * shared])
    below, above = np.hypot(beta_interval(right + _JEFFREYS, wrong + _JEFFREYS) - mean, margins)
    estimates = rounded_estimates(mean, np.maximum(mean - below, 0), np.minimum(mean + above, 1))
    return [own if count > _NO_MARKS else None for own, count in zip(estimates, (right + wrong).tolist(), strict=True)]


class MarksBank(HierarchyBank[MarkType, MarksReport]):
    """Holds a block for spans, and one for boxes."""

    def model(self, domain: MarkType) -> Model:
        return MarksModel(GEOMETRIES[domain.name])

    def report(self, block: Block) -> MarksReport:
        return MarksReport(block, self.domains)

    def footprint(self, domain: MarkType) -> Footprint:
        """Add the marks, which lie outside the tables."""
        tables = super().footprint(domain)
        return tables._replace(item=tables.item + ITEM_BYTES, word=MARK_BYTES)


BANK = MarksBank
