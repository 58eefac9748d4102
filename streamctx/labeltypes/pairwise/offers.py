"""Which comparisons connect candidates, and which further ones would tell most."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.model import logistic


def components(candidates: int, matchups: Ints) -> Ints:
    """Give the same number to the candidates that some matchups, of shape (2, n), connect.

    >>> components(5, np.array([[0, 3], [2, 2]])).tolist()
    [0, 1, 0, 0, 2]
    """
    from scipy.sparse import coo_array, csgraph  # slow to import, and a fit does not need it

    links = coo_array((np.ones(matchups.shape[1], bool), tuple(matchups)), shape=(candidates, candidates))
    numbers: Ints = csgraph.connected_components(links, directed=False)[1]
    return numbers


def close_pairs(score: Floats) -> Ints:
    """Pair each candidate with those that follow it most closely in score: (2, n).

    >>> close_pairs(np.array([0.0, 2.0, 1.0])).T.tolist()
    [[1, 2], [1, 0], [2, 0]]
    """
    count, order = len(score), np.argsort(-score, kind="stable")
    reach = count - 1 if count * (count - 1) <= 2 * PAIRWISE.most_offers else max(PAIRWISE.most_offers // count, 1)
    first = np.arange(count).repeat(reach)
    second = first + np.tile(np.arange(1, reach + 1), count)
    return order[np.array([first, second])[:, second < count]]


def information(difference: Floats, variance: Floats, slope: float) -> Floats:
    """Return the nats that one comparison is expected to tell of a Gaussian difference of scores."""
    steepness = max(abs(slope), PAIRWISE.least_offer_slope)
    chance = logistic(steepness * difference / np.sqrt(1 + np.pi / 8 * steepness**2 * variance))
    nats: Floats = np.log1p(steepness**2 * chance * (1 - chance) * variance) / 2
    return nats
