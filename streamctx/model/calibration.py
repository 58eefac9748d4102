"""Recalibration on gold: one temperature for each context.

Each gold item is scored at a fixed grid of temperatures, so a context only has to keep sums.
"""

import numpy as np

from streamctx.arrays import Floats

TEMPERATURES = np.linspace(-1.6, 1.6, 9)
"""Logs of the factors by which log odds are divided, or a standard deviation is multiplied."""

_PRIOR_SPREAD = 0.4  # of the log: without gold, the model is believed right to within a factor of about 1.5


def best_temperature(losses: Floats) -> Floats:
    """Return the posterior mode of the log temperature, from losses of shape (temperatures, n).

    >>> best_temperature(np.zeros((len(TEMPERATURES), 1))).round(9).tolist()
    [0.0]
    """
    cost = losses + (TEMPERATURES[:, None] / _PRIOR_SPREAD) ** 2 / 2
    middle = np.clip(cost.argmin(axis=0), 1, len(TEMPERATURES) - 2)
    below, at, above = np.take_along_axis(cost, middle + np.arange(-1, 2)[:, None], axis=0)
    vertex = (below - above) / np.maximum(2 * (below - 2 * at + above), 1e-12)
    best: Floats = TEMPERATURES[middle] + np.clip(vertex, -1, 1) * (TEMPERATURES[1] - TEMPERATURES[0])
    return best


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Return the expected calibration error over ten equal bins of confidence."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))
