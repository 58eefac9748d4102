"""Krippendorff's alpha, for many contexts at once. It is NaN where no item has two annotators, or all labels are equal.

    alpha = 1 - (Σ_items D_item / (m - 1)) / (D_context / (n - 1))

`D` sums the distance over all ordered pairs of labels: of an item's `m`, or of the `n` on items that have two or more.
An annotator's samples of an item share the weight of one label, and are not set against each other.

Items whose labels are not at hand count by their sums, which `nominal_terms`, `rank_terms` and `interval_terms` give.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints, totals
from streamctx.core.columns.grouping import first_places, numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.inference.keyed_sums import Terms

NOMINAL_ROWS, RANK_ROWS, INTERVAL_ROWS = 3, 2, 4
"""The rows of each metric's terms. Those of `interval_terms` have one more for each dimension."""

_OCTAVES = 4  # of distance from the origin, that share one sum
_ROUNDING = 1e-12  # of a sum of squares

_Distances = Callable[[Ints, Floats, Array], Floats]
"""From labels' groups, weights and values, each label's part of its group's `D`."""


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

    def parts(self, values: Array, distances: _Distances) -> tuple[Floats, Floats]:
        """Return each label's part of its item's D / (m - 1), and of the `D` among its annotator's samples."""
        own = distances(self.answer, self.weight, values) if (self.weight < 1).any() else np.zeros(len(self.item))
        return (distances(self.item, self.weight, values) - own) / (_of_group(self.weight, self.item) - 1), own


class _Groups(NamedTuple):
    """Labels that are known only by their sums. Each group counts as one heavy label."""

    context: Ints
    value: Array  # the class of its labels, or their mean
    weight: Floats
    within_item: Floats  # these two are sums of `_Paired.parts`
    own: Floats
    scatter: Floats  # the squared distances of its labels from their mean


def nominal(units: Units, classes: Ints, others: Terms) -> Floats:
    """Return each context's alpha, with a distance of 1 between different classes. `others` are `nominal_terms`."""
    labels, (weight, within_item, own) = _Paired.of(units), others.values
    classes = numbered(np.append(classes[labels.is_kept], others.keys[0]))[1]
    of_labels, of_others = np.split(classes, [len(labels.item)])
    groups = _Groups(others.context, of_others, weight, within_item, own, np.zeros(len(own)))
    return _alpha(labels, of_labels, _mismatches, groups)


def nominal_terms(units: Units, classes: Ints) -> Terms:
    """Return, by class, the weights of labels and their parts of the distances."""
    labels = _Paired.of(units)
    classes = classes[labels.is_kept]
    parts = labels.parts(numbered(classes)[1], _mismatches)
    return Terms.each(labels.context, classes, np.array([labels.weight, *parts]))


def by_rank(units: Units, levels: Floats, others: Terms, other_levels: Floats) -> Floats:
    """Return each context's alpha, by the squared distance between the midranks of levels.

    `others` are `rank_terms`, and `other_levels` are the levels of their keys.
    """
    labels, (coincidences, own) = _Paired.of(units), others.values
    place = np.unique(np.append(levels[labels.is_kept], other_levels), return_inverse=True)[1]
    *_, level = unique_pairs(np.concatenate([labels.context, others.context, others.context]), place)
    count = np.bincount(level, np.concatenate([labels.weight, coincidences, np.zeros(len(own))]))
    rank = (count.cumsum() - count / 2).take(level)
    of_labels, first, second = np.split(rank, [len(labels.item), len(labels.item) + len(own)])
    squared = (first - second) ** 2
    groups = _Groups(others.context, first[None], coincidences, coincidences * squared, own * squared, 0 * own)
    return _alpha(labels, of_labels[None], _squared_distances, groups)


