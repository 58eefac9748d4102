"""The default model: the published hierarchy, made safe on sparse data and honest about correlated errors.

With `m` a true class and `l` a given class:

    α_ml = ξ_ml + (φ_right if m = l else φ_wrong / (K − 1))        N_ml = Σ_labels w_m [label = l]
    x_ml = (α_ml + N_ml) / Σ_l (α_ml + N_ml)                       θ = a pair's accuracy over all classes
    q = softmax(0.8 ln v + Σ_labels ln x_·label)                   w = 0.65 q + 0.35 (the vote, weighted by θ / (1 − θ))

Every item weighs the same, however many labels it has, so it does not matter how they were handed out. What is
published is tempered and hedged by ρ, the correlation of errors within the context's items. None of that feeds back
into the fit, and neither does gold.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Sizes, Step
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target
from streamctx.inference.hierarchy.tied import CHALLENGE_SHAPE, PRIOR, Gain, TiedTrust, gain, row_sums
from streamctx.labeltypes.categorical.few_classes import FewClasses, Probabilities, diagonal_of, vote_shares
from streamctx.labeltypes.categorical.one_class import OneClassSources, long_runs, one_class_sources, take_census
from streamctx.labeltypes.categorical.probabilities import ANCHOR, TINY, log_odds_range, softmax, spread, with_first

BALANCE_POWER = 0.8  # below 1, so that the class balance cannot feed on the items that it decided itself
TEMPER = 4.0  # n labels count as n / (1 + TEMPER ρ n)
HEDGE = 6.0  # simpler models get the share HEDGE ρ √(2/K): where errors are correlated, agreement overstates skill
MOST_SOURCES = 7.0  # that an item counts as in a capped fit; with more, its labels would hold it to its first guess

ACCURACY = -2
"""The row of a table that holds the log odds of θ. Those before it hold ln x, against the first true class's."""
ORDINARY = -1
"""The row of a table that says how far the pair is an ordinary annotator, and not a one-class source."""

_ORDINARY_LOG_ODDS = 4.0  # about the most that the class balance, which an ordinary label brings in, can add
_SHARE_SENSITIVITY = 0.25  # a share reaches probabilities only through sums over many items, so it may lag more
_ANCHOR_SENSITIVITY = 0.2  # its anchor moves even where q is certain
_FINEST_IN_SINGLE_PRECISION = 1e-4  # tolerance


class Logits(NamedTuple):
    """What items' labels say of their classes."""

    weight: Floats  # (n,) 0 for an item that only one-class sources spoke on: it is not a draw from the class balance
    prior: Floats  # (K, n)
    posterior: Floats  # (K, n)


