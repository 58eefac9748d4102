"""Bradley-Terry, with a slope for each pair. An item with labels is a *matchup*: two candidates, and a prompt.

With `d` the first candidate's score less the second's, and `y` its share of the win (½ for a tie):

    P(y = 1) = σ((a + lift) d / ā ± β)        score ~ N(level, 1)        a ~ N(what trust suggests, slope_spread²)

`β` is the pair's bias, as in `sides`. It is added where the first candidate was on the left, and taken off otherwise.

A spammer's slope `a` is near 0, and an inverter's is below it. `ā` is the root mean square of a context's slopes, so
scores are log odds for a typical annotator. A slope is fitted on differences that leave out the label itself,
since otherwise everyone would seem to predict their own labels well. Likewise a label bears on scores with a slope that
leaves it out; otherwise those who happen to agree with the scores would stretch them, the more the fewer their labels.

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
from streamctx.labeltypes.pairwise import sides
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.sides import SideBalance, SideShare, SideTable, SideTerms

STEEPEST_PROBABILITY = 0.25  # the most that a chance of winning moves for a unit of score
_LEAST_LOG_ODDS = 1e-6
_UNLABELLED_VARIANCE = PAIRWISE.slope_spread**2 + PAIRWISE.trust_spread**2  # of a slope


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


class _LogOdds(NamedTuple):
    """The parts of each label's log odds: slope · difference + side · bias."""

    slope: Floats
    difference: Floats
    side: Floats
    bias: Floats


class _SlopeTerms(NamedTuple):
    """What a pair adds to its context's balance."""

    weight: Floats  # from 0 to 1, by its number of labels
    slope: Floats  # `a`, times that weight
    square: Floats  # `a²`, times that weight


_SIDE_TERMS = AGREEMENT_TERMS + len(_SlopeTerms._fields)  # the first of them


def bias_of(table: Floats, balance: Floats) -> Floats:
    """Return β, given pairs' tables and their contexts' balances."""
    return sides.side_bias(SideTable(*table[2:]), SideBalance(*balance[2:]))


def effective_slope(slope: Floats, balance: Floats) -> Floats:
    """Return the slopes with which labels bear on scores: (a + lift) / ā."""
    typical, lift = balance[:2]
    lifted: Floats = (slope + lift) / typical
    return lifted


def logistic(log_odds: Floats) -> Floats:
    """Return σ, without overflow."""
    probability: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return probability


def _derivatives(won: Floats, slope: Floats | float, difference: Floats, offset: Floats | float = 0) -> Derivatives:
    """Differentiate by `difference`. Swapping it with `slope` differentiates by the slope instead."""
    log_odds = slope * difference + offset
    chance, size = logistic(log_odds), np.maximum(np.abs(log_odds), _LEAST_LOG_ODDS)
    bound = slope**2 * np.tanh(size / 2) / (2 * size)
    return Derivatives(slope * (won - chance), slope**2 * chance * (1 - chance), bound)


