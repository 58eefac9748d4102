"""Contexts with many classes: one accuracy θ for each pair, and a probability only for the classes that were given.

A wrong answer is taken to be any other class with equal chance, so a label adds ln((K − 1) θ / (1 − θ)) to its class.
Memory and time then grow with the labels, and not with the number of classes.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, largest, totals
from streamctx.core.columns.grouping import first_places, numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.agreement import CHALLENGE_TERMS, OneAccuracy
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, Sizes
from streamctx.labeltypes.categorical.constants import MANY_CLASSES, ROBUST
from streamctx.labeltypes.categorical.probabilities import Probabilities

_FEWEST_NOT_GIVEN = 1e-9  # classes, so that their count has a logarithm


class GivenClasses:
    """An entry for each different class that each item of a batch was given: item by item, and then by tag."""

    def __init__(self, evidence: Evidence) -> None:
        tags, place = numbered(evidence.value[0])
        self.item, tag_place, self.of_label = unique_pairs(evidence.labels.owner, place)
        self.tag: Ints = tags[tag_place]
        self.of_items = Segments(np.bincount(self.item, minlength=len(evidence)))
        self._evidence = evidence

    def total(self, by_label: Floats) -> Floats:
        """Sum values over each entry's sources."""
        return totals(self._evidence.weighted(by_label), self.of_label, len(self.item))

    def shares(self, by_label: Floats) -> Floats:
        """Return each entry's share of its item's votes, given the weight of each label."""
        votes = self.total(by_label)
        return votes / self.of_items.sum(votes)[self.item]

    def from_labels(self, by_label: Floats) -> Floats:
        """Return for each entry a value that all of its labels have."""
        return by_label[first_places(self.of_label, len(self.item))]

    def largest(self, by_entry: Floats) -> Floats:
        """Return the largest of each item's values, which are not negative."""
        return largest(by_entry, self.item, len(self.of_items))

    def rest(self, probability: Floats) -> Floats:
        """Return the probability that each item leaves to the classes that nobody gave."""
        rest: Floats = np.maximum(1 - self.of_items.sum(probability), 0)
        return rest

    def softmax(self, logit: Floats, logit_of_rest: Floats) -> Floats:
        """Return the entries' probabilities, given also the log weight of all other classes in each item."""
        highest = logit_of_rest.copy()
        np.maximum.at(highest, self.item, logit)
        weight = np.exp(logit - highest[self.item])
        total = self.of_items.sum(weight) + np.exp(logit_of_rest - highest)
        probability: Floats = weight / total[self.item]
        return probability


class ManyClasses(OneAccuracy):
    """A label's value is the tag of its class. The frame and the balance hold the number of classes."""

    name = "many"
    sizes = Sizes(cells=1, value=1, table=1, share=2, balance=1, challenge=2, challenge_terms=CHALLENGE_TERMS, frame=1)

    def seed(self, evidence: Evidence) -> Floats:
        given = GivenClasses(evidence)
        return _right_and_wrong(evidence, given, given.shares(np.ones(len(given.of_label))))

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        given = GivenClasses(evidence)
        _, q, vote = _weigh(evidence, given)
        anchored = (1 - ROBUST.anchor) * q + ROBUST.anchor * vote
        return ItemUpdate(_right_and_wrong(evidence, given, anchored), given.largest(q * (1 - q)))

    def probabilities(self, evidence: Evidence, given: GivenClasses) -> Probabilities:
        """Share out what q leaves to the given classes: tempered, and hedged with the weighted vote."""
        logit, q, vote = _weigh(evidence, given)
        T, h = 1 / (1 + MANY_CLASSES.temper * (evidence.sources - 1)), MANY_CLASSES.hedge
        tempered = given.softmax(logit * T[given.item], np.where(evidence.sources > 0, -np.inf, 0))
        value = given.of_items.sum(q)[given.item] * ((1 - h) * tempered + h * vote)
        return Probabilities(value, given.largest(value * (1 - value)))

    def balance(self, contexts: ContextInputs) -> Floats:
        return contexts.frame

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Bound what a new class does to the log odds."""
        drift: Floats = 2 * np.abs(np.log(new / old))[0]
        return drift


def _weigh(evidence: Evidence, given: GivenClasses) -> tuple[Floats, Floats, Floats]:
    """Return each entry's log odds, its posterior q, and its share of the vote by θ / (1 − θ)."""
    classes = evidence.balance[0]
    not_given = np.maximum(classes - given.of_items.count, _FEWEST_NOT_GIVEN)
    logit = given.total(evidence.table[0] + evidence.labels.spread(np.log(classes - 1)))
    return logit, given.softmax(logit, np.log(not_given)), given.shares(np.exp(evidence.table[0]))


def _right_and_wrong(evidence: Evidence, given: GivenClasses, probability: Floats) -> Floats:
    """Return labels' shares, from the entries' probabilities. A lone label says nothing of its annotator's accuracy."""
    right = probability[given.of_label]
    shares: Floats = np.array([right, 1 - right]) * evidence.labels.spread(~evidence.lone)
    return shares
