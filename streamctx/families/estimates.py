"""Probabilities with their credible intervals, as cards show them."""

import numpy as np

from streamctx.columns.arrays import Floats
from streamctx.messages import Estimate

CARD_DECIMALS = 4

_INTERVAL = np.array([[0.05], [0.95]])


def beta_estimates(right: Floats, wrong: Floats) -> list[Estimate]:
    """Return the mean and 90% interval of Beta distributions."""
    return _rounded(right / (right + wrong), *_interval(right, wrong))


def share_estimates(right: Floats, trials: Floats) -> list[Estimate]:
    """Return the shares of some trials that were right, with their Jeffreys intervals."""
    low, high = _interval(right + 0.5, trials - right + 0.5)
    return _rounded(right / trials, np.where(right > 0, low, 0), np.where(right < trials, high, 1))


def _interval(right: Floats, wrong: Floats) -> Floats:
    from scipy.special import betaincinv  # slow to import, and only cards need it

    ends: Floats = betaincinv(right, wrong, _INTERVAL)
    return ends


def _rounded(*columns: Floats) -> list[Estimate]:
    return list(map(Estimate, *(values.astype(float).round(CARD_DECIMALS).tolist() for values in columns)))
