"""A span's extent is the range that wins a vote, since one that is nearly right is wrong."""

from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import Compared, Fused, Geometry
from streamctx.labeltypes.marks.voting import Members


class Spans(Geometry):
    """An error is a range that differs from another annotator's."""

    name, numbers, is_continuous = "spans", 2, False
    overlaps, usual_error = MARKS.span_overlaps, MARKS.usual_span_error

    def compare(self, members: Members, extent: Floats) -> Compared:
        agreement = members.agreement(*extent)
        return Compared(1 - agreement, agreement)

    def fuse(self, members: Members, extent: Floats, log_odds: Floats) -> Fused:
        winner, confidence = members.vote(log_odds, *extent)
        return Fused(extent[:, winner], confidence)
