"""The published model: mean-field variational Bayes, with the reflexive fit for challenge and trust.

With `m` a true class, `l` a given class and ψ the digamma function:

    α = Eξ + Eφ + 1        α' = α + N        A, A' = α, α' summed over l
    E ln x = ψ(α') − ψ(A')                   q(z = m) ∝ exp(E ln v_m + Σ_labels E ln x_ml)
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.table import Values
from streamctx.inference.hierarchy.leave_one_out import evidence_without_gold
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Sizes
from streamctx.inference.hierarchy.reflexive import GammaPrior, overshoot, plain_target
from streamctx.inference.hierarchy.trust import Step, TrustRule
from streamctx.labeltypes.categorical.few_classes import FewClasses, log_odds_range, vote_shares, with_first_class
from streamctx.labeltypes.categorical.few_classes_report import FewClassesReport
from streamctx.labeltypes.categorical.gold.examples import Scores
from streamctx.labeltypes.categorical.probabilities import Probabilities, one_hot, softmax, steepest_slope

# The paper's rates for the Gamma priors of challenge and trust, on the diagonal and off it. Their shape is 1.
RATE_RIGHT = 0.2
RATE_WRONG = 0.5


class CellTrust(TrustRule):
    """One Eφ for each annotator and each (true class, given class). The terms are the gain and the cost."""

    name = "paper"
    size = 1
    terms = 2
    sent_terms = 2

    @staticmethod
    def keys(classes: Sequence[str]) -> list[str]:
        """Name each cell of the confusion matrix."""
        return [f"={true}" if true == given else repr((true, given)) for true in classes for given in classes]

    def prior(self, key: str) -> Sequence[float]:
        return (1 / (RATE_RIGHT if key.startswith("=") else RATE_WRONG),)

    def target(self, prior: Floats, sums: Floats) -> Floats:
        return plain_target(GammaPrior(1, prior), sums[0], sums[1])

    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        return overshoot(trust, self.target(prior, sums), velocity)

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Count the diagonal for the annotator, and the rest against."""
        right = prior[0] == 1 / RATE_RIGHT
        return trust[0] * right, trust[0] * ~right


class Paper(FewClasses):
    """The published model, exactly. A share is q(z), which gold fixes."""

    trust_rule = CellTrust()

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.name = f"paper-{classes}"
        self.sizes = Sizes(
            cells=classes,
            value=0,
            table=classes - 1,
            share=classes,
            balance=classes - 1,
            challenge=classes**2,
            challenge_terms=2 * classes**2,
            trust_keys=classes**2,
        )
        self._challenge_prior = GammaPrior(1, 1 / np.where(self.diagonal, RATE_RIGHT, RATE_WRONG).reshape(-1, 1))

    def _pinned(self, evidence: Evidence, q: Floats) -> Floats:
        return np.where(evidence.has_gold, one_hot(evidence.gold[0], self.classes), q * (evidence.sources > 0))

    def seed(self, evidence: Evidence) -> Floats:
        return self._pinned(evidence, vote_shares(evidence))

    def probabilities(self, evidence: Evidence, calibration: Floats | None = None) -> Probabilities:
        """Return q(z). The model takes errors to be independent."""
        q = softmax(with_first_class(evidence.balance + evidence.total(evidence.table)))
        return Probabilities(q, steepest_slope(q) * ~evidence.has_gold)

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        q, sensitivity = self.probabilities(evidence)
        return ItemUpdate(self._pinned(evidence, q), sensitivity)

    def confusion_prior(self, pairs: PairInputs) -> Floats:
        prior: Floats = pairs.challenge + pairs.trust[0] + 1
        return prior.reshape(pairs.statistics.shape)

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return E ln x against the first true class's, and each pair's gains and costs."""
        prior, posterior = self.confusion_prior(pairs), self.confusion(pairs)
        of_cell, of_row = _digamma(posterior), _digamma(posterior.sum(axis=1))
        expertise = of_cell - of_row[:, None]  # E ln x
        gains = (of_cell - _digamma(prior)).reshape(pairs.challenge.shape)
        costs = (of_row - _digamma(prior.sum(axis=1))).repeat(self.classes, axis=0)
        return PairUpdate(
            table=expertise[1:] - expertise[0],
            challenge_terms=np.concatenate([pairs.challenge * gains, costs]),
            trust_terms=np.stack([pairs.trust[0] * gains, costs]),
        )

    def first_challenge(self, frame: Floats) -> Floats:
        return np.tile(self._challenge_prior.mean, frame.shape[1])

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        gains, costs = np.split(contexts.pair_sums, 2)
        return plain_target(self._challenge_prior, gains, costs)

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        return overshoot(contexts.challenge, self.challenge_target(contexts), velocity)

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return E ln v, against the first class's."""
        logs: Floats = _digamma(1 + contexts.item_sums)
        log_odds: Floats = np.subtract(logs[1:], logs[0])
        return log_odds

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        return log_odds_range(new - old)


class PaperReport(FewClassesReport):
    """The published model fits the gold itself, so it needs no gold layer, and its statistics describe its pairs."""

    calibrator = None
    model: Paper
    fits_gold = True

    def reported_inputs(self, pairs: Ints) -> PairInputs:
        return self.block.pair_inputs(pairs)

    def gold_scores(self, items: Ints) -> Scores:
        """Score each item as if its own gold had never been given."""
        return self.examples(items).scores(self.without_gold(items).T.ravel())

    def without_gold(self, items: Ints) -> Floats:
        """Take each gold item's own gold out of the fit."""
        probabilities = np.array(super().without_gold(items))
        at = np.flatnonzero(self.block.items.has_gold[items] & (self.block.items.count[items] > 0))
        evidences = (evidence_without_gold(self.block, batch) for batch in self.block.batches(items[at]))
        if len(at):
            probabilities[:, at] = np.hstack([self.model.probabilities(evidence).value for evidence in evidences])
        return probabilities

    @cached_property
    def _without_gold_when_cooled(self) -> Values:
        return self.block.items.attach(Values(np.float32, self.classes), "without gold")

    def attach_all_tables(self) -> None:
        super().attach_all_tables()
        _ = self._without_gold_when_cooled

    def before_cold(self, items: Ints) -> None:
        """Store what sampled items would have with no gold, since that follows the fit."""
        super().before_cold(items)
        sampled = items[self.in_sample(items)]
        self._without_gold_when_cooled.value[:, sampled] = self.without_gold(sampled)

    def without_gold_when_cooled(self, items: Ints) -> Floats:
        stored = get(self._without_gold_when_cooled.value, items)
        return np.where(self.in_sample(items), stored, super().without_gold(items))


def _digamma(values: Floats) -> Floats:
    from scipy.special import digamma  # slow to import, and only this model needs it

    result: Floats = digamma(values)
    return result
