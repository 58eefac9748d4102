"""Turn an annotator's tally into flags, an accuracy and trust."""

from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.messages import AnnotatorFlag
from streamctx.inference.tally import Tally


@dataclass(frozen=True)
class _Constants:
    """All are set by judgement. `benchmarks.projects` measures how often the flags are right."""

    prior_labels: int = 6  # the weight of the fit's own estimate. Higher: accuracy and trust follow checks more slowly.
    min_labels: int = 20  # comparable ones, for `spam` or `inverted`. Higher: later flags, and fewer false ones.
    min_usual_lead: float = 0.01  # of the crowd over chance. Higher: nobody is flagged in more of the hard contexts.
    sure_z: float = 3.0  # standard errors, for `inverted` or to be cleared by gold. Higher: fewer of either.
    likely_z: float = 1.645  # standard errors, for `spam`: one-sided 95%. Higher: fewer flags.
    spam_lead: float = 0.25  # the most of the usual lead that a spammer has. Higher: more flags.
    spam_bound: float = 0.5  # the most of it that their upper confidence bound has. Higher: earlier flags.
    inverted_lead: float = 0.125  # the least share of the usual lead by which an inverter trails. Higher: fewer flags.
    min_gold_variance: float = 0.25  # of right answers by chance. Higher: more gold is needed to be cleared.


TUNED = _Constants()


def flags(tally: Floats) -> dict[AnnotatorFlag, Bools]:
    """Tell who has each flag, by setting their lead over chance against the usual lead in their contexts."""
    compared, lead, usual = tally[[Tally.COMPARED, Tally.LEAD, Tally.USUAL_LEAD]]
    error = np.sqrt(np.maximum(tally[Tally.LEAD_VARIANCE], 0))
    judged = (compared > TUNED.min_labels - 0.5) & (usual > TUNED.min_usual_lead * compared)
    judged &= ~_cleared_by_gold(tally)
    inverted = (lead + TUNED.sure_z * error < 0) & (lead < -TUNED.inverted_lead * usual)
    spam = (lead + TUNED.likely_z * error < TUNED.spam_bound * usual) & (lead < TUNED.spam_lead * usual) & ~inverted
    return {
        "spam": judged & spam,
        "inverted": judged & inverted,
        "duplicate": tally[Tally.DUPLICATE] > 0,
        "drifted": tally[Tally.DRIFTED] > 0.5,
    }


def _cleared_by_gold(tally: Floats) -> Bools:
    """Tell who clearly beats chance on gold. If they disagree with the others, it is the others who are wrong."""
    labels, right, chance = tally[[Tally.GOLD_SCORED, Tally.GOLD_RIGHT, Tally.GOLD_CHANCE]]
    variance = np.maximum(chance * (1 - chance / np.maximum(labels, 1)), TUNED.min_gold_variance)
    cleared: Bools = right - chance > TUNED.sure_z * np.sqrt(variance)
    return cleared


def overall_beta(tally: Floats) -> Floats:
    """Return Beta parameters of the accuracy over all contexts. A label that nothing has checked adds none."""
    prior = tally[Tally.RIGHT] / np.maximum(tally[Tally.SCORED], 1)
    right = np.clip(tally[Tally.CONFIRMED], 0, tally[Tally.COMPARED])
    wrong = tally[Tally.COMPARED] - right
    return np.array([right + TUNED.prior_labels * prior, wrong + TUNED.prior_labels * (1 - prior)])


def mean_doubt(tally: Floats) -> Floats:
    """Return the mean doubt of the items on which labels are compared."""
    doubt: Floats = tally[Tally.DOUBT] / np.maximum(tally[Tally.COMPARED], 1)
    return doubt


def consistency(tally: Floats) -> Floats:
    """Return how often two samples agree, or 0 where there are none."""
    share: Floats = np.clip(tally[Tally.CONSISTENT] / np.maximum(tally[Tally.RESAMPLED].round(), 1), 0, 1)
    return share


def measures(tally: Floats) -> Floats:
    """Return the accuracy, recent accuracy and consistency, whose moves make a tally worth sending again: (3, n)."""
    right, wrong = overall_beta(tally)
    recent = tally[Tally.RECENT_RIGHT] / np.maximum(tally[Tally.RECENT_RIGHT] + tally[Tally.RECENT_WRONG], 1)
    return np.array([right / (right + wrong), recent, consistency(tally)])


def tested_trust(trust: Floats, tally: Floats) -> Floats:
    """Move the fit's trust, which never sees gold, toward the accuracy of those whom gold has tested."""
    on_gold = np.minimum(tally[Tally.GOLD_SCORED], tally[Tally.COMPARED])  # excluded labels are not compared
    accuracy = tally[Tally.CONFIRMED] / np.maximum(tally[Tally.COMPARED], 1)
    tested: Floats = trust + (accuracy - trust) * on_gold / (on_gold + TUNED.prior_labels)
    return tested
