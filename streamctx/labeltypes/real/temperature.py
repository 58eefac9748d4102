"""Recalibration on gold. A context's *temperature* is the log of a factor on its standard deviations.

Each gold item is scored, as if it had no gold, at a fixed grid of temperatures. So a context only has to keep sums.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, get
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.calibration import Calibrator
from streamctx.inference.hierarchy.leave_one_out import evidence_without_gold
from streamctx.labeltypes.real.constants import REAL
from streamctx.labeltypes.real.items import HUGE, infer

TEMPERATURES = np.linspace(-1.6, 1.6, 9)

_LEAST_CURVATURE = 1e-12


def _losses(block: Block, batch: Batch) -> Floats:
    """Return the loss of a Student's t at each temperature, up to a constant; 0 for items that cannot be scored."""
    losses = np.zeros((len(TEMPERATURES), len(batch.rows)))
    scored = np.flatnonzero(get(block.items.has_gold, batch.items) & (batch.labels.count > 0))
    if len(scored):
        evidence = evidence_without_gold(block, block.batch(batch.rows[scored]))
        estimate, stddev, _ = infer(evidence)
        stddev = np.maximum(stddev * np.exp(TEMPERATURES)[:, None, None], 1 / HUGE)
        miss = np.minimum(np.abs(evidence.gold - estimate) / stddev, HUGE)
        of_miss = np.minimum((REAL.tails + 1) / 2 * np.log1p(miss**2 / REAL.tails), REAL.largest_loss)
        losses[:, scored] = (of_miss + np.log(stddev)).mean(axis=1)
    return losses


def best_temperature(losses: Floats) -> Floats:
    """Return the posterior mode, by a parabola through the best three of some losses of shape (temperatures, n).

    >>> best_temperature(np.zeros((len(TEMPERATURES), 1))).round(9).tolist()
    [0.0]
    """
    cost = losses + (TEMPERATURES[:, None] / REAL.temperature_spread) ** 2 / 2
    middle = np.clip(cost.argmin(axis=0), 1, len(TEMPERATURES) - 2)
    below, at, above = np.take_along_axis(cost, middle + np.arange(-1, 2)[:, None], axis=0)
    vertex = (below - above) / np.maximum(2 * (below - 2 * at + above), _LEAST_CURVATURE)
    best: Floats = TEMPERATURES[middle] + np.clip(vertex, -1, 1) * (TEMPERATURES[1] - TEMPERATURES[0])
    return best


CALIBRATOR = Calibrator(
    len(TEMPERATURES), first=(0.0,), terms=_losses, estimate=lambda sums, _: best_temperature(sums)[None]
)
