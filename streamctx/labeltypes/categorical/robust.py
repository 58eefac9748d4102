"""The default model: the published hierarchy, made safe on sparse data and honest about correlated errors.

With `m` a true class, `l` a given class, and `e_ml` the share of wrong evidence that a cell gets, 1 / (K − 1):

    α_ml = ξ_ml + (φ_right if m = l else e_ml φ_wrong)       N_ml = Σ_labels w_m [label = l]
    x_ml = (α_ml + N_ml) / Σ_l (α_ml + N_ml)                 θ = a pair's accuracy over all classes
    q = softmax(balance_power ln v + Σ_labels ln x_·label)   w = (1 − anchor) q + anchor (the vote, by θ / (1 − θ))

Every item weighs the same, however many labels it has, so it does not matter how they were handed out. What is
published is tempered and hedged by ρ, the correlation of errors within the context's items. Neither ρ nor gold feeds
back into the fit.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import (
    ContextInputs,
    Evidence,
    ItemUpdate,
    PairInputs,
    PairUpdate,
    Sizes,
    float_type_for,
)
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target
from streamctx.inference.hierarchy.tied import PRIOR, Gain, TiedTrust, gain, row_sums
from streamctx.inference.hierarchy.trust import Step
from streamctx.labeltypes.categorical import one_class
from streamctx.labeltypes.categorical.constants import ROBUST
from streamctx.labeltypes.categorical.few_classes import FewClasses, log_odds_range, vote_shares, with_first_class
from streamctx.labeltypes.categorical.probabilities import TINY, Probabilities, softmax, steepest_slope

ACCURACY = -2
"""The row of a table that holds the log odds of θ. The rows before it hold ln x, against the first true class's."""
ORDINARY = -1
"""The row of a table that says how far the pair is an ordinary annotator, and not a one-class source."""
SQUARED_LABELS = -1
"""The row of a pair's challenge terms that holds the square of its number of labels, for its context's overlap."""

_ORDINARY_LOG_ODDS = 4.0  # about the most that the class balance, which an ordinary label brings in, can add
_SHARE_SENSITIVITY = 0.25  # a share reaches probabilities only through sums over many items, so it may lag more
_ANCHOR_SENSITIVITY = 0.2  # an item's anchor moves even where q is certain


class Logits(NamedTuple):
    """The unnormalised log probabilities of `n` items' classes."""

    weight: Floats  # (n,) 0 for an item that only one-class sources voted on: it is not a draw from the class balance
    prior: Floats  # (K, n)
    posterior: Floats  # (K, n)


