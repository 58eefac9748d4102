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

Scores, slopes and biases take the steps that `likelihood` describes. A slope's step is damped further by its
*feedback*, how fast it moves the left-out differences; and a score's by how fast it moves the left-out slopes. Without
that they can oscillate for ever where the candidates are equally good.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement, Marks
from streamctx.inference.hierarchy.model import (
    ContextInputs,
    Evidence,
    ItemUpdate,
    PairInputs,
    PairUpdate,
    Sizes,
    float_type_for,
)
from streamctx.inference.hierarchy.tied import expected_margin
from streamctx.labeltypes.pairwise import sides
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.likelihood import Likelihood, margin_of
from streamctx.labeltypes.pairwise.sides import SideBalance, SideShare, SideTable, SideTerms

STEEPEST_PROBABILITY = 0.25  # the most that a chance of winning moves for a unit of score
_LEAST_REMAINDER = 1e-6  # of a precision, once a label's own part is taken out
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
    damping: Floats  # of a step


class _Labels(NamedTuple):
    """Each label's outcome, and its log odds for scores: slope · difference + side · bias."""

    won: Floats
    slope: Floats  # effective, and without the label's own samples
    slope_variance: Floats  # of `a` without those samples, divided by ā
    difference: Floats
    side: Floats
    bias: Floats
    likelihood: Likelihood


class _SlopeShare(NamedTuple):
    """What a label adds to its pair's statistics."""

    precision: Floats  # of `a`
    damping: Floats  # of a step of `a`
    weighted: Floats  # that, times the step's end


class _SlopeTerms(NamedTuple):
    """What a pair adds to its context's balance."""

    weight: Floats  # from 0 to 1, by its number of labels
    slope: Floats  # `a`, times that weight
    square: Floats  # `a²`, times that weight


_SIDE_SHARE = MARKS + len(_SlopeShare._fields)  # the first of its rows
_SIDE_TERMS = AGREEMENT_TERMS + len(_SlopeTerms._fields)  # the first of them


def bias_of(table: Floats, balance: Floats) -> Floats:
    """Return β, given pairs' tables and their contexts' balances."""
    return sides.side_bias(SideTable(*table[2:]), SideBalance(*balance[2:]))


def effective_slope(slope: Floats, balance: Floats) -> Floats:
    """Return the slopes with which labels bear on scores: (a + lift) / ā."""
    typical, lift = balance[:2]
    lifted: Floats = (slope + lift) / typical
    return lifted


