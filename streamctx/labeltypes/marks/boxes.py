"""A box's extent is the mean of its marks' corners, each weighed by its annotator's precision.

With `e` an annotator's mean (1 − IoU)² against the others, and `t` a mark's tempered weight:

    v = 1 / Σ (t / e) + the weighted mean of the marks' (1 − IoU)² against the result
    confidence = P(1 − IoU < 1/2) = 1 − exp(−(1/2)² / v), for a distance with Rayleigh's distribution
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import Compared, Fused, Geometry, overlap
from streamctx.labeltypes.marks.voting import Members

_DIGITS = 4  # that are published of a box's shorter side


class Boxes(Geometry):
    """An error is (1 − IoU)² against the mean of the other annotators' boxes."""

    name, numbers, is_continuous = "boxes", 4, True
    overlaps, usual_error = MARKS.box_overlaps, MARKS.usual_box_error

    def compare(self, members: Members, extent: Floats) -> Compared:
        match = overlap(extent, members.mean_of_others(extent))
        return Compared((1 - match) ** 2, 1.0 * (match >= MARKS.right_overlap))

    def fuse(self, members: Members, extent: Floats, log_odds: Floats) -> Fused:
        precision = members.tempered_weight * (1 + np.exp(log_odds))
        total = members.candidates.sum(precision)
        first = extent[:, members.candidates.start]  # a mean of offsets keeps its digits far from the origin
        mean = first + members.candidates.sum(precision * (extent - members.candidates.spread(first))) / total
        scatter = members.candidates.sum(precision * (1 - overlap(extent, members.candidates.spread(mean))) ** 2)
        variance = (1 + scatter) / total
        return Fused(_rounded(mean), -np.expm1(-((1 - MARKS.right_overlap) ** 2) / variance))


def _rounded(extent: Floats) -> Floats:
    side = np.minimum(extent[2] - extent[0], extent[3] - extent[1])
    scale = 10.0 ** np.maximum(_DIGITS - 1 - np.floor(np.log10(side)), 0)
    rounded: Floats = (extent * scale).round() / scale
    return rounded
