"""Bradley-Terry, with a slope for each pair. An item with labels is a *matchup*: two candidates, and a prompt.

With `d` the first candidate's score less the second's, and `y` its share of the win (½ for a tie):

    P(y = 1) = σ((a + lift) d / ā)        score ~ N(level, 1)        a ~ N(what trust suggests, slope_spread²)

A spammer's slope `a` is near 0, and an inverter's is below it. `ā` is the root mean square of a context's slopes, so
scores are log odds for a typical annotator. A slope is fitted on differences that leave out the label itself,
since otherwise everyone would seem to predict their own labels well.

Where candidates are equally good, nobody predicts anything, and all would pass for spammers. So a context's `lift` is
what it takes to keep its mean slope at `least_mean_slope`. It is usually 0.

Steps use the curvature of Jaakkola and Jordan's bound on the logistic, tanh(x / 2) / 2x. It is never too small, so
they cannot overshoot, and it does not move the fixed point. A slope's step is damped further by how fast the slope
moves the left-out differences. Without that it can oscillate for ever where the candidates are equally good.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement, Marks
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Sizes
from streamctx.inference.hierarchy.tied import expected_margin
from streamctx.labeltypes.pairwise.constants import PAIRWISE

STEEPEST_PROBABILITY = 0.25  # the most that a chance of winning moves for a unit of score
_LEAST_LOG_ODDS = 1e-6


class Neighbours(NamedTuple):
    """What a matchup reads of its candidates."""

    first: Floats  # score
    second: Floats
    first_variance: Floats
    second_variance: Floats


class Derivatives(NamedTuple):
    """Derivatives of the log likelihood by the difference of scores."""

    gradient: Floats
    curvature: Floats
    bound: Floats  # on the curvature


class _SlopeTerms(NamedTuple):
    """What a pair adds to its context's balance."""

    weight: Floats  # from 0 to 1, by its number of labels
    slope: Floats  # `a`, times that weight
    square: Floats  # `a²`, times that weight


def effective_slope(slope: Floats, balance: Floats) -> Floats:
    """Return the slopes with which labels bear on scores: (a + lift) / ā."""
    typical, lift = balance
    lifted: Floats = (slope + lift) / typical
    return lifted


def logistic(log_odds: Floats) -> Floats:
    """Return σ, without overflow."""
    probability: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return probability


def _derivatives(won: Floats, slope: Floats | float, difference: Floats) -> Derivatives:
    """Differentiate by `difference`. Swapping it with `slope` differentiates by the slope instead."""
    log_odds = slope * difference
    chance, size = logistic(log_odds), np.maximum(np.abs(log_odds), _LEAST_LOG_ODDS)
    bound = slope**2 * np.tanh(size / 2) / (2 * size)
    return Derivatives(slope * (won - chance), slope**2 * chance * (1 - chance), bound)


class BradleyTerry(Agreement):
    """A label's value is `y`, a table is `a`, and the balance is `ā` and `lift`.

    A share has `Marks`, then the damping of a step of `a`, and that times the step's end. A pair's challenge terms
    end with `_SlopeTerms`.
    """

    name = "pairwise"
    value_type = np.float64
    sizes = Sizes(
        cells=1,
        value=1,
        table=1,
        share=MARKS + 2,
        balance=2,
        challenge=2,
        challenge_terms=AGREEMENT_TERMS + len(_SlopeTerms._fields),
        neighbours=len(Neighbours._fields),
    )

    def __init__(self, *, weighs_annotators: bool) -> None:
        self._weighs_annotators = weighs_annotators

    def seed(self, evidence: Evidence) -> Floats:
        """Return empty shares, so that the first scores weigh labels by trust alone."""
        return np.zeros((self.sizes.share, len(evidence.given)))

    def _of_labels(self, evidence: Evidence) -> Derivatives:
        candidates = Neighbours(*evidence.neighbours)
        slope = effective_slope(evidence.table[0], evidence.labels.spread(evidence.balance))
        each = _derivatives(evidence.value[0], slope, evidence.labels.spread(candidates.first - candidates.second))
        return Derivatives(*map(evidence.weighted, each))

    def derivatives(self, evidence: Evidence) -> Derivatives:
        """Return each matchup's derivatives, summed over its labels and its gold."""
        candidates = Neighbours(*evidence.neighbours)
        of_gold = np.array(_derivatives(evidence.gold[0], 1.0, candidates.first - candidates.second))
        of_labels = evidence.labels.sum(np.array(self._of_labels(evidence)))
        return Derivatives(*(of_labels + PAIRWISE.gold_labels * evidence.has_gold * of_gold))

    def _left_out(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Return the difference that each label's candidates would have without its samples, and its variance."""
        candidates = Neighbours(*evidence.labels.spread(evidence.neighbours))
        own = Derivatives(*map(evidence.over_own_samples, self._of_labels(evidence)))
        variances = np.array([candidates.first_variance, candidates.second_variance])
        without = variances / np.maximum(1 - own.curvature * variances, np.maximum(variances, _LEAST_LOG_ODDS))
        variance = without.sum(axis=0)
        return candidates.first - candidates.second - own.gradient * variance, variance  # by one Newton step

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Mark each label by its gold, or else by the other labels as far as those make the winner clear."""
        won, slope, by_label = evidence.value[0], evidence.table[0], evidence.labels.spread
        has_gold, gold_margin = by_label(evidence.has_gold), by_label(2 * evidence.gold[0] - 1)
        left_out, variance = self._left_out(evidence)
        difference = np.where(has_gold, PAIRWISE.gold_difference * gold_margin, left_out)
        margin = np.where(has_gold, gold_margin, 2 * logistic(difference) - 1)  # of the first candidate, from −1 to 1
        right = (np.abs(margin) + margin * (2 * won - 1)) / 2
        marks = Marks(right, np.abs(margin) - right, has_gold, has_gold * (2 * won - 1 == gold_margin))
        by_slope = _derivatives(won, difference, slope)
        error = won - logistic(slope * difference)
        damping = by_slope.bound + ~has_gold * error**2 * variance / by_label(evidence.balance[0])
        share = np.array([*marks, damping, by_slope.gradient + damping * slope])
        return ItemUpdate(share, np.full(len(evidence), STEEPEST_PROBABILITY))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        update, (damping, weighted) = super().update_pairs(pairs), pairs.statistics[MARKS:, 0]
        prior_slope, prior_precision = np.maximum(expected_margin(pairs.trust[:, 0]), 0), 1 / PAIRWISE.slope_spread**2
        slope = (weighted + prior_precision * prior_slope) / (damping + prior_precision)
        if not self._weighs_annotators:
            slope = np.ones_like(slope)
        weight = pairs.given[0] / (pairs.given[0] + PAIRWISE.half_weight_labels)
        terms = np.concatenate([update.challenge_terms, _SlopeTerms(weight, weight * slope, weight * slope**2)])
        return update._replace(table=slope[None, None], challenge_terms=terms)

    def balance(self, contexts: ContextInputs) -> Floats:
        sums = _SlopeTerms(*contexts.pair_sums[AGREEMENT_TERMS:])
        in_mean, in_scale = PAIRWISE.mean_prior_pairs, PAIRWISE.scale_prior_pairs
        shortfall = PAIRWISE.least_mean_slope * (sums.weight + in_mean) - (sums.slope + in_mean)
        lift = np.maximum(shortfall, 0) / np.maximum(sums.weight, in_mean)
        squares = sums.square + 2 * lift * sums.slope + lift**2 * sums.weight
        return np.array([np.sqrt((squares + in_scale) / (sums.weight + in_scale)), lift])
