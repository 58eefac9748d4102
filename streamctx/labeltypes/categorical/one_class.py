"""Sources that vote one class or abstain, such as keyword rules.

The rows of such a source's confusion matrix are all alike, so the matrix says that its label means nothing. What it
knows lies in when it speaks. Its label therefore adds log odds λ to its class, in place of the matrix:

    λ_most    = ln(5 (K − 1)) · the share of the context's items on which it abstained
    λ_checked = logit(its precision where ordinary annotators labelled too) − logit(v of its class)
    λ         = λ_checked, kept from 0 to λ_most, on the part of its labels that were checked, and λ_most on the rest

One-class sources cannot check each other: all that agreement between them shows is which classes have more rules.
"""

from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import ContextInputs, PairInputs

RULE_ODDS = 5.0  # that a source which seldom speaks is right, until it has been checked
_PRECISION_PRIOR_LABELS = 2.0

# A run of one class is put down to chance until it is this improbable, in nats, and never once it is that improbable.
_CHANCE_RUN = 7.0
_CERTAIN_RUN = 12.0


@dataclass(frozen=True)
class OneClassSources:
    """Those of some pairs that have given a single class for too long to be chance."""

    pairs: Ints  # (s,) their places
    given: Ints  # (s,) their class
    certainty: Floats  # (s,) from 0 to 1, that they can give no other
    log_odds: Floats  # (s,) λ
    checked: Floats  # (s,) their labels on items that have an ordinary annotator


def take_census(contexts: ContextInputs) -> Floats:
    """Return each class's surprise as a label (K rows) and share of the items (K rows), and the number of items."""
    return np.concatenate([-np.log(_shares(contexts.given)), _shares(contexts.item_sums), [contexts.items]])


def long_runs(given: Floats, runs: Segments, census: Floats) -> tuple[Ints, Ints, Floats]:
    """Find the pairs whose labels are an improbable run of one class. Return their places, class and surprise."""
    surprise_of_label = census[: len(given)]
    longest = given.max(axis=0)
    may_be_long = longest * runs.spread(surprise_of_label.max(axis=0)) > _CHANCE_RUN
    pairs = np.flatnonzero(may_be_long)
    pairs = pairs[longest[pairs] == get(given, pairs).sum(axis=0)]
    only = given[:, pairs].argmax(axis=0)
    surprise = longest[pairs] * surprise_of_label[only, _run_of(pairs, runs)]
    is_long = surprise > _CHANCE_RUN
    return pairs[is_long], only[is_long], surprise[is_long]


def one_class_sources(inputs: PairInputs) -> OneClassSources | None:
    """Find the one-class sources among some pairs, if there are any.

    The pairs' statistics count only their labels on items that have an ordinary annotator.
    """
    pairs, only, surprise = long_runs(inputs.given, inputs.runs, inputs.census)
    if not len(pairs):
        return None
    classes, context = len(inputs.given), _run_of(pairs, inputs.runs)
    certainty = np.minimum((surprise - _CHANCE_RUN) / (_CERTAIN_RUN - _CHANCE_RUN), 1)

    labels = inputs.given[only, pairs]
    abstained = 1 - labels / np.maximum(inputs.census[-1, context], labels)
    most = np.log(RULE_ODDS * (classes - 1)) * abstained

    checked = np.maximum(inputs.statistics[:, only, pairs].sum(axis=0), 0)
    right = np.clip(inputs.statistics[only, only, pairs], 0, checked)
    balance = inputs.census[classes + only, context]
    precision = (right + _PRECISION_PRIOR_LABELS * balance) / (checked + _PRECISION_PRIOR_LABELS)
    measured = np.clip(_logit(precision) - _logit(balance), 0, most)
    log_odds = most + (measured - most) * np.minimum(checked / labels, 1)
    return OneClassSources(pairs, only, certainty, log_odds, checked)


def _run_of(places: Ints, runs: Segments) -> Ints:
    return runs.start.searchsorted(places, side="right") - 1


def _logit(probability: Floats) -> Floats:
    log_odds: Floats = np.log(probability / (1 - probability))
    return log_odds


def _shares(counts: Floats | Ints) -> Floats:
    """Return each class's share of its column's counts, with 1 added to each."""
    shares: Floats = (counts + 1) / (counts.sum(axis=0) + len(counts))
    return shares
