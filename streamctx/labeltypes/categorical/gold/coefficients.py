"""The gold layer's coefficients, and how they correct a probability `p` of the fit:

    Δ_k     = t_crowd ln p_k + b_context,k + b_crowd,k + Σ_labels w_annotator [label = k]
    logit_k = ln p_k + support · Δ_k

A *crowd* is a set of contexts and annotators that gold items link together. Its terms pool the gold of small contexts,
and follow its annotators into contexts that have none.

Gold on doubtful items says little of items that the fit is sure of. So with `d = 1 − max p` an item's doubt:

    mass = Σ_gold 1 / d_gold²        g = mass · d²        support = g / (g + half_support)
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Floats, Ints, pack, totals
from streamctx.inference.hierarchy.model import Evidence
from streamctx.labeltypes.categorical.constants import GOLD
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.labeltypes.categorical.many_classes import GivenClasses
from streamctx.labeltypes.categorical.probabilities import FLOOR, Probabilities, softmax, steepest_slope

WEIGHT, SHARPENING, MASS, BIAS = range(4)
"""The rows of a pair's coefficients: `w`, `t`, its crowd's mass and, from `BIAS` on, each class's two `b`."""

_USUAL_LOG_ODDS = 2.5  # of an item whose probability a change of sharpening moves most


class SparseVector(NamedTuple):
    """A number for each of some keys, and 0 for all others."""

    keys: Ints = NO_ROWS  # sorted
    values: Array = NO_ROWS

    def at(self, keys: Ints) -> Array:
        if not len(self.keys):
            return np.zeros(keys.shape, self.values.dtype)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], 0)

    def renumbered(self, numbers: Ints) -> "SparseVector":
        """Give the keys new numbers, in the same order, and leave out those whose number is -1."""
        keys = numbers.take(self.keys)
        return SparseVector(keys[keys >= 0].astype(np.int64), self.values[keys >= 0])


_ZERO = SparseVector()


@dataclass(frozen=True)
class GoldCoefficients:
    """All that the layer has learned. A crowd has the number of its first context."""

    crowd_of_context: SparseVector = _ZERO
    crowd_of_annotator: SparseVector = _ZERO
    mass: SparseVector = _ZERO  # by crowd
    sharpening: SparseVector = _ZERO  # by crowd
    weight: SparseVector = _ZERO  # by annotator
    context_bias: SparseVector = _ZERO  # by context and class, packed
    crowd_bias: SparseVector = _ZERO  # by crowd and class, packed

    def with_annotators(self, numbers: Ints) -> "GoldCoefficients":
        """Give the annotators new numbers, and leave out those whose number is -1."""
        crowds, weight = self.crowd_of_annotator.renumbered(numbers), self.weight.renumbered(numbers)
        return replace(self, crowd_of_annotator=crowds, weight=weight)

    def crowd(self, context: Ints, annotator: Ints) -> Ints:
        """Return the crowd of each pair: that of its context, or else that of its annotator, or else 0."""
        own = self.crowd_of_context.at(context)
        return np.where(own > 0, own, self.crowd_of_annotator.at(annotator))

    def of_pairs(self, context: Ints, annotator: Ints, classes: Ints) -> Floats:
        """Return the coefficients of `n` pairs whose contexts have these class numbers, of shape (classes, n)."""
        crowd = self.crowd(context, annotator)
        rows = [self.weight.at(annotator), self.sharpening.at(crowd), self.mass.at(crowd)]
        return np.concatenate([rows, self._bias(context, crowd, classes)])

    def corrected(self, examples: Examples) -> Floats:
        """Return the corrected probability of each option of some examples, which need not be those learned from."""
        crowd, owner = np.zeros(len(examples), np.int64), examples.label_example
        np.maximum.at(crowd, owner, self.crowd(examples.context[owner], examples.annotator))
        support = _support(examples.confidence, self.mass.at(crowd))[examples.option_example]
        crowd = crowd[examples.option_example]
        change = self.sharpening.at(crowd) * examples.log_probability
        change += self._bias(examples.option_context, crowd, examples.option_class)
        change += totals(examples.weight * self.weight.at(examples.annotator), examples.label_option, len(change))
        return np.exp(examples.log_softmax(examples.log_probability + support * change))

    def _bias(self, context: Ints, crowd: Ints, classes: Ints) -> Floats:
        return self.context_bias.at(pack(context, classes)) + self.crowd_bias.at(pack(crowd, classes))


def doubt(confidence: Floats) -> Floats:
    """Return `d` for items whose likeliest class has this probability."""
    return np.maximum(1 - confidence, GOLD.least_doubt)


def _support(confidence: Floats, mass: Floats) -> Floats:
    g = mass * doubt(confidence) ** 2
    return g / (g + GOLD.half_support)


def in_log_odds(coefficients: Floats) -> Floats:
    """Return about how far pairs' weight, their sharpening and each of their biases move log odds."""
    weight, sharpening = coefficients[WEIGHT], _USUAL_LOG_ODDS * coefficients[SHARPENING]
    return np.concatenate([[weight, sharpening], coefficients[BIAS:]])


def drift(old: Floats, new: Floats) -> Floats:
    """Measure a change of pairs' coefficients by about what it does to log odds."""
    change = np.abs(new - old)
    of_terms = change[WEIGHT] + _USUAL_LOG_ODDS * change[SHARPENING] + 2 * change[BIAS:].max(axis=0, initial=0)
    total: Floats = of_terms + change[MASS] / (new[MASS] + GOLD.half_support) / 4
    return total


def correct_few_classes(fitted: Probabilities, evidence: Evidence, by_label: Floats) -> Probabilities:
    """Correct the probability of every class, given the coefficients of each label's pair."""
    logs = np.log(np.maximum(fitted.value, FLOOR))
    t = evidence.mean(by_label[SHARPENING])
    change = t * logs + evidence.mean(by_label[BIAS:]) + evidence.total_by_cell(by_label[WEIGHT])
    support = _support(fitted.value.max(axis=0), evidence.mean(by_label[MASS]))
    corrected = softmax(logs + support * change)

    passed_on = np.minimum(fitted.sensitivity / np.maximum(steepest_slope(fitted.value), FLOOR), 1)
    slope = np.abs(1 + support * t) + 2 * support * (1 - support) * np.ptp(change, axis=0)
    return Probabilities(corrected, np.maximum(fitted.sensitivity, slope * passed_on * steepest_slope(corrected)))


def correct_many_classes(
    fitted: Probabilities, evidence: Evidence, given: GivenClasses, by_label: Floats
) -> Probabilities:
    """Correct the probability of every given class. The classes that nobody gave count as one, and none has a bias."""
    rest = given.rest(fitted.value)
    support = _support(np.maximum(given.largest(fitted.value), rest), evidence.mean(by_label[MASS]))
    power = 1 + support * evidence.mean(by_label[SHARPENING])
    logit = power[given.item] * np.log(np.maximum(fitted.value, FLOOR))
    logit += support[given.item] * given.total(by_label[WEIGHT])
    corrected = given.softmax(logit, power * np.log(np.maximum(rest, FLOOR)))

    sensitivity = np.abs(power) * given.largest(corrected * (1 - corrected))
    return Probabilities(corrected, np.maximum(fitted.sensitivity, sensitivity))
