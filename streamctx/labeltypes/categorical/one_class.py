"""Sources that vote one class or abstain, such as keyword rules.

The rows of such a source's confusion matrix are all alike, so the matrix says that its label means nothing. What it
knows lies in when it votes. Its label therefore adds log odds λ to its class, in place of the matrix:

    λ_most    = ln(5 (K − 1)) · the share of the context's items on which it abstained
    λ_checked = logit(its precision where ordinary annotators labelled too) − logit(v of its class)
    λ         = λ_checked, kept from 0 to λ_most, on the part of its labels that were checked, and λ_most on the rest

One-class sources cannot check each other: all that agreement between them shows is which classes have more rules.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import ContextInputs, PairInputs
from streamctx.labeltypes.categorical.constants import ONE_CLASS


class OneClassSources(NamedTuple):
    """`s` pairs that have given a single class for too long to be chance."""

    pairs: Ints  # (s,) their places in the inputs
    given: Ints  # (s,) their class
    certainty: Floats  # (s,) from 0 to 1, that they can give no other
    log_odds: Floats  # (s,) λ


def class_statistics(contexts: ContextInputs) -> Floats:
    """Return −ln of each class's share of the labels (K rows), its share of the items (K rows), and the items."""
    return np.concatenate([-np.log(_shares(contexts.given)), _shares(contexts.item_sums), [contexts.items]])


def long_runs(given: Floats, runs: Segments, statistics: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the place, class and surprisal of each pair whose labels are an improbable run of one class.

    `given` and `runs` are as in `PairInputs`, and `statistics` come from `class_statistics`.
    """
    label_surprisal = statistics[: len(given)]
    longest = given.max(axis=0)
    pairs = np.flatnonzero(longest * runs.spread(label_surprisal.max(axis=0)) > ONE_CLASS.chance_run)
    pairs = pairs[longest[pairs] == get(given, pairs).sum(axis=0)]
    only = given[:, pairs].argmax(axis=0)
    surprisal = longest[pairs] * label_surprisal[only, _run_of(pairs, runs)]
    is_long = surprisal > ONE_CLASS.chance_run
    return pairs[is_long], only[is_long], surprisal[is_long]


def one_class_sources(inputs: PairInputs) -> OneClassSources | None:
    """Return the one-class sources among some pairs, or `None` if there are none."""
    pairs, only, surprisal = long_runs(inputs.given, inputs.runs, inputs.context_stats)
    if not len(pairs):
        return None
    classes, context = len(inputs.given), _run_of(pairs, inputs.runs)
    certainty = np.interp(surprisal, [ONE_CLASS.chance_run, ONE_CLASS.certain_run], [0, 1])

    labels = inputs.given[only, pairs]
    abstained = 1 - labels / np.maximum(inputs.context_stats[-1, context], labels)
    most = np.log(ONE_CLASS.rule_odds * (classes - 1)) * abstained  # λ_most

    # A pair's statistics count only its labels on items that have an ordinary annotator.
    checked = np.maximum(inputs.statistics[:, only, pairs].sum(axis=0), 0)
    right = np.clip(inputs.statistics[only, only, pairs], 0, checked)
    balance = inputs.context_stats[classes + only, context]
    precision = (right + ONE_CLASS.prior_labels * balance) / (checked + ONE_CLASS.prior_labels)
    measured = np.clip(np.log(precision / (1 - precision) * (1 - balance) / balance), 0, most)  # λ_checked
    return OneClassSources(pairs, only, certainty, most + (measured - most) * np.minimum(checked / labels, 1))


def _run_of(places: Ints, runs: Segments) -> Ints:
    return runs.start.searchsorted(places, side="right") - 1


def _shares(counts: Floats | Ints) -> Floats:
    """Return each class's share of its column's counts, with 1 added to each."""
    shares: Floats = (counts + 1) / (counts.sum(axis=0) + len(counts))
    return shares