class BradleyTerry(Agreement):
    """A label's value is `y`, and 1 or -1 as the first candidate was on the left or the right.

    A table is `a`, its variance and a `SideTable`. The balance is `ā`, `lift` and a `SideBalance`. A share has
    `Marks`; the damping of a step of `a`, and that times the step's end; and a `SideShare`. A pair's challenge terms
    end with `_SlopeTerms` and `SideTerms`.
    """

    name = "pairwise"
    value_type = np.float64
    sizes = Sizes(
        cells=1,
        value=2,
        table=2 + len(SideTable._fields),
        share=MARKS + 2 + len(SideShare._fields),
        balance=2 + len(SideBalance._fields),
        challenge=2,
        challenge_terms=_SIDE_TERMS + len(SideTerms._fields),
        neighbours=len(Neighbours._fields),
    )

    def __init__(self, *, weighs_annotators: bool) -> None:
        self._weighs_annotators = weighs_annotators

    def seed(self, evidence: Evidence) -> Floats:
        """Return empty shares, so that the first scores weigh labels by trust alone."""
        return np.zeros((self.sizes.share, len(evidence.given)))

    def _log_odds(self, evidence: Evidence) -> _LogOdds:
        """Return each label's parts. Its own samples are taken out of its pair's slope, by one Newton step."""
        candidates, balance = Neighbours(*evidence.neighbours), evidence.labels.spread(evidence.balance)
        (slope, variance), bias = evidence.table[:2], bias_of(evidence.table, balance)
        difference = evidence.labels.spread(candidates.first - candidates.second)
        side = evidence.value[1] * SideBalance(*balance[2:]).is_shown * self._weighs_annotators
        by_slope = _derivatives(evidence.value[0], difference, slope, side * bias)
        gradient, bound = (evidence.over_own_samples(evidence.weighted(v)) for v in (by_slope.gradient, by_slope.bound))
        without = np.minimum(variance / np.maximum(1 - bound * variance, _LEAST_LOG_ODDS), _UNLABELLED_VARIANCE)
        return _LogOdds(effective_slope(slope - gradient * without, balance), difference, side, bias)

    def _of_labels(self, evidence: Evidence, parts: _LogOdds) -> Derivatives:
        each = _derivatives(evidence.value[0], parts.slope, parts.difference, parts.side * parts.bias)
        return Derivatives(*map(evidence.weighted, each))

    def side_curvatures(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Return each label's curvature across the difference and β, and that in β alone."""
        slope, difference, side, bias = self._log_odds(evidence)
        chance = logistic(slope * difference + side * bias)
        curvature = evidence.weighted(side * chance * (1 - chance))
        return curvature * slope, curvature * side

    def derivatives(self, evidence: Evidence) -> Derivatives:
        """Return each matchup's derivatives, summed over its labels and its gold."""
        candidates = Neighbours(*evidence.neighbours)
        of_gold = np.array(_derivatives(evidence.gold[0], 1.0, candidates.first - candidates.second))
        of_labels = evidence.labels.sum(np.array(self._of_labels(evidence, self._log_odds(evidence))))
        return Derivatives(*(of_labels + PAIRWISE.gold_labels * evidence.has_gold * of_gold))

    def _left_out(self, evidence: Evidence, parts: _LogOdds) -> tuple[Floats, Floats]:
        """Return the difference that each label's candidates would have without its samples, and its variance."""
        candidates = Neighbours(*evidence.labels.spread(evidence.neighbours))
        own = Derivatives(*map(evidence.over_own_samples, self._of_labels(evidence, parts)))
        variances = np.array([candidates.first_variance, candidates.second_variance])
        without = variances / np.maximum(1 - own.curvature * variances, np.maximum(variances, _LEAST_LOG_ODDS))
        variance = without.sum(axis=0)
        return candidates.first - candidates.second - own.gradient * variance, variance  # by one Newton step

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Mark each label by its gold, or else by the other labels as far as those make the winner clear."""
        won, slope, by_label = evidence.value[0], evidence.table[0], evidence.labels.spread
        has_gold, gold_margin = by_label(evidence.has_gold), by_label(2 * evidence.gold[0] - 1)
        parts = self._log_odds(evidence)
        left_out, variance = self._left_out(evidence, parts)
        difference = np.where(has_gold, PAIRWISE.gold_difference * gold_margin, left_out)
        margin = np.where(has_gold, gold_margin, 2 * logistic(difference) - 1)  # of the first candidate, from −1 to 1
        right = (np.abs(margin) + margin * (2 * won - 1)) / 2
        marks = Marks(right, np.abs(margin) - right, has_gold, has_gold * (2 * won - 1 == gold_margin))
        by_slope = _derivatives(won, difference, slope, parts.side * parts.bias)
        error = won - logistic(slope * difference + parts.side * parts.bias)
        damping = by_slope.bound + ~has_gold * error**2 * variance / by_label(evidence.balance[0])
        share = np.array([*marks, damping, by_slope.gradient + damping * slope, *_side_share(evidence, parts)])
        return ItemUpdate(share, np.full(len(evidence), STEEPEST_PROBABILITY))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        update, (damping, weighted) = super().update_pairs(pairs), pairs.statistics[MARKS : MARKS + 2, 0]
        prior_slope, prior_precision = np.maximum(expected_margin(pairs.trust[:, 0]), 0), 1 / PAIRWISE.slope_spread**2
        slope = (weighted + prior_precision * prior_slope) / (damping + prior_precision)
        variance = 1 / (damping + 1 / _UNLABELLED_VARIANCE)
        if not self._weighs_annotators:
            slope, variance = np.ones_like(slope), np.zeros_like(slope)
        weight = pairs.given[0] / (pairs.given[0] + PAIRWISE.half_weight_labels)
        side_table, side_terms = sides.of_pairs(SideShare(*pairs.statistics[MARKS + 2 :, 0]))
        terms = [*update.challenge_terms, *_SlopeTerms(weight, weight * slope, weight * slope**2), *side_terms]
        return update._replace(table=np.array([slope, variance, *side_table])[:, None], challenge_terms=np.array(terms))

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        drift: Floats = np.abs(new - old).sum(axis=0)
        return drift

    def balance(self, contexts: ContextInputs) -> Floats:
        sums = _SlopeTerms(*contexts.pair_sums[AGREEMENT_TERMS:_SIDE_TERMS])
        in_mean, in_scale = PAIRWISE.mean_prior_pairs, PAIRWISE.scale_prior_pairs
        shortfall = PAIRWISE.least_mean_slope * (sums.weight + in_mean) - (sums.slope + in_mean)
        lift = np.maximum(shortfall, 0) / np.maximum(sums.weight, in_mean)
        squares = sums.square + 2 * lift * sums.slope + lift**2 * sums.weight
        of_sides = sides.of_contexts(SideTerms(*contexts.pair_sums[_SIDE_TERMS:]))
        return np.array([np.sqrt((squares + in_scale) / (sums.weight + in_scale)), lift, *of_sides])


def _side_share(evidence: Evidence, parts: _LogOdds) -> SideShare:
    won, side = evidence.value
    by_bias = _derivatives(won, parts.side, parts.bias, parts.slope * parts.difference)
    damping, lead_of_left = PAIRWISE.side_damping * by_bias.bound, (2 * won - 1) * side
    return SideShare(damping, by_bias.gradient + damping * parts.bias, lead_of_left.clip(0), (-lead_of_left).clip(0))
