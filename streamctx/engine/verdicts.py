"""What a tally says of an annotator: their flags and their accuracy."""

import numpy as np
from scipy.special import betaincinv

from streamctx.arrays import Bools, Floats
from streamctx.engine import tallies
from streamctx.messages import AnnotatorFlag, Estimate

_INTERVAL = np.array([0.05, 0.95])
_PRIOR_LABELS = 6  # the weight of the fit's own estimate in the overall accuracy, and in trust
_FEWEST_TO_FLAG = 20
_SURE = 3.0  # standard errors
_LIKELY = 1.645


def flags(tally: Floats) -> dict[AnnotatorFlag, Bools]:
    """Tell who has each flag that follows from their labels. Those who are too little known have none.

    An annotator's lead over chance is set against the lead that is usual in their contexts.
    """
    compared, lead, usual = tally[[tallies.COMPARED, tallies.LEAD, tallies.USUAL_LEAD]]
    doubt = np.sqrt(np.maximum(tally[tallies.LEAD_VARIANCE], 0))
    judged = (compared > _FEWEST_TO_FLAG - 0.5) & (usual > 0.01 * compared) & ~_cleared_by_gold(tally)
    inverted = (lead + _SURE * doubt < 0) & (lead < -usual / 8)
    spam = (lead + _LIKELY * doubt < usual / 2) & (lead < usual / 4) & ~inverted
    return {"spam": judged & spam, "inverted": judged & inverted, "duplicate": tally[tallies.DUPLICATE] > 0}


def _cleared_by_gold(tally: Floats) -> Bools:
    """Tell who clearly beats chance on gold. If they disagree with the others, it is the others who are wrong."""
    labels, right, chance = tally[[tallies.GOLD_GRADED, tallies.GOLD_RIGHT, tallies.GOLD_CHANCE]]
    cleared: Bools = right - chance > _SURE * np.sqrt(np.maximum(chance * (1 - chance / np.maximum(labels, 1)), 0.25))
    return cleared


def overall_beta(tally: Floats) -> Floats:
    """Return Beta parameters of the accuracy over all contexts. A label that nothing has checked adds none."""
    prior = tally[tallies.RIGHT] / np.maximum(tally[tallies.GRADED], 1)
    right = np.clip(tally[tallies.CONFIRMED], 0, tally[tallies.COMPARED])
    return np.array([right + _PRIOR_LABELS * prior, tally[tallies.COMPARED] - right + _PRIOR_LABELS * (1 - prior)])


def tested_trust(trust: Floats, tally: Floats) -> Floats:
    """Move the fit's trust, which never sees gold, toward the accuracy of those whom gold has tested."""
    on_gold = np.minimum(tally[tallies.GOLD_GRADED], tally[tallies.COMPARED])  # excluded labels are not compared
    accuracy = tally[tallies.CONFIRMED] / np.maximum(tally[tallies.COMPARED], 1)
    tested: Floats = trust + (accuracy - trust) * on_gold / (on_gold + _PRIOR_LABELS)
    return tested


def estimates(beta: Floats) -> list[Estimate]:
    """Return the mean and 90% interval of Beta distributions."""
    return _rounded(beta[0] / beta.sum(axis=0), *betaincinv(beta[0], beta[1], _INTERVAL[:, None]))


def gold_estimates(tally: Floats) -> list[Estimate]:
    """Return the share of labels on gold that were right, with its Jeffreys interval."""
    labels, right = tally[[tallies.GOLD_GRADED, tallies.GOLD_RIGHT]]
    low, high = betaincinv(right + 0.5, labels - right + 0.5, _INTERVAL[:, None])
    return _rounded(right / labels, np.where(right > 0, low, 0), np.where(right < labels, high, 1))


def _rounded(*columns: Floats) -> list[Estimate]:
    return list(map(Estimate, *(values.round(4).tolist() for values in columns)))
