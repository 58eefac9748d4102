"""Bradley-Terry, with a slope for each pair. An item with labels is a *matchup*: two candidates, and a prompt.

With `d` the first candidate's score less the second's, and `y` its share of the win (½ for a tie):

    P(y = 1) = σ((a + lift) d / ā)        score ~ N(level, 1)        a ~ N(what trust suggests, SLOPE_SPREAD²)

A spammer's slope `a` is near 0, and an inverter's is below it. `ā` is the root mean square of a context's slopes, so
scores are log odds for a typical annotator. A slope is fitted on differences that leave out the label's own pull,
since otherwise everyone would seem to predict their own labels well.

Where candidates are equally good, nobody predicts anything, and all would pass for spammers. So a context's `lift` is
what it takes to keep its mean slope at LEAST_MEAN_SLOPE. It is usually 0.

Steps use the curvature of Jaakkola and Jordan's bound on the logistic, tanh(x / 2) / 2x. It is never too small, so
they cannot overshoot, and it does not move the fixed point. A slope's step is damped further by how fast its own pull
moves the left-out differences. Without that it swings for ever where the candidates are equally good.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement, Marks
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Sizes
from streamctx.inference.hierarchy.tied import lead_of

SLOPE_SPREAD = 0.75
LEAST_MEAN_SLOPE = 0.6
GOLD_LABELS = 10.0  # that a gold comparison counts as
GOLD_DIFFERENCE = 2.0  # that it shows, for judging annotators
STEEPEST_PROBABILITY = 0.25  # the most that a chance of winning moves for a unit of score

_STEEPEST_EXPECTED = 1.5  # slope, from trust alone
_PRIOR_PAIRS = 2.0  # of slope 1, in ā
_HALF_PRESENT = 10.0  # labels with which a pair counts as half of one in the mean slope
_PRIOR_PRESENCE = 0.2  # of slope 1, in the mean slope
_LEAST_LOG_ODDS = 1e-6


class Neighbours(NamedTuple):
    """What a matchup reads of its candidates."""

    first: Floats  # score
    second: Floats
    first_variance: Floats
    second_variance: Floats


class Pull(NamedTuple):
    """Derivatives of the log likelihood by the difference of scores."""

    gradient: Floats
    curvature: Floats
    bound: Floats  # on the curvature


class _SlopeTerms(NamedTuple):
    """What a pair adds to its context's balance."""

    known: Floats  # how well `a` is, from 0 to 1
    known_slope: Floats  # that times `a`
    known_square: Floats
    present: Floats  # from 0 to 1, by its number of labels
    present_slope: Floats


def applied(slope: Floats, balance: Floats) -> Floats:
    """Return the slopes with which labels bear on scores."""
    typical, lift = balance
    lifted: Floats = (slope + lift) / typical
    return lifted


def logistic(log_odds: Floats) -> Floats:
    """Return σ, without overflow."""
    probability: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return probability


def _pull(won: Floats, slope: Floats | float, difference: Floats) -> Pull:
    """Differentiate by `difference`. The two factors are alike, so swapping them differentiates by the slope."""
    log_odds = slope * difference
    chance, size = logistic(log_odds), np.maximum(np.abs(log_odds), _LEAST_LOG_ODDS)
    return Pull(slope * (won - chance), slope**2 * chance * (1 - chance), slope**2 * np.tanh(size / 2) / (2 * size))


