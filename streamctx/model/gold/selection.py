"""A test of whether gold was picked by its answer, such as only positives, or a balanced test set.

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

from streamctx.arrays import Floats, Ints, totals
from streamctx.model.gold.examples import Examples

BY_CHANCE = 2.0  # nats by which `unusual` may lead in a random sample
_PRIOR_ERRORS = 2.0  # keeps a few small errors from looking significant
_RAREST = 1e-4


def selection_variance(examples: Examples, group: Ints, groups: int) -> Floats:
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
