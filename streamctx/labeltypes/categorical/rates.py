"""The share of a context's items that truly have each class, with a 90% interval.

Gold on a random sample of `n` items corrects the fit's mean probability `f` by prediction-powered inference, with a
fitted slope (Angelopoulos et al. 2023). Over the `N` items that the sample stands for:

    rate = mean_sample(y) + slope · (mean_all(f) - mean_sample(f))
    variance = (1 - n / N) · var_sample(y - slope · f) / n

That holds however wrong the fit is, since it never sees the gold. Items with other gold count as known.
All of it follows from sums over items.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.estimates import beta_interval

_RIDGE = 1.0  # holds the slope near 1 while the sample says little of it
_UNSEEN_ERROR = 0.5  # a sample in which the fit made no mistake does not show that it makes none
_NORMAL_QUANTILE = 1.645


class _Plain(NamedTuple):
    """Sums of the published probabilities `p`."""

    items: Floats
    mean: Floats
    variance: Floats
    low: Floats  # of p where that is over a half
    high: Floats  # of 1 where it is, and of p elsewhere


class _Sample(NamedTuple):
    """Sums over the sample of the truth `y` and the fit `f`, and then over other items."""

    n: Floats
    y: Floats
    f: Floats
    yy: Floats
    yf: Floats
    ff: Floats
    population: Floats  # N
    f_in_population: Floats
    y_elsewhere: Floats  # on the items with other gold


_PLAIN_ROWS = len(_Plain._fields)
RATE_ROWS = _PLAIN_ROWS + len(_Sample._fields)


class Shares(NamedTuple):
    """What `n` items say of `K` classes."""

    published: Floats  # (K, n); of a gold item, its truth
    without_gold: Floats  # (K, n) the probabilities that they would have with no gold
    has_gold: Bools  # (n,)
    is_sampled: Bools  # (n,)

    def sums(self, total: Callable[[Floats], Floats]) -> Floats:
        """Return the `RATE_ROWS`, given a function that sums over items. With `np.asarray`, return each one's terms."""
        return np.concatenate([_plain_sums(self, total), _sample_sums(self, total)])


def _plain_sums(shares: Shares, total: Callable[[Floats], Floats]) -> Floats:
    p = shares.published
    is_likely = p > 0.5
    sums = _Plain(
        items=total(np.ones(p.shape[-1])),
        mean=total(p),
        variance=total(np.maximum(p * (1 - p), 0)),
        low=total(np.where(is_likely, p, 0)),
        high=total(np.where(is_likely, 1, p)),
    )
    return np.array(np.broadcast_arrays(*sums))


def _sample_sums(shares: Shares, total: Callable[[Floats], Floats]) -> Floats:
    sample, population = shares.is_sampled.astype(float), (shares.is_sampled | ~shares.has_gold).astype(float)
    y, f = sample * shares.published, sample * shares.without_gold
    sums = _Sample(
        n=total(sample),
        y=total(y),
        f=total(f),
        yy=total(y * y),
        yf=total(y * f),
        ff=total(f * f),
        population=total(population),
        f_in_population=total(population * shares.without_gold),
        y_elsewhere=total((1 - population) * shares.published),
    )
    return np.array(np.broadcast_arrays(*sums))


def rates(contexts: Segments, shares: Shares, others: Floats | None) -> tuple[Floats, Bools]:
    """Return the mean, low and high of each class, (3, K, contexts), and whether a sample corrected each context's.

    `others` are the `Shares.sums` of any further items: (`RATE_ROWS`, K, contexts).
    """
    plain, has_sample = _plain_sums(shares, contexts.sum), contexts.sum(shares.is_sampled.astype(float)) > 0
    if others is not None:
        plain += others[:_PLAIN_ROWS]
        has_sample |= _Sample(*others[_PLAIN_ROWS:]).n[0] > 0
    estimates = _uncorrected(_Plain(*plain))
    if has_sample.any():
        at, sampled = contexts.spread(has_sample), Segments(contexts.count[has_sample])
        sums = _sample_sums(Shares._make(values[..., at] for values in shares), sampled.sum)
        sums += 0 if others is None else others[_PLAIN_ROWS:, :, has_sample]
        estimates[..., has_sample] = _corrected(_Sample(*sums), _Plain(*plain).items[:, has_sample])
    return estimates, has_sample


def _uncorrected(sums: _Plain) -> Floats:
    """Give the mean probability, and a range in which all the doubt goes one way. Nothing shows that it holds."""
    items = np.maximum(sums.items, 1)
    noise = _NORMAL_QUANTILE * np.sqrt(np.maximum(sums.variance, 0)) / items
    return np.clip([sums.mean / items, sums.low / items - noise, sums.high / items + noise], 0, 1)


def _corrected(sums: _Sample, items: Floats) -> Floats:
    n, N = sums.n, sums.population
    yy, yf, ff = sums.yy - sums.y**2 / n, sums.yf - sums.y * sums.f / n, sums.ff - sums.f**2 / n  # about their means
    slope = (yf + _RIDGE) / (ff + _RIDGE)
    rate = np.clip(sums.y / n + slope * (sums.f_in_population / N - sums.f / n), 0, 1)

    squares = yy - 2 * slope * yf + slope**2 * ff + _UNSEEN_ERROR
    variance = np.maximum(1 - n / N, 1e-9) * squares / np.maximum(n - 1, 1) / n
    smoothed = (n * rate + 0.5) / (n + 1)
    effective_size = smoothed * (1 - smoothed) / variance  # of a plain sample that would be as exact
    beta = np.array([rate, 1 - rate]) * effective_size + 0.5
    low, high = beta_interval(*beta.reshape(2, -1)).reshape(beta.shape)

    counts = np.clip(N * np.array([rate, np.minimum(low, rate), np.maximum(high, rate)]), sums.y, sums.y + N - n)
    shares: Floats = (counts + sums.y_elsewhere) / items
    return shares