class BradleyTerry(Agreement):
    """A label's value is `y`, a table is `a`, and the balance is `ā` and `lift`.

    A share has `Marks`, then a precision for `a`, the damping of its step, and that times its estimate. A pair's
    challenge terms end with `_SlopeTerms`.
    """

    name = "pairwise"
    value_type = np.float64
    sizes = Sizes(
        cells=1,
        value=1,
        table=1,
        share=MARKS + 3,
        balance=2,
        challenge=2,
        challenge_terms=AGREEMENT_TERMS + len(_SlopeTerms._fields),
        neighbours=len(Neighbours._fields),
    )

    def __init__(self, *, weighs_annotators: bool) -> None:
        self._weighs_annotators = weighs_annotators

    def seed(self, evidence: Evidence) -> Floats:
        """Teach pairs nothing, so that the first scores weigh labels by trust alone."""
        return np.zeros((self.sizes.share, len(evidence.given)))

    def _of_labels(self, evidence: Evidence) -> Pull:
        candidates = Neighbours(*evidence.neighbours)
        slope = applied(evidence.table[0], evidence.labels.spread(evidence.balance))
        pull = _pull(evidence.value[0], slope, evidence.labels.spread(candidates.first - candidates.second))
        return Pull(*map(evidence.weighted, pull))

    def pull(self, evidence: Evidence) -> Pull:
        """Return what the labels and gold of matchups say of their differences."""
        candidates = Neighbours(*evidence.neighbours)
        of_gold = np.array(_pull(evidence.gold[0], 1.0, candidates.first - candidates.second))
        return Pull(
            *(evidence.labels.sum(np.array(self._of_labels(evidence))) + GOLD_LABELS * evidence.has_gold * of_gold)
        )

    def _left_out(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Return the difference that each label's candidates would have without its samples, and its variance."""
        candidates = Neighbours(*evidence.labels.spread(evidence.neighbours))
        own = Pull(*map(evidence.over_own_samples, self._of_labels(evidence)))
        variances = np.array([candidates.first_variance, candidates.second_variance])
        without = variances / np.maximum(1 - own.curvature * variances, np.maximum(variances, _LEAST_LOG_ODDS))
        variance = without.sum(axis=0)
        return candidates.first - candidates.second - own.gradient * variance, variance  # by one Newton step

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Judge each label by its gold, or else by the other labels as far as those make the winner clear."""
        won, slope = evidence.value[0], evidence.table[0]
        has_gold, gold_lead = (
            evidence.labels.spread(evidence.has_gold),
            evidence.labels.spread(2 * evidence.gold[0] - 1),
        )
        left_out, variance = self._left_out(evidence)
        difference = np.where(has_gold, GOLD_DIFFERENCE * gold_lead, left_out)
        lead = np.where(has_gold, gold_lead, 2 * logistic(difference) - 1)
        right = (np.abs(lead) + lead * (2 * won - 1)) / 2
        marks = Marks(right, np.abs(lead) - right, has_gold, has_gold * (2 * won - 1 == gold_lead))
        by_slope = _pull(won, difference, slope)
        surprise = won - logistic(slope * difference)
        damping = by_slope.bound + ~has_gold * surprise**2 * variance / evidence.labels.spread(evidence.balance[0])
        share = np.array([*marks, by_slope.bound, damping, by_slope.gradient + damping * slope])
        return ItemUpdate(share, np.full(len(evidence), STEEPEST_PROBABILITY))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return pairs' slopes, and their terms."""
        update, (precision, damping, weighted) = super().update_pairs(pairs), pairs.statistics[MARKS:, 0]
        expected = np.clip(lead_of(pairs.trust[:, 0]), 0, _STEEPEST_EXPECTED)
        slope = (weighted + expected / SLOPE_SPREAD**2) / (damping + 1 / SLOPE_SPREAD**2)
        if not self._weighs_annotators:
            slope = np.ones_like(slope)
        known = precision / (precision + 1 / SLOPE_SPREAD**2)
        present = pairs.given[0] / (pairs.given[0] + _HALF_PRESENT)
        own_terms = _SlopeTerms(known, known * slope, known * slope**2, present, present * slope)
        terms = np.concatenate([update.challenge_terms, own_terms])
        return update._replace(table=slope[None, None], challenge_terms=terms)

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return ā and the lift."""
        sums = _SlopeTerms(*contexts.pair_sums[AGREEMENT_TERMS:])
        shortfall = LEAST_MEAN_SLOPE * (sums.present + _PRIOR_PRESENCE) - (sums.present_slope + _PRIOR_PRESENCE)
        lift = np.maximum(shortfall, 0) / np.maximum(sums.present, _PRIOR_PRESENCE)
        squares = sums.known_square + 2 * lift * sums.known_slope + lift**2 * sums.known
        return np.array([np.sqrt((squares + _PRIOR_PAIRS) / (sums.known + _PRIOR_PAIRS)), lift])

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure as for slopes."""
        drift: Floats = np.abs(new - old).sum(axis=0)
        return drift
