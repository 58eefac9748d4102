"""Contexts with many classes: one accuracy for each pair, and a probability only for the classes that were given.

A wrong answer is taken to be any other class with equal chance. Memory and time then grow with the labels, and
not with the number of classes. Challenge, trust and the reflexive fit are those of the default model, with each
confusion matrix tied to two numbers.
"""

import numpy as np

from streamctx.arrays import Floats, Ints, groups, starts_of_runs, totals
from streamctx.model.base import Context, Evidence, Model, Sizes, Terms, Truth
from streamctx.model.dense import FLOOR, TIE
from streamctx.model.reflexive import reflexive_step
from streamctx.model.tied import ANCHOR, CHALLENGE_SHAPE, PRIOR, TiedTrust, checked, gain

PUBLISHED = 2
"""The row of a label's share that holds the published probability of its class."""

_LEADING = 4  # the belief holds this many of the largest probabilities
_TEMPER = 0.2  # each label after the first counts for less, since annotators err together
_HEDGE = 0.15  # the vote's part in what is published: some classes are alike, which one accuracy cannot express


class _Answers:
    """The different classes that a batch's labels give, item by item."""

    def __init__(self, evidence: Evidence) -> None:
        self.of_label, one = groups(evidence.value[0], evidence.owner)
        self.item: Ints = evidence.owner[one]
        self.tag: Floats = evidence.value[0, one]
        self.items = len(evidence.count)

    def total(self, by_label: Floats) -> Floats:
        return totals(by_label, self.of_label, len(self.item))

    def item_total(self, by_answer: Floats) -> Floats:
        return totals(by_answer, self.item, self.items)

    def normalise(self, logit: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Return the answers' probabilities, and each item's rest, whose log weight is `others`."""
        largest = others.copy()
        np.maximum.at(largest, self.item, logit)
        weight, rest = np.exp(logit - largest[self.item]), np.exp(others - largest)
        total = self.item_total(weight) + rest
        return weight / total[self.item], rest / total


class Sparse(Model):
    """One accuracy a pair. The frame and the balance hold the number of classes."""

    form = "sparse"
    trust_rule = TiedTrust()
    sizes = Sizes(
        width=1,
        cells=1,
        table=1,
        share=3,
        belief=_LEADING,
        summary=0,
        residual=1,
        balance=1,
        challenge=2,
        challenge_terms=3,
        frame=1,
    )

    def vote(self, evidence: Evidence) -> Truth:
        """Give each class its share of the votes."""
        answers = _Answers(evidence)
        shares = np.bincount(answers.of_label) / evidence.count[answers.item]
        return _truth(evidence, answers, shares, shares, np.zeros(answers.items))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Weigh each label by the log odds that it is right rather than this particular mistake."""
        answers, classes = _Answers(evidence), evidence.balance[0]
        item, unnamed = answers.item, np.maximum(classes - np.bincount(answers.item), 1e-9)
        logit = answers.total(evidence.table[0] + np.log(classes - 1)[evidence.owner])
        q, rest = answers.normalise(logit, np.log(unnamed))
        vote = answers.total(np.exp(evidence.table[0]))
        vote /= answers.item_total(vote)[item]
        temper = 1 / (1 + _TEMPER * (evidence.count - 1))
        tempered, _ = answers.normalise(logit * temper[item], np.full(answers.items, -np.inf))
        published = (1 - rest[item]) * ((1 - _HEDGE) * tempered + _HEDGE * vote)
        if temperature.any():
            power, each = np.exp(-temperature), np.log(np.maximum(rest, FLOOR) / unnamed)
            published, _ = answers.normalise(np.log(published + 1e-300) * power[item], each * power + np.log(unnamed))
        sensitivity = np.zeros(answers.items)
        np.maximum.at(sensitivity, item, np.maximum(q * (1 - q), published * (1 - published)))
        return _truth(evidence, answers, (1 - ANCHOR) * q + ANCHOR * vote, published, sensitivity)

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Put all probability on the gold class."""
        right, items = (evidence.value[0] == gold[0, evidence.owner]).astype(float), gold.shape[1]
        belief = np.repeat(np.eye(_LEADING, 1), items, axis=1)
        return Truth(belief, np.array([right, 1 - right, right]), belief[:0], gold[0].astype(np.int64), np.zeros(items))

    def loss(self, evidence: Evidence, truth: Truth, gold: Floats) -> Floats:
        """Return the log loss. Classes that nobody gave share what is left."""
        answers = _Answers(evidence)
        published = answers.total(truth.share[PUBLISHED]) / np.bincount(answers.of_label)
        each = (1 - answers.item_total(published)) / np.maximum(evidence.balance[0] - np.bincount(answers.item), 1)
        given = answers.item_total(published * (answers.tag == gold[0, answers.item]))
        loss: Floats = -np.log(np.maximum(np.where(given > 0, given, each), FLOOR))
        return loss

    def accuracy(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return the Beta parameters of each pair's accuracy."""
        return challenge + trust[:, 0] + statistics[:2, 0]

    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return each pair's gains and cost."""
        prior, counts = challenge + trust[:, 0], statistics[:2, 0]
        gains, cost = gain(prior, counts), gain(prior.sum(axis=0), counts.sum(axis=0))[None]
        return Terms(np.concatenate([challenge * gains, cost]), np.concatenate([trust[:, 0] * gains, cost])[:, None])

    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return the log odds of a right answer."""
        right, wrong = self.accuracy(statistics, challenge, trust)
        log_odds: Floats = np.log(right / wrong)
        return log_odds[None, None]

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean."""
        return np.tile(PRIOR, frame.shape[1])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        return reflexive_step(CHALLENGE_SHAPE, PRIOR, pair_sums[:2], pair_sums[2])

    def balance(self, context: Context) -> Floats:
        """Return the number of classes."""
        return context.frame

    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Return the size of the change of log odds."""
        return np.abs(new - old)

    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Bound what a new class does to the log odds."""
        return 2 * np.abs(np.log(new / old))


def _truth(evidence: Evidence, answers: _Answers, weight: Floats, published: Floats, sensitivity: Floats) -> Truth:
    """Lay out the answers' probabilities by label and by item. Of tied classes, the lowest tag is the label."""
    item, order = answers.item, np.lexsort((-published, answers.item))
    rank = np.arange(len(item)) - item.searchsorted(item)
    belief, leading = np.zeros((_LEADING, answers.items)), rank < _LEADING
    belief[rank[leading], item[leading]] = published[order][leading]
    tied = np.flatnonzero(published >= belief[0, item] - TIE)
    top = answers.tag[tied[starts_of_runs(item[tied])]].astype(np.int64)
    right, counted = weight[answers.of_label], checked(evidence.count)[evidence.owner]
    share = np.array([right * counted, (1 - right) * counted, published[answers.of_label]])
    return Truth(belief, share, belief[:0], top, sensitivity)
