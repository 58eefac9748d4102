"""Approximate percentiles of values of which some are known only by a histogram.

Bins are equally wide in asinh((value − centre) / unit): fine near a context's centre, and few however far values reach.
A bin's values count as evenly spaced heaps that have their mean and variance.
"""

from collections.abc import Sequence

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.columns.segments import Segments
from streamctx.inference.keyed_sums import Terms
from streamctx.labeltypes.real.parts import Frame

KEY_PARTS = 2  # the dimension and the bin
ROWS = 2  # positions within the bin, from 0 to 1, and their squares

_BINS = 16  # to a unit near the centre; by judgement. Higher: closer percentiles, and more memory for each dimension.
_HEAPS = 8  # the most in a bin
_FARTHEST = 1e150  # units


def _units(frame: Frame) -> Floats:
    return np.where(frame.unit > 0, frame.unit, 1)


def _positions(values: Floats, frame: Frame) -> Floats:
    with np.errstate(over="ignore"):
        positions: Floats = _BINS * np.arcsinh(np.clip((values - frame.centre) / _units(frame), -_FARTHEST, _FARTHEST))
    return positions


def terms(values: Floats, context: Ints, frames: Frame) -> Terms:
    """Return what values of shape (dimensions, n) add to histograms, given each one's context and its frame."""
    bins, within = np.divmod(_positions(values, frames).ravel(), 1)
    keys = np.array([np.arange(len(values)).repeat(len(context)), bins], np.int64)
    return Terms.each(np.tile(context, len(values)), keys, np.array([within, within**2]))


def _heaps(sums: Terms) -> tuple[Ints, Floats, Floats]:
    """Return the dimension, the position and the size of each heap of a histogram."""
    (dimension, bins), (mean, square) = sums.keys, sums.values / sums.counts
    heaps = Segments(np.minimum(sums.counts, _HEAPS))
    spacing = np.sqrt(12 * np.maximum(square - mean**2, 0) / np.maximum(heaps.count**2 - 1, 1))
    from_middle = np.arange(len(heaps.owner)) - heaps.spread(heaps.start + (heaps.count - 1) / 2)
    positions: Floats = heaps.spread(bins + mean) + heaps.spread(spacing) * from_middle
    return heaps.spread(dimension), positions, heaps.spread(sums.counts / heaps.count)


def percentiles(values: Floats, others: Terms, frame: Frame, wanted: Sequence[float]) -> Floats:
    """Return (wanted, dimensions) over one context's values, of shape (dimensions, n), and its histogram of others."""
    dimension, heaps, sizes = _heaps(others)
    found = []
    for at, own in enumerate(_positions(values, frame)):
        positions = np.append(own, heaps[dimension == at])
        order = positions.argsort()
        ends = np.append(np.ones(len(own)), sizes[dimension == at])[order].cumsum()
        rank = np.array(wanted) / 100 * (ends[-1] - 1)
        below, above = positions[order[ends.searchsorted([np.floor(rank), np.ceil(rank)], side="right")]]
        found.append(below + rank % 1 * (above - below))
    at_percentiles: Floats = frame.centre + _units(frame) * np.sinh(np.array(found) / _BINS)
    return at_percentiles.T
