"""The fit of spans and boxes: which candidates are real, and how often each annotator marks those that are.

A candidate is of the kind k: false, faint or clear. A context has λ_k of each, whether or not anyone marks them, and a
pair marks each with the rate r_k. With y = 1 for a label that has a mark in the candidate:

    q_k ∝ λ_k Π_labels r_k^y (1 − r_k)^(1 − y)        seen_k = 1 − Π_labels (1 − r_k)
    hits_k = Σ q_k y        chances_k = Σ q_k / seen_k        r_k = (hits_k + s m_k) / (chances_k + s)

Dividing by `seen` counts the candidates that nobody marked, and λ_k is in proportion to all pairs' chances. The prior
rates m are the usual ones for an annotator who is trusted, and all the same for one who is not. A label is as right as
its expected F1, which is what challenge and trust count.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy import agreement
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, Agreement
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Sizes
from streamctx.inference.hierarchy.tied import expected_margin
from streamctx.labeltypes.marks.candidates import Agreements, Candidates, ItemMarks
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import Geometry

KINDS = 3
FALSE, REAL = 0, slice(1, KINDS)

HITS = slice(agreement.MARKS, agreement.MARKS + KINDS)
CHANCES = slice(HITS.stop, HITS.stop + KINDS)
AGREEMENTS = slice(CHANCES.stop, CHANCES.stop + len(Agreements._fields))
"""The rows of a share, after those that say how right its label is."""

RATES, CLASS, EXTENT = slice(KINDS), KINDS, KINDS + 1
"""The rows of a table, all in log odds: of marking each kind, and of agreeing on a class and on an extent."""

_USUAL_RATES, _USUAL_KINDS = np.array([MARKS.usual_rates]).T, np.array([MARKS.usual_kinds]).T
_SENSITIVITY = 0.5  # as in `ItemUpdate`: a logistic's steepest slope, for a drift in two rates at once
_LEAST_SKILL = 0.02
_SUREST = 1 - 1e-4  # agreement


class Kinds(NamedTuple):
    """What `C` candidates of `n` items may be."""

    probability: Floats  # (KINDS, C)
    seen: Floats  # (KINDS, n) the chance that some label has a candidate of each kind


def candidates_in(evidence: Evidence, geometry: Geometry) -> Candidates:
    """Return the candidates of some items. The value of each label, and of gold, is its item's `ItemMarks`."""
    items, has_labels = evidence.gold[0].copy(), evidence.labels.count > 0
    items[~evidence.has_gold] = ItemMarks.none(geometry)  # which stays only for an item that has been removed
    items[has_labels] = evidence.value[0, evidence.labels.start[has_labels]]
    return Candidates.of(items.tolist(), evidence.labels)


def kinds(candidates: Candidates, evidence: Evidence, rates: Floats, balance: Floats, temper: float = 0) -> Kinds:
    """Return the chance of each kind, given each label's log odds of marking it and each item's ln λ."""
    of_items = candidates.of_items
    unseen = evidence.total(-np.logaddexp(0, rates))
    likelihood = of_items.spread(unseen) + candidates.marks.sum(candidates.to_marks(evidence.weighted(rates)))
    logits = of_items.spread(balance) + likelihood / of_items.spread(1 + temper * np.maximum(evidence.sources - 1, 0))
    in_gold = candidates.marks.sum(1.0 * candidates.is_gold) > 0
    logits[FALSE, in_gold] = -np.inf
    logits[REAL, of_items.spread(evidence.has_gold) & ~in_gold] = -np.inf
    odds = np.exp(logits - logits.max(axis=0))
    return Kinds(odds / odds.sum(axis=0), -np.expm1(unseen))


def log_odds(probability: Floats) -> Floats:
    return np.log(probability / (1 - probability))


