"""The difference of a mean between two *sides*, `b` less `a`: as the judges see it, and as an audit corrects it.

Each item has a signed weight `w`, a value `f` that the fit gives it without its gold, and perhaps gold `y`. It belongs
to a *unit*, such as its prompt. Units are independent, and stand for all that could have been asked. In each stratum
of a side, an item with no gold is given the value

    ŷ = mean_sample(y) + slope · (f - mean_sample(f))

and the estimate is Σ w ŷ, with gold as it is. That is prediction-powered inference (Angelopoulos et al. 2023). Each
side has its own means, since judges can flatter one, and its own slope. With `g` the share of its side that an audited
item stands for, and terms taken about their means, the variance is

    Σ_units (Σ_items w ŷ)²  +  Σ_units (Σ_audited g (y - slope · f))² · (1 - (n / N)²)

The slopes minimise the second sum. Summing within units first lets the errors of a pair cancel where both were
audited, and holds as well where they were drawn apart.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.inference.audits.constants import DIFFERENCES, RATES
from streamctx.inference.audits.strata import strata_among
from streamctx.inference.audits.uncertainty import Uncertainty

SIDES = 2


class Sides(NamedTuple):
    """The `n` items of both sides, each of which has at least one."""

    side: Ints  # 0 for `a`, and 1 for `b`
    unit: Ints  # from 0, with no gaps
    cluster: Ints  # of the audited items, whose errors are summed in it: their unit, or those drawn with them
    without_gold: Floats
    published: Floats  # of a gold item, its truth
    has_gold: Bools
    is_sampled: Bools
    number: Ints  # of arrival
    reach: int  # the last number that an audit can have reached
    limits: tuple[float, float]  # the lowest and the highest value that an item can have
    least_spread: float  # the size of an error that cannot be ruled out, though all values are alike


class Estimated(NamedTuple):
    """A difference. Items that no audit covers could move it down or up by its `slack`."""

    mean: float
    uncertainty: Uncertainty
    slack: tuple[float, float] = (0.0, 0.0)

    def widened(self, radius: float) -> tuple[float, float]:
        return self.mean - radius - self.slack[0], self.mean + radius + self.slack[1]


class Differences:
    """Estimates the difference between some sides. Each unit that a side has weighs the same in it."""

    def __init__(self, sides: Sides) -> None:
        self._sides, self._units = sides, int(sides.unit.max()) + 1
        side_of_cell, _, cell = unique_pairs(sides.side, sides.unit)
        self._weight = 1 / (np.bincount(cell)[cell] * np.bincount(side_of_cell)[sides.side])
        self._sign = 2.0 * sides.side - 1
        self._least_units = int(np.bincount(side_of_cell).min())
        values = np.append(sides.without_gold, sides.published)
        self.spread = max(DIFFERENCES.spread * float(values.std()), sides.least_spread)
        self._stratum = self._strata()
        has_sample = np.bincount(self._stratum, sides.is_sampled) > 0
        self.is_unaudited: Bools = ~sides.has_gold & ~has_sample[self._stratum]

    def _strata(self) -> Ints:
        """Number the strata of both sides from 1. The items with gold that is not sampled have 0."""
        sides, stratum = self._sides, np.zeros(len(self._sign), np.intp)
        for side in range(SIDES):
            at = np.flatnonzero((sides.side == side) & (sides.is_sampled | ~sides.has_gold))
            stratum[at] = stratum.max() + 1 + strata_among(sides.number[at], sides.is_sampled[at], sides.reach)
        return stratum

    def means(self, values: Floats) -> Floats:
        """Return each side's mean of some values."""
        return totals(self._weight * values, self._sides.side, SIDES)

    def _variance_over_units(self, values: Floats) -> float:
        terms = self._sign * self._weight * (values - self.means(values)[self._sides.side])
        squares = float(np.square(totals(terms, self._sides.unit, self._units)).sum())
        return squares * self._least_units / max(self._least_units - 1, 1)

    def _unseen(self, squared_shares: float) -> float:
        return DIFFERENCES.unseen_errors * self.spread**2 * squared_shares

    def judged(self) -> Estimated:
        """Return the difference by the fit alone."""
        values = self._sides.without_gold
        unseen = self._unseen(SIDES / self._least_units**2)
        uncertainty = Uncertainty(
            self._variance_over_units(values), 0, unseen, self._least_units, self._least_units - 1
        )
        return Estimated(float(np.diff(self.means(values))[0]), uncertainty)

    @property
    def is_covered(self) -> bool:
        """Whether an audit stands for nearly all of each side."""
        has_samples = np.bincount(self._sides.side, self._sides.is_sampled).all()
        return bool(has_samples and self.means(self.is_unaudited.astype(float)).max() <= RATES.most_unaudited)

    def corrected(self) -> Estimated:
        """Return the true difference. The sides must be covered."""
        sides, at = self._sides, np.flatnonzero(self._sides.is_sampled)
        strata, stratum = int(self._stratum.max()) + 1, self._stratum[at]
        n, N = np.bincount(stratum, minlength=strata), np.bincount(self._stratum)
        sample_weight = np.maximum(totals(self._weight[at], stratum, strata), np.finfo(float).tiny)
        y_and_f = np.array([sides.published[at], sides.without_gold[at]])
        mean_y, mean_f = means = totals(self._weight[at] * y_and_f, stratum, strata) / sample_weight
        share = self._weight[at] * totals(self._weight, self._stratum, strata)[stratum] / sample_weight[stratum]

        unsampled = 1 - (n[stratum] / N[stratum]) ** 2
        y, f = self._sign[at] * share * np.sqrt(unsampled) * (y_and_f - means[:, stratum])
        slopes, squares, of_slopes = self._fit_slopes(at, y, f, share**2 * unsampled)
        predicted = mean_y[self._stratum] + slopes[sides.side] * (sides.without_gold - mean_f[self._stratum])
        values = np.where(sides.has_gold | self.is_unaudited, sides.published, predicted)

        side_of_cell, unit_of_cell, cell = unique_pairs(sides.side[at], sides.cluster[at])
        of_cells = np.bincount(cell, share) ** 2
        units = _effective_size(np.bincount(unit_of_cell, of_cells))
        of_means = np.count_nonzero(n) * len(np.unique(unit_of_cell)) / len(of_cells)  # a pair's two means cost one
        freedom = units - of_slopes - of_means
        of_audit = squares * (units + of_slopes) / max(freedom, 1)  # fitting hides some error, and adds its own
        least_units = min(_effective_size(of_cells[side_of_cell == side]) for side in range(SIDES))
        unseen = self._unseen(float((totals(share**2, stratum, strata) / np.maximum(n, 1)).sum()))
        uncertainty = Uncertainty(self._variance_over_units(values), of_audit, unseen, least_units, freedom)
        return Estimated(float(np.diff(self.means(values))[0]), uncertainty, self._slack())

    def _fit_slopes(self, at: Ints, y: Floats, f: Floats, squared_shares: Floats) -> tuple[Floats, float, float]:
        """Regress the audited units' terms of gold on those of the fit.

        Return the slopes, the squares that are left, and the degrees of freedom that were used.
        """
        side, (units, unit) = self._sides.side[at], numbered(self._sides.cluster[at])
        of_gold = totals(y, unit, len(units))
        of_fit = totals(f * (side == np.arange(SIDES)[:, None]), unit, len(units))
        usual_square = totals(squared_shares, side, SIDES) / np.bincount(side)
        ridge = np.diag(RATES.ridge * self.spread**2 * usual_square)  # which holds the slopes near 1
        inverse = np.linalg.pinv((gram := of_fit @ of_fit.T) + ridge)
        slopes = 1 + inverse @ of_fit @ (of_gold - of_fit.sum(axis=0))
        return slopes, float(np.square(of_gold - slopes @ of_fit).sum()), float(np.trace(inverse @ gram))

    def _slack(self) -> tuple[float, float]:
        """Let the unaudited items have any value."""
        (low, high), values = self._sides.limits, self._sides.published
        a_down, b_down = self.means(self.is_unaudited * (values - low))
        a_up, b_up = self.means(self.is_unaudited * (high - values))
        return float(b_down + a_up), float(b_up + a_down)


def _effective_size(squared_shares: Array) -> float:
    """Return how many units of equal weight some units are worth, in estimating a variance (Satterthwaite)."""
    return float(squared_shares.sum() ** 2 / np.square(squared_shares).sum())
