"""The model of text, its report and its bank. A pair's accuracy is one less their word error rate against the others.

Labels are marked once, when their item's texts are aligned, so the fit only has to weigh pairs, challenge and trust.
"""

from collections.abc import Mapping
from itertools import repeat

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get, put, totals
from streamctx.core.columns.table import Table, Values, column
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement, AgreementReport, Marks
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import Evidence, ItemUpdate, Model, Sizes
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.inference.protocols import Fields, Footprint, ItemLabels
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.text.alignment import NO_VOTE, Aligned, align, error_rate
from streamctx.labeltypes.text.constants import TEXT
from streamctx.labeltypes.text.voting import Consensus, vote

_SENSITIVITY = 0.25  # as in `ItemUpdate`: the steepest that a logistic gets
_DECIMALS = 6
_SUREST = 1 - 1e-6  # only gold is certain
_PLAIN_LOG_ODDS = 1.0  # of every pair, under the plain vote
_ALIGNMENT_BYTES, _WORD_BYTES = 500, 100  # estimates: for each item, and for each word of its labels


class WordAccuracy(Agreement):
    """A label's value is the number of its text in its item's alignment, and its reals are its `Marks`."""

    name = "text"
    value_type = np.int8
    sizes = Sizes(
        cells=1, value=1, reals=MARKS, table=1, share=MARKS, balance=0, challenge=2, challenge_terms=AGREEMENT_TERMS
    )

    def seed(self, evidence: Evidence) -> Floats:
        return evidence.reals

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the marks, which do not depend on the fit."""
        return ItemUpdate(evidence.reals, np.full(len(evidence), _SENSITIVITY))


class _Items(Table):
    def __init__(self) -> None:
        self.alignment = column(object)  # of its labels or, if it has gold, of that
        self.alignment_bytes = column(np.int32)
        self.against_vote = column(bool)

    @property
    def nbytes(self) -> int:
        return super().nbytes + int(self.alignment_bytes[: self.size].sum())


class TextReport(AgreementReport[Unrestricted]):
    """An item's summary is its confidence, with a digest of its consensus as `top`. The text is built when read."""

    chance = 0.0

    def __init__(self, block: Block, domains: Mapping[int, Unrestricted]) -> None:
        super().__init__(block, domains, ItemSummaries(1, float, np.int64))
        self._items = block.items.attach(_Items())
        self._weights = block.pool.attach(Values(float), "weight")  # with which its item was last summarised
        self._encoded: list[tuple[Aligned, bool]] = []  # kept from `encode` to `placed`, with `against_vote`

    def encode(self, labels: ItemLabels) -> Encoded:
        """Align each item's texts, and mark them against its gold or else each other."""
        texts, gold = labels.readings.tolist(), iter(labels.gold.tolist())
        weight = np.ones(len(texts)) if labels.weight is None else labels.weight
        weights, pairs, self._encoded = weight.tolist(), labels.pair.tolist(), []
        for start, length, has_gold in zip(labels.labels.start, labels.labels.count, labels.has_gold, strict=True):
            own = slice(start, start + length)
            if has_gold:
                self._encoded.append(_against_gold(texts[own], next(gold)))
            else:
                self._encoded.append((align(texts[own], weights[own], pairs[own]), False))
        text = np.array([place for aligned, _ in self._encoded for place in aligned.text], np.int8)
        error = np.array([rate for aligned, _ in self._encoded for rate in aligned.error], float)
        on_gold = labels.labels.spread(labels.has_gold)
        is_checked = on_gold | labels.labels.spread(labels.labels.sum(weight).round() > 1)
        marks = np.array(Marks(is_checked * (1 - error), is_checked * error, on_gold, on_gold * (1 - error)))
        no_gold = np.zeros((1, int(labels.has_gold.sum())), np.int8)
        return Encoded.in_one_cell(labels, text[None], no_gold, marks)

    def placed(self, items: Ints) -> None:
        """Store the alignments that `encode` made."""
        for row, (aligned, against_vote) in zip(items.tolist(), self._encoded, strict=True):
            self._items.alignment[row] = aligned.alignment
            self._items.alignment_bytes[row] = aligned.alignment.nbytes
            self._items.against_vote[row] = against_vote
        self._encoded = []

    def drop(self, items: Ints) -> None:
        self._items.alignment[items] = None
        self._items.alignment_bytes[items] = 0

    def _vote(self, batch: Batch) -> Consensus:
        text, weight = get(self.block.pool.value[0], batch.places), get(self._weights.value, batch.places)
        votes = text != NO_VOTE
        cells = batch.labels.owner[votes] * TEXT.most_texts + text[votes]
        of_texts = totals(weight[votes], cells, len(batch.rows) * TEXT.most_texts).reshape(-1, TEXT.most_texts)
        return vote(self._items.alignment[batch.rows].tolist(), of_texts, get(self.block.items.sources, batch.items))

    def summarise(self, batch: Batch) -> ItemSummary:
        """Weigh the labels, and let them vote."""
        evidence = self.block.evidence(batch)
        log_odds = np.full(len(batch.pair), _PLAIN_LOG_ODDS) if self.is_vote else evidence.table[0]
        put(self._weights.value, batch.places, evidence.weighted(np.logaddexp(0, log_odds)))
        consensus = self._vote(batch)
        confidence = np.where(evidence.has_gold, 1, np.minimum(consensus.confidence, _SUREST))
        return ItemSummary(confidence[None], consensus.digests(), against_vote=self._items.against_vote[batch.rows])

    def posteriors(self, items: Ints) -> Fields:
        rows, texts = self.item_rows(items), []
        for batch in self.block.batches(rows):
            consensus = self._vote(batch)
            winners = np.split(consensus.spelling, consensus.slots.start[1:])
            for alignment, spellings in zip(self._items.alignment[batch.rows], winners, strict=True):
                texts.append(alignment.text(spellings.tolist()))
        return {"label": texts, "confidence": self.summary(rows)[0].round(_DECIMALS).tolist()}

    def doubt(self, items: Ints) -> Floats:
        """Return the chance that the least certain word is wrong."""
        doubt: Floats = 1 - self.summary(self.item_rows(items))[0]
        return doubt


def _against_gold(labels: list[str], gold: str) -> tuple[Aligned, bool]:
    """Align the gold alone, and measure errors against it. Also tell whether it overrules unanimous labels."""
    error = list(map(error_rate, labels, repeat(gold)))
    overrules = bool(labels) and error[0] > 0 and not any(map(error_rate, labels, repeat(labels[0])))
    return Aligned(align([gold], [1]).alignment, [NO_VOTE] * len(labels), error), overrules


class TextBank(HierarchyBank[Unrestricted, TextReport]):
    """Holds one block."""

    def model(self, domain: Unrestricted) -> Model:
        return WordAccuracy()

    def report(self, block: Block) -> TextReport:
        return TextReport(block, self.domains)

    def footprint(self, domain: Unrestricted) -> Footprint:
        """Add the alignments, which lie outside the tables."""
        tables = super().footprint(domain)
        return tables._replace(item=tables.item + _ALIGNMENT_BYTES, word=_WORD_BYTES)


BANK = TextBank
