"""Fit bearings. A label is right if it is near the mean of its item's others, and weighs by its pair's accuracy."""

import numpy as np

from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement, AgreementReport, Marks
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import ItemUpdate, Sizes
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary

from .codec import as_degrees, as_vectors, degrees_apart

NEAR = 45  # degrees


class BearingModel(Agreement):
    name = "bearing"
    value_type = np.float64
    sizes = Sizes(
        cells=1, value=1, reals=MARKS, table=1, share=MARKS, balance=0, challenge=2, challenge_terms=AGREEMENT_TERMS
    )

    def seed(self, evidence):
        return evidence.reals

    def update_items(self, evidence):
        return ItemUpdate(evidence.reals, sensitivity=np.full(len(evidence), 0.25))


class BearingReport(AgreementReport):
    """An item's summary is the weighted mean of its labels' unit vectors. Its length is the confidence."""

    chance = 2 * NEAR / 360

    def __init__(self, block, domains):
        super().__init__(block, domains, ItemSummaries(2, float, np.int64))

    def encode(self, labels):
        items, degrees = labels.labels, np.array(labels.readings.tolist(), float)
        vectors = as_vectors(degrees)
        others = items.spread(items.sum(vectors.real) + 1j * items.sum(vectors.imag)) - vectors
        gold = np.zeros(len(items))
        gold[labels.has_gold] = labels.gold.tolist()
        on_gold = items.spread(labels.has_gold)
        is_checked = on_gold | items.spread(items.count > 1)
        is_near = degrees_apart(degrees, np.where(on_gold, items.spread(gold), as_degrees(others))) < NEAR
        marks = Marks(is_checked & is_near, is_checked & ~is_near, on_gold, on_gold & is_near)
        return Encoded.in_one_cell(labels, degrees[None], gold[None, labels.has_gold], np.array(marks, float))

    def summarise(self, batch):
        evidence = self.block.evidence(batch)
        weight = np.logaddexp(0, evidence.table[0])
        pull = weight * as_vectors(evidence.value[0])
        mean = (evidence.total(pull.real) + 1j * evidence.total(pull.imag)) / (1 + evidence.total(weight))
        mean = np.where(evidence.has_gold, as_vectors(evidence.gold[0]), mean)
        return ItemSummary(np.array([mean.real, mean.imag]))

    def _mean(self, items):
        north, east = self.summary(self.item_rows(items))
        return north + 1j * east

    def posteriors(self, items):
        mean = self._mean(items)
        return {"label": as_degrees(mean).tolist(), "confidence": np.abs(mean).round(4).tolist()}

    def doubt(self, items):
        return 1 - np.abs(self._mean(items))


class BearingBank(HierarchyBank):
    def model(self, domain):
        return BearingModel()

    def report(self, block):
        return BearingReport(block, self.domains)


BANK = BearingBank
