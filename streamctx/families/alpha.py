"""Krippendorff's alpha, for many contexts at once. It is NaN where no item has two labels, or all labels are the same.

    alpha = 1 - (Σ_items D_item / (m - 1)) / (D_context / (n - 1))

`D` sums the distance over all ordered pairs of labels: of an item's `m`, or of the `n` on items that have two or more.
"""

from typing import NamedTuple

import numpy as np

from streamctx.columns.arrays import Bools, Floats, Ints, totals
from streamctx.columns.grouping import couples, numbered


class Units(NamedTuple):
    """Where each of some labels is, in contexts and items that are numbered from 0."""

    contexts: int
    context: Ints
    item: Ints

    def paired(self) -> tuple["Units", Bools]:
        """Return those on items that have two or more, and which they are."""
        is_paired: Bools = np.bincount(self.item).take(self.item) > 1
        return Units(self.contexts, self.context[is_paired], self.item[is_paired]), is_paired


def nominal(units: Units, classes: Ints) -> Floats:
    """Count every difference of class as 1."""
    units, is_paired = units.paired()
    classes = numbered(classes[is_paired])[1]

    def distances(group: Ints) -> Floats:
        *_, cell = couples(group, classes)
        return (np.bincount(group).take(group) - np.bincount(cell).take(cell)).astype(float)

    return _alpha(units, distances(units.item), distances(units.context))


def ordinal(units: Units, levels: Floats) -> Floats:
    """Measure differences between the middle ranks of levels."""
    units, is_paired = units.paired()
    *_, level = couples(units.context, np.unique(levels[is_paired], return_inverse=True)[1])
    count = np.bincount(level)
    return interval(units, (count.cumsum() - count / 2).take(level)[None])


def interval(units: Units, values: Floats) -> Floats:
    """Measure squared distances between values of shape (dimensions, labels)."""
    units, is_paired = units.paired()
    values = values[:, is_paired]

    def distances(group: Ints) -> Floats:
        size, one_of = np.bincount(group), np.zeros(group.max(initial=0) + 1, np.intp)
        one_of[group] = np.arange(len(group))
        shifted = values - values[:, one_of.take(group)]  # so that equal values have no spread, even by rounding
        mean = totals(shifted, group, len(size)) / np.maximum(size, 1)
        summing_alike: Floats = 2 * size.take(group) * ((shifted - mean[:, group]) ** 2).sum(axis=0)
        return summing_alike

    return _alpha(units, distances(units.item), distances(units.context))


def _alpha(units: Units, within_item: Floats, within_context: Floats) -> Floats:
    """Take each label's part of `D`."""
    observed = totals(within_item / (np.bincount(units.item).take(units.item) - 1), units.context, units.contexts)
    labels = np.bincount(units.context, minlength=units.contexts)
    expected = totals(within_context, units.context, units.contexts) / np.maximum(labels - 1, 1)
    alpha: Floats = 1 - observed / np.where(expected > 0, expected, np.nan)
    return alpha
