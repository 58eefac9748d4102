"""Probabilities with their credible intervals, as cards show them."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.core.messages import Estimate

CARD_DECIMALS = 4

SHARED_DOUBT = 0.5
"""The deviation of the error that an annotator's items share, as a part of their mean doubt. Higher widens the
intervals of accuracy. It was chosen on the public data sets, and `benchmarks.honesty` varies it."""

_INTERVAL = np.array([[0.05], [0.95]])


def beta_estimates(right: Floats, wrong: Floats) -> list[Estimate]:
    """Return the mean and 90% interval of Beta distributions."""
    return rounded_estimates(right / (right + wrong), *beta_interval(right, wrong))


def accuracy_estimates(right: Floats, wrong: Floats, doubt: Floats) -> list[Estimate]:
    """Return accuracies with 90% intervals, given their Beta parameters and the mean doubt of the labels' items.

    The counts take the items' probabilities as known. Their error is shared, so it does not shrink with more labels.
    """
    mean = right / (right + wrong)
    spread = mean * (1 - mean)
    variance = spread / (right + wrong + 1) + (SHARED_DOUBT * doubt) ** 2
    worth = np.maximum(spread / variance - 1, np.minimum(right + wrong, 1))  # in labels
    return beta_estimates(mean * worth, (1 - mean) * worth)


def share_estimates(right: Floats, trials: Floats) -> list[Estimate]:
    """Return the proportions `right / trials`, with their 90% Jeffreys intervals."""
    low, high = beta_interval(right + 0.5, trials - right + 0.5)
    return rounded_estimates(right / trials, np.where(right > 0, low, 0), np.where(right < trials, high, 1))


def beta_interval(right: Floats, wrong: Floats) -> Floats:
    """Return the ends of the 90% intervals of Beta distributions: (2, n)."""
    from scipy.special import betaincinv  # slow to import, and only cards need it

    ends: Floats = betaincinv(right, wrong, _INTERVAL)
    return ends


def rounded_estimates(*columns: Floats) -> list[Estimate]:
    """Return rounded estimates from three arrays: means, lows and highs."""
    return list(map(Estimate, *(values.astype(float).round(CARD_DECIMALS).tolist() for values in columns)))
