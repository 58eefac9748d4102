"""Labels that say which of two candidates is the better."""

from streamctx.config.model import ContextSettings
from streamctx.core.values import Value, as_sent, tag_of
from streamctx.labeltypes.base.codec import Codec

COMPARISON = "comparison"
"""The stored tag of an outcome: 1 if its composite's first part won, 0 if the second did, and 0.5 for a tie."""

GOLD_SCORE = "score"
"""The stored tag of one candidate's known score."""

TIE = "tie"
"""The label of a comparison that neither side won."""

LARGEST_SCORE = 20.0
"""Of gold. Scores are log odds, so a larger one is on some other scale."""


class PairwiseCodec(Codec):
    """A reading is the first candidate's share of the win or, as the gold of one candidate, its score."""

    def read(self, settings: ContextSettings, label: Value) -> float:
        if tag_of(label) not in (COMPARISON, GOLD_SCORE):
            raise ValueError("is not a comparison or, as the gold of one candidate, a number")
        number = float(as_sent(label))
        if abs(number) > LARGEST_SCORE:
            raise ValueError(f"is past the limit of ±{LARGEST_SCORE:g} for a gold score, which is in log odds")
        return number

    def can_settle(self, settings: ContextSettings) -> bool:
        """Tell whether a standard deviation is set; none suits every purpose."""
        return settings.stddev is not None


CODEC = PairwiseCodec()
