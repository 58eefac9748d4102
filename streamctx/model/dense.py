"""What the models with a full confusion matrix for each pair have in common."""

from abc import abstractmethod

import numpy as np

from streamctx.arrays import Floats, Ints
from streamctx.model.base import Evidence, Model, Truth

TIE = 2e-3
"""Classes this close in probability are tied. A fit to the default tolerance cannot tell them apart."""

FLOOR = 1e-6
"""The least probability that a model publishes, or is scored on."""


def softmax(logits: Floats) -> Floats:
    """Turn log weights into probabilities along the first axis."""
    if len(logits) == 2:  # one exponential in place of two
        odds = np.exp(np.minimum(logits[1] - logits[0], 700))
        first = 1 / (1 + odds)
        return np.array([first, odds * first])
    weights: Floats = logits - logits.max(axis=0)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=0)
    return weights


def first_of_tied(belief: Floats) -> Ints:
    """Return the likeliest class, and of tied ones the first, so that it does not depend on arrival order."""
    tied = belief >= belief.max(axis=0) - TIE
    top = np.zeros(belief.shape[1], np.intp)
    for place in range(len(belief) - 1, -1, -1):  # argmax is slow across a few long rows
        np.putmask(top, tied[place], place)
    return top


def with_first(log_odds: Floats) -> Floats:
    """Put back the first class, against which the other classes' log odds are taken."""
    return np.concatenate([np.zeros_like(log_odds[:1]), log_odds])


def log_odds_range(log_odds: Floats) -> Floats:
    """Return the largest log odds between any two classes, from those against the first."""
    if len(log_odds) == 1:
        only: Floats = np.abs(log_odds[0])
        return only
    widest: Floats = log_odds.max(axis=0, initial=0) - log_odds.min(axis=0, initial=0)
    return widest


def spread(probabilities: Floats) -> Floats:
    """Bound the change of any probability for a unit change of log odds."""
    bound: Floats = (probabilities * (1 - probabilities)).max(axis=0)
    return bound


class DenseModel(Model):
    """A model whose beliefs, and first statistics, have one row for each class."""

    form = "dense"

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.diagonal = np.eye(classes, dtype=bool)[:, :, None]

    def one_hot(self, gold: Floats) -> Floats:
        """Return the belief of items whose class is known."""
        certain: Floats = (np.arange(self.classes)[:, None] == gold[0]).astype(float)
        return certain

    def loss(self, evidence: Evidence, truth: Truth, gold: Floats) -> Floats:
        """Return the log loss."""
        loss: Floats = -np.log(np.maximum(np.take_along_axis(truth.belief, gold.astype(int), axis=0)[0], FLOOR))
        return loss

    def class_counts(self, item_sums: Floats) -> Floats:
        """Return how many of each context's items have each class."""
        return item_sums[: self.classes]

    @abstractmethod
    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return the Dirichlet parameters of each pair's confusion matrix: (true class, given class, n)."""
