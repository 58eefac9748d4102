"""Tests of whether gold was picked by its answer, such as only positives, a balanced test set, or only corrections.

Gold that was picked at random, or by what annotators said, has the classes that the fit predicts for those items.
Gold that was picked by its answer does not, and a layer fitted to it would take the surplus for a bias of the crowd.
Picking by class only adds a constant to that class's log odds, as in a case-control study. So the layer fits such a
constant and then throws it away. Its prior variance is what this test finds:

    unusual      = n · KL(the class's share of the gold ‖ its usual share)
    mispredicted = (Σ (gold − p))² / (2 Σ (gold − p)² + 4)
    variance     = max(unusual − mispredicted − 2, 0)

Both are log likelihood ratios. If the fit is merely wrong about how common a class is, they are about equal. If gold
was picked by class, `unusual` is the larger by far, since the fit foresaw most of those items' classes one by one.
"""

import numpy as np
from scipy.special import rel_entr

from streamctx.core.columns.arrays import Floats, Ints, totals
from streamctx.labeltypes.categorical.gold.examples import Examples

BY_CHANCE = 2.0  # nats by which `unusual` may lead in a random sample
LEAST_RIGHT = 0.6  # of the answers that it expects to get right, what even a misled fit gets
_PRIOR_ERRORS = 2.0  # keeps a few small errors from looking significant
_RAREST = 1e-4


def by_class_variance(examples: Examples, group: Ints, groups: int) -> Floats:
    """Return the variance of the constant for each group of options; those of a group stand for one class."""
    gold = examples.is_gold.astype(float)
    error = gold - examples.probability
    columns = np.array([np.ones(len(gold)), gold, examples.usual, error, error**2])
    options, golds, usual, errors, squared_errors = totals(columns, group, groups)
    share, usual_share = golds / options, np.clip(usual / options, _RAREST, 1 - _RAREST)
    unusual = options * (rel_entr(share, usual_share) + rel_entr(1 - share, 1 - usual_share))
    mispredicted = errors**2 / (2 * (squared_errors + _PRIOR_ERRORS))
    variance: Floats = np.maximum(unusual - mispredicted - BY_CHANCE, 0)
    return variance


def by_mistake_variance(examples: Examples, group: Ints, groups: int) -> Floats:
    """Return the variance of a constant for the fit's own answer, for each group of examples.

    Where people correct mistakes and confirm little, gold makes the fit look always wrong. That is taken to be so if
    the fit is right less often than `LEAST_RIGHT` allows; the variance is the log likelihood ratio, less chance.
    """
    right = examples.is_top[examples.is_gold] / examples.total(examples.is_top)
    columns = np.array([np.ones(len(examples)), right, LEAST_RIGHT * examples.confidence])
    count, all_right, least = totals(columns, group, groups)
    share, least_share = np.minimum(all_right, least) / count, least / count
    shortfall = count * (rel_entr(share, least_share) + rel_entr(1 - share, 1 - least_share))
    variance: Floats = np.maximum(shortfall - BY_CHANCE, 0)
    return variance