class BradleyTerry(Agreement):
    """A label's value is `y`, and 1 or -1 as the first candidate was on the left or the right.

    A table is `a`, its variance and a `SideTable`. The balance is `ā`, `lift` and a `SideBalance`. A share has
    `Marks`, a `_SlopeShare` and a `SideShare`. A pair's challenge terms end with `_SlopeTerms` and `SideTerms`.
    """

    name = "pairwise"
    value_type = np.float64
    sizes = Sizes(
        cells=1,
        value=2,
        table=2 + len(SideTable._fields),
        share=_SIDE_SHARE + len(SideShare._fields),
        balance=2 + len(SideBalance._fields),
        challenge=2,
        challenge_terms=_SIDE_TERMS + len(SideTerms._fields),
        neighbours=len(Neighbours._fields),
    )

    def __init__(self, *, weighs_annotators: bool, tolerance: float) -> None:
        self.float_type = float_type_for(tolerance)
        self._weighs_annotators = weighs_annotators

    def seed(self, evidence: Evidence) -> Floats:
        """Return empty shares, so that the first scores weigh labels by trust alone."""
        return np.zeros((self.sizes.share, len(evidence.given)), self.float_type)

    def _labels(self, evidence: Evidence) -> _Labels:
        """Return each label's parts. Its own samples are taken out of its pair's slope, by one Newton step."""
        candidates, balance = Neighbours(*evidence.neighbours), evidence.labels.spread(evidence.balance)
        won, shown_side = evidence.value.astype(self.float_type, copy=False)
        (slope, variance), bias = evidence.table[:2], bias_of(evidence.table, balance)
        difference = evidence.labels.spread(candidates.first - candidates.second)
        side = shown_side * SideBalance(*balance[2:]).is_shown * self._weighs_annotators
        offset = side * bias
        with_own = Likelihood(won, slope * difference + offset)
        gradient = _of_own_samples(evidence, difference * with_own.gradient)
        precision = _of_own_samples(evidence, difference**2 * with_own.bound())
        without = np.minimum(variance / np.maximum(1 - precision * variance, _LEAST_REMAINDER), _UNLABELLED_VARIANCE)
        slope = effective_slope(slope - gradient * without, balance)
        return _Labels(
            won, slope, without / balance[0], difference, side, bias, Likelihood(won, slope * difference + offset)
        )

    def side_curvatures(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Return each label's curvature across the difference and β, and that in β alone."""
        labels = self._labels(evidence)
        curvature = evidence.weighted(labels.side * labels.likelihood.curvature())
        return curvature * labels.slope, curvature * labels.side

    def derivatives(self, evidence: Evidence) -> Derivatives:
        """Return each matchup's derivatives, summed over its labels and its gold."""
        labels = self._labels(evidence)
        each = _by_difference(labels.likelihood, labels.slope)
        feedback = labels.likelihood.gradient**2 * labels.slope_variance
        sums = evidence.total(np.array(each._replace(damping=each.damping + feedback)))
        if len(at := np.flatnonzero(evidence.has_gold)):
            candidates = Neighbours(*evidence.neighbours[:, at])
            of_gold = Likelihood(evidence.gold[0, at], candidates.first - candidates.second)
            sums[:, at] += PAIRWISE.gold_labels * np.array(_by_difference(of_gold, 1.0))
        return Derivatives(*sums)

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Mark each label by its gold, or else by the other labels as far as those make the winner clear."""
        labels, has_gold = self._labels(evidence), evidence.labels.spread(evidence.has_gold)
        difference, variance = _left_out(evidence, labels)
        margin = margin_of(difference)  # of the first candidate, from −1 to 1
        if has_gold.any():
            margin[has_gold] = 2 * evidence.gold[0].take(evidence.labels.owner[has_gold]) - 1
            difference[has_gold] = PAIRWISE.gold_difference * margin[has_gold]
            variance[has_gold] = 0
        own_margin = 2 * labels.won - 1
        right = (np.abs(margin) + margin * own_margin) / 2
        marks = Marks(right, np.abs(margin) - right, has_gold, has_gold & (own_margin == margin))
        share = [*marks, *_slope_share(evidence, labels, difference, variance), *_side_share(evidence, labels)]
        return ItemUpdate(np.array(share, self.float_type), np.full(len(evidence), STEEPEST_PROBABILITY, np.float32))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        update, sums = super().update_pairs(pairs), _SlopeShare(*pairs.statistics[MARKS:_SIDE_SHARE, 0])
        prior_slope, prior_precision = np.maximum(expected_margin(pairs.trust[:, 0]), 0), 1 / PAIRWISE.slope_spread**2
        slope = (sums.weighted + prior_precision * prior_slope) / (sums.damping + prior_precision)
        variance = 1 / (sums.precision + 1 / _UNLABELLED_VARIANCE)
        if not self._weighs_annotators:
            slope, variance = np.ones_like(slope), np.zeros_like(slope)
        weight = pairs.given[0] / (pairs.given[0] + PAIRWISE.half_weight_labels)
        side_table, side_terms = sides.of_pairs(SideShare(*pairs.statistics[_SIDE_SHARE:, 0]))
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


def _of_own_samples(evidence: Evidence, by_label: Floats) -> Floats:
    return evidence.over_own_samples(evidence.weighted(by_label))


def _by_difference(likelihood: Likelihood, slope: Floats | float) -> Derivatives:
    square = slope**2
    return Derivatives(slope * likelihood.gradient, square * likelihood.curvature(), square * likelihood.damping())


def _left_out(evidence: Evidence, labels: _Labels) -> tuple[Floats, Floats]:
    """Return the difference that each label's candidates would have without its samples, and its variance."""
    candidates = Neighbours(*evidence.neighbours)
    gradient = _of_own_samples(evidence, labels.slope * labels.likelihood.gradient)
    curvature = _of_own_samples(evidence, labels.slope**2 * labels.likelihood.curvature())
    first, second = (
        variance / np.maximum(1 - curvature * variance, np.maximum(variance, _LEAST_REMAINDER))
        for variance in map(evidence.labels.spread, (candidates.first_variance, candidates.second_variance))
    )
    variance = first + second
    return labels.difference - gradient * variance, variance  # by one Newton step


def _slope_share(evidence: Evidence, labels: _Labels, difference: Floats, variance: Floats) -> _SlopeShare:
    """Fit slopes to differences that do not depend on the labels themselves, and that have some variance."""
    slope, typical = evidence.table[0], evidence.labels.spread(evidence.balance[0])
    likelihood = Likelihood(labels.won, slope * difference + labels.side * labels.bias)
    feedback = likelihood.gradient**2 * variance / typical
    precision = difference**2 * likelihood.bound() + feedback
    damping = difference**2 * likelihood.damping() + feedback
    return _SlopeShare(precision, damping, difference * likelihood.gradient + damping * slope)


def _side_share(evidence: Evidence, labels: _Labels) -> SideShare:
    damping = PAIRWISE.side_damping * labels.side**2 * labels.likelihood.damping()
    weighted = labels.side * labels.likelihood.gradient + damping * labels.bias
    lead_of_left = (2 * labels.won - 1) * evidence.value[1].astype(labels.won.dtype, copy=False)
    return SideShare(damping, weighted, np.maximum(lead_of_left, 0), np.maximum(-lead_of_left, 0))
