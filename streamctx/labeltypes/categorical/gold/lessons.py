"""What gold has taught, and how it corrects a probability `p` of the fit:

    Δ_k     = (t_context + t_crowd) ln p_k + b_context,k + b_crowd,k + Σ_labels w_annotator [label = k]
    logit_k = ln p_k + support · Δ_k

A *crowd* is a set of contexts and annotators that gold items link together. Its terms pool the gold of small contexts,
and follow its annotators into contexts that have none.

Gold on doubtful items says little of items that the fit is sure of. So with `d = 1 − max p` an item's doubt, it counts
only the gold that is about as sure as itself:

    n = min(the crowd's gold items, Σ_gold (d / d_gold)²)            support = n / (n + 5)
"""

from dataclasses import dataclass, field

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Floats, Ints, pack, totals
from streamctx.labeltypes.categorical.gold.examples import Examples

WEIGHT, SHARPENING, GOLD_ITEMS, SURENESS, BIAS = range(5)
"""The rows of a pair's lesson: `w`, the two `t`, the count of gold, Σ 1 / d_gold² and, by class, the two `b`."""

HALF_SUPPORT = 5.0  # gold items
_LEAST_DOUBT = 0.02  # surer items all count as this sure
_USUAL_LOG_ODDS = 2.5  # of an item whose probability a change of sharpening moves most


def sureness(confidence: Floats) -> Floats:
    """Return 1 / d² for items whose likeliest class has this probability."""
    sure: Floats = np.maximum(1 - confidence, _LEAST_DOUBT) ** -2
    return sure


def support(confidence: Floats, gold_items: Floats, gold_sureness: Floats) -> Floats:
    """Return the share of their correction that items get."""
    alike = np.minimum(gold_items, gold_sureness / sureness(confidence))
    share: Floats = alike / (alike + HALF_SUPPORT)
    return share


def drift(old: Floats, new: Floats) -> Floats:
    """Measure a change of pairs' lessons by about what it does to log odds."""
    change, gold = np.abs(new - old), [GOLD_ITEMS, SURENESS]
    of_terms = change[WEIGHT] + _USUAL_LOG_ODDS * change[SHARPENING] + 2 * change[BIAS:].max(axis=0, initial=0)
    of_support = (change[gold] / (new[gold] + HALF_SUPPORT)).max(axis=0) / 4
    total: Floats = of_terms + of_support
    return total


@dataclass(frozen=True)
class Effects:
    """A number for each of some keys, and 0 for all others."""

    keys: Ints = field(default_factory=lambda: NO_ROWS)  # in order
    values: Array = field(default_factory=lambda: np.zeros(0))

    def at(self, keys: Ints) -> Array:
        """Return the keys' numbers."""
        if not len(self.keys):
            return np.zeros(keys.shape, self.values.dtype)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], 0)


@dataclass(frozen=True)
class Crowds:
    """The crowd of each context and annotator that has gold. A crowd has the number of its first context."""

    of_context: Effects = Effects(values=NO_ROWS)
    of_annotator: Effects = Effects(values=NO_ROWS)


@dataclass(frozen=True)
class Lessons:
    """The layer's terms. A bias's key packs a context or crowd with a class number."""

    crowds: Crowds = Crowds()
    gold_items: Effects = Effects()  # by crowd
    gold_sureness: Effects = Effects()  # likewise
    weight: Effects = Effects()
    context_sharpening: Effects = Effects()
    crowd_sharpening: Effects = Effects()
    context_bias: Effects = Effects()
    crowd_bias: Effects = Effects()

    def of_pairs(self, context: Ints, annotator: Ints, classes: Ints) -> Floats:
        """Return the lessons of `n` pairs whose contexts have these class numbers, of shape (classes, n)."""
        crowd = self.crowds.of_context.at(context)
        crowd = np.where(crowd > 0, crowd, self.crowds.of_annotator.at(annotator))
        weight, sharpening = self.weight.at(annotator), self._sharpening(context, crowd)
        gold = self.gold_items.at(crowd), self.gold_sureness.at(crowd)
        return np.concatenate([[weight, sharpening, *gold], self._bias(context, crowd, classes)])

    def corrected(self, examples: Examples) -> Floats:
        """Return the corrected probability of each option of some examples, which need not be those learned from."""
        crowd = np.zeros(len(examples), np.int64)
        np.maximum.at(crowd, examples.label_example, self.crowds.of_annotator.at(examples.annotator))
        own = self.crowds.of_context.at(examples.context)
        crowd = np.where(own > 0, own, crowd)
        share = support(examples.confidence, self.gold_items.at(crowd), self.gold_sureness.at(crowd))
        crowd, context = crowd[examples.option_example], examples.option_context
        change = self._sharpening(context, crowd) * examples.log_probability
        change += self._bias(context, crowd, examples.option_class)
        change += totals(examples.weight * self.weight.at(examples.annotator), examples.label_option, len(change))
        return np.exp(examples.log_softmax(examples.log_probability + share[examples.option_example] * change))

    def _sharpening(self, context: Ints, crowd: Ints) -> Floats:
        sharpening: Floats = self.context_sharpening.at(context) + self.crowd_sharpening.at(crowd)
        return sharpening

    def _bias(self, context: Ints, crowd: Ints, classes: Ints) -> Floats:
        bias: Floats = self.context_bias.at(pack(context, classes)) + self.crowd_bias.at(pack(crowd, classes))
        return bias
