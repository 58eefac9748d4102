"""The published model: mean-field variational Bayes, with the reflexive fit for challenge and trust.

With `m` a true class, `n` a given class and ψ the digamma function:

    α = Eξ + Eφ + 1        α' = α + N        A, A' = α, α' summed over n
    E ln x = ψ(α') − ψ(A')                   q(z = m) ∝ exp(E ln v_m + Σ_labels E ln x_mn)
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma

from streamctx.arrays import Floats
from streamctx.model.base import Context, Evidence, Sizes, Terms, TrustRule, Truth
from streamctx.model.dense import DenseModel, first_of_tied, log_odds_range, softmax, spread, with_first
from streamctx.model.reflexive import reflexive_step

RATE_RIGHT = 0.2
RATE_WRONG = 0.5


class CellTrust(TrustRule):
    """One Eφ for each annotator and each (true class, given class), keyed by the classes' names."""

    name = "paper"
    size = 1
    terms = 2

    def prior(self, key: str) -> Sequence[float]:
        """Return the prior mean."""
        return (1 / (RATE_RIGHT if key.startswith("=") else RATE_WRONG),)

    def step(self, prior: Floats, sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        return reflexive_step(1, prior, sums[0], sums[1])

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Count the diagonal for the annotator, and the rest against."""
        right = prior[0] == 1 / RATE_RIGHT
        return trust[0] * right, trust[0] * ~right


class Paper(DenseModel):
    """The published model, exactly."""

    trust_rule = CellTrust()

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self._rate = np.where(self.diagonal, RATE_RIGHT, RATE_WRONG).reshape(-1, 1)
        self.sizes = Sizes(
            width=1,
            cells=classes,
            table=classes - 1,
            share=classes,
            belief=classes,
            summary=classes,
            residual=classes - 1,
            balance=classes - 1,
            challenge=classes**2,
            challenge_terms=2 * classes**2,
        )

    def trust_keys(self, classes: Sequence[str]) -> Sequence[str]:
        """Name each cell of the confusion matrix."""
        return [f"={true}" if true == given else repr((true, given)) for true in classes for given in classes]

    def vote(self, evidence: Evidence) -> Truth:
        """Give each class its share of the votes."""
        return _truth(evidence.votes / evidence.sources, moves=False)

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Put all probability on the gold class."""
        return _truth(self.one_hot(gold), moves=False)

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Return q(z)."""
        log_odds = evidence.balance + evidence.total(evidence.table)
        return _truth(softmax(with_first(log_odds)), moves=True)

    def confusion(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return α'."""
        posterior: Floats = (challenge + trust[0] + 1).reshape(statistics.shape) + statistics
        return posterior

    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return each pair's gains and costs."""
        prior = self.confusion(np.zeros_like(statistics), challenge, trust)
        posterior = prior + statistics
        gains = (digamma(posterior) - digamma(prior)).reshape(challenge.shape)
        costs = np.repeat(digamma(posterior.sum(axis=1)) - digamma(prior.sum(axis=1)), self.classes, axis=0)
        return Terms(np.concatenate([challenge * gains, costs]), np.stack([trust[0] * gains, costs]))

    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return E ln x, against the first true class's."""
        posterior = self.confusion(statistics, challenge, trust)
        expertise: Floats = digamma(posterior) - digamma(posterior.sum(axis=1, keepdims=True))
        log_odds: Floats = np.subtract(expertise[1:], expertise[0])
        return log_odds

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(1 / self._rate, frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Return Eξ."""
        gains, costs = pair_sums.reshape(2, *current.shape)
        return reflexive_step(1, 1 / self._rate, gains, costs)

    def balance(self, context: Context) -> Floats:
        """Return E ln v, against the first class's."""
        logs: Floats = digamma(1 + context.item_sums)
        log_odds: Floats = np.subtract(logs[1:], logs[0])
        return log_odds

    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of log odds."""
        return new - old

    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Return the change of log odds."""
        return new - old

    def magnitude(self, residual: Floats) -> Floats:
        """Return the largest change of log odds between two classes."""
        return log_odds_range(residual)


def _truth(q: Floats, *, moves: bool) -> Truth:
    return Truth(q, q, q, first_of_tied(q), spread(q) * moves)
