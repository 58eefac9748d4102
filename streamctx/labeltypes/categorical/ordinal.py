"""Ratings: the default model, in which a wrong answer is expected to be a near one.

With `m` a true level, `l` another level and K levels, the wrong evidence of trust and of challenge is shared out by

    e_ml ∝ exp(−|m − l| / (reach (K − 1)))

A pair still has a whole confusion matrix, so an annotator can be lenient, harsh or erratic at some levels only.
The fit is capped, so that it does not depend on the order in which a weak crowd's ratings arrive.
"""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.hierarchy.model import Evidence
from streamctx.inference.protocols import Fields
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.constants import ORDINAL, ROBUST
from streamctx.labeltypes.categorical.few_classes import vote_shares
from streamctx.labeltypes.categorical.probabilities import TINY, Probabilities, softmax
from streamctx.labeltypes.categorical.robust import Robust

_PRIOR_RATINGS = 2.0  # with no bias, so that a card says little of a few ratings


class Ordinal(Robust):
    """The default model for classes that are levels, in order."""

    is_capped = True

    def __init__(self, classes: int, tolerance: float) -> None:
        super().__init__(classes, tolerance)
        self.name = f"ordinal-{classes}"
        errors = self._error_shares()
        self._log_nearness = np.log((classes - 1) * errors + np.eye(classes)).astype(self.float_type)
        spill = ORDINAL.spill * min((classes - 2) / 2, 1)  # on a scale of two, the next level is the opposite
        self._spilling = (spill * errors.T + (1 - spill) * np.eye(classes)).astype(self.float_type)

    def _error_shares(self) -> Floats:
        distance = np.abs(np.subtract.outer(np.arange(self.classes), np.arange(self.classes)))
        nearness: Floats = np.exp(-distance / (ORDINAL.reach * (self.classes - 1))) * (distance > 0)
        nearness /= nearness.sum(axis=1, keepdims=True)
        return nearness

    def _anchor(self, evidence: Evidence) -> Floats:
        """Anchor less to a few ratings. Their vote spreads over the levels near the truth, and so would the balance."""
        share = np.where(evidence.lone, 1, np.minimum(evidence.sources / ROBUST.most_sources, 1))
        return ROBUST.anchor * share

    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        """Sharpen what the default model would publish, where there are several ratings."""
        blurred = super().probabilities(evidence, calibration)
        power = np.where(evidence.lone, 1, ORDINAL.sharpening).astype(self.float_type)
        return Probabilities(softmax(power * np.log(np.maximum(blurred.value, TINY))), power * blurred.sensitivity)

    def _logits_by_accuracy(self, evidence: Evidence) -> Floats:
        return super()._logits_by_accuracy(evidence) + self._log_nearness @ evidence.votes

    def _spill(self, votes: Floats, evidence: Evidence) -> Floats:
        """Let votes spill as far as an item's ratings differ: in full once two of them differ half of the time."""
        differ = 1 - (vote_shares(evidence) ** 2).sum(axis=0)
        spilled: Floats = votes + np.minimum(2 * differ, 1) * (self._spilling @ votes - votes)
        return spilled


def bias_and_noise(confusion_counts: Floats, domains: list[Classes]) -> Fields:
    """Return the mean and standard deviation of each pair's rating errors, from counts of shape (true, given, pairs).

    Both are `None` for a pair that has no counts, or whose classes are not levels.
    """
    fields: dict[str, Any] = {"bias": [None] * len(domains), "noise": [None] * len(domains)}
    for place, domain in enumerate(domains):
        counts = confusion_counts[: len(domain.names), : len(domain.names), place]
        if not domain.is_ordered or (ratings := counts.sum()) < 0.5:
            continue
        levels = np.array([domain.level_of[name] for name in domain.names])
        error = levels - levels[:, None]
        bias = (counts * error).sum() / (ratings + _PRIOR_RATINGS)
        variance = (counts * (error - bias) ** 2).sum() / ratings
        fields["bias"][place] = round(float(bias), CARD_DECIMALS)
        fields["noise"][place] = round(float(np.sqrt(variance)), CARD_DECIMALS)
    return fields
