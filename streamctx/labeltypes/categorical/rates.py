"""The share of a context's items that truly have each class, with a 90% interval.

Gold on a random sample of `n` items corrects the fit's mean probability `f` by prediction-powered inference, with a
fitted slope (Angelopoulos et al. 2023). Over the `N` items that the sample stands for:

    rate = mean_sample(y) + slope · (mean_all(f) - mean_sample(f))
    variance = (1 - n / N) · var_sample(y - slope · f) / n

That holds however wrong the fit is, since it never sees the gold. Items with other gold count as known.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.estimates import beta_interval

_RIDGE = 1.0  # holds the slope near 1 while the sample says little of it
_UNSEEN_ERROR = 0.5  # a sample in which the fit made no mistake does not show that it makes none
_NORMAL_QUANTILE = 1.645


def rates(contexts: Segments, probabilities: Floats, has_gold: Bools, is_sampled: Bools) -> tuple[Floats, Bools]:
    """Return the mean, low and high of each class, (3, K, contexts), and whether a sample corrected each context's.

    `probabilities`, of shape (2, K, items), are those published and those that the items would have with no gold.
    """
    estimates = _uncorrected(contexts, probabilities[0])
    has_sample = contexts.sum(is_sampled.astype(float)) > 0
    if has_sample.any():
        at, sampled = contexts.spread(has_sample), Segments(contexts.count[has_sample])
        estimates[..., has_sample] = _corrected(sampled, probabilities[..., at], has_gold[at], is_sampled[at])
    return estimates, has_sample


def _uncorrected(contexts: Segments, published: Floats) -> Floats:
    """Give the mean probability, and a range in which all the doubt goes one way. Nothing shows that it holds."""
    items = np.maximum(contexts.count, 1)
    is_likely = published > 0.5
    mean = contexts.sum(published) / items
    noise = _NORMAL_QUANTILE * np.sqrt(contexts.sum(np.maximum(published * (1 - published), 0))) / items
    low = contexts.sum(np.where(is_likely, published, 0)) / items - noise
    high = contexts.sum(np.where(is_likely, 1, published)) / items + noise
    return np.clip([mean, low, high], 0, 1)


def _corrected(contexts: Segments, probabilities: Floats, has_gold: Bools, is_sampled: Bools) -> Floats:
    truth, predicted = probabilities  # what is published of a gold item is its truth
    sample = is_sampled.astype(float)
    population = (is_sampled | ~has_gold).astype(float)
    n, N = contexts.sum(sample), contexts.sum(population)
    mean_truth, mean_predicted = contexts.sum(sample * truth) / n, contexts.sum(sample * predicted) / n
    x, y = sample * (predicted - contexts.spread(mean_predicted)), sample * (truth - contexts.spread(mean_truth))
    slope = (contexts.sum(x * y) + _RIDGE) / (contexts.sum(x * x) + _RIDGE)
    rate = np.clip(mean_truth + slope * (contexts.sum(population * predicted) / N - mean_predicted), 0, 1)

    squares = contexts.sum((y - contexts.spread(slope) * x) ** 2) + _UNSEEN_ERROR
    variance = np.maximum(1 - n / N, 1e-9) * squares / np.maximum(n - 1, 1) / n
    smoothed = (n * rate + 0.5) / (n + 1)
    effective_size = smoothed * (1 - smoothed) / variance  # of a plain sample that would be as exact
    beta = np.array([rate, 1 - rate]) * effective_size + 0.5
    low, high = beta_interval(*beta.reshape(2, -1)).reshape(beta.shape)

    seen = n * mean_truth
    counts = np.clip(N * np.array([rate, np.minimum(low, rate), np.maximum(high, rate)]), seen, seen + N - n)
    shares: Floats = (counts + contexts.sum((1 - population) * truth)) / contexts.count
    return shares
