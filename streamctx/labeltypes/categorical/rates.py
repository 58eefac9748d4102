"""The share of a context's items that truly have each class, with a 90% interval.

Gold on a random sample of `n` items corrects the fit's mean probability `f` by prediction-powered inference, with a
fitted slope (Angelopoulos et al. 2023). Over the `N` items that the sample stands for:

    rate = mean_sample(y) + slope · (mean_all(f) - mean_sample(f))
    variance = (1 - n / N) · var_sample(y - slope · f) / n

That holds however wrong the fit is, since it never sees the gold. Items with other gold count as known.
"""

from typing import Any, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.estimates import beta_interval

_RIDGE = 1.0  # holds the slope near 1 while the sample says little of it
_UNSEEN_ERROR = 0.5  # a sample in which the fit made no mistake does not show that it makes none
_NORMAL_QUANTILE = 1.645


class RateInputs(NamedTuple):
    """The `n` items of some contexts, and `K` of their classes."""

    contexts: Segments
    believed: Floats  # (K, n) as published, so 0 or 1 on gold
    predicted: Floats  # (K, n) without any gold; all 0 for an item with no labels
    has_gold: Bools  # (n,)
    is_sampled: Bools  # (n,)


def rates(inputs: RateInputs) -> Floats:
    """Return the mean, low and high of each class in each context: (3, K, contexts)."""
    estimates = _uncorrected(inputs.contexts, inputs.believed)
    has_sample = inputs.contexts.sum(inputs.is_sampled.astype(float)) > 0
    if has_sample.any():
        at = inputs.contexts.spread(has_sample)
        columns: list[Any] = [column[..., at] for column in inputs[1:]]
        estimates[..., has_sample] = _corrected(RateInputs(Segments(inputs.contexts.count[has_sample]), *columns))
    return estimates


def _uncorrected(contexts: Segments, believed: Floats) -> Floats:
    """Give the mean probability, and a range in which all the doubt goes one way. Nothing shows that it holds."""
    items = np.maximum(contexts.count, 1)
    is_likely = believed > 0.5
    mean = contexts.sum(believed) / items
    noise = _NORMAL_QUANTILE * np.sqrt(contexts.sum(np.maximum(believed * (1 - believed), 0))) / items
    low = contexts.sum(np.where(is_likely, believed, 0)) / items - noise
    high = contexts.sum(np.where(is_likely, 1, believed)) / items + noise
    return np.clip([mean, low, high], 0, 1)


def _corrected(inputs: RateInputs) -> Floats:
    contexts, truth, predicted = inputs.contexts, inputs.believed, inputs.predicted
    sample = inputs.is_sampled.astype(float)
    population = (inputs.is_sampled | ~inputs.has_gold).astype(float)
    n, N = contexts.sum(sample), contexts.sum(population)
    mean_truth, mean_predicted = contexts.sum(sample * truth) / n, contexts.sum(sample * predicted) / n
    x, y = sample * (predicted - contexts.spread(mean_predicted)), sample * (truth - contexts.spread(mean_truth))
    slope = (contexts.sum(x * y) + _RIDGE) / (contexts.sum(x * x) + _RIDGE)
    rate = np.clip(mean_truth + slope * (contexts.sum(population * predicted) / N - mean_predicted), 0, 1)

    squares = contexts.sum((y - contexts.spread(slope) * x) ** 2) + _UNSEEN_ERROR
    variance = np.maximum(1 - n / N, 1e-9) * squares / np.maximum(n - 1, 1) / n
    smoothed = (n * rate + 0.5) / (n + 1)
    worth = smoothed * (1 - smoothed) / variance  # the size of a plain sample that would be as exact
    low, high = beta_interval((rate * worth + 0.5).ravel(), ((1 - rate) * worth + 0.5).ravel()).reshape(2, *rate.shape)

    seen = n * mean_truth
    counts = np.clip(N * np.array([rate, np.minimum(low, rate), np.maximum(high, rate)]), seen, seen + N - n)
    shares: Floats = (counts + contexts.sum((1 - population) * truth)) / contexts.count
    return shares
