"""What the reports on contexts with few classes and with many have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, get, pack, totals
from streamctx.core.columns.grouping import is_among, numbered, unique_pairs
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.core.messages import Calibration
from streamctx.inference.alpha import Units, nominal, ordinal
from streamctx.inference.estimates import CARD_DECIMALS, beta_estimates, rounded_estimates
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.report import DEFAULT_CONFIDENCE, Beliefs, BlockReport, single_offers
from streamctx.inference.hierarchy.survey import Calibrator
from streamctx.inference.protocols import Checks, Fields, Offers
from streamctx.inference.tally import Tally
from streamctx.labeltypes.categorical.checks import accuracy_from_agreement, chances_of_being_right
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.gold.examples import Examples, Scores
from streamctx.labeltypes.categorical.gold.layer import GoldLayer
from streamctx.labeltypes.categorical.gold.lessons import BIAS, Lessons
from streamctx.labeltypes.categorical.grades import Grades, classes_given
from streamctx.labeltypes.categorical.probabilities import FLOOR
from streamctx.labeltypes.categorical.rates import RateInputs, rates
from streamctx.labeltypes.categorical.soft import Soft, as_class

DECIMALS = 6  # of a published probability

_ROUNDING = 1e-6  # so that four votes in five reach 0.8
_CALIBRATION_BINS = 10


class _Lessons(Table):
    def __init__(self, rows: int) -> None:
        self.value = column(float, rows)


class _Contexts(Table):
    def __init__(self) -> None:
        self.classes = column(np.int32)  # that are fitted


class ClassReport(BlockReport[Classes]):
    """Describes nodes by the probabilities of classes, and by how labels fare against them."""

    def __init__(
        self,
        block: Block,
        domains: dict[int, Classes],
        gold_layer: GoldLayer,
        beliefs: Beliefs,
        calibrator: Calibrator | None,
        biases: int,
    ) -> None:
        """`biases` is the number of classes for which the gold layer learns one."""
        super().__init__(block, domains, beliefs, calibrator)
        self.by_vote = block.common.settings.model == "vote"
        self.takes_lessons = not self.by_vote
        self.has_lessons = False  # whether any pair has had one
        self.ungraded = block.items.attach(Flags())
        self._biases = biases
        self._has_graded = False
        self.gold_layer = gold_layer
        self._contexts = block.contexts.attach(_Contexts())

    @cached_property
    def lessons(self) -> _Lessons:
        """Each pair's lesson. Like the grades, it takes no memory until it is needed."""
        return self.block.pairs.attach(_Lessons(BIAS + self._biases))

    @cached_property
    def grades(self) -> Grades:
        """The sums behind scorecards."""
        self._has_graded = True
        return Grades(self.block)

    def attach_all_tables(self) -> None:
        """Attach the lessons and the grades."""
        _ = self.lessons, self.grades

    @abstractmethod
    def confidence(self, items: Ints) -> Floats:
        """Return the probability of items' labels."""

    @abstractmethod
    def labels(self, items: Ints) -> list[str]:
        """Return the names of items' labels."""

    @abstractmethod
    def gain(self, items: Ints, annotator: int) -> Floats:
        """Return the information, in nats, expected from an annotator's label of each item node."""

    @abstractmethod
    def grades_of(self, batch: Batch) -> Floats:
        """Return the shares that a batch would have by what is published."""

    @abstractmethod
    def accuracy(self, pairs: Ints) -> Floats:
        """Return the Beta parameters of pairs' accuracy: (2, n)."""

    @abstractmethod
    def chance(self, counts: Floats, pairs: Ints) -> Floats:
        """Return the chance of each cell's class in pairs' contexts, given some counts of shape (cells, n)."""

    @abstractmethod
    def class_balances(self, contexts: Ints) -> list[dict[str, float]]:
        """Return each class's share of contexts."""

    @abstractmethod
    def class_numbers(self, domain: Classes) -> dict[str, int]:
        """Return the number by which each class's name is known in `votes`."""

    @abstractmethod
    def examples(self, items: Ints) -> Examples:
        """Return gold items as the gold layer sees them."""

    @abstractmethod
    def biased_classes(self, contexts: Ints) -> Ints:
        """Return the gold layer's numbers for the classes that can have a bias in contexts: (biases, n)."""

    def set_domain(self, contexts: Ints, domain: Classes) -> None:
        """Count the classes."""
        self._contexts.classes[contexts] = len(domain.keys)

    def class_counts(self, contexts: Ints) -> Ints:
        """Return how many classes contexts fit."""
        return self._contexts.classes.take(contexts)

    def read(self, contexts: Ints, said: Column[str | Soft], number: Callable[[Classes, str], int]) -> Ints:
        """Return a number for the class of each spelling, given its context node and the number of each class key."""
        if not len(contexts):
            return NO_ROWS
        different, place = numbered(contexts)
        domains = list(map(self.domains.__getitem__, different.tolist()))
        identities, domain_place = numbered(np.fromiter(map(id, domains), np.int64, len(domains)))
        by_identity = dict(zip(map(id, domains), domains, strict=True))
        distinct_domains = [by_identity[identity] for identity in identities.tolist()]
        of_domain, code, couple = unique_pairs(domain_place.take(place), said.codes)
        numbers = [
            number(domain, domain.key(as_class(said.values[spelling])))
            for domain, spelling in zip(
                map(distinct_domains.__getitem__, of_domain.tolist()), code.tolist(), strict=True
            )
        ]
        return np.array(numbers, np.int64).take(couple)

    def lesson_by_label(self, batch: Batch) -> Floats:
        """Return the lesson of each label's pair."""
        return get(self.lessons.value, batch.pair)

    def lessons_for(self, pairs: Ints, lessons: Lessons) -> Floats:
        """Return what some lessons teach pairs."""
        block = self.block
        contexts = block.pairs.context[pairs]
        annotators = self.gold_layer.numbering.annotators(block.pairs.node[pairs])
        return lessons.of_pairs(
            block.contexts.node[contexts].astype(np.int64), annotators, self.biased_classes(contexts)
        )

    def gold_items(self) -> Ints:
        """Return the items that have both gold and labels."""
        block = self.block
        if not block.contexts.gold_items.any():
            return NO_ROWS
        items = np.flatnonzero(block.items.has_gold[: block.items.size])
        return items[block.items.count[items] > 0]

    def label_weights(self, batch: Batch) -> Floats:
        """Return the weight of every label."""
        weights = self.block.weights(batch)
        return np.ones(len(batch.pair)) if weights is None else weights.astype(float)

    def floors(self, items: Ints) -> Floats:
        """Return the least probability to publish. Only gold and the plain vote may be exactly 0 or 1."""
        return np.where(self.block.items.has_gold[items], 0, FLOOR * (not self.by_vote))

    def forget(self, items: Ints) -> None:
        """Take items out of the grades."""
        if self._has_graded:
            self.grades.forget(items)

    def grade(self) -> None:
        """Grade the items whose beliefs have changed."""
        self.refresh()
        items = self.ungraded.drain()
        for batch in self.block.batches(items[self.block.items.alive[items]]):
            self.grades.replace(batch, self.grades_of(batch))
            self.block.common.updated.pairs.mark(self.block.pairs.node.take(batch.pair))
            self.block.common.updated.contexts.mark(self.block.contexts.node.take(batch.context))

    def parameters(self) -> dict[str, dict[str, Array]]:
        """Add the lessons."""
        columns = super().parameters()
        columns["pairs"]["lesson"] = self.lessons.value
        return columns

    def recount(self, contexts: Ints, items: Ints) -> None:
        """Leave the items to be graded again."""
        super().recount(contexts, items)
        self.ungraded.mark(items)
        self.has_lessons |= bool(self.lessons.value.any())

    def reported_inputs(self, pairs: Ints) -> PairInputs:
        """Put grades in place of the fit's statistics."""
        return replace(self.block.pair_inputs(pairs), statistics=np.maximum(get(self.grades.pairs.grades, pairs), 0))

    def with_means(self, fields: Fields, domains: list[Classes]) -> Fields:
        """Add `mean` to the fields of posteriors, where their classes are levels."""
        if any(domain.is_ordered for domain in domains):
            fields["mean"] = list(map(_mean_level, domains, fields["probabilities"]))
        return fields

    def scores(self, items: Ints) -> Floats:
        """Return the expected level of ratings."""
        return np.array(self.posteriors(items).get("mean", [None] * len(items)), float)

    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        """See `Report`."""
        return single_offers(items, answered, lambda some: self.gain(some, annotator))

    def doubt(self, items: Ints) -> Floats:
        """Return the probability of all other classes than the label."""
        return 1 - self.confidence(self.item_rows(items))

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        """See `Report`."""
        profiles, place = self.settings_of(items)
        needed = np.array([profile.confidence or DEFAULT_CONFIDENCE for profile in profiles]).take(place)
        for number, profile in enumerate(profiles):
            if profile.class_confidence:
                labels = self.labels(self.item_rows(items[place == number]))
                usual = profile.confidence or DEFAULT_CONFIDENCE
                of_class = {name: profile.confidence_of(name) or usual for name in set(labels)}
                needed[place == number] = list(map(of_class.__getitem__, labels))
        sure: Bools = self.doubt(items) - _ROUNDING <= slack * (1 - needed)
        return sure

    def pair_tallies(self, pairs: Ints, *, checks_only: bool) -> Floats:
        """Add the rows about right and wrong."""
        tally, sums = super().pair_tallies(pairs, checks_only=checks_only), self.grades.pairs
        by_given, right, by_truth = get(sums.on_gold, pairs)
        tally[Tally.GOLD_GRADED] = by_given.sum(axis=0)
        tally[Tally.GOLD_RIGHT] = right.sum(axis=0)
        tally[Tally.GOLD_CHANCE] = (by_given * self.chance(by_truth, pairs)).sum(axis=0)
        tally[Tally.COMPARED] = get(sums.agreement[0], pairs).sum(axis=0).round()
        tally[Tally.CONFIRMED] = np.trace(get(sums.grades, pairs))
        if not checks_only:
            tally[[Tally.GRADED, Tally.RIGHT]] = self._right_of_all(pairs)
            tally[[Tally.LEAD, Tally.USUAL_LEAD, Tally.LEAD_VARIANCE]] = self.leads(pairs)
        return tally

    def _right_of_all(self, pairs: Ints) -> Floats:
        """Return pairs' labels, and how many of them are expected to be right."""
        right, wrong = self.accuracy(pairs)
        labels = get(self.block.pairs.given, pairs).sum(axis=0)
        return np.array([labels, labels * right / (right + wrong)])

    def leads(self, pairs: Ints) -> Floats:
        """Return by how much pairs' agreement beats chance, how much is usual in their contexts, and its variance."""
        count, agreed, squares = get(self.grades.pairs.agreement, pairs)
        all_count, all_agreed = get(self.grades.contexts.agreement, self.block.pairs.context[pairs])
        chance = self.chance(all_count - count, pairs)
        lead = (agreed - count * chance).sum(axis=0)
        variance = (squares - 2 * chance * agreed + count * chance**2).sum(axis=0)
        all_lead = (all_agreed - all_count * self.chance(all_count, pairs)).sum(axis=0)
        usual = np.maximum(all_lead / np.maximum(all_count.sum(axis=0), 1), 0)
        return np.array([lead, count.sum(axis=0) * usual, variance])

    def describe_pairs(self, pairs: Ints) -> Fields:
        """Return `accuracy`."""
        return {"accuracy": beta_estimates(*self.accuracy(pairs))}

    def describe_contexts(self, contexts: Ints) -> Fields:
        """Return `difficulty`, `agreement`, `class_balance` and `calibration`."""
        block = self.block
        nodes, owner = block.graph.pairs.of_context.grouped(block.contexts.node[contexts])
        pairs = block.pairs.places.rows(nodes)
        labels, right = sums = np.zeros((2, len(contexts)))
        for at in block.pair_pieces(np.flatnonzero(pairs >= 0)):
            sums += totals(self._right_of_all(pairs[at]), owner[at], len(contexts))
        compared, agreed = get(self.grades.contexts.agreement, contexts).sum(axis=1)
        return {
            "difficulty": _shares_or_none(labels - right, labels),
            "agreement": _shares_or_none(agreed, compared),
            "class_balance": self.class_balances(contexts),
            "calibration": self._calibrations(contexts),
        }

    def votes(self, contexts: Ints) -> tuple[Units, Ints]:
        """Return where each vote in some context nodes is, and a number for its class."""
        batch, units, is_vote = self.units(contexts)
        return units, classes_given(self.block, batch)[is_vote]

    def alpha(self, contexts: Ints) -> Floats:
        """Count every difference of class as 1, unless the classes are levels."""
        domains = [self.domains[context] for context in contexts.tolist()]
        is_ordered, alpha = np.array([domain.is_ordered for domain in domains]), np.zeros(len(contexts))
        if not is_ordered.all():
            alpha[~is_ordered] = nominal(*self.votes(contexts[~is_ordered]))
        if is_ordered.any():
            units, given = self.votes(contexts[is_ordered])
            levels = [
                {number: domain.level_of[name] for name, number in self.class_numbers(domain).items()}
                for domain in compress(domains, is_ordered)
            ]
            numbers, given = numbered(given)
            context, given, place = unique_pairs(units.context, given)
            level = [levels[at][number] for at, number in zip(context.tolist(), numbers[given].tolist(), strict=True)]
            alpha[is_ordered] = ordinal(units, np.array(level).take(place))
        return alpha

    def rate_fields(
        self, items: Ints, contexts: Segments, names: list[Sequence[str]], shares: Floats, sampled: Ints
    ) -> Fields:
        """Return `Report.rates`, given items' probabilities of the named classes, with gold and without: (2, K, n)."""
        has_gold = self.block.items.has_gold.take(items)
        is_sampled = is_among(self.block.items.node.take(items), sampled)
        by_class = rates(RateInputs(contexts, shares[0], shares[1], has_gold, is_sampled)).swapaxes(0, 1)
        by_context = zip(*(rounded_estimates(*estimates) for estimates in by_class), strict=True)
        return {
            "rates": list(map(dict, map(zip, names, by_context))),
            "rates_corrected": (contexts.sum(is_sampled.astype(float)) > 0).tolist(),
        }

    def checks(self, items: Ints, pairs: Ints) -> Checks:
        """See `Report`. A prediction, a skip or a rare class cannot be checked."""
        block, columns = self.block, np.full((len(Checks._fields), len(items)), np.nan)
        rows = self.item_rows(items)
        for batch in block.batches(np.unique(rows[rows >= 0])):
            classes = np.maximum(self.class_counts(batch.labels.spread(batch.context)), 2)
            different, place = numbered(batch.pair)
            right, wrong = np.concatenate([self.accuracy(some) for some in block.pair_pieces(different)], axis=1)
            accuracy = np.clip(right / (right + wrong), FLOOR, 1 - FLOOR).take(place)
            chance = chances_of_being_right(block, batch, accuracy, classes)
            compared, agreed = get(self.grades.contexts.agreement, batch.context).sum(axis=1)
            usual = accuracy_from_agreement(batch.labels.spread(agreed / np.maximum(compared, 1)), classes)

            votes = np.flatnonzero(self.label_weights(batch) > 0)
            held = pack(batch.labels.spread(block.items.node[batch.rows]), block.pairs.node[batch.pair])[votes]
            _, wanted, found = np.intersect1d(pack(items, pairs), held, return_indices=True)
            columns[:, wanted] = np.array([chance, classes, usual])[:, votes[found]]
        return Checks(*columns)

    def gold_scores(self, items: Ints) -> Scores:
        """Score gold items, each without its own gold."""
        return self.gold_layer.held_out_scores(self.examples(items), self.block.items.node[items])

    def _calibrations(self, contexts: Ints) -> list[Calibration | None]:
        block = self.block
        calibrations: list[Calibration | None] = [None] * len(contexts)
        with_gold = np.flatnonzero(block.contexts.gold_items[contexts])
        items, of_contexts = self.items_by_context(contexts[with_gold])
        is_scored = block.items.has_gold[items] & (block.items.count[items] > 0)
        if is_scored.any():
            scores = np.array(self.gold_scores(items[is_scored]))
            places, starts = np.unique(with_gold[of_contexts.owner[is_scored]], return_index=True)
            for place, part in zip(places, np.split(scores, starts[1:], axis=1), strict=True):
                calibrations[place] = _calibration(Scores(*part))
        return calibrations


def _mean_level(domain: Classes, probabilities: dict[str, float]) -> float | None:
    if not domain.is_ordered:
        return None
    total = sum(domain.level_of[name] * probability for name, probability in probabilities.items())
    return round(total / (sum(probabilities.values()) or 1), DECIMALS)


def _shares_or_none(part: Floats, whole: Floats) -> list[float | None]:
    shares = (part / np.maximum(whole, 0.5)).round(CARD_DECIMALS).tolist()
    return [share if is_known else None for share, is_known in zip(shares, whole > 0.5, strict=True)]


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Return the expected calibration error over equal bins of confidence."""
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def _calibration(scores: Scores) -> Calibration:
    return Calibration(
        n_items=len(scores.right),
        accuracy=round(float(scores.right.mean()), CARD_DECIMALS),
        log_loss=round(float(scores.loss.mean()), CARD_DECIMALS),
        ece=round(calibration_error(scores.confidence, scores.right), CARD_DECIMALS),
    )
