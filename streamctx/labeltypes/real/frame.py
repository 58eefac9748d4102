"""Medians by segment, and the `Frame` that they give a context. Arrays have one row for each dimension."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.columns.segments import Segments
from streamctx.labeltypes.real.parts import Frame

MAD = 1.4826
"""From a median absolute deviation to a Gaussian's standard deviation."""


def sorted_within(values: Floats, segments: Segments) -> Floats:
    """Sort each row within segments."""
    order = np.lexsort((values, np.broadcast_to(segments.owner, values.shape)))
    return np.take_along_axis(values, order, axis=1)


def at_rank(in_order: Floats, segments: Segments, rank: Ints) -> Floats:
    """Return each segment's value at a rank, from 0, in sorted rows. For an empty segment it is arbitrary."""
    rows, length = in_order.shape
    if not length:
        return np.zeros((rows, len(segments)))
    places = np.broadcast_to(np.clip(segments.start + rank, 0, length - 1), (rows, len(segments)))
    return np.take_along_axis(in_order, places, axis=1)


def lower_median(values: Floats, segments: Segments) -> Floats:
    """Return each segment's lower median in each row."""
    return at_rank(sorted_within(values, segments), segments, (segments.count - 1) // 2)


def one_for_each_annotator(value: Floats, of_items: Segments, samples: Ints | None) -> tuple[Floats, Segments]:
    """Replace each annotator's samples of an item by their median. Return those values, and their segments by item."""
    if samples is None:
        return value, of_items
    order = samples.argsort(kind="stable")
    of_annotators = Segments(np.bincount(samples))
    annotators = np.bincount(of_items.owner[order[of_annotators.start]], minlength=len(of_items))
    return lower_median(value[:, order], of_annotators), Segments(annotators)


def frame_of(value: Floats, of_items: Segments, of_contexts: Segments) -> Frame:
    """Return the frames of contexts, from labels that come item by item and context by context."""
    in_order = sorted_within(value, of_contexts)
    centre = at_rank(in_order, of_contexts, (of_contexts.count - 1) // 2)
    within_items = _spread(np.abs(value - of_items.spread(lower_median(value, of_items))), of_contexts)
    overall = _spread(np.abs(value - of_contexts.spread(centre)), of_contexts)
    unit = np.minimum(within_items, overall)
    is_known = np.isfinite(unit)
    labels = np.maximum(of_contexts.count, 1)
    return Frame(
        centre=centre,
        unit=np.where(is_known, unit, 0),
        power=1 - _most_repeats(in_order, of_contexts) / labels,
        fallback_stddev=~is_known * np.maximum(np.abs(centre), 1) / labels,
    )


def _spread(gaps: Floats, segments: Segments) -> Floats:
    """Return the robust deviation of the gaps that are not 0, or infinity if at most one label of several dissents."""
    apart = segments.sum((gaps > 0).astype(float)).astype(np.intp)
    median = at_rank(sorted_within(gaps, segments), segments, segments.count - apart + (apart - 1) // 2)
    return np.where(apart >= np.where(segments.count == 2, 1, 2), MAD * median, np.inf)


def _most_repeats(in_order: Floats, segments: Segments) -> Ints:
    """Count how often each segment repeats its commonest value."""
    is_repeat = np.zeros(in_order.shape, bool)
    is_repeat[:, 1:] = (in_order[:, 1:] == in_order[:, :-1]) & (segments.owner[1:] == segments.owner[:-1])
    place = np.arange(in_order.shape[1])
    repeats = place - np.maximum.accumulate(np.where(is_repeat, 0, place), axis=1)
    most = np.zeros((len(in_order), len(segments)), np.intp)
    is_filled = segments.count > 0
    if is_filled.any():
        most[:, is_filled] = np.maximum.reduceat(repeats, segments.start[is_filled], axis=1)
    return most
