"""The base class of the models in which each pair has a full confusion matrix."""

from abc import abstractmethod

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence, Model, PairInputs
from streamctx.labeltypes.categorical.probabilities import Probabilities


class FewClasses(Model):
    """A pair has a cell for each given class. An item's share, and a pair's statistics, have a row for each true class.

    Tables and balances hold log odds against the first class.
    """

    shares_by_item = True

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.diagonal = np.eye(classes, dtype=bool)[:, :, None]

    @abstractmethod
    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        """Return each class's probability, given the calibration of each item's context, if the model has one."""

    @abstractmethod
    def confusion_prior(self, pairs: PairInputs) -> Floats:
        """Return α, the Dirichlet prior of each pair's confusion matrix: (true class, given class, n)."""

    def confusion(self, pairs: PairInputs) -> Floats:
        """Return α + N, the Dirichlet posterior of each pair's confusion matrix."""
        return self.confusion_prior(pairs) + pairs.statistics

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        return log_odds_range(new - old)


def vote_shares(evidence: Evidence) -> Floats:
    """Return each class's share of each item's votes."""
    return evidence.votes / np.maximum(evidence.sources, 1)


def with_first_class(log_odds: Floats) -> Floats:
    """Prepend a row of zeros for the first class, against which the other classes' log odds are taken."""
    return np.concatenate([np.zeros_like(log_odds[:1]), log_odds])


def log_odds_range(log_odds: Floats) -> Floats:
    """Return the largest log odds between any two classes, from those against the first."""
    if len(log_odds) == 1:
        only: Floats = np.abs(log_odds[0])
        return only
    widest: Floats = log_odds.max(axis=0, initial=0) - log_odds.min(axis=0, initial=0)
    return widest
