"""What the models with a full confusion matrix for each pair have in common."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence, Model, PairInputs
from streamctx.labeltypes.categorical.probabilities import log_odds_range


class Probabilities(NamedTuple):
    """What a model would publish of some items, gold aside."""

    value: Floats
    sensitivity: Floats  # as in `ItemUpdate`


class FewClasses(Model):
    """A pair has a cell for each class given. An item's share, and a pair's statistics, have a row for each truth."""

    shares_by_item = True

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.diagonal = np.eye(classes, dtype=bool)[:, :, None]

    @abstractmethod
    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Return each class's probability, given the correlation of errors in each item's context."""

    @abstractmethod
    def confusion(self, pairs: PairInputs) -> Floats:
        """Return the Dirichlet parameters of each pair's confusion matrix: (true class, given class, n)."""

    def plain(self, evidence: Evidence) -> tuple["FewClasses", Evidence]:
        """Return the model of the labels that name one class, and its evidence."""
        return self, evidence

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Return the largest change of log odds between two classes."""
        return log_odds_range(new - old)


def diagonal_of(matrices: Floats) -> Floats:
    """View the diagonals of contiguous matrices of shape (K, K, n)."""
    classes = len(matrices)
    return matrices.reshape(classes * classes, -1)[:: classes + 1]


def vote_shares(evidence: Evidence) -> Floats:
    """Return each class's share of each item's votes."""
    shares: Floats = evidence.votes / np.maximum(evidence.sources, 1)
    return shares
