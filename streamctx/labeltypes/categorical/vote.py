"""The plain vote. Items stay at their seed; pairs, challenge and trust are fitted only to describe annotators."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence, ItemUpdate
from streamctx.labeltypes.categorical.few_classes import vote_shares
from streamctx.labeltypes.categorical.many_classes import GivenClasses, ManyClasses
from streamctx.labeltypes.categorical.pooled import Pooled
from streamctx.labeltypes.categorical.probabilities import Probabilities
from streamctx.labeltypes.categorical.robust import Robust


class FewClassesVote(Robust):
    """Each class gets its share of the votes."""

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        return ItemUpdate(self.seed(evidence), np.zeros(len(evidence)))

    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        return Probabilities(vote_shares(evidence), np.zeros(len(evidence)))


class MeanProbability(Pooled, FewClassesVote):
    """Each class gets its mean probability over an item's labels or, where there are none, over its predictions."""

    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        given = self._as_probabilities(evidence)
        predicted = evidence.labels.sum(given) / np.maximum(evidence.labels.count, 1)
        return Probabilities(np.where(evidence.sources > 0, evidence.mean(given), predicted), np.zeros(len(evidence)))


class ManyClassesVote(ManyClasses):
    """Each class that was given gets its share of the votes."""

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        return ItemUpdate(self.seed(evidence), np.zeros(len(evidence)))

    def probabilities(self, evidence: Evidence, given: GivenClasses) -> Probabilities:
        return Probabilities(given.shares(np.ones(len(given.of_label))), np.zeros(len(evidence)))
