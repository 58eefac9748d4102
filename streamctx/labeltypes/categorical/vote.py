"""The plain vote. It keeps the default models' pairs, challenge and trust, but only to describe annotators."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence, ItemUpdate
from streamctx.labeltypes.categorical.few_classes import Probabilities, vote_shares
from streamctx.labeltypes.categorical.many_classes import Answers, ManyClasses
from streamctx.labeltypes.categorical.pooled import Pooled
from streamctx.labeltypes.categorical.probabilities import one_hot
from streamctx.labeltypes.categorical.robust import Robust


class FewClassesVote(Robust):
    """Items stay at their seed."""

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the seed, which nothing moves."""
        return ItemUpdate(self.seed(evidence), np.zeros(len(evidence)))

    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Give each class its share of the votes."""
        return Probabilities(vote_shares(evidence), np.zeros(len(evidence)))


class MeanProbability(Pooled):
    """The vote, where labels give probabilities."""

    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Average the labels or, where an item has none, its predictions."""
        given = np.where(evidence.reals.any(axis=0), evidence.reals, one_hot(evidence.given, self.classes))
        predicted = evidence.labels.sum(given) / np.maximum(evidence.labels.count, 1)
        return Probabilities(np.where(evidence.sources > 0, evidence.mean(given), predicted), np.zeros(len(evidence)))


class ManyClassesVote(ManyClasses):
    """Items stay at their seed."""

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the seed, which nothing moves."""
        return ItemUpdate(self.seed(evidence), np.zeros(len(evidence)))

    def probabilities(self, evidence: Evidence, answers: Answers) -> Probabilities:
        """Give each class its share of the votes."""
        return Probabilities(answers.vote_shares(), np.zeros(len(evidence)))
