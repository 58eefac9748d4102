"""The default model."""

import numpy as np

from streamctx.arrays import Floats, Ints, add, totals
from streamctx.model.base import Context, Evidence, Expertise, Sizes, Truth
from streamctx.model.dense import DenseModel, first_of_tied, softmax, spread
from streamctx.model.tied import BASE, CHALLENGE_SHAPE, PRIOR, TiedTrust, gain, reflexive_step

ANCHOR = 0.3
RHO_PRIOR, RHO_WEIGHT = 0.05, 30.0
TEMPER = 4.0
HEDGE = 6.0


class Robust(DenseModel):
    trust_rule = TiedTrust()

    def __init__(self, classes: int) -> None:
        """Set the number of classes."""
        super().__init__(classes)
        k = classes
        self._mean = self._matrix(PRIOR)
        self._shape = self._matrix(np.full((2, 1), CHALLENGE_SHAPE))
        self.sizes = Sizes(
            width=1,
            cells=k,
            table=2 * k + 1,
            share=k,
            belief=k,
            summary=k + 2,
            balance=k + 1,
            challenge=k * k,
            challenge_terms=k * k + k,
        )

    def _matrix(self, tied: Floats) -> Floats:
        return np.where(self.diagonal, tied[0], tied[1] / (self.classes - 1))

    def certain(self, evidence: Evidence, belief: Floats) -> Truth:
        n = len(evidence.count)
        share = belief * (1 - 1 / np.maximum(evidence.count, 1))
        return Truth(belief, share, np.concatenate([belief, np.zeros((2, n))]), first_of_tied(belief), np.zeros(n))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        k, count, owner, table = self.classes, evidence.count, evidence.owner, evidence.table
        n = len(count)
        place = evidence.value[0] * n + owner
        logit = evidence.balance[:k] + totals(table[:k], owner, n)
        q = softmax(logit)
        vote = totals(np.exp(table[k]), place, k * n).reshape(k, n)
        w = (1 - ANCHOR) * q + ANCHOR * vote / vote.sum(axis=0)
        residual = table[k + 1 :]
        e1, e2 = totals(residual, owner, n), totals(residual**2, owner, n)
        u = q * (np.maximum(count - 3, 0) / count)
        covariance = (u * (e1**2 - e2)).sum(axis=0) / np.maximum(count - 1, 1)
        rho = evidence.balance[k]
        temper = 1 / (1 + TEMPER * rho * (count - 1))
        full = softmax(temper * logit)
        coin = softmax(temper * (totals(table[k], place, k * n).reshape(k, n) + np.log(k - 1) * evidence.votes))
        h = np.minimum(HEDGE * rho, 1) * (count > 1)
        p = (1 - h) * ((1 - h) * full + h * coin) + h * (evidence.votes + 1 / k) / (count + 1)
        if temperature.any():
            p = softmax(np.log(p + 1e-9) * np.exp(-temperature))
        sens = np.maximum(spread(q), temper * (1 - h) * ((1 - h) * spread(full) + h * spread(coin)))
        return Truth(
            p,
            w * (1 - 1 / count),
            np.concatenate([w, covariance[None], (u * e2).sum(axis=0)[None]]),
            first_of_tied(p),
            sens,
        )

    def _prior(self, challenge: Floats, trust: Floats) -> Floats:
        return challenge.reshape(self.classes, self.classes, -1) + self._matrix(trust[:, 0] + BASE)

    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        return self._prior(challenge, trust) + statistics

    def expertise(self, statistics: Floats, challenge: Floats, trust: Floats) -> Expertise:
        k, prior = self.classes, self._prior(challenge, trust)
        rows, prior_rows = statistics.sum(axis=1), prior.sum(axis=1)
        up, down = gain(prior, statistics), gain(prior_rows, rows)
        right = np.trace(up)
        trust_terms = np.array(
            [trust[0, 0] * right, trust[1, 0] * (up.sum(axis=(0, 1)) - right) / (k - 1), down.sum(axis=0)]
        )
        x = (prior + statistics) / (prior_rows + rows)[:, None]
        accuracy = (np.trace(prior) / k + np.trace(statistics)) / (prior_rows.sum(axis=0) / k + rows.sum(axis=0))
        odds = np.broadcast_to(np.log(accuracy / (1 - accuracy)), (1, k, len(accuracy)))
        table = np.concatenate([np.log(x), odds, self.diagonal - np.einsum("mmn->mn", x)[:, None]])
        return Expertise(table, np.concatenate([challenge * up.reshape(k * k, -1), down]), trust_terms[:, None])

    def first_challenge(self, frame: Floats) -> Floats:
        return np.tile(self._mean.reshape(-1, 1), frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        k = self.classes
        gains, costs = pair_sums[: k * k].reshape(k, k, -1), pair_sums[k * k :, None]
        return reflexive_step(current.reshape(k, k, -1), self._shape, self._mean, gains, costs).reshape(k * k, -1)

    def balance(self, context: Context) -> Floats:
        counts, (covariance, variance) = 1 + context.item_sums[: self.classes], context.item_sums[self.classes :]
        rho = np.maximum((covariance + RHO_WEIGHT * RHO_PRIOR) / (variance + RHO_WEIGHT), 0)
        return np.concatenate([np.log(counts / counts.sum(axis=0)), rho[None]])

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        k = self.classes
        return np.maximum(super().table_drift(old[:k], new[:k]), np.abs(new[k] - old[k]))
