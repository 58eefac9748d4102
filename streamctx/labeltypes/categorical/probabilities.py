"""Arithmetic on probabilities of classes, which run along the first axis."""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints

TIE = 2e-3
"""Classes this close in probability are tied. A fit to the default tolerance cannot tell them apart."""

FLOOR = 1e-6
"""The least probability that a model publishes, or is scored on."""

TINY = 1e-30
"""Stands in for a divisor of 0, where what is divided is 0 too."""

_LARGEST_LOG_ODDS = 80.0  # their exponential fits in single precision


class Probabilities(NamedTuple):
    """What a model would publish of `n` items if there were no gold."""

    value: Floats  # (classes, n); with many classes, one for each class given to each item
    sensitivity: Floats  # (n,) as in `ItemUpdate`


def softmax(logits: Floats) -> Floats:
    """Turn log weights into probabilities along the first axis."""
    if len(logits) == 2:  # one exponential in place of two
        odds = np.exp(np.minimum(logits[1] - logits[0], _LARGEST_LOG_ODDS))
        first = 1 / (1 + odds)
        return np.array([first, odds * first])
    weights: Floats = logits - logits.max(axis=0)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=0)
    return weights


def first_of_tied(probabilities: Floats) -> Ints:
    """Return the likeliest class, and of tied ones the first, so that it does not depend on arrival order."""
    tied = probabilities >= probabilities.max(axis=0) - TIE
    top = np.zeros(tied.shape[1], np.intp)
    for place in range(len(tied) - 1, -1, -1):  # argmax is slow across a few long rows
        np.putmask(top, tied[place], place)
    return top


def steepest_slope(probabilities: Floats) -> Floats:
    """Bound the change of any probability for a unit change of log odds."""
    bound: Floats = (probabilities * (1 - probabilities)).max(axis=0)
    return bound


def one_hot(chosen: Ints, classes: int) -> Floats:
    """Return probabilities that are certain of the chosen classes."""
    certain: Floats = (np.arange(classes)[:, None] == chosen).astype(np.float32)
    return certain


def entropy(probabilities: Floats) -> Floats:
    """Return −Σ p ln p."""
    nats: Floats = -(probabilities * np.log(np.maximum(probabilities, TINY))).sum(axis=0)
    return nats
