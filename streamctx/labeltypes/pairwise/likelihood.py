"""The logistic likelihood of outcomes `y`, from 0 to 1, and its derivatives by their log odds `x`. With p = σ(x):

    gradient = y − p        curvature = p (1 − p)        bound = tanh(x / 2) / 2x
    damping = max(curvature, |gradient| / longest_step)

The bound is Jaakkola and Jordan's, on the curvature. A step divides the gradient by the damping. That is Newton's step,
but that no outcome asks for a move of more than `longest_step`, as in LogitBoost. It does not move the fixed point.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.pairwise.constants import PAIRWISE

_LEAST_LOG_ODDS = 1e-6


def margin_of(log_odds: Floats) -> Floats:
    """Return the chance of winning less that of losing."""
    margin: Floats = np.tanh(log_odds / 2)
    return margin


def logistic(log_odds: Floats) -> Floats:
    """Return σ, without overflow."""
    return (1 + margin_of(log_odds)) / 2


class Likelihood:
    """The derivatives of some outcomes' log likelihoods, all from one evaluation of the logistic."""

    def __init__(self, won: Floats, log_odds: Floats) -> None:
        self._log_odds = log_odds
        self._margin = margin_of(log_odds)
        self.gradient: Floats = won - (1 + self._margin) / 2

    def curvature(self) -> Floats:
        return (1 - self._margin**2) / 4

    def bound(self) -> Floats:
        size = np.maximum(np.abs(self._log_odds), _LEAST_LOG_ODDS)
        bound: Floats = np.maximum(np.abs(self._margin), _LEAST_LOG_ODDS / 2) / (2 * size)
        return bound

    def damping(self) -> Floats:
        damping: Floats = np.maximum(self.curvature(), np.abs(self.gradient) / PAIRWISE.longest_step)
        return damping
