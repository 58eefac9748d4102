"""What a tally says of an annotator: their flags and their accuracy."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.messages import AnnotatorFlag
from streamctx.inference.tally import Tally

_PRIOR_LABELS = 6  # the weight of the fit's own estimate in the overall accuracy, and in trust
FEWEST_TO_FLAG = 20
_SURE = 3.0  # standard errors
_LIKELY = 1.645


def flags(tally: Floats) -> dict[AnnotatorFlag, Bools]:
    """Tell who has each flag that follows from their labels. Those who are too little known have none.

    An annotator's lead over chance is set against the lead that is usual in their contexts.
    """
    compared, lead, usual = tally[[Tally.COMPARED, Tally.LEAD, Tally.USUAL_LEAD]]
    doubt = np.sqrt(np.maximum(tally[Tally.LEAD_VARIANCE], 0))
    judged = (compared > FEWEST_TO_FLAG - 0.5) & (usual > 0.01 * compared) & ~_cleared_by_gold(tally)
    inverted = (lead + _SURE * doubt < 0) & (lead < -usual / 8)
    spam = (lead + _LIKELY * doubt < usual / 2) & (lead < usual / 4) & ~inverted
    return {
        "spam": judged & spam,
        "inverted": judged & inverted,
        "duplicate": tally[Tally.DUPLICATE] > 0,
        "drifted": tally[Tally.DRIFTED] > 0.5,
    }


def _cleared_by_gold(tally: Floats) -> Bools:
    """Tell who clearly beats chance on gold. If they disagree with the others, it is the others who are wrong."""
    labels, right, chance = tally[[Tally.GOLD_GRADED, Tally.GOLD_RIGHT, Tally.GOLD_CHANCE]]
    cleared: Bools = right - chance > _SURE * np.sqrt(np.maximum(chance * (1 - chance / np.maximum(labels, 1)), 0.25))
    return cleared


def overall_beta(tally: Floats) -> Floats:
    """Return Beta parameters of the accuracy over all contexts. A label that nothing has checked adds none."""
    prior = tally[Tally.RIGHT] / np.maximum(tally[Tally.GRADED], 1)
    right = np.clip(tally[Tally.CONFIRMED], 0, tally[Tally.COMPARED])
    return np.array([right + _PRIOR_LABELS * prior, tally[Tally.COMPARED] - right + _PRIOR_LABELS * (1 - prior)])


def consistency(tally: Floats) -> Floats:
    """Return how often two samples agree, or 0 where there are none."""
    share: Floats = np.clip(tally[Tally.CONSISTENT] / np.maximum(tally[Tally.RESAMPLED].round(), 1), 0, 1)
    return share


def tested_trust(trust: Floats, tally: Floats) -> Floats:
    """Move the fit's trust, which never sees gold, toward the accuracy of those whom gold has tested."""
    on_gold = np.minimum(tally[Tally.GOLD_GRADED], tally[Tally.COMPARED])  # excluded labels are not compared
    accuracy = tally[Tally.CONFIRMED] / np.maximum(tally[Tally.COMPARED], 1)
    tested: Floats = trust + (accuracy - trust) * on_gold / (on_gold + _PRIOR_LABELS)
    return tested
