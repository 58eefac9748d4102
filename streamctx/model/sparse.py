"""Contexts with many classes: one accuracy for each pair, and a probability only for the classes that were given.

A wrong answer is taken to be any other class with equal chance. Memory and time then grow with the labels, and
not with the number of classes. Challenge, trust and the reflexive fit are those of the default model, with each
confusion matrix tied to two numbers.
"""

import numpy as np

from streamctx.arrays import Floats, Ints, groups, starts_of_runs, totals
from streamctx.model.base import Context, Evidence, Model, Sizes, Terms, Truth
from streamctx.model.dense import FLOOR, TIE
from streamctx.model.gold.lessons import BIAS, GOLD_ITEMS, SHARPENING, SURENESS, WEIGHT, support
from streamctx.model.reflexive import reflexive_step
from streamctx.model.tied import ANCHOR, CHALLENGE_SHAPE, PRIOR, TiedTrust, gain

PUBLISHED = 2
"""The row of a label's share that holds the published probability of its class."""

_LEADING = 4  # the belief holds this many of the largest probabilities
_TEMPER = 0.2  # each label after the first counts for less, since annotators err together
_HEDGE = 0.15  # the vote's part in what is published: some classes are alike, which one accuracy cannot express


class Answers:
    """The different classes that a batch's labels give, item by item."""

    def __init__(self, evidence: Evidence) -> None:
        self.of_label, self.first_label = groups(evidence.value[0], evidence.owner)
        self.item: Ints = evidence.owner[self.first_label]
        self.tag: Floats = evidence.value[0, self.first_label]
        self.items = len(evidence.count)
        self._evidence = evidence

    def total(self, by_label: Floats) -> Floats:
        """Sum values over each answer's sources."""
        return totals(self._evidence.weighted(by_label), self.of_label, len(self.item))

    def item_total(self, by_answer: Floats) -> Floats:
        """Sum values over each item's answers."""
        return totals(by_answer, self.item, self.items)

    def probabilities(self, share: Floats) -> tuple[Floats, Floats]:
        """Return the answers' probabilities from their labels' shares, and what each item leaves to other classes."""
        given = share[PUBLISHED, self.first_label]
        return given, np.maximum(1 - self.item_total(given), 0)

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
        lesson=BIAS,
        grade=2,
    )

    def vote(self, evidence: Evidence) -> Truth:
        """Give each class its share of the votes."""
        answers = Answers(evidence)
        shares = answers.total(np.ones(len(evidence.owner))) / evidence.sources[answers.item]
        return _truth(evidence, answers, shares, shares, np.zeros(answers.items))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Weigh each label by the log odds that it is right rather than this particular mistake."""
        answers, classes = Answers(evidence), evidence.balance[0]
        item, unnamed = answers.item, np.maximum(classes - np.bincount(answers.item), 1e-9)
        logit = answers.total(evidence.table[0] + np.log(classes - 1)[evidence.owner])
        q, rest = answers.normalise(logit, np.log(unnamed))
        vote = answers.total(np.exp(evidence.table[0]))
        vote /= answers.item_total(vote)[item]
        temper = 1 / (1 + _TEMPER * (evidence.sources - 1))
        tempered, _ = answers.normalise(logit * temper[item], np.full(answers.items, -np.inf))
        published = (1 - rest[item]) * ((1 - _HEDGE) * tempered + _HEDGE * vote)
        sensitivity = np.zeros(answers.items)
        np.maximum.at(sensitivity, item, np.maximum(q * (1 - q), published * (1 - published)))
        return _truth(evidence, answers, (1 - ANCHOR) * q + ANCHOR * vote, published, sensitivity)

    def correct(self, evidence: Evidence, truth: Truth, lesson: Floats) -> Truth:
        """Apply the gold layer. The classes that nobody gave count as one, and no class has a bias."""
        answers = Answers(evidence)
        given, rest = answers.probabilities(truth.share)
        share = support(np.maximum(truth.belief[0], rest), *evidence.mean(lesson[[GOLD_ITEMS, SURENESS]]))
        power = 1 + share * evidence.mean(lesson[SHARPENING])
        logit = power[answers.item] * np.log(np.maximum(given, FLOOR))
        logit += share[answers.item] * answers.total(lesson[WEIGHT])
        published, _ = answers.normalise(logit, power * np.log(np.maximum(rest, FLOOR)))
        sensitivity = truth.sensitivity.copy()
        np.maximum.at(sensitivity, answers.item, np.abs(power[answers.item]) * published * (1 - published))
        return _truth(evidence, answers, truth.share[0, answers.first_label], published, sensitivity)

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Put all probability on the gold class, and add nothing to the fit."""
        items, share = gold.shape[1], np.zeros((self.sizes.share, len(evidence.owner)))
        belief = np.repeat(np.eye(_LEADING, 1), items, axis=1)
        return Truth(belief, share, belief[:0], gold[0].astype(np.int64), np.zeros(items))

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


def _truth(evidence: Evidence, answers: Answers, weight: Floats, published: Floats, sensitivity: Floats) -> Truth:
    """Lay out the answers' probabilities by label and by item. Of tied classes, the lowest tag is the label."""
    item, order = answers.item, np.lexsort((-published, answers.item))
    rank = np.arange(len(item)) - item.searchsorted(item)
    belief, leading = np.zeros((_LEADING, answers.items)), rank < _LEADING
    belief[rank[leading], item[leading]] = published[order][leading]
    tied = np.flatnonzero(published >= belief[0, item] - TIE)
    top = answers.tag[tied[starts_of_runs(item[tied])]].astype(np.int64)
    right = weight[answers.of_label]
    counted = ~evidence.lone[evidence.owner]  # a lone label says nothing of its annotator's accuracy
    share = np.array([right * counted, (1 - right) * counted, published[answers.of_label]])
    return Truth(belief, share, belief[:0], top, sensitivity)
