"""The default model: the published hierarchy, made safe on sparse data and honest about correlated errors.

With `m` a true class, `l` a given class and `n` an item's number of labels:

    α_ml = ξ_ml + (φ_right if m = l else φ_wrong / (K − 1))        N_ml = Σ_labels (1 − 1/n) w_m [label = l]
    x_ml = (α_ml + N_ml) / Σ_l (α_ml + N_ml)                       θ = a pair's accuracy over all classes
    q = softmax(ln v + Σ_labels ln x_·label)                       w = 0.7 q + 0.3 (the vote, weighted by θ / (1 − θ))

What is published is tempered and hedged by ρ, the correlation of errors within the context's items. None of that
feeds back into the fit.
"""

import numpy as np

from streamctx.arrays import Floats, totals
from streamctx.model.base import Context, Evidence, Sizes, Terms, Truth
from streamctx.model.dense import FLOOR, DenseModel, first_of_tied, log_odds_range, softmax, spread, with_first
from streamctx.model.reflexive import reflexive_step
from streamctx.model.tied import ANCHOR, CHALLENGE_SHAPE, PRIOR, TiedTrust, checked, gain

CORRELATION = 0.05  # the prior for ρ
CORRELATION_WEIGHT = 30.0  # about 25 items of 10 labels
TEMPER = 4.0  # n labels count as n / (1 + TEMPER ρ n)
HEDGE = 6.0  # simpler models get the share HEDGE ρ √(2/K): where errors are correlated, agreement overstates skill