class Robust(FewClasses):
    """An item's share is `w`. A pair's detail is the diagonal of `x`, and its challenge terms are its `Gain`s."""

    trust_rule = TiedTrust()
    is_capped: ClassVar[bool] = False  # whether the fit counts an item as `ROBUST.most_sources` at most

    def __init__(self, classes: int, tolerance: float) -> None:
        super().__init__(classes)
        self.name = f"robust-{classes}"
        self.challenge_rows = classes
        self.float_type = float_type_for(tolerance)
        self.sizes = Sizes(
            cells=classes,
            value=0,
            table=classes + 1,
            share=classes,
            balance=classes - 1,
            challenge=classes**2,
            challenge_terms=2 * classes**2 + 2 * classes + 1,
            detail=classes,
            context_stats=2 * classes + 1,
        )
        errors = self._error_shares()
        # Each cell's share of φ_right and of φ_wrong: (2, K²).
        self._trust_shares = np.array([np.eye(classes), errors], self.float_type).reshape(2, -1)
        shape = FIT.challenge_shape * np.where(self.diagonal, 1, 1 / (classes - 1))
        self._challenge_prior = GammaPrior(shape, np.where(self.diagonal, PRIOR[0], PRIOR[1] * errors.T[:, :, None]))

    def _error_shares(self) -> Floats:
        """Return `e`, of shape (true class, given class). Its diagonal is 0, and its rows sum to 1."""
        return (1 - np.eye(self.classes)) / (self.classes - 1)

    def seed(self, evidence: Evidence) -> Floats:
        """Give each class its share of the votes. A lone label is only as likely to be right as the prior says."""
        shares = vote_shares(evidence)
        right, wrong = PRIOR[:, 0] / PRIOR.sum()
        of_lone_label = right * shares + wrong * (1 - shares) / (self.classes - 1)
        return np.where(evidence.sources == 1, of_lone_label, shares)

    def hard_labels(self, evidence: Evidence) -> Evidence:
        """Return the evidence of the labels that name one class, in the form that `logits` reads."""
        return evidence

    def logits(self, evidence: Evidence) -> Logits:
        """Weigh labels by their pairs' confusion matrices."""
        ordinary = evidence.table[ORDINARY]
        weight = np.minimum(evidence.sources if ordinary.min(initial=1) == 1 else evidence.total(ordinary), 1)
        prior = weight * evidence.balance
        posterior = prior + evidence.total(evidence.table[:ACCURACY])
        return Logits(weight, with_first_class(prior), with_first_class(posterior))

    def _logits_by_accuracy(self, evidence: Evidence) -> Floats:
        """Weigh labels by θ alone, as the one-coin model does."""
        return evidence.total_by_cell(evidence.table[ACCURACY] + float(np.log(self.classes - 1)))

    def _spill(self, votes: Floats, evidence: Evidence) -> Floats:
        """Pass a part of each class's votes to its neighbours. Unordered classes have none."""
        return votes

    def _anchor(self, evidence: Evidence) -> Floats | float:
        """Return the part of each item's weight that follows its vote."""
        return ROBUST.anchor

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        logits = self.logits(evidence)
        if self.is_capped:
            q = softmax(logits.posterior * (ROBUST.most_sources / np.maximum(evidence.sources, ROBUST.most_sources)))
        else:
            q = softmax(logits.posterior)
        vote = self._spill(evidence.total_by_cell(np.exp(evidence.table[ACCURACY])), evidence)
        vote /= np.maximum(vote.sum(axis=0), TINY)
        if evidence.lone.any():  # a vote of one would confirm its annotator
            vote = np.where(evidence.lone, softmax(logits.prior + self._logits_by_accuracy(evidence)), vote)
        anchor = self._anchor(evidence)
        w = logits.weight * ((1 - anchor) * q + anchor * vote)
        slope = np.maximum(steepest_slope(q), _ANCHOR_SENSITIVITY * steepest_slope(vote))
        return ItemUpdate(w, _SHARE_SENSITIVITY * slope)

    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        """Temper q, and hedge it with the one-coin model and the smoothed vote.

        The one-coin model guards against matrices that differ because their pairs met different items, or that have
        too many cells. So it fades as the overlap nears 1, and fully only with two classes.
        """
        k, n, (correlation, overlap) = self.classes, evidence.sources, calibration
        T = 1 / (1 + ROBUST.temper * correlation * n)
        h = np.minimum(ROBUST.hedge * (2 / k) ** 0.5 * correlation, 1) * ~evidence.lone
        g = h * (1 - (overlap**2 * 2 / k) ** 2)
        full = softmax(T * self.logits(evidence).posterior)
        coin = softmax(T * self._logits_by_accuracy(evidence))
        vote = self._spill((evidence.votes + 1 / k) / (n + 1), evidence)
        value = (1 - h) * ((1 - g) * full + g * coin) + h * vote
        return Probabilities(value, T * (1 - h) * ((1 - g) * steepest_slope(full) + g * steepest_slope(coin)))

    def confusion_prior(self, pairs: PairInputs) -> Floats:
        right, wrong = pairs.trust[:, 0]
        prior: Floats = wrong * self._trust_shares[1, :, None]
        prior += pairs.challenge
        prior[:: self.classes + 1] += right
        return prior.reshape(self.classes, self.classes, -1)

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        k, prior, counts = self.classes, self.confusion_prior(pairs), pairs.statistics
        row_prior, row_counts = prior.sum(axis=1), counts.sum(axis=1)
        x = prior + counts
        x /= (row_prior + row_counts)[:, None]
        right = (_diagonal(prior) / k + _diagonal(counts)).sum(axis=0)
        right_or_wrong = (row_prior / k + row_counts).sum(axis=0)

        table = np.empty((k + 1, *counts.shape[1:]), counts.dtype)
        np.log(np.divide(x[1:], x[0], out=table[:ACCURACY]), out=table[:ACCURACY])
        table[ACCURACY] = np.log(right / (right_or_wrong - right))
        table[ORDINARY] = 1
        if sources := one_class.one_class_sources(pairs):
            self._weigh_one_class_sources(table, sources)

        terms = np.empty((self.sizes.challenge_terms, counts.shape[-1]), counts.dtype)
        terms[SQUARED_LABELS] = pairs.given.sum(axis=0) ** 2
        of_cells, of_rows = self._split_terms(terms)
        gain(prior, counts, out=of_cells)
        gain(row_prior, row_counts, out=of_rows)
        # By the chain rule, a cell's share of φ enters its gain once, and the gain's derivative twice.
        shares = np.array([self._trust_shares, self._trust_shares**2])
        trust_gains = Gain(*np.einsum("gtc,gcn->gtn", shares, of_cells.reshape(2, k * k, -1)))
        trust_terms = TiedTrust.terms_of(pairs.trust[:, 0], trust_gains, Gain(*of_rows.sum(axis=1)))
        return PairUpdate(table, terms, trust_terms, _diagonal(x))

    def _split_terms(self, terms: Floats) -> tuple[Floats, Floats]:
        """View challenge terms as a `Gain` by cell, (2, K, K, n), and a `Gain` by true class, (2, K, n)."""
        k = self.classes
        return terms[: 2 * k * k].reshape(2, k, k, -1), terms[2 * k * k : SQUARED_LABELS].reshape(2, k, -1)

    def _weigh_one_class_sources(self, table: Floats, sources: one_class.OneClassSources) -> None:
        """Move the sources' tables toward λ for their class, as far as it is certain that they give no other."""
        against_first = self.diagonal[1:, sources.given, 0].astype(float) - (sources.given == 0)
        target = np.zeros((len(table), len(sources.pairs)))
        target[:ACCURACY] = sources.log_odds * against_first
        target[ACCURACY] = sources.log_odds - np.log(self.classes - 1)
        cells = slice(None), sources.given, sources.pairs
        table[cells] += sources.certainty * (target - table[cells])

    def _by_given(self, flat: Floats) -> Floats:
        """Reshape matrices of shape (K², n) to (given class, true class, n), as the reflexive fit takes them."""
        return flat.reshape(self.classes, self.classes, -1).swapaxes(0, 1)

    def _flat(self, by_given: Floats) -> Floats:
        return by_given.swapaxes(0, 1).reshape(self.classes**2, -1)

    def _row_sums(self, contexts: ContextInputs) -> RowSums:
        of_cells, of_rows = self._split_terms(contexts.pair_sums)
        return row_sums(self._by_given(contexts.challenge), Gain(*of_cells.swapaxes(1, 2)), Gain(*of_rows))

    def first_challenge(self, frame: Floats) -> Floats:
        return np.tile(self._flat(self._challenge_prior.mean), frame.shape[1])

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        sums = self._row_sums(contexts)
        return self._flat(plain_target(self._challenge_prior, sums.gains, sums.costs))

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        sums, challenge = self._row_sums(contexts), self._by_given(contexts.challenge)
        step = newton_step(self._challenge_prior, sums, challenge, self._by_given(velocity))
        return Step(self._flat(step.value), self._flat(step.velocity), step.drift)

    def context_stats(self, contexts: ContextInputs) -> Floats:
        return one_class.class_statistics(contexts)

    def reads_context_stats(self, given: Floats, runs: Segments, context_stats: Floats) -> Bools:
        is_one_class = np.zeros(given.shape[1], bool)
        is_one_class[one_class.long_runs(given, runs, context_stats)[0]] = True
        return is_one_class

    def balance(self, contexts: ContextInputs) -> Floats:
        logs = ROBUST.balance_power * np.log(1 + contexts.item_sums)
        log_odds: Floats = logs[1:] - logs[0]
        return log_odds

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Return the larger change of log odds, by matrix or by θ, plus what the class balance can add."""
        change = new - old
        of_label = np.maximum(log_odds_range(change[:ACCURACY]), np.abs(change[ACCURACY]))
        drift: Floats = of_label + _ORDINARY_LOG_ODDS * np.abs(change[ORDINARY])
        return drift


def _diagonal(matrices: Floats) -> Floats:
    """Return the diagonals of matrices of shape (K, K, n)."""
    return matrices.diagonal().T
