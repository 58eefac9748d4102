"""The default model: the published hierarchy, made safe on sparse data and honest about correlated errors.

With `m` a true class and `l` a given class:

    α_ml = ξ_ml + (φ_right if m = l else φ_wrong / (K − 1))        N_ml = Σ_labels w_m [label = l]
    x_ml = (α_ml + N_ml) / Σ_l (α_ml + N_ml)                       θ = a pair's accuracy over all classes
    q = softmax(0.8 ln v + Σ_labels ln x_·label)                   w = 0.65 q + 0.35 (the vote, weighted by θ / (1 − θ))

Every item weighs the same, however many labels it has, so it does not matter how they were handed out. What is
published is tempered and hedged by ρ, the correlation of errors within the context's items. None of that feeds back
into the fit, and neither does gold.
"""

from dataclasses import replace

import numpy as np

from streamctx.arrays import Floats
from streamctx.model.base import Context, Evidence, Sizes, Terms, Truth
from streamctx.model.dense import FLOOR, DenseModel, first_of_tied, log_odds_range, softmax, spread, with_first
from streamctx.model.gold.lessons import BIAS, GOLD_ITEMS, SHARPENING, SURENESS, WEIGHT, support
from streamctx.model.one_class import one_class_sources
from streamctx.model.reflexive import reflexive_step
from streamctx.model.tied import ANCHOR, CHALLENGE_SHAPE, PRIOR, TiedTrust, gain

BALANCE_POWER = 0.8  # below 1, so that the class balance cannot feed on the items that it decided itself
CORRELATION = 0.05  # the prior for ρ
CORRELATION_WEIGHT = 30.0  # about 25 items of 10 labels
OVERRULED = 0.35  # ρ is at least this times the square of the share of labels that the model overrules
TEMPER = 4.0  # n labels count as n / (1 + TEMPER ρ n)
HEDGE = 6.0  # simpler models get the share HEDGE ρ √(2/K): where errors are correlated, agreement overstates skill

_CALIBRATION_SUMS = 6
_ORDINARY_LOG_ODDS = 4.0  # about the most that the class balance, which an ordinary label brings in, can add


