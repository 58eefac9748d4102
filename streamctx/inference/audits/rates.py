"""The share of a context's items that truly have each class: with an audit, corrected and with a 90% interval.

In each stratum of `N` items, gold on a random sample of `n` corrects the fit's mean probability `f` by
prediction-powered inference, with a fitted slope (Angelopoulos et al. 2023):

    rate = mean_sample(y) + slope · (mean_all(f) - mean_sample(f))
    variance = (1 - n / N) · var_sample(y - slope · f) / n

That holds however wrong the fit is, since it never sees the gold. Items with other gold count as known. The items of a
stratum with no sample are *unaudited*: the interval allows them to have any class. All of it follows from sums over
items, and those of cold items are kept by *band*, a range of their numbers of arrival.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, totals
from streamctx.core.messages import Rate
from streamctx.inference.audits.clusters import design_effects
from streamctx.inference.audits.constants import RATES
from streamctx.inference.audits.strata import among_themselves, strata
from streamctx.inference.estimates import CARD_DECIMALS, beta_interval

_FIRST_BAND, _BAND_GROWTH = 64, 1 / 16  # items, and the part by which each band is wider than the last


class Sums(NamedTuple):
    """Sums over items, of the truth `y` and the fit `f`. The *population* is the sample and the items with no gold."""

    items: Floats
    published: Floats  # of their probabilities
    population: Floats  # N
    f_in_population: Floats
    y_elsewhere: Floats  # on the items with other gold
    n: Floats  # this one and the rest are over the sample
    y: Floats
    f: Floats
    yy: Floats
    yf: Floats
    ff: Floats


RATE_ROWS = len(Sums._fields)


class Shares(NamedTuple):
    """What `n` items say of `K` classes."""

    published: Floats  # (K, n); of a gold item, its truth
    without_gold: Floats  # (K, n) the probabilities that they would have with no gold
    has_gold: Bools  # (n,)
    is_sampled: Bools  # (n,)

    def sums(self, total: Callable[[Floats], Floats]) -> Floats:
        """Return the `RATE_ROWS`, given a function that sums over items. With `np.asarray`, return each one's terms."""
        sample, population = self.is_sampled.astype(float), (self.is_sampled | ~self.has_gold).astype(float)
        y, f = sample * self.published, sample * self.without_gold
        sums = Sums(
            items=total(np.ones(len(sample))),
            published=total(self.published),
            population=total(population),
            f_in_population=total(population * self.without_gold),
            y_elsewhere=total((1 - population) * self.published),
            n=total(sample),
            y=total(y),
            f=total(f),
            yy=total(y * y),
            yf=total(y * f),
            ff=total(f * f),
        )
        return np.array(np.broadcast_arrays(*sums))


class ColdSums(NamedTuple):
    """What one context's cold items add to its rates."""

    bands: Ints  # (s,) which may repeat
    sums: Floats  # (`RATE_ROWS`, K, s)

    @property
    def sampled(self) -> Ints:
        """The numbers of arrival of the audited items."""
        return -np.unique(self.bands[self.bands < 0])


class Rates(NamedTuple):
    """The rates of one context's `K` classes."""

    mean: Floats  # (K,)
    interval: Floats | None  # (2, K); `None` unless audits cover nearly all items
    unaudited: int

    def messages(self) -> list[Rate]:
        columns = self.mean[None] if self.interval is None else np.vstack([self.mean, self.interval])
        return list(map(Rate, *columns.round(CARD_DECIMALS).tolist()))


def bands_of(numbers: Ints, is_sampled: Bools) -> Ints:
    """Return the band of each number of arrival. An audited item has one to itself, which is minus its number."""
    bands = np.log1p(np.maximum(numbers - 0.5, 0) * _BAND_GROWTH / _FIRST_BAND) // _BAND_GROWTH
    return np.where(is_sampled, -numbers.astype(np.int64), bands.astype(np.int64))


def of_items(shares: Shares, numbers: Ints, clusters: Ints, cold: ColdSums, reach: int, arrived: int) -> Rates:
    """Return the rates of cold items, and of those in memory with these numbers of arrival and `clusters_of`."""
    if len(sampled := np.append(numbers[shares.is_sampled], cold.sampled)):
        effects = design_effects(
            shares.published[:, shares.is_sampled], shares.without_gold[:, shares.is_sampled], clusters
        )
        return _corrected(_by_stratum(shares, numbers, cold, strata(sampled, reach, arrived)), effects)
    sums = Sums(*np.array(_by_stratum(shares, numbers, cold, np.array([0, arrived])))[..., 0])
    return Rates(sums.published / np.maximum(sums.items, 1), None, round(sums.population[0]))


