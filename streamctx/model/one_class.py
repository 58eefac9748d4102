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
from scipy.special import logit

from streamctx.arrays import Floats, Ints

RULE_ODDS = 5.0  # that a source which seldom speaks is right, until it has been checked
_PRECISION_PRIOR_LABELS = 2.0

# A run of one class is put down to chance until it is this improbable, in nats, and never once it is that improbable.
_CHANCE_RUN, _CERTAIN_RUN = 7.0, 12.0


@dataclass(frozen=True)
class OneClassSources:
    """Those of some pairs that have given a single class for too long to be chance."""

    pairs: Ints  # (s,) their places
    given: Ints  # (s,) their class
    certainty: Floats  # (s,) from 0 to 1, that they can give no other
    log_odds: Floats  # (s,) λ
    checked: Floats  # (s,) their labels on items that have an ordinary annotator


def one_class_sources(checked: Floats, given: Floats, census: Floats) -> OneClassSources:
    """Find the one-class sources among `n` pairs.

    `checked` (true class, given class, n) counts their labels on items that have an ordinary annotator, and `given`
    (class, n) all their labels. `census` (2 classes + 1, n) is `Robust.census` of their contexts.
    """
    classes = len(given)
    all_labels, all_truths, (items,) = np.split(census, [classes, 2 * classes])
    surprise = (-given * np.log(_shares(all_labels))).max(axis=0)
    has_one_class = (given > 0.5).sum(axis=0) == 1
    pairs = np.flatnonzero(has_one_class & (surprise > _CHANCE_RUN))
    certainty = np.minimum((surprise[pairs] - _CHANCE_RUN) / (_CERTAIN_RUN - _CHANCE_RUN), 1)

    only = given[:, pairs].argmax(axis=0)
    labels = given[only, pairs]
    abstained = 1 - labels / np.maximum(items[pairs], labels)
    most = np.log(RULE_ODDS * (classes - 1)) * abstained
    compared = np.maximum(checked[:, only, pairs].sum(axis=0), 0)
    right = np.clip(checked[only, only, pairs], 0, compared)
    balance = _shares(all_truths[:, pairs])[only, np.arange(len(pairs))]
    precision = (right + _PRECISION_PRIOR_LABELS * balance) / (compared + _PRECISION_PRIOR_LABELS)
    measured = np.clip(logit(precision) - logit(balance), 0, most)
    log_odds = most + (measured - most) * np.minimum(compared / labels, 1)
    return OneClassSources(pairs, only, certainty, log_odds, compared)


def _shares(counts: Floats) -> Floats:
    """Return each class's share of its column's counts, with 1 added to each."""
    shares: Floats = (counts + 1) / (counts.sum(axis=0) + len(counts))
    return shares