class Robust(FewClasses):
    """A share is `w`, and a pair's detail is the diagonal of `x`.

    A pair's challenge terms are its `Gain` by cell and by true class, and its *pull*: the log odds that it adds as a
    one-class source, over its checked labels.
    """

    trust_rule = TiedTrust()

    def __init__(self, classes: int, tolerance: float, *, is_capped: bool = False) -> None:
        super().__init__(classes)
        self._is_capped = is_capped
        self.name = f"robust-{classes}"
        self.float_type = np.float32 if tolerance >= _FINEST_IN_SINGLE_PRECISION else np.float64
        self.sizes = Sizes(
            cells=classes,
            value=0,
            table=classes + 1,
            share=classes,
            balance=classes - 1,
            challenge=classes**2,
            challenge_terms=2 * classes**2 + 3 * classes,
            detail=classes,
            census=2 * classes + 1,
        )
        # The wrong classes share their evidence, so it scales with K.
        scale = np.where(self.diagonal, 1, 1 / (classes - 1))
        self._challenge_prior = GammaPrior(CHALLENGE_SHAPE * scale, np.where(self.diagonal, *PRIOR) * scale)

    def seed(self, evidence: Evidence) -> Floats:
        """Give each class its share of the votes. A lone label is as good as the prior says."""
        shares = vote_shares(evidence)
        right, wrong = PRIOR[:, 0] / PRIOR.sum()
        of_lone_label = right * shares + wrong * (1 - shares) / (self.classes - 1)
        return np.where(evidence.sources == 1, of_lone_label, shares)

    def logits(self, evidence: Evidence) -> Logits:
        """Weigh labels by their pairs' confusion matrices."""
        ordinary = evidence.table[ORDINARY]
        weight = np.minimum(evidence.sources if ordinary.min(initial=1) == 1 else evidence.total(ordinary), 1)
        prior = weight * evidence.balance
        return Logits(weight, with_first(prior), with_first(prior + evidence.total(evidence.table[:ACCURACY])))

    def _logit_by_accuracy(self, evidence: Evidence) -> Floats:
        """Weigh labels by θ alone."""
        return evidence.total_by_cell(evidence.table[ACCURACY] + float(np.log(self.classes - 1)))

    def _weighted_votes(self, evidence: Evidence) -> Floats:
        """Count each label as the odds θ / (1 − θ)."""
        return evidence.total_by_cell(np.exp(evidence.table[ACCURACY]))

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return `w`."""
        logits = self.logits(evidence)
        temper = MOST_SOURCES / np.maximum(evidence.sources, MOST_SOURCES) if self._is_capped else None
        q = softmax(logits.posterior if temper is None else temper * logits.posterior)
        anchor = self._weighted_votes(evidence)
        anchor /= np.maximum(anchor.sum(axis=0), TINY)
        if evidence.lone.any():  # a vote of one would confirm its annotator
            anchor = np.where(evidence.lone, softmax(logits.prior + self._logit_by_accuracy(evidence)), anchor)
        weights = logits.weight * ((1 - ANCHOR) * q + ANCHOR * anchor)
        return ItemUpdate(weights, _SHARE_SENSITIVITY * np.maximum(spread(q), _ANCHOR_SENSITIVITY * spread(anchor)))

    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Temper q, and hedge it with two simpler models."""
        k, sources = self.classes, evidence.sources
        temper = 1 / (1 + TEMPER * correlation * sources)
        hedge = np.minimum(HEDGE * (2 / k) ** 0.5 * correlation, 1) * ~evidence.lone
        by_matrix = softmax(temper * self.logits(evidence).posterior)
        by_accuracy = softmax(temper * self._logit_by_accuracy(evidence))
        value = (1 - hedge) * ((1 - hedge) * by_matrix + hedge * by_accuracy) + hedge * self._by_vote(evidence)
        sensitivity = temper * (1 - hedge) * ((1 - hedge) * spread(by_matrix) + hedge * spread(by_accuracy))
        return Probabilities(value, sensitivity)

    def _by_vote(self, evidence: Evidence) -> Floats:
        """Return the shares of the votes, with one more vote shared out evenly."""
        smoothed: Floats = (evidence.votes + 1 / self.classes) / (evidence.sources + 1)
        return smoothed

    def _prior(self, pairs: PairInputs) -> Floats:
        """Return α."""
        k = self.classes
        right, wrong = pairs.trust[:, 0]
        prior: Floats = pairs.challenge + wrong / (k - 1)
        prior[:: k + 1] = pairs.challenge[:: k + 1] + right
        return prior.reshape(k, k, -1)

    def confusion(self, pairs: PairInputs) -> Floats:
        """Return α + N."""
        return self._prior(pairs) + pairs.statistics

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return pairs' tables and terms."""
        k, prior, counts = self.classes, self._prior(pairs), pairs.statistics
        row_prior, row_counts = prior.sum(axis=1), counts.sum(axis=1)
        confusion = prior + counts
        confusion /= (row_prior + row_counts)[:, None]
        right = (diagonal_of(prior) / k + diagonal_of(counts)).sum(axis=0)
        right_or_wrong = (row_prior / k + row_counts).sum(axis=0)

        table = np.empty((k + 1, *counts.shape[1:]), counts.dtype)
        np.log(np.divide(confusion[1:], confusion[0], out=table[:ACCURACY]), out=table[:ACCURACY])
        table[ACCURACY] = np.log(right / (right_or_wrong - right))
        table[ORDINARY] = 1
        terms = np.empty((self.sizes.challenge_terms, counts.shape[-1]), counts.dtype)
        of_cells, of_rows, pull = self._parts(terms)
        pull[:] = 0
        if rules := one_class_sources(pairs):
            self._make_rules(table, rules)
            pull[rules.given, rules.pairs] = rules.certainty * rules.log_odds * rules.checked

        gains, costs = gain(prior, counts, of_cells), gain(row_prior, row_counts, of_rows)
        return PairUpdate(table, terms, self._trust_terms(pairs, gains, costs), diagonal_of(confusion))

    def _parts(self, terms: Floats) -> tuple[Floats, Floats, Floats]:
        """View challenge terms as gains by cell (2, K, K, n), gains by true class (2, K, n) and pulls (K, n)."""
        k = self.classes
        return terms[: 2 * k * k].reshape(2, k, k, -1), terms[2 * k * k : -k].reshape(2, k, -1), terms[-k:]

    def _trust_terms(self, pairs: PairInputs, gains: Gain, costs: Gain) -> Floats:
        """Tie the cells together. Each wrong cell has 1 / (K − 1) of φ_wrong, which enters the fall twice."""

        def tied(by_cell: Floats, divisor: int) -> Floats:
            right = diagonal_of(by_cell).sum(axis=0)
            return np.array([right, (by_cell.sum(axis=(0, 1)) - right) / divisor])

        wrong_cells = self.classes - 1
        tied_gains = Gain(tied(gains.value, wrong_cells), tied(gains.fall, wrong_cells**2))
        return TiedTrust.terms_of(pairs.trust[:, 0], tied_gains, Gain(*(part.sum(axis=0) for part in costs)))

    def _make_rules(self, table: Floats, rules: OneClassSources) -> None:
        """Move the tables of one-class sources toward λ for their class, as far as it is certain what they are."""
        against_first = self.diagonal[1:, rules.given, 0].astype(float) - (rules.given == 0)
        as_rule = np.zeros((len(table), len(rules.pairs)))
        as_rule[:ACCURACY] = rules.log_odds * against_first
        as_rule[ACCURACY] = rules.log_odds - np.log(self.classes - 1)
        cells = slice(None), rules.given, rules.pairs
        table[cells] += rules.certainty * (as_rule - table[cells])

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(self._challenge_prior.mean.reshape(-1, 1), frame.shape[1])

    def _by_given(self, flat: Floats) -> Floats:
        """Turn matrices of shape (K², n) so that their rows run along the first axis, as `RowSums` has them."""
        return flat.reshape(self.classes, self.classes, -1).swapaxes(0, 1)

    def _flat(self, by_given: Floats) -> Floats:
        return by_given.swapaxes(0, 1).reshape(self.classes**2, -1)

    def _row_sums(self, contexts: ContextInputs) -> RowSums:
        of_cells, of_rows, _ = self._parts(contexts.pair_sums)
        return row_sums(self._by_given(contexts.challenge), Gain(*of_cells.swapaxes(1, 2)), Gain(*of_rows))

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        """Take one plain step of the reflexive fit."""
        sums = self._row_sums(contexts)
        return self._flat(plain_target(self._challenge_prior, sums.gains, sums.costs))

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        """Take a Newton step."""
        sums, challenge = self._row_sums(contexts), self._by_given(contexts.challenge)
        step = newton_step(self._challenge_prior, sums, challenge, self._by_given(velocity))
        return Step(self._flat(step.value), self._flat(step.velocity), step.drift)

    def census(self, contexts: ContextInputs) -> Floats:
        """Return what one-class sources read."""
        return take_census(contexts)

    def reads_census(self, given: Floats, runs: Segments, census: Floats) -> Bools:
        """Tell which pairs are one-class sources."""
        reads = np.zeros(given.shape[1], bool)
        reads[long_runs(given, runs, census)[0]] = True
        return reads

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return the tempered ln v against the first class's, for an item on which one-class sources are silent."""
        usual_pull = contexts.pair_sums[-self.classes :] / np.maximum(contexts.item_sums.sum(axis=0), 1)
        logs = BALANCE_POWER * np.log(1 + contexts.item_sums) - usual_pull
        log_odds: Floats = logs[1:] - logs[0]
        return log_odds

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Return the larger change of log odds, by matrix or by θ, plus what the class balance can add."""
        change = new - old
        of_label = np.maximum(log_odds_range(change[:ACCURACY]), np.abs(change[ACCURACY]))
        drift: Floats = of_label + _ORDINARY_LOG_ODDS * np.abs(change[ORDINARY])
        return drift