def of_some_items(shares: Shares, numbers: Ints, clusters: Ints, reach: int) -> Rates:
    """Return the rates of some of a context's items, corrected by their own part of its audit."""
    numbers, reach = among_themselves(numbers, reach)
    nothing_cold = ColdSums(NO_ROWS, np.zeros((RATE_ROWS, len(shares.published), 0)))
    return of_items(shares, numbers, clusters, nothing_cold, reach, len(numbers))


def _by_stratum(shares: Shares, numbers: Ints, cold: ColdSums, edges: Ints) -> Sums:
    """Sum items in memory, given their numbers of arrival, and cold ones. A band that an edge cuts is shared out."""
    stratum = np.maximum(edges.searchsorted(numbers) - 1, 0)
    in_memory = shares.sums(partial(totals, group=stratum, groups=len(edges) - 1))
    start, end = np.expm1(np.array([cold.bands, cold.bands + 1]) * _BAND_GROWTH) * _FIRST_BAND / _BAND_GROWTH
    elsewhere = np.sort(np.append(numbers[numbers > 0], cold.sampled)) if len(cold.bands) else numbers[:0]

    def others_up_to(limit: Floats) -> Floats:
        """Count the numbers that are neither in memory nor audited."""
        last = np.minimum(limit, edges[-1]).round()
        count: Floats = last - elsewhere.searchsorted(last, side="right")
        return count

    before, within = others_up_to(start), np.maximum(others_up_to(end) - others_up_to(start), 1)
    up_to_edge = np.clip((others_up_to(edges.astype(float)) - before[:, None]) / within[:, None], 0, 1)
    up_to_edge = np.where(cold.bands[:, None] < 0, edges >= -cold.bands[:, None], up_to_edge)
    up_to_edge[:, -1] = 1
    return Sums(*(in_memory + cold.sums @ np.diff(up_to_edge)))


def _corrected(of_strata: Sums, effects: Floats) -> Rates:
    """Return a context's rates from its sums, of shape (K, strata). At least one stratum has a sample."""
    has_sample = of_strata.n[0] > 0.5
    audited = Sums(*np.array(of_strata)[..., has_sample])
    unaudited = Sums(*np.array(of_strata)[..., ~has_sample].sum(axis=-1))
    items, known = of_strata.items.sum(axis=-1), of_strata.y_elsewhere.sum(axis=-1)
    mean, low, high = _counts(audited, effects) + known
    mean += unaudited.published - unaudited.y_elsewhere
    is_covered = unaudited.population[0] <= RATES.most_unaudited * items[0]
    interval = np.clip(np.array([low, high + unaudited.population]) / items, 0, 1)
    return Rates(np.clip(mean / items, 0, 1), interval if is_covered else None, round(unaudited.population[0]))


def _counts(sums: Sums, effects: Floats) -> Floats:
    """Return the mean, low and high of the items of each class in the populations of some strata: (3, K)."""
    n, N = sums.n, sums.population
    yy, yf, ff = sums.yy - sums.y**2 / n, sums.yf - sums.y * sums.f / n, sums.ff - sums.f**2 / n  # about their means
    slope = (yf + RATES.ridge) / (ff + RATES.ridge)
    of_strata = np.clip(sums.y / n + slope * (sums.f_in_population / N - sums.f / n), 0, 1)
    squares = yy - 2 * slope * yf + slope**2 * ff + RATES.unseen_error
    variances = np.maximum(1 - n / N, 1e-9) * squares / np.maximum(n - 1, 1) / n

    sample, population, found = (values.sum(axis=-1) for values in (n, N, sums.y))
    weight = N / population[:, None]
    rate, variance = (weight * of_strata).sum(axis=-1), effects * (weight**2 * variances).sum(axis=-1)
    smoothed = (sample * rate + 0.5) / (sample + 1)
    effective_size = smoothed * (1 - smoothed) / variance  # of a plain sample that would be as exact
    low, high = beta_interval(rate * effective_size + 0.5, (1 - rate) * effective_size + 0.5)
    counts = population * np.array([rate, np.minimum(low, rate), np.maximum(high, rate)])
    possible: Floats = np.clip(counts, found, found + population - sample)
    return possible
