"""Contexts with many classes: one accuracy for each pair, and a probability only for the classes that were given.

A wrong answer is taken to be any other class with equal chance. Memory and time then grow with the labels, and
not with the number of classes.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, largest, totals
from streamctx.core.columns.grouping import first_places, numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, Sizes
from streamctx.inference.hierarchy.one_accuracy import CHALLENGE_TERMS, OneAccuracy
from streamctx.labeltypes.categorical.few_classes import Probabilities
from streamctx.labeltypes.categorical.probabilities import ANCHOR

_TEMPER = 0.2  # each label after the first counts for less, since annotators err together
_HEDGE = 0.15  # the vote's part in what is published: some classes are alike, which one accuracy cannot express
_FEWEST_UNNAMED = 1e-9  # classes that none of an item's labels gives


class Answers:
    """The `A` different classes that a batch's labels give: item by item, and by tag within an item."""

    def __init__(self, evidence: Evidence) -> None:
        tags, place = numbered(evidence.value[0])
        self.item, tag_place, self.of_label = unique_pairs(evidence.labels.owner, place)
        self.tag: Ints = tags[tag_place]
        self.of_items = Segments(np.bincount(self.item, minlength=len(evidence)))
        self._evidence = evidence

    def __len__(self) -> int:
        """Count the answers."""
        return len(self.item)

    def total(self, by_label: Floats) -> Floats:
        """Sum values over each answer's sources."""
        return totals(self._evidence.weighted(by_label), self.of_label, len(self))

    def from_labels(self, by_label: Floats) -> Floats:
        """Return for each answer a value that all of its labels have."""
        return by_label[first_places(self.of_label, len(self))]

    def largest(self, by_answer: Floats) -> Floats:
        """Return the largest of each item's values, which are not negative."""
        return largest(by_answer, self.item, len(self.of_items))

    def rest(self, probability: Floats) -> Floats:
        """Return the probability that each item leaves to the classes that nobody gave."""
        rest: Floats = np.maximum(1 - self.of_items.sum(probability), 0)
        return rest

    def shares(self, weight: Floats) -> Floats:
        """Scale weights to sum to 1 in each item."""
        shares: Floats = weight / self.of_items.sum(weight)[self.item]
        return shares

    def softmax(self, logit: Floats, logit_of_rest: Floats) -> Floats:
        """Return the answers' probabilities, given the log weight of all other classes in each item."""
        highest = logit_of_rest.copy()
        np.maximum.at(highest, self.item, logit)
        weight = np.exp(logit - highest[self.item])
        total = self.of_items.sum(weight) + np.exp(logit_of_rest - highest)
        probability: Floats = weight / total[self.item]
        return probability

    def vote_shares(self) -> Floats:
        """Return each answer's share of its item's votes."""
        return self.shares(self.total(np.ones(len(self.of_label))))


class _Weighed(NamedTuple):
    logit: Floats  # (A,)
    q: Floats  # (A,)
    vote: Floats  # (A,) weighted by the odds of being right


class ManyClasses(OneAccuracy):
    """A label's value is the tag of its class. The frame and the balance hold the number of classes."""

    name = "many"
    sizes = Sizes(cells=1, value=1, table=1, share=2, balance=1, challenge=2, challenge_terms=CHALLENGE_TERMS, frame=1)

    def seed(self, evidence: Evidence) -> Floats:
        """Give each class its share of the votes."""
        answers = Answers(evidence)
        return _shares(evidence, answers, answers.vote_shares())

    def _weigh(self, evidence: Evidence, answers: Answers) -> _Weighed:
        """Weigh each label by the log odds that it is right rather than this particular mistake."""
        classes = evidence.balance[0]
        unnamed = np.maximum(classes - answers.of_items.count, _FEWEST_UNNAMED)
        logit = answers.total(evidence.table[0] + evidence.labels.spread(np.log(classes - 1)))
        vote = answers.shares(answers.total(np.exp(evidence.table[0])))
        return _Weighed(logit, answers.softmax(logit, np.log(unnamed)), vote)

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Anchor q to the weighted vote."""
        answers = Answers(evidence)
        _, q, vote = self._weigh(evidence, answers)
        return ItemUpdate(_shares(evidence, answers, (1 - ANCHOR) * q + ANCHOR * vote), answers.largest(q * (1 - q)))

    def probabilities(self, evidence: Evidence, answers: Answers) -> Probabilities:
        """Share what q gives to the answers between them: tempered, and hedged with the weighted vote."""
        logit, q, vote = self._weigh(evidence, answers)
        temper = 1 / (1 + _TEMPER * (evidence.sources - 1))
        no_rest = np.where(evidence.sources > 0, -np.inf, 0)
        tempered = answers.softmax(logit * temper[answers.item], no_rest)
        value = answers.of_items.sum(q)[answers.item] * ((1 - _HEDGE) * tempered + _HEDGE * vote)
        return Probabilities(value, answers.largest(value * (1 - value)))

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return the number of classes."""
        return contexts.frame

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Bound what a new class does to the log odds."""
        drift: Floats = 2 * np.abs(np.log(new / old))[0]
        return drift


def _shares(evidence: Evidence, answers: Answers, weight: Floats) -> Floats:
    right = weight[answers.of_label]
    is_checked = evidence.labels.spread(~evidence.lone)  # a lone label says nothing of its annotator's accuracy
    shares: Floats = np.array([right, 1 - right]) * is_checked
    return shares
