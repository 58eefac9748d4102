"""The base class of the reports on contexts with few classes and with many."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, get, pack, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Values
from streamctx.core.events import Column
from streamctx.core.messages import Calibration
from streamctx.inference.alpha import Units
from streamctx.inference.audits.rates import RATE_ROWS, ColdSums, Rates, Shares, bands_of
from streamctx.inference.estimates import CARD_DECIMALS, accuracy_estimates
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.report import DEFAULT_CONFIDENCE, BlockReport, ItemSummaries
from streamctx.inference.keyed_sums import Terms
from streamctx.inference.protocols import Checks, Fields, ItemLabels, Leans, TagsOf
from streamctx.inference.tally import Tally
from streamctx.labeltypes.categorical.alpha import ClassAlpha
from streamctx.labeltypes.categorical.card_sums import CardSums, chances_of_being_right, classes_given
from streamctx.labeltypes.categorical.classes import Classes, Soft, as_class, tag
from streamctx.labeltypes.categorical.gold.coefficients import BIAS, in_log_odds
from streamctx.labeltypes.categorical.gold.examples import Examples, Numbering, Scores, calibrations
from streamctx.labeltypes.categorical.probabilities import FLOOR
from streamctx.labeltypes.categorical.rate_fields import of_context

DECIMALS = 6  # of a published probability

_ROUNDING = 1e-6  # so that four votes in five reach 0.8


class GoldScorer(Protocol):
    """The part of `GoldLayer` that reports use."""

    numbering: Numbering

    def held_out_scores(self, examples: Examples, items: Ints) -> Scores: ...

    def of_newcomers(self, report: "ClassReport", contexts: Ints) -> Floats: ...


class ClassReport(BlockReport[Classes]):
    """Describes items by the probabilities of classes, and pairs and contexts by how labels fare against those."""

    fits_gold: ClassVar[bool] = False  # whether the model does so itself

    def __init__(self, block: Block, domains: dict[int, Classes], gold: GoldScorer, summaries: ItemSummaries) -> None:
        super().__init__(block, domains, summaries)
        self.gold = gold
        self.uses_gold_layer = not (self.is_vote or self.fits_gold)
        self.has_coefficients = False  # whether the gold layer has given any pair some
        self.uncounted = block.items.attach(Flags(), "uncounted")  # whose probabilities are newer than card sums
        self._has_card_sums = False
        self._classes = block.contexts.attach(Values(np.int32))
        self._alpha = ClassAlpha(self, self.votes, self.class_number)
        self._cold_scores = self.new_cold_sums("cold scores", rows=len(Scores._fields))
        self.cold_rates = self.new_cold_sums("cold rates", rows=RATE_ROWS, key_parts=2)  # by class and band

    @cached_property
    def coefficients(self) -> Values:
        """Each pair's coefficients from the gold layer. Like the card sums, they take no memory until they are used."""
        sizes = self.block.model.sizes
        return self.block.pairs.attach(Values(float, BIAS + (0 if sizes.value else sizes.cells)), "coefficients")

    @cached_property
    def card_sums(self) -> CardSums:
        self._has_card_sums = True
        return CardSums(self.block)

    @cached_property
    def _scores_when_cooled(self) -> Values:
        return self.block.items.attach(Values(np.float32, len(Scores._fields)), "scores when cooled")

    def attach_all_tables(self) -> None:
        _ = self.coefficients, self.card_sums, self._scores_when_cooled

    @abstractmethod
    def class_number(self, domain: Classes, key: str) -> int:
        """Return the number by which a class is encoded."""

    @abstractmethod
    def confidence(self, items: Ints) -> Floats:
        """Return the probability of items' labels."""

    @abstractmethod
    def labels(self, items: Ints) -> list[str]:
        """Return the names of items' labels."""

    @abstractmethod
    def published_shares(self, batch: Batch) -> Floats:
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
    def examples(self, items: Ints) -> Examples:
        """Return gold items as the gold layer sees them."""

    def biased_classes(self, contexts: Ints) -> Ints:
        """Return the gold layer's numbers for the classes that can have a bias in contexts: (classes, n)."""
        return np.zeros((0, len(contexts)), np.int64)

    def set_domain(self, contexts: Ints, domain: Classes) -> None:
        self._classes.value[contexts] = len(domain.keys)

    def class_counts(self, contexts: Ints) -> Ints:
        """Return how many classes contexts fit."""
        return self._classes.value.take(contexts)

    def encode(self, labels: ItemLabels) -> Encoded:
        """Put each label's class number in its cell or, where the model has only one cell, in its value."""
        contexts = self.block.graph.items.context.take(labels.items)
        given = self._class_numbers(labels.labels.spread(contexts), labels.readings)
        gold = self._class_numbers(contexts[labels.has_gold], labels.gold)[None]
        cell, value = (0 * given, given[None]) if self.block.model.sizes.value else (given, given[None][:0])
        return Encoded(labels.items, labels.labels, labels.pair, cell, value, labels.weight, labels.has_gold, gold)

    def _class_numbers(self, contexts: Ints, readings: Column[str | Soft]) -> Ints:
        """Return the class number of each reading, given its context node. Many contexts share one domain object."""
        if not len(contexts):
            return NO_ROWS
        different, place = numbered(contexts)
        domains = list(map(self.domains.__getitem__, different.tolist()))
        _, first, domain_place = np.unique(list(map(id, domains)), return_index=True, return_inverse=True)
        of_domain, codes, place = unique_pairs(domain_place.take(place), readings.codes)
        numbers = [
            self.class_number(domains[at], domains[at].key(as_class(readings.values[code])))
            for at, code in zip(first[of_domain].tolist(), codes.tolist(), strict=True)
        ]
        return np.array(numbers, np.int64).take(place)

    def floors(self, items: Ints) -> Floats:
        """Return the least probability to publish. Only gold and the plain vote may be exactly 0 or 1."""
        return np.where(self.block.items.has_gold[items], 0, FLOOR * (not self.is_vote))

    def forget(self, items: Ints) -> None:
        if self._has_card_sums:
            self.card_sums.forget(items)

    def refresh_cards(self) -> None:
        """Bring summaries, and the sums behind cards, up to date."""
        self.refresh()
        block, items = self.block, self.uncounted.drain()
        for batch in block.batches(items[block.items.alive[items]]):
            self.card_sums.replace(batch, self.published_shares(batch))
            block.common.updated.pairs.mark(block.pairs.node.take(batch.pair))
            block.common.updated.contexts.mark(block.contexts.node.take(batch.context))

    def pair_totals(self, pairs: Ints) -> Floats:
        return self._labels_and_right(pairs)

    def pair_corrections(self, pairs: Ints) -> Floats:
        if not self.has_coefficients:
            return super().pair_corrections(pairs)
        weight, sharpening, *_ = in_log_odds(get(self.coefficients.value, pairs))
        corrections: Floats = weight + sharpening
        return corrections

    def context_corrections(self, contexts: Ints) -> Floats:
        corrections = super().context_corrections(contexts)
        if self.has_coefficients:
            of_gold = in_log_odds(self.gold.of_newcomers(self, contexts))[1:]
            corrections[1 : 1 + len(of_gold)] = of_gold
        table = self.block.contexts
        cold_gold = table.cold_gold_items.take(contexts)
        is_unrenewed = (cold_gold > 0) & (cold_gold == table.gold_items.take(contexts))  # so its pairs keep theirs
        corrections[1:, is_unrenewed] = table.cold_corrections[1:, contexts[is_unrenewed]]
        return corrections

    def reported_inputs(self, pairs: Ints) -> PairInputs:
        """Put the cards' confusion counts in place of the fit's statistics."""
        counts = np.maximum(get(self.card_sums.pairs.confusion_counts, pairs), 0)
        return replace(self.block.pair_inputs(pairs), statistics=counts)

    def scores(self, items: Ints) -> Floats:
        """Return the expected level of ratings."""
        return np.array(self.posteriors(items).get("mean", [None] * len(items)), float)

    def doubt(self, items: Ints) -> Floats:
        return 1 - self.confidence(self.item_rows(items))

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        needed = self.needed_confidence(items)
        profiles, place = self.settings_of(items)
        for number, profile in enumerate(profiles):
            if profile.class_confidence:
                labels = self.labels(self.item_rows(items[place == number]))
                usual = profile.confidence or DEFAULT_CONFIDENCE
                of_class = {name: profile.confidence_of(name) or usual for name in set(labels)}
                needed[place == number] = list(map(of_class.__getitem__, labels))
        return self.doubt(items) - _ROUNDING <= slack * (1 - needed)

    def pair_tallies(self, pairs: Ints, *, checks_only: bool) -> Floats:
        tally, sums = super().pair_tallies(pairs, checks_only=checks_only), self.card_sums.pairs
        by_given, right, by_truth = get(sums.on_gold, pairs)
        tally[Tally.GOLD_SCORED] = by_given.sum(axis=0)
        tally[Tally.GOLD_RIGHT] = right.sum(axis=0)
        tally[Tally.GOLD_CHANCE] = (by_given * self.chance(by_truth, pairs)).sum(axis=0)
        tally[Tally.COMPARED] = get(sums.agreement[0], pairs).sum(axis=0).round()
        tally[Tally.CONFIRMED] = np.trace(get(sums.confusion_counts, pairs))
        if not checks_only:
            tally[Tally.DOUBT] = sums.doubt.take(pairs)
            tally[[Tally.SCORED, Tally.RIGHT]] = self._labels_and_right(pairs)
            tally[[Tally.LEAD, Tally.USUAL_LEAD, Tally.LEAD_VARIANCE]] = self.leads(pairs)
        return tally

    def _labels_and_right(self, pairs: Ints) -> Floats:
        """Return pairs' counts of labels, and how many of those are expected to be right."""
        right, wrong = self.accuracy(pairs)
        labels = get(self.block.pairs.given, pairs).sum(axis=0)
        return np.array([labels, labels * right / (right + wrong)])

    def leads(self, pairs: Ints) -> Floats:
        """Return by how much pairs' agreement beats chance, how much is usual in their contexts, and its variance."""
        count, agreed, squares = get(self.card_sums.pairs.agreement, pairs)
        all_count, all_agreed = self.card_sums.agreement_in(self.block.pairs.context[pairs])
        chance = self.chance(all_count - count, pairs)
        lead = (agreed - count * chance).sum(axis=0)
        variance = (squares - 2 * chance * agreed + count * chance**2).sum(axis=0)
        all_lead = (all_agreed - all_count * self.chance(all_count, pairs)).sum(axis=0)
        usual = np.maximum(all_lead / np.maximum(all_count.sum(axis=0), 1), 0)
        return np.array([lead, count.sum(axis=0) * usual, variance])

    def describe_pairs(self, pairs: Ints) -> Fields:
        right, wrong = self.accuracy(pairs)
        return {"accuracy": accuracy_estimates(right, wrong, self.mean_doubt(pairs))}

    def mean_doubt(self, pairs: Ints) -> Floats:
        """Return the mean doubt of the items on which pairs' labels are compared."""
        sums = self.card_sums.pairs
        doubt: Floats = sums.doubt.take(pairs) / np.maximum(get(sums.agreement[0], pairs).sum(axis=0), 1)
        return doubt

    def describe_contexts(self, contexts: Ints) -> Fields:
        block = self.block
        nodes, owner = block.graph.pairs.of_context.grouped(block.contexts.node[contexts])
        pairs = block.pairs.places.rows(nodes)
        labels, right = sums = get(block.contexts.cold_totals, contexts)
        for at in block.pair_pieces(np.flatnonzero(pairs >= 0)):
            sums += totals(self._labels_and_right(pairs[at]), owner[at], len(contexts))
        compared, agreed = self.card_sums.agreement_in(contexts).sum(axis=1)
        return {
            "difficulty": _shares_or_none(labels - right, labels),
            "agreement": _shares_or_none(agreed, compared),
            "class_balance": self.class_balances(contexts),
            "calibration": self._calibrations(contexts),
        }

    def gold_scores(self, items: Ints) -> Scores:
        """Score gold items, each without its own gold."""
        return self.gold.held_out_scores(self.examples(items), self.block.items.node[items])

    def _scored(self, items: Ints) -> Ints:
        """Return the places of the items that have both gold and labels."""
        return np.flatnonzero(self.block.items.has_gold[items] & (self.block.items.count[items] > 0))

    def _calibrations(self, contexts: Ints) -> list[Calibration | None]:
        with_gold, scores = np.flatnonzero(self.block.contexts.gold_items[contexts]), self._cold_scores.of(contexts)
        items, of_contexts = self.items_by_context(contexts[with_gold])
        if len(at := self._scored(items)):
            scores = Terms.join(self.gold_scores(items[at]).terms(with_gold[of_contexts.owner[at]]), scores)
        return calibrations(scores, len(contexts))

    def votes(self, items: Ints, of_contexts: Segments) -> tuple[Units, Ints]:
        """Return where each vote on some items is, and its class number."""
        batch, units, is_vote = self.units(items, of_contexts)
        return units, classes_given(self.block, batch)[is_vote]

    def alpha(self, contexts: Ints) -> Floats:
        return self._alpha.of(self.block.contexts.places.rows(contexts))

    def in_sample(self, items: Ints) -> Bools:
        """Tell which items are part of an audit."""
        return self.block.graph.arrivals.are_in_sample(self.block.items.node.take(items))

    def bands(self, items: Ints) -> Ints:
        """Return the bands under which items count in `cold_rates`."""
        numbers = self.block.graph.arrivals.items.number.take(self.block.items.node.take(items))
        return bands_of(numbers, self.in_sample(items))

    def rates_of(self, context: Ints, items: Ints, shares: Shares, cold: ColdSums, tags: TagsOf) -> Rates:
        """Return the rates of one context row, given its items in memory."""
        block, node = self.block, self.block.contexts.node[context].item()
        return of_context(block.graph.arrivals, node, block.items.node[items], shares, cold, tags)

    def before_cold(self, items: Ints) -> None:
        if len(scored := items[self._scored(items)]):
            self._scores_when_cooled.value[:, scored] = self.gold_scores(scored)

    def count_cold(self, items: Ints, sign: int) -> None:
        self._alpha.count_cold(items, sign)
        scored = items[self._scored(items)]
        terms = Scores(*get(self._scores_when_cooled.value, scored)).terms(np.arange(len(scored)))
        self._cold_scores.add(self.block.items.context.take(scored), terms, sign)

    def checks(self, items: Ints, pairs: Ints) -> Checks:
        return Checks(*self._of_votes(items, pairs, self._checks, len(Checks._fields)))

    def leans(self, items: Ints, pairs: Ints) -> Leans:
        return Leans(*self._of_votes(items, pairs, self.card_sums.leans, len(Leans._fields)))

    def _of_votes(self, items: Ints, pairs: Ints, measure: Callable[[Batch], Sequence[Array]], rows: int) -> Floats:
        """Measure the label of each item node by each pair node. A prediction, a skip or a rare class gets NaN."""
        block, columns = self.block, np.full((rows, len(items)), np.nan)
        own = np.unique(block.items.places.existing_rows(items))
        for batch in block.batches(own[block.items.count.take(own) > 0]):
            votes = np.flatnonzero(block.all_weights(batch) > 0)
            held = pack(batch.labels.spread(block.items.node[batch.rows]), block.pairs.node[batch.pair])[votes]
            _, wanted, found = np.intersect1d(pack(items, pairs), held, return_indices=True)
            columns[:, wanted] = np.array(measure(batch))[:, votes[found]]
        return columns

    def _checks(self, batch: Batch) -> Checks:
        block, k = self.block, np.maximum(self.class_counts(batch.labels.spread(batch.context)), 2)
        different, place = numbered(batch.pair)
        right, wrong = np.concatenate([self.accuracy(some) for some in block.pair_pieces(different)], axis=1)
        accuracy = np.clip(right / (right + wrong), FLOOR, 1 - FLOOR).take(place)
        compared, agreed = self.card_sums.agreement_in(batch.context).sum(axis=1)
        agreement = batch.labels.spread(agreed / np.maximum(compared, 1))
        usual = (1 + np.sqrt(np.maximum((k - 1) * (k * agreement - 1), 0))) / k  # a, in a² + (1 − a)² / (K − 1)
        return Checks(chances_of_being_right(block, batch, accuracy, k), k.astype(float), usual)


def renamed_tags(old: Classes, new: Classes) -> set[int]:
    """Return the tags of the classes that two domains publish under different names."""
    return {tag(key) for key, name in old.name_of.items() if new.name_of.get(key, name) != name}


def with_means(fields: Fields, domains: list[Classes]) -> Fields:
    """Add `mean`, the expected level, to the fields of posteriors whose classes are levels."""
    if any(domain.is_ordered for domain in domains):
        fields["mean"] = list(map(_mean_level, domains, fields["probabilities"]))
    return fields


def _mean_level(domain: Classes, probabilities: dict[str, float]) -> float | None:
    if not domain.is_ordered:
        return None
    if domain.off_scale:  # even the least probability of a far level would move the mean
        probabilities = {name: p for name, p in probabilities.items() if p > FLOOR or name not in domain.off_scale}
    total = sum(domain.level_of[name] * probability for name, probability in probabilities.items())
    return round(total / (sum(probabilities.values()) or 1), DECIMALS)


def _shares_or_none(part: Floats, whole: Floats) -> list[float | None]:
    shares = (part / np.maximum(whole, 0.5)).round(CARD_DECIMALS).tolist()
    return [share if is_known else None for share, is_known in zip(shares, whole > 0.5, strict=True)]