class Robust(DenseModel):
    """A table holds ln x against the first class's (K − 1 rows), the log odds of θ, and [m = l] − x_mm (K rows)."""

    trust_rule = TiedTrust()

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self._mean = self._matrix(PRIOR)
        self._shape = self._matrix(np.full((2, 1), CHALLENGE_SHAPE))
        self.sizes = Sizes(
            width=1,
            cells=classes,
            table=2 * classes,
            share=classes,
            belief=classes,
            summary=classes + 5,
            residual=2 * (classes - 1),
            balance=classes - 1,
            calibration=1,
            challenge=classes**2,
            challenge_terms=classes**2 + classes,
        )

    def _matrix(self, tied: Floats) -> Floats:
        """Lay out (right, wrong) evidence as a matrix. The wrong classes share theirs, so it scales with K."""
        matrix: Floats = np.where(self.diagonal, tied[0], tied[1] / (self.classes - 1))
        return matrix

    def vote(self, evidence: Evidence) -> Truth:
        """Give each class its share of the votes."""
        shares = evidence.votes / evidence.count
        return self._fixed(shares, shares * checked(evidence.count))

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Put all probability on the gold class, which checks a label fully."""
        return self._fixed(self.one_hot(gold), self.one_hot(gold))

    def _fixed(self, belief: Floats, share: Floats) -> Truth:
        items = belief.shape[1]
        return Truth(
            belief, share, np.concatenate([share, np.zeros((5, items))]), first_of_tied(belief), np.zeros(items)
        )

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Update the weights `w`, and the published probabilities."""
        k, count, items = self.classes, evidence.count.astype(float), len(evidence.count)
        log_odds, given = evidence.table[k - 1], evidence.value[0] * items + evidence.owner
        logit = with_first(evidence.balance + totals(evidence.table[: k - 1], evidence.owner, items))
        q, vote = softmax(logit), totals(np.exp(log_odds), given, k * items).reshape(k, items)
        share = ((1 - ANCHOR) * q + vote * (ANCHOR / vote.sum(axis=0))) * checked(count)

        correlation = evidence.calibration[0]
        temper = 1 / (1 + TEMPER * correlation * count)
        hedge = np.minimum(HEDGE * np.sqrt(2 / k) * correlation, 1) * (count > 1)
        full = softmax(temper * logit)
        coin = softmax(temper * (totals(log_odds, given, k * items).reshape(k, items) + np.log(k - 1) * evidence.votes))
        belief = (1 - hedge) * (full + hedge * (coin - full)) + (evidence.votes + 1 / k) * (hedge / (count + 1))
        sensitivity = temper * (1 - hedge) * ((1 - hedge) * spread(full) + hedge * spread(coin))
        if temperature.any():
            belief = softmax(np.log(belief + FLOOR**2) * np.exp(-temperature))
            sensitivity *= np.maximum(np.exp(-temperature), 1)
        summary = np.concatenate([share, self._correlation_terms(evidence, q, count)])
        return Truth(belief, share, summary, first_of_tied(belief), np.maximum(sensitivity, spread(q) / 4))

    def _correlation_terms(self, evidence: Evidence, q: Floats, count: Floats) -> Floats:
        """Return items' part of the sums for ρ. Two classes fit any three labels exactly, so those show none."""
        surprise = evidence.table[self.classes :]
        first, square = (totals(values, evidence.owner, len(count)) for values in (surprise, surprise**2))
        terms = np.array([count, *((q * part).sum(axis=0) for part in (first, first**2 - square, square))])
        terms[2] /= np.maximum(count - 1, 1)
        terms *= np.maximum(count - 3, 0) / count
        return np.concatenate([terms, (checked(count) * (count <= 3))[None]])

    def _prior(self, challenge: Floats, trust: Floats) -> Floats:
        k = self.classes
        prior: Floats = challenge + trust[1, 0] / (k - 1)
        prior[:: k + 1] = challenge[:: k + 1] + trust[0, 0]
        return prior.reshape(k, k, -1)

    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return α + N."""
        return self._prior(challenge, trust) + statistics

    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return each pair's gains and costs."""
        prior = self._prior(challenge, trust)
        gains, costs = gain(prior, statistics).reshape(challenge.shape), gain(prior.sum(axis=1), statistics.sum(axis=1))
        right = gains[:: self.classes + 1].sum(axis=0)
        wrong = (gains.sum(axis=0) - right) / (self.classes - 1)
        for_trust = np.array([trust[0, 0] * right, trust[1, 0] * wrong, costs.sum(axis=0)])
        return Terms(np.concatenate([challenge * gains, costs]), for_trust[:, None])

    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return what items read of each pair."""
        k, prior = self.classes, self._prior(challenge, trust)
        confusion, pooled = prior + statistics, (prior / k + statistics).reshape(challenge.shape)
        confusion /= confusion.sum(axis=1, keepdims=True)
        right = pooled[:: k + 1].sum(axis=0)
        table = np.empty((2 * k, *statistics.shape[1:]))
        table[: k - 1] = np.log(confusion[1:] / confusion[0])
        table[k - 1] = np.log(right / (pooled.sum(axis=0) - right))
        table[k:] = self.diagonal - confusion.reshape(challenge.shape)[:: k + 1, None]
        return table

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(self._mean.reshape(-1, 1), frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        k = self.classes
        gains, costs = pair_sums[: k * k].reshape(k, k, -1), pair_sums[k * k :, None]
        return reflexive_step(self._shape, self._mean, gains, costs).reshape(current.shape)

    def balance(self, context: Context) -> Floats:
        """Return ln v against the first class's."""
        counts = 1 + context.item_sums[: self.classes]
        log_odds: Floats = np.log(counts[1:] / counts[0])
        return log_odds

    def calibration(self, context: Context) -> Floats:
        """Return ρ: how far one label's being right goes with another's, given the item's truth."""
        labels, first, cross, square, silent = context.item_sums[self.classes :]
        misfit = first**2 / np.maximum(labels, 1e-3)  # a surprise that is there on average is not correlation
        correlation = (cross - misfit + CORRELATION_WEIGHT * CORRELATION) / (square - misfit + CORRELATION_WEIGHT)
        # Where labelling stops at agreement, the items with many labels are the contested ones, which hide ρ.
        # So they can rule out the prior only in proportion to their share of the context.
        least = CORRELATION * np.maximum(silent, 0) / np.maximum(context.item_sums[: self.classes].sum(axis=0), 0.5)
        bounded: Floats = np.maximum(correlation, least)[None]
        return bounded

    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of the two sets of log odds: by confusion matrices, and by one accuracy."""
        k = self.classes
        change = new[:k] - old[:k]
        return np.concatenate([change[:-1], change[-1] * (self.diagonal[1:].astype(float) - self.diagonal[0])])

    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of the first set of log odds."""
        return np.concatenate([new - old, 0 * new])

    def magnitude(self, residual: Floats) -> Floats:
        """Return the larger range of the two sets."""
        return np.maximum(log_odds_range(residual[: self.classes - 1]), log_odds_range(residual[self.classes - 1 :]))
