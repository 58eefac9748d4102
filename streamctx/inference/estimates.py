"""Probabilities with their credible intervals, as cards show them."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.core.messages import Estimate

CARD_DECIMALS = 4

_INTERVAL = np.array([[0.05], [0.95]])


def beta_estimates(right: Floats, wrong: Floats) -> list[Estimate]:
    """Return the mean and 90% interval of Beta distributions."""
    return rounded_estimates(right / (right + wrong), *beta_interval(right, wrong))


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