class Robust(DenseModel):
    """A full confusion matrix for each pair.

    A share is `w` (K rows), then 1, which counts the label. Pairs read ξ (K² rows), then the context's census.
    A summary is `w`, the probabilities before any gold (K rows each), and the sums for ρ.
    A table is ln x against the first class's (K − 1 rows), the log odds of θ, how far the pair is an ordinary
    annotator and not a one-class source, and the surprise [m = l] − x_mm (K rows).
    """

    trust_rule = TiedTrust()

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self._mean = self._matrix(PRIOR)
        self._shape = self._matrix(np.full((2, 1), CHALLENGE_SHAPE))
        self.sizes = Sizes(
            width=1,
            cells=classes,
            table=2 * classes + 1,
            share=classes + 1,
            belief=classes,
            summary=2 * classes + _CALIBRATION_SUMS,
            residual=2 * (classes - 1) + 1,
            balance=classes - 1,
            calibration=1,
            challenge=classes**2,
            challenge_terms=classes**2 + 2 * classes,
            census=2 * classes + 1,
            lesson=BIAS + classes,
            grade=classes,
        )

    def _matrix(self, tied: Floats) -> Floats:
        """Lay out (right, wrong) evidence as a matrix. The wrong classes share theirs, so it scales with K."""
        matrix: Floats = np.where(self.diagonal, tied[0], tied[1] / (self.classes - 1))
        return matrix

    def vote(self, evidence: Evidence) -> Truth:
        """Give each class its share of the votes. In the statistics, a lone label is as good as the prior says."""
        shares, items = evidence.votes / evidence.sources, len(evidence.count)
        right, wrong = PRIOR[:, 0] / PRIOR.sum()
        weights = np.where(evidence.lone, right * shares + wrong * (1 - shares) / (self.classes - 1), shares)
        share = np.concatenate([weights, np.ones((1, items))])
        summary = np.concatenate([weights, shares, np.zeros((_CALIBRATION_SUMS, items))])
        return Truth(shares, share, summary, first_of_tied(shares), np.zeros(items))

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Put all probability on the gold class, and add nothing to the fit."""
        belief, items = self.one_hot(gold), gold.shape[1]
        share, summary = np.zeros((self.sizes.share, items)), np.zeros((self.sizes.summary, items))
        return Truth(belief, share, summary, first_of_tied(belief), np.zeros(items))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Update the weights `w`, and the published probabilities."""
        k, sources = self.classes, evidence.sources
        log_odds, ordinary = evidence.table[k - 1], evidence.table[k]
        # An item that only one-class sources spoke on teaches nothing, and is not a draw from the class balance.
        weight = np.minimum(evidence.total(ordinary), 1)
        prior = with_first(weight * evidence.balance)
        logit = prior + with_first(evidence.total(evidence.table[: k - 1]))
        coin_logit = evidence.total_by_class(log_odds + np.log(k - 1))
        q = softmax(logit)

        anchor = evidence.total_by_class(np.exp(log_odds))
        anchor /= anchor.sum(axis=0)
        if evidence.lone.any():  # a vote of one would confirm its annotator
            anchor = np.where(evidence.lone, softmax(prior + coin_logit), anchor)
        weights = weight * ((1 - ANCHOR) * q + ANCHOR * anchor)

        correlation = evidence.calibration[0]
        temper = 1 / (1 + TEMPER * correlation * sources)
        hedge = np.minimum(HEDGE * np.sqrt(2 / k) * correlation, 1) * ~evidence.lone
        full, coin = softmax(temper * logit), softmax(temper * coin_logit)
        smoothed_vote = (evidence.votes + 1 / k) / (sources + 1)
        belief = (1 - hedge) * ((1 - hedge) * full + hedge * coin) + hedge * smoothed_vote
        sensitivity = temper * (1 - hedge) * ((1 - hedge) * spread(full) + hedge * spread(coin))

        share = np.concatenate([weights, np.ones((1, len(sources)))])
        summary = np.concatenate([weights, belief, self._calibration_terms(evidence, q, weight)])
        return Truth(belief, share, summary, first_of_tied(belief), np.maximum(sensitivity, spread(q) / 4))

    def correct(self, evidence: Evidence, truth: Truth, lesson: Floats) -> Truth:
        """Apply the gold layer."""
        logs, sharpening = np.log(np.maximum(truth.belief, FLOOR)), evidence.mean(lesson[SHARPENING])
        change = sharpening * logs + evidence.mean(lesson[BIAS:]) + evidence.total_by_class(lesson[WEIGHT])
        share = support(truth.belief.max(axis=0), *evidence.mean(lesson[[GOLD_ITEMS, SURENESS]]))
        belief = softmax(logs + share * change)
        passed_on = np.minimum(truth.sensitivity / np.maximum(spread(truth.belief), FLOOR), 1)
        slope = np.abs(1 + share * sharpening) + 2 * share * (1 - share) * np.ptp(change, axis=0)
        sensitivity = np.maximum(truth.sensitivity, slope * passed_on * spread(belief))
        return replace(truth, belief=belief, top=first_of_tied(belief), sensitivity=sensitivity)

    def fitted_beliefs(self, summary: Floats) -> Floats:
        """Return the probabilities before any gold from items' summaries, or their sums from contexts'."""
        return summary[self.classes : 2 * self.classes]

    def class_counts(self, item_sums: Floats) -> Floats:
        """Add the items that only one-class sources labelled, which have no weight in the fit."""
        weights, beliefs = item_sums[: self.classes], self.fitted_beliefs(item_sums)
        unweighted = np.maximum(1 - weights.sum(axis=0) / np.maximum(beliefs.sum(axis=0), 0.5), 0)
        counts: Floats = weights + unweighted * beliefs
        return counts

    def _calibration_terms(self, evidence: Evidence, q: Floats, weight: Floats) -> Floats:
        """Return items' part of the sums for ρ. Two classes fit any three labels exactly, so those show none."""
        count, surprise = evidence.sources, evidence.table[self.classes + 1 :]
        first, square = evidence.total(surprise), evidence.total(surprise**2)
        terms = np.array([count, *((q * part).sum(axis=0) for part in (first, first**2 - square, square))])
        terms[2] /= np.maximum(count - 1, 1)
        terms *= np.maximum(count - 3, 0) / count
        silent = weight * (1 - 1 / count) * (count < 3.5)
        overruled = evidence.count * (1 - (q * evidence.votes).sum(axis=0) / count)
        return np.concatenate([terms, [silent, overruled]])

    def _prior(self, challenge: Floats, trust: Floats) -> Floats:
        k = self.classes
        prior: Floats = challenge[: k * k] + trust[1, 0] / (k - 1)
        prior[:: k + 1] = challenge[: k * k : k + 1] + trust[0, 0]
        return prior.reshape(k, k, -1)

    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return α + N."""
        return self._prior(challenge, trust) + statistics[: self.classes]

    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return each pair's gains and costs, and the log odds that a one-class source adds over its checked labels."""
        k, prior, counts = self.classes, self._prior(challenge, trust), statistics[: self.classes]
        gains = gain(prior, counts).reshape(k * k, -1)
        costs = gain(prior.sum(axis=1), counts.sum(axis=1))
        right = gains[:: k + 1].sum(axis=0)
        wrong = (gains.sum(axis=0) - right) / (k - 1)
        for_trust = np.array([trust[0, 0] * right, trust[1, 0] * wrong, costs.sum(axis=0)])
        rules, pull = one_class_sources(counts, statistics[k], challenge[k * k :]), np.zeros_like(costs)
        pull[rules.given, rules.pairs] = rules.certainty * rules.log_odds * rules.checked
        return Terms(np.concatenate([challenge[: k * k] * gains, costs, pull]), for_trust[:, None])

    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return what items read of each pair."""
        k, prior, counts = self.classes, self._prior(challenge, trust), statistics[: self.classes]
        confusion = prior + counts
        confusion /= confusion.sum(axis=1, keepdims=True)
        pooled = (prior / k + counts).reshape(k * k, -1)
        right = pooled[:: k + 1].sum(axis=0)
        table = np.empty((2 * k + 1, *counts.shape[1:]))
        table[: k - 1] = np.log(confusion[1:] / confusion[0])
        table[k - 1] = np.log(right / (pooled.sum(axis=0) - right))
        table[k] = 1
        table[k + 1 :] = self.diagonal - confusion.reshape(k * k, -1)[:: k + 1, None]

        rules = one_class_sources(counts, statistics[k], challenge[k * k :])
        if len(rules.pairs):
            as_rule = np.zeros((len(table), len(rules.pairs)))
            as_rule[: k - 1] = rules.log_odds * self._against_first[:, rules.given, 0]
            as_rule[k - 1] = rules.log_odds - np.log(k - 1)
            cells = slice(None), rules.given, rules.pairs
            table[cells] += rules.certainty * (as_rule - table[cells])
        return table

    @property
    def _against_first(self) -> Floats:
        """What a unit of log odds for a given class does to those against the first: (K − 1, given class, 1)."""
        change: Floats = self.diagonal[1:].astype(float) - self.diagonal[0]
        return change

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(self._mean.reshape(-1, 1), frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        k = self.classes
        gains, costs = pair_sums[: k * k].reshape(k, k, -1), pair_sums[k * k : -k, None]
        return reflexive_step(self._shape, self._mean, gains, costs).reshape(current.shape)

    def census(self, context: Context) -> Floats:
        """Return the labels by class (K rows), the items by true class (K rows), and the number of items."""
        k = self.classes
        return np.concatenate([context.counts[:k], context.item_sums[:k], context.counts[k:]])

    def balance(self, context: Context) -> Floats:
        """Return the tempered ln v against the first class's, for an item on which one-class sources are silent."""
        k = self.classes
        usual_pull = context.pair_sums[-k:] / np.maximum(context.item_sums[:k].sum(axis=0), 1)
        logs = BALANCE_POWER * np.log(1 + context.item_sums[:k]) - usual_pull
        log_odds: Floats = logs[1:] - logs[0]
        return log_odds

    def calibration(self, context: Context) -> Floats:
        """Return ρ: how far one label's being right goes with another's, given the item's truth."""
        labels, first, cross, square, silent, overruled = context.item_sums[-_CALIBRATION_SUMS:]
        misfit = first**2 / np.maximum(labels, 1e-3)  # a surprise that is there on average is not correlation
        correlation = (cross - misfit + CORRELATION_WEIGHT * CORRELATION) / (square - misfit + CORRELATION_WEIGHT)
        # Where labelling stops at agreement, the items with many labels are the contested ones, which hide ρ.
        # So they can rule out the prior only in proportion to their share of the context.
        items = np.maximum(context.item_sums[: self.classes].sum(axis=0), 0.5)
        unmeasured = CORRELATION * np.maximum(silent, 0) / items
        # In a weak crowd the fit takes shared errors for the truth, which hides ρ too.
        overruled_share = overruled / np.maximum(context.counts[: self.classes].sum(axis=0), 1)
        bounded: Floats = np.maximum.reduce([correlation, unmeasured, OVERRULED * overruled_share**2])[None]
        return bounded

    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of log odds by confusion matrices, by one accuracy, and by being an ordinary annotator."""
        k = self.classes
        change = new[: k + 1] - old[: k + 1]
        return np.concatenate([change[: k - 1], change[k - 1] * self._against_first, _ORDINARY_LOG_ODDS * change[k:]])

    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of the first set of log odds."""
        return np.concatenate([new - old, np.zeros((self.classes, new.shape[1]))])

    def magnitude(self, residual: Floats) -> Floats:
        """Return the larger range of the two sets of log odds, plus what the last part can add."""
        by_matrix, by_accuracy = residual[: self.classes - 1], residual[self.classes - 1 : -1]
        magnitude: Floats = np.maximum(log_odds_range(by_matrix), log_odds_range(by_accuracy)) + np.abs(residual[-1])
        return magnitude
