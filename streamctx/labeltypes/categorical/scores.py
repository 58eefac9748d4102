"""Accuracy, log loss and calibration of class probabilities."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamctx.core.values import class_key

_BINS = 10
_LEAST_PROBABILITY = 1e-6
TIE_WITHIN = 1e-12


class Bin(msgspec.Struct):
    """The items whose confidence falls in one tenth of the range."""

    n_items: int
    confidence: float
    accuracy: float


class ClassScores(msgspec.Struct, omit_defaults=True):
    """A tie shares its credit; log loss clips at 1e-6; `ece` is the mean gap of `bins`, weighted by their items."""

    n_items: int
    accuracy: float
    log_loss: float
    ece: float
    bins: list[Bin]
    mae: float | None = None
    """For ratings, how far the likeliest level is from the gold one."""


def class_scores(cases: Sequence[tuple[Mapping[str, float], str]]) -> ClassScores:
    """Score pairs of class probabilities and the true class.

    >>> class_scores([({"cat": 0.75, "dog": 0.25}, "Cat"), ({"cat": 0.5, "dog": 0.5}, "dog")]).accuracy
    0.75
    """
    confidence, of_truth, credit = np.array([_outcome(*case) for case in cases]).T
    place = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    members = [place == number for number in np.unique(place)]
    bins = [Bin(int(rows.sum()), float(confidence[rows].mean()), float(credit[rows].mean())) for rows in members]
    return ClassScores(
        n_items=len(cases),
        accuracy=float(credit.mean()),
        log_loss=float(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean()) + 0.0,
        ece=sum(b.n_items * abs(b.confidence - b.accuracy) for b in bins) / len(cases),
        bins=bins,
    )


def _outcome(probabilities: Mapping[str, float], truth: str) -> tuple[float, float, float]:
    """Return the confidence, the probability of the truth, and the credit for the answer."""
    if truth not in probabilities:
        truth = next((name for name in probabilities if class_key(name) == class_key(truth)), truth)
    confidence = max(probabilities.values())
    best = [name for name, probability in probabilities.items() if probability >= confidence - TIE_WITHIN]
    return confidence, probabilities.get(truth, 0.0), (truth in best) / len(best)