def rank_terms(units: Units, classes: Ints) -> Terms:
    """Return, by two classes, their coincidences, and how often they meet among one annotator's samples.

    Distances will not do as terms, since every later label moves the midranks.
    """
    labels = _Paired.of(units)
    classes, others = classes[labels.is_kept], _of_group(labels.weight, labels.item) - 1

    def meetings(group: Ints, of_coincidences: int, of_own: int) -> Terms:
        group_of_cell, _, cell = unique_pairs(group, numbered(classes)[1])
        cells, label = Segments(np.bincount(group_of_cell)), first_places(cell, len(group_of_cell))
        first, second = np.arange(len(label)).repeat(cells.count[group_of_cell]), cells.places(group_of_cell)
        weight = np.bincount(cell, labels.weight)
        product, both = weight[first] * weight[second], label[np.array([first, second])]
        values = np.array([of_coincidences * product / others[both[0]], of_own * product])
        return Terms.each(labels.context[both[0]], classes[both], values)

    return Terms.join(meetings(labels.item, 1, 0), meetings(labels.answer, -1, 1))


def interval(units: Units, values: Floats, others: Terms, origins: Floats) -> Floats:
    """Return each context's alpha, by the squared distance between values of shape (dimensions, labels).

    `others` are `interval_terms`, from the same `origins`.
    """
    labels, (weight, within_item, own, squares) = _Paired.of(units), others.values[:INTERVAL_ROWS]
    mean = others.values[INTERVAL_ROWS:] / weight
    scatter = squares - weight * (mean**2).sum(axis=0)
    scatter[scatter < _ROUNDING * squares] = 0
    groups = _Groups(others.context, origins[:, others.context] + mean, weight, within_item, own, scatter)
    return _alpha(labels, values[:, labels.is_kept], _squared_distances, groups)


def interval_terms(units: Units, values: Floats, origins: Floats) -> Terms:
    """Return the weights of labels, their parts of the distances, and their moments about their contexts' origins.

    The key is the order of magnitude of an item's farthest label. So an outlier, when it is taken back, leaves no
    rounding error in the sums of the other items.
    """
    labels = _Paired.of(units)
    values = values[:, labels.is_kept]
    offsets = values - origins[:, labels.context]
    squares = (offsets**2).sum(axis=0)
    magnitude = np.frexp(np.sqrt(_of_group(squares, labels.item)))[1] // _OCTAVES
    moments = labels.weight * np.vstack([squares, offsets])
    rows = np.vstack([labels.weight, *labels.parts(values, _squared_distances), moments])
    return Terms.each(labels.context, magnitude, rows)


def _of_group(values: Floats, group: Ints) -> Floats:
    """Return the sum of the values in each label's group."""
    return np.bincount(group, values).take(group).astype(float, copy=False)


def _mismatches(group: Ints, weight: Floats, classes: Ints) -> Floats:
    *_, cell = unique_pairs(group, classes)
    return weight * (_of_group(weight, group) - _of_group(weight, cell))


def _squared_distances(group: Ints, weight: Floats, values: Floats) -> Floats:
    size, one_of = _of_group(weight, group), np.zeros(group.max(initial=0) + 1, np.intp)
    one_of[group] = np.arange(len(group))
    shifted = values - values[:, one_of.take(group)]  # so that equal values have no spread, even by rounding
    mean = totals(weight * shifted, group, len(one_of))[:, group] / size
    parts: Floats = 2 * size * weight * ((shifted - mean) ** 2).sum(axis=0)
    return parts


def _alpha(labels: _Paired, values: Array, distances: _Distances, others: _Groups) -> Floats:
    observed, own = (totals(part, labels.context, labels.contexts) for part in labels.parts(values, distances))
    context, weight, scatter = labels.context, labels.weight, np.zeros(labels.contexts)
    if len(others.context):
        sums = totals(np.array([others.within_item, others.own, others.scatter]), others.context, labels.contexts)
        observed, own, scatter = observed + sums[0], own + sums[1], sums[2]
        context, weight = np.append(context, others.context), np.append(weight, others.weight)
        values = np.append(values, others.value, axis=-1)
    count = totals(weight, context, labels.contexts)
    of_context = totals(distances(context, weight, values), context, labels.contexts) + 2 * count * scatter
    expected = (of_context - own) / np.maximum(count - 1, 1)
    return 1 - observed / np.where((of_context > 0) & (expected > 0), expected, np.nan)
