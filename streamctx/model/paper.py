"""The published model: mean-field variational Bayes, with the reflexive fit for challenge and trust.

With `m` a true class, `n` a given class and ψ the digamma function:

    α = Eξ + Eφ + 1        α' = α + N        A, A' = α, α' summed over n
    E ln x = ψ(α') − ψ(A')                   q(z = m) ∝ exp(E ln v_m + Σ_labels E ln x_mn)
    Eξ ← (1 + Σ Eξ · [ψ(α') − ψ(α)]) / (b + Σ [ψ(A') − ψ(A)])        and the same for Eφ
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma

from streamctx.arrays import Floats, totals
from streamctx.model.base import Context, Evidence, Expertise, Sizes, Truth, TrustRule
from streamctx.model.dense import DenseModel, first_of_tied, softmax, spread

RATE_RIGHT = 0.2
RATE_WRONG = 0.5


def reflexive_step(rate: Floats, sums: Floats) -> Floats:
    """Return the next mean of a Gamma(1, `rate`) variable, from the numerator's and denominator's sums."""
    mean: Floats = (1 + np.maximum(sums[0], 0)) / (rate + np.maximum(sums[1], 0))
    return mean


class CellTrust(TrustRule):
    """One Eφ for each annotator and each (true class, given class), keyed by the classes' names."""

    name = "paper"
    size = 1
    terms = 2

    def prior(self, key: str) -> Sequence[float]:
        """Return the prior mean."""
        return (1 / (RATE_RIGHT if key.startswith("=") else RATE_WRONG),)

    def step(self, prior: Floats, current: Floats | None, sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        return reflexive_step(1 / prior, sums)

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Count the diagonal for the annotator, and the rest against."""
        right = prior[0] == 1 / RATE_RIGHT
        return trust[0] * right, trust[0] * ~right


class Paper(DenseModel):
    """The published model, exactly."""

    recalibrates = False
    trust_rule = CellTrust()

    def __init__(self, classes: int) -> None:
        """Set the number of classes."""
        super().__init__(classes)
        self._rate = np.where(self.diagonal, RATE_RIGHT, RATE_WRONG).reshape(-1, 1)
        self.sizes = Sizes(
            width=1,
            cells=classes,
            table=classes,
            share=classes,
            belief=classes,
            summary=classes,
            balance=classes,
            challenge=classes**2,
            challenge_terms=2 * classes**2,
        )

    def trust_keys(self, classes: Sequence[str]) -> Sequence[str]:
        """Name each cell of the confusion matrix."""
        return [f"={true}" if true == given else repr((true, given)) for true in classes for given in classes]

    def certain(self, evidence: Evidence, belief: Floats) -> Truth:
        """Return the update of items whose belief is fixed."""
        return Truth(belief, belief, belief, first_of_tied(belief), np.zeros(len(evidence.count)))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:  # noqa: ARG002
        """Return q(z)."""
        q = softmax(evidence.balance + totals(evidence.table, evidence.owner, len(evidence.count)))
        return Truth(q, q, q, first_of_tied(q), spread(q))

    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return α'."""
        return (challenge + trust[0] + 1).reshape(statistics.shape) + statistics

    def expertise(self, statistics: Floats, challenge: Floats, trust: Floats) -> Expertise:
        """Return E ln x, and each pair's terms of the reflexive fit."""
        prior = self.confusion(np.zeros_like(statistics), challenge, trust)
        posterior = prior + statistics
        cell, row = digamma(posterior), digamma(posterior.sum(axis=1, keepdims=True))
        gain = (cell - digamma(prior)).reshape(challenge.shape)
        cost = np.broadcast_to(row - digamma(prior.sum(axis=1, keepdims=True)), prior.shape).reshape(gain.shape)
        return Expertise(cell - row, np.concatenate([challenge * gain, cost]), np.stack([trust[0] * gain, cost]))

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(1 / self._rate, frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Return Eξ."""
        return reflexive_step(self._rate, pair_sums.reshape(2, *current.shape))

    def balance(self, context: Context) -> Floats:
        """Return E ln v."""
        counts = 1 + context.item_sums
        balance: Floats = digamma(counts) - digamma(counts.sum(axis=0))
        return balance
