"""How far an estimate can be from the truth: when it is read once, and when it is read any number of times.

The second is the asymptotic confidence sequence of Waudby-Smith et al. (2021). After `t` units, in standard errors:

    sqrt((1 + 1 / (t ρ²)) · ln((1 + t ρ²) / α²))

Both are moved from the normal distribution to Student's, at the same tail, for small samples.
"""

import math
from typing import NamedTuple

import numpy as np

from streamctx.inference.audits.constants import DIFFERENCES

_ALPHA = 0.1
_NARROWEST = -2 * math.log(_ALPHA) + math.log(1 - 2 * math.log(_ALPHA))  # the t ρ² at which a sequence is tightest
_SIZES_TRIED = 100


class Uncertainty(NamedTuple):
    """The parts of an estimate's variance."""

    of_items: float  # since other items could have been asked
    of_audit: float  # since only some have gold
    unseen: float  # from errors that the sample may have missed. It counts only where the rest is small.
    units: float  # in the sample of the side that has fewer
    freedom: float

    def _radius(self, tail: float) -> float:
        from scipy.special import stdtrit  # slow to import

        variance = math.hypot(self.of_items + self.of_audit, self.unseen)
        return -float(stdtrit(max(self.freedom, 1), tail)) * math.sqrt(variance)

    def radius(self) -> float:
        """Return half the width of the 90% interval."""
        return self._radius(_ALPHA / 2)

    def anytime_radius(self) -> float:
        """Return half the width of intervals that all hold the truth, with a chance of 90%."""
        information = self.units * _NARROWEST / DIFFERENCES.tightest_units
        errors = math.sqrt((1 + 1 / information) * math.log((1 + information) / _ALPHA**2))
        return self._radius(math.erfc(errors / math.sqrt(2)) / 2)

    def share_to_decide(self, difference: float, audited: float) -> float | None:
        """Return the share of the items to audit in all, by which a difference would be clear; `None` if none would."""
        for share in np.geomspace(audited, 1, _SIZES_TRIED)[1:].tolist() if audited < 1 else ():
            later = self._at(share, audited)
            if later.units >= DIFFERENCES.least_units and later.anytime_radius() < abs(difference):
                return float(share)
        return None

    def _at(self, share: float, audited: float) -> "Uncertainty":
        """Return what is to be expected once the audit has grown from one share of the items to another."""
        growth = share / audited
        of_all = self.of_audit * audited / (1 - audited**2)  # what the errors add to `of_items` once all are known
        return Uncertainty(
            of_items=self.of_items,
            of_audit=of_all * (1 / share - audited),
            unseen=self.unseen / growth**2,
            units=self.units * growth,
            freedom=self.freedom + self.units * (growth - 1),
        )