class MarksModel(Agreement):
    """A label's reals are its `Agreements`. A context's statistics are the log odds of its own."""

    value_type = np.object_  # type: ignore[assignment]
    sizes = Sizes(
        cells=1,
        value=1,
        reals=len(Agreements._fields),
        table=EXTENT + 1,
        share=AGREEMENTS.stop,
        balance=KINDS,
        challenge=2,
        challenge_terms=AGREEMENT_TERMS + AGREEMENTS.stop - CHANCES.start,
        context_stats=2,
    )

    def __init__(self, geometry: Geometry) -> None:
        self.geometry, self.name = geometry, geometry.name

    def seed(self, evidence: Evidence) -> Floats:
        rates = np.tile(log_odds(_USUAL_RATES), len(evidence.given))
        return _shares(evidence, self.geometry, rates, np.tile(np.log(_USUAL_KINDS), len(evidence)))

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        shares = _shares(evidence, self.geometry, evidence.table[RATES], evidence.balance)
        return ItemUpdate(shares, np.full(len(evidence), _SENSITIVITY))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Also put each pair's chances and agreements in its challenge terms, so that its context sums them."""
        update, sums = super().update_pairs(pairs), np.maximum(pairs.statistics[:, 0], 0)
        usual = pairs.runs.spread(1 / (1 + np.exp(-pairs.context_stats)))
        agreeing = _agreement(Agreements(*sums[AGREEMENTS]), usual, MARKS.agreement_prior)
        terms = np.concatenate([update.challenge_terms, pairs.statistics[CHANCES.start :, 0]])
        table = log_odds(np.concatenate([rates_of(pairs), agreeing]))
        return update._replace(table=table[:, None], challenge_terms=terms)

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        drift: Floats = np.abs(new - old).max(axis=0)
        return drift

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return ln λ."""
        counts = np.maximum(contexts.pair_sums[AGREEMENT_TERMS:][:KINDS], 0) + MARKS.kind_prior * _USUAL_KINDS
        logs: Floats = np.log(counts / counts.sum(axis=0))
        return logs

    def context_stats(self, contexts: ContextInputs) -> Floats:
        sums = Agreements(*np.maximum(contexts.pair_sums[AGREEMENT_TERMS + KINDS :], 0))
        usual = np.array([[MARKS.usual_class_agreement], [1 - self.geometry.usual_error]])
        return log_odds(_agreement(sums, usual, MARKS.context_prior))

    def reads_context_stats(self, given: Floats, runs: Segments, context_stats: Floats) -> Bools:
        return np.ones(given.shape[1], bool)


def rates_of(pairs: PairInputs) -> Floats:
    """Return how often pairs mark each kind: (KINDS, n)."""
    chances = np.maximum(pairs.statistics[CHANCES, 0], 0)
    hits = np.clip(pairs.statistics[HITS, 0], 0, chances)
    skill = np.clip(expected_margin(pairs.trust[:, 0]) / MARKS.trusted_margin, _LEAST_SKILL, 1)
    prior = _USUAL_RATES[FALSE] + skill * (_USUAL_RATES - _USUAL_RATES[FALSE])
    worth = np.full(chances.shape, MARKS.rate_prior)
    worth[FALSE] += MARKS.false_rate_anchor * chances[FALSE]
    rates: Floats = (hits + worth * prior) / (chances + worth)
    return rates


def _agreement(sums: Agreements, prior: Floats, worth: float) -> Floats:
    """Return the agreement on classes and on extents: (2, n)."""
    right = np.array([sums.class_right, sums.extent_checked - sums.extent_error])
    checked = np.array([sums.class_checked, sums.extent_checked])
    agreeing: Floats = np.clip((right + worth * prior) / (checked + worth), 1 - _SUREST, _SUREST)
    return agreeing


def _shares(evidence: Evidence, geometry: Geometry, rates: Floats, balance: Floats) -> Floats:
    """Return what labels add to their pairs' statistics. One that nothing checks adds nothing."""
    candidates, labels = candidates_in(evidence, geometry), evidence.labels
    probability, seen = kinds(candidates, evidence, rates, balance)
    seen[REAL, evidence.has_gold] = 1
    of_items, of_marks = candidates.of_items.sum(probability), candidates.marks.spread(probability)
    hits = candidates.to_labels(of_marks)
    chances = labels.spread(of_items) / labels.spread(seen)

    found = candidates.to_labels(of_marks[REAL].sum(axis=0) * candidates.agreement)
    marked, real = hits.sum(axis=0), labels.spread(of_items[REAL].sum(axis=0))
    if_empty = labels.spread(_none_real(candidates, probability))
    right = np.where(marked > 0, 2 * found / np.maximum(marked + real, 1), if_empty)
    on_gold = labels.spread(evidence.has_gold)
    score = agreement.Marks(right, 1 - right, on_gold, on_gold * right)
    shares = np.concatenate([score, hits, chances, evidence.reals])
    checked: Floats = shares * labels.spread(evidence.has_gold | ~evidence.lone)
    return checked


def _none_real(candidates: Candidates, probability: Floats) -> Floats:
    """Return the chance that an empty label is right, for each item."""
    return np.exp(candidates.of_items.sum(np.log(np.maximum(probability[FALSE], np.finfo(float).tiny))))
