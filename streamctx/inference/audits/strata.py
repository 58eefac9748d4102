"""Cut a context's items, in their order of arrival, into *strata* that have each been audited at one rate.

An audit is drawn evenly from the items that are there, so a change in the density of audited items marks where one
audit ends. Those changes are found by binary segmentation, with the likelihood ratio of a Poisson process. That needs
no record of who drew what, or when.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.inference.audits.constants import RATES


def strata(sampled: Ints, reach: int, arrived: int) -> Ints:
    """Return the edges of the strata, from 0 to `arrived`. Each has the numbers after one edge, up to the next.

    `sampled` are the numbers of the audited items, and none is beyond `reach`.

    >>> strata(np.arange(10, 501, 10), 505, 2000).tolist()
    [0, 505, 2000]
    >>> strata(np.append(np.arange(2, 501, 2), np.arange(550, 2001, 50)), 2000, 2000).tolist()
    [0, 500, 2000]
    """
    sampled = np.sort(sampled)
    edges, undivided = {0, reach, arrived}, [(0, reach)]
    while undivided:
        start, end = undivided.pop()
        if (edge := _clearest_change(sampled[(sampled > start) & (sampled <= end)], start, end)) is not None:
            edges.add(edge)
            undivided += [(start, edge), (edge, end)]
    return np.array(sorted(edges))


def among_themselves(numbers: Ints, reach: int) -> tuple[Ints, int]:
    """Number some of a context's items in their own order of arrival, from 1. Return that, and the reach in it."""
    return 1 + numbers.argsort(kind="stable").argsort(), int(np.count_nonzero(numbers <= reach))


def strata_among(numbers: Ints, is_sampled: Bools, reach: int) -> Ints:
    """Return the stratum of each of some items, from 0, going by those items alone."""
    numbers, reach = among_themselves(numbers, reach)
    return strata(numbers[is_sampled], reach, len(numbers)).searchsorted(numbers) - 1


def _clearest_change(sampled: Ints, start: int, end: int) -> int | None:
    """Return the number after which the density changes, or `None` if it is about the same from `start` to `end`."""
    from scipy.special import xlogy  # slow to import

    edges = np.append(sampled, sampled - 1)
    if not len(edges := edges[(edges > start) & (edges < end)]):
        return None
    before = sampled.searchsorted(edges, side="right")
    counts, widths = np.array([before, len(sampled) - before]), np.array([edges - start, end - edges])
    log_ratio = xlogy(counts, counts / len(sampled) * (end - start) / widths).sum(axis=0)
    lead = log_ratio - np.where(counts.min(axis=0) >= RATES.ample_sample, RATES.evidence, RATES.evidence_of_a_gap)
    return int(edges[lead.argmax()]) if lead.max() > 0 else None
