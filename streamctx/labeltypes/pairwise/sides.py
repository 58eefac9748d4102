"""A judge's preference for a side: the log odds β that they add to whichever candidate is shown on the left.

    β ~ N(μ, side_spread²)        μ ~ N(0, side_spread²)

`μ` is the bias that a context's judges share. A pair's table holds β in two parts, so that a new `μ` need not wait for
the pairs: β = own + share · μ.

Where nearly every winner is on one side, the sides are those of a table of winners and losers, and not the order in
which anything was shown. They then count for nothing.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.pairwise.constants import PAIRWISE

SIDE_PRECISION = 1 / PAIRWISE.side_spread**2


class SideShare(NamedTuple):
    """What a label adds to its pair's statistics."""

    damping: Floats  # of a step of β
    weighted: Floats  # that, times the step's end
    left_won: Floats
    right_won: Floats


class SideTable(NamedTuple):
    """A pair's β."""

    own: Floats
    share: Floats  # of μ


class SideTerms(NamedTuple):
    """What a pair adds to its context's sums."""

    own: Floats
    learned: Floats  # the part of β that follows its labels, and not μ
    left_won: Floats
    right_won: Floats


class SideBalance(NamedTuple):
    """What a context's matchups read."""

    shared: Floats  # μ
    is_shown: Floats  # from 0 to 1: how far its sides are taken for the order shown


def of_pairs(sums: SideShare) -> tuple[SideTable, SideTerms]:
    """Take a step of each pair's β."""
    precision = np.maximum(sums.damping, 0) + SIDE_PRECISION
    table = SideTable(sums.weighted / precision, SIDE_PRECISION / precision)
    return table, SideTerms(table.own, 1 - table.share, sums.left_won, sums.right_won)


def of_contexts(sums: SideTerms) -> SideBalance:
    """Return the most probable μ."""
    fewer = np.minimum(sums.left_won, sums.right_won) / np.maximum(sums.left_won + sums.right_won, 1)
    return SideBalance(sums.own / (sums.learned + 1), np.clip(fewer / PAIRWISE.least_side_share, 0, 1))


def side_bias(table: SideTable, balance: SideBalance) -> Floats:
    """Return β."""
    return table.own + table.share * balance.shared
