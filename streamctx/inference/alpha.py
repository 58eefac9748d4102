"""Krippendorff's alpha, for many contexts at once. It is NaN where no item has two annotators, or all labels are equal.

    alpha = 1 - (Σ_items D_item / (m - 1)) / (D_context / (n - 1))

`D` sums the distance over all ordered pairs of labels: of an item's `m`, or of the `n` on items that have two or more.
An annotator's samples of an item share the weight of one label, and are not set against each other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, totals
from streamctx.core.columns.grouping import numbered, unique_pairs


class Units(NamedTuple):
    """The context, item and annotator of each label. Contexts and items are numbered from 0."""

    contexts: int
    context: Ints
    item: Ints
    annotator: Ints


class _Paired(NamedTuple):
    """The labels on items that have two annotators or more."""

    is_kept: Bools  # of all labels
    contexts: int
    context: Ints
    item: Ints
    answer: Ints  # a number that an annotator's samples of an item share
    weight: Floats

    @classmethod
    def of(cls, units: Units) -> "_Paired":
        item_of_answer, _, answer = unique_pairs(units.item, units.annotator)
        is_kept = np.bincount(item_of_answer).take(units.item) > 1
        weight = 1 / np.bincount(answer).take(answer[is_kept])
        return cls(is_kept, units.contexts, units.context[is_kept], units.item[is_kept], answer[is_kept], weight)

    def weight_of(self, group: Ints) -> Floats:
        """Return the weight of each label's group."""
        return np.bincount(group, self.weight).take(group).astype(float)


def nominal(units: Units, classes: Ints) -> Floats:
    """Return each context's alpha, with a distance of 1 between different classes."""
    labels = _Paired.of(units)
    classes = numbered(classes[labels.is_kept])[1]

    def distances(group: Ints) -> Floats:
        *_, cell = unique_pairs(group, classes)
        return labels.weight * (labels.weight_of(group) - labels.weight_of(cell))

    return _alpha(labels, distances)


def by_rank(units: Units, levels: Floats) -> Floats:
    """Return each context's alpha, by the squared distance between the midranks of levels."""
    labels = _Paired.of(units)
    *_, level = unique_pairs(labels.context, np.unique(levels[labels.is_kept], return_inverse=True)[1])
    count = np.bincount(level, labels.weight)
    return _of_values(labels, (count.cumsum() - count / 2).take(level)[None])


def interval(units: Units, values: Floats) -> Floats:
    """Return each context's alpha, by the squared distance between values of shape (dimensions, labels)."""
    labels = _Paired.of(units)
    return _of_values(labels, values[:, labels.is_kept])


def _of_values(labels: _Paired, values: Floats) -> Floats:
    def distances(group: Ints) -> Floats:
        size, one_of = labels.weight_of(group), np.zeros(group.max(initial=0) + 1, np.intp)
        one_of[group] = np.arange(len(group))
        shifted = values - values[:, one_of.take(group)]  # so that equal values have no spread, even by rounding
        mean = totals(labels.weight * shifted, group, len(one_of))[:, group] / size
        parts: Floats = 2 * size * labels.weight * ((shifted - mean) ** 2).sum(axis=0)
        return parts

    return _alpha(labels, distances)


def _alpha(labels: _Paired, distances: Callable[[Ints], Floats]) -> Floats:
    """Return each context's alpha. `distances` takes each label's group, and returns its part of that group's `D`."""
    own = distances(labels.answer) if (labels.weight < 1).any() else 0
    within_item = (distances(labels.item) - own) / (labels.weight_of(labels.item) - 1)
    observed = totals(within_item, labels.context, labels.contexts)
    count = totals(labels.weight, labels.context, labels.contexts)
    expected = totals(distances(labels.context) - own, labels.context, labels.contexts) / np.maximum(count - 1, 1)
    return 1 - observed / np.where(expected > 0, expected, np.nan)
