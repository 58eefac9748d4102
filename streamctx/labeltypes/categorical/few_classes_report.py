"""The report on contexts whose pairs have a full confusion matrix."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, repeat
from typing import Any, ClassVar

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, pieces, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Values
from streamctx.core.events import Column
from streamctx.core.mappings import Mappings
from streamctx.inference.alpha import Units
from streamctx.inference.audits.rates import RATE_ROWS, ColdSums, Rates, Shares, Sums
from streamctx.inference.estimates import CARD_DECIMALS, accuracy_estimates
from streamctx.inference.hierarchy.block import Batch, Block, add_by_context, replace_terms
from streamctx.inference.hierarchy.calibration import Calibrator
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.inference.keyed_sums import Terms
from streamctx.inference.protocols import CommonestResults, Fields, ItemLabels, Outcomes, Scale, TagsOf
from streamctx.labeltypes.categorical.classes import Classes, Soft, tag
from streamctx.labeltypes.categorical.correlation import CORRELATION
from streamctx.labeltypes.categorical.few_classes import FewClasses
from streamctx.labeltypes.categorical.gold.coefficients import correct_few_classes
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.labeltypes.categorical.ordinal import bias_and_noise
from streamctx.labeltypes.categorical.probabilities import TIE, TINY, entropy, first_of_tied, one_hot
from streamctx.labeltypes.categorical.rare_classes import RareClassLabels
from streamctx.labeltypes.categorical.rate_fields import rate_fields
from streamctx.labeltypes.categorical.report import DECIMALS, ClassReport, GoldScorer, renamed_tags, with_means

_NOT_YET_SEEN = ""  # the key of the class beside which a lone class is fitted
_NOT_YET_SEEN_NAME = " "  # which no class has
_LONG_RUN = 10  # labels, all of one class, that are not taken for the opposite of the truth
_NUMBERS_AT_ONCE = 2**18


class FewClassesReport(ClassReport):
    """Keeps each item's probability of every fitted class. Its top is a class's place, or K for a rare class."""

    model: FewClasses
    calibrator: ClassVar[Calibrator | None] = CORRELATION

    def __init__(self, block: Block, domains: dict[int, Classes], gold: GoldScorer) -> None:
        self.classes = block.model.sizes.cells
        super().__init__(block, domains, gold, ItemSummaries(self.classes, block.model.float_type, np.uint8))
        self._rare = RareClassLabels(block, self.classes)
        self._fitted = block.items.attach(Values(self.model.float_type, self.classes), "fitted")  # before any gold
        self._fitted_sums = block.contexts.attach(Values(float, self.classes), "fitted")
        self._cold_results = self.new_cold_sums("cold results", rows=0)  # by top

    def change_domain(self, context: int, old: Classes) -> Ints:
        """Return all items if a fitted class has a new name, or else those with a rare class that has one."""
        new, block = self.domains[context], self.block
        if new.names != old.names:
            block.common.updated.cold_in_contexts.mark(np.array([context]))
            return get(block.items.node, block.items_in(block.contexts.places.rows(np.array([context]))))
        if not (renamed := renamed_tags(old, new)):
            return NO_ROWS
        block.common.updated.cold_in_contexts.mark(np.array([context]))
        items = block.items_in(block.contexts.places.rows(np.array([context])))
        at = [place for place, rare in self._rare.among(items) if any(each.tag in renamed for each in rare)]
        return get(block.items.node, items[at])

    def class_number(self, domain: Classes, key: str) -> int:
        return domain.place_of[key] if key in domain.place_of else self.classes + tag(key)

    def encode(self, labels: ItemLabels) -> Encoded:
        """Add the probabilities that labels give, and set the labels of rare classes aside."""
        encoded = super().encode(labels)
        if self.model.sizes.reals:
            encoded = replace(encoded, reals=self._soft_probabilities(labels))
        return self._rare.set_aside(encoded, self.domains)

    def _soft_probabilities(self, labels: ItemLabels) -> Floats:
        """Return what each label gives to each class: (K, L). One that names a single class gives nothing."""

        @cache
        def cells(context: int, spellings: tuple[str, ...]) -> list[int]:
            domain = self.domains[context]
            return [domain.place_of[domain.key(spelling)] for spelling in spellings]

        contexts = labels.labels.spread(self.block.graph.items.context.take(labels.items))
        contexts, codes, place = unique_pairs(contexts, labels.readings.codes)
        different = np.zeros((len(codes), self.classes), self.model.float_type)
        for row, context, code in zip(different, contexts.tolist(), codes.tolist(), strict=True):
            if isinstance(reading := labels.readings.values[code], Soft):
                row[:] = np.bincount(cells(context, reading.named.spellings), reading.probabilities, self.classes)
        return get(different.T / np.maximum(different.sum(axis=1), TINY), place)

    def placed(self, items: Ints) -> None:
        self._rare.place(items)

    def forget(self, items: Ints) -> None:
        super().forget(items)
        self._rare.forget(items)

    def drop(self, items: Ints) -> None:
        super().drop(items)
        self._set_fitted(items, np.zeros((self.classes, len(items))))

    def _set_fitted(self, items: Ints, probabilities: Floats) -> None:
        change = replace_terms(self._fitted.value, items, probabilities)
        add_by_context(self._fitted_sums.value, self.block.items.context.take(items), change)

    def summarise(self, batch: Batch) -> ItemSummary:
        """Take the model's probabilities, then apply the gold layer, gold itself and the rare classes."""
        evidence = self.block.evidence(batch)
        calibration = self.calibration.of(batch.context) if self.calibration else np.zeros((0, len(evidence)))
        probabilities = self.model.probabilities(evidence, calibration.astype(self.model.float_type))
        self._set_fitted(batch.rows, probabilities.value * (batch.labels.count > 0))
        if self.has_coefficients:
            probabilities = correct_few_classes(probabilities, evidence, get(self.coefficients.value, batch.pair))
        value = probabilities.value
        if evidence.has_gold.any():
            value = np.where(evidence.has_gold, one_hot(evidence.gold[0], self.classes), value)
        top = np.minimum(first_of_tied(value), self.class_counts(batch.context) - 1)
        votes = self._vote_counts(batch)
        is_unanimous = votes.max(axis=0) == np.maximum(votes.sum(axis=0), 1)
        against_vote = is_unanimous & (votes[top, np.arange(len(top))] == 0)

        for place, rare in self._rare.among(batch.rows):
            against_vote[place] = evidence.has_gold[place] and len(rare) == 1 and not votes[:, place].any()
            value[:, place] *= 1 - sum(each.probability for each in rare)
            if rare[0].probability > value[:, place].max() + TIE:
                top[place] = self.classes
        self.uncounted.mark(batch.items)
        return ItemSummary(value, top, probabilities.sensitivity, against_vote)

    def _vote_counts(self, batch: Batch) -> Ints:
        """Count items' labels by class, leaving out predictions: (K, n)."""
        items, weight = len(batch.rows), self.block.weights(batch)
        cells = batch.given * items + batch.labels.owner
        counts = np.bincount(cells if weight is None else cells[weight > 0], minlength=self.classes * items)
        return counts.reshape(-1, items)

    def confidence(self, items: Ints) -> Floats:
        """A class that has not been seen yet is never the label."""
        probabilities = self.summary(items)
        has_several = self.class_counts(self.block.items.context.take(items)) > 1
        confidence: Floats = np.where(has_several, probabilities.max(axis=0), probabilities[0])
        for place, rare in self._rare.among(items):
            confidence[place] = max(confidence[place], rare[0].probability)
        return confidence

    def labels(self, items: Ints) -> list[str]:
        of_items, top = self.block.items.context.take(items), self.top(items)
        contexts, classes, codes = unique_pairs(of_items, top % self.classes)
        names = [domain.names[at] for domain, at in zip(self.domains_of(contexts), classes.tolist(), strict=True)]
        labels = list(map(names.__getitem__, codes.tolist()))
        for place, rare in self._rare.among(items):
            if top[place] == self.classes:
                labels[place] = self.domains_of(of_items[[place]])[0].name_of_tag[rare[0].tag]
        return labels

    def posteriors(self, items: Ints) -> Fields:
        rows = self.item_rows(items)
        contexts, of_context = numbered(self.block.items.context.take(rows))
        distinct_domains, exact, floors = self.domains_of(contexts), self.summary(rows), self.floors(rows)
        domains = list(map(distinct_domains.__getitem__, of_context.tolist()))
        # A lone class leaves out the one not yet seen, so its names are one short.
        names = Column([domain.names for domain in distinct_domains], of_context.astype(np.int32))
        shown, labels = _rounded(exact, floors), self.labels(rows)
        confidence = shown[self.top(rows) % self.classes, np.arange(len(rows))].tolist()
        probabilities: Sequence[dict[str, Any]] = Mappings(names, shown)
        votes: Sequence[dict[str, Any]] = Mappings(names, self._vote_counts(self.block.batch(rows)), without_zeros=True)
        if with_rare_classes := list(self._rare.among(rows)):
            probabilities, votes = list(probabilities), list(votes)
        for place, rare in with_rare_classes:
            rare_votes = {domains[place].name_of_tag[each.tag]: each.labels for each in rare}
            with_rare = np.append(exact[:, place], [each.probability for each in rare])
            rounded = _rounded(with_rare[:, None], floors[place])[:, 0].tolist()
            probabilities[place].update(zip([*domains[place].names, *rare_votes], rounded, strict=True))
            votes[place].update(rare_votes)
            confidence[place] = probabilities[place][labels[place]]
        fields: Fields = {"label": labels, "confidence": confidence, "probabilities": probabilities, "votes": votes}
        is_lone = self.class_counts(self.block.items.context.take(rows)) == 1
        if is_lone.any():
            fields["other"] = [other or None for other in (shown[1] * is_lone).tolist()]
        return with_means(fields, domains)

    def gain(self, items: Ints, inputs: PairInputs, place: Ints) -> Floats:
        confusion = self.model.confusion(inputs)
        confusion /= confusion.sum(axis=1, keepdims=True)
        noise = entropy(confusion.swapaxes(0, 1))
        gains = []
        for at in pieces(np.arange(len(items)), self.classes**2, _NUMBERS_AT_ONCE):
            truth = self.summary(items[at])
            truth = truth + (1 - truth.sum(axis=0)) / self.classes  # what rare classes hold could be any class
            answer = (truth[:, None] * get(confusion, place[at])).sum(axis=0)
            gains.append(entropy(answer) - (truth * get(noise, place[at])).sum(axis=0))
        information: Floats = np.maximum(np.concatenate(gains), 0)
        return information

    def published_shares(self, batch: Batch) -> Floats:
        return get(self.summaries.value, batch.items)

    def _balance(self, contexts: Ints) -> Floats:
        """Return each class's share. Unlike the fit, it counts the items that only one-class sources labelled."""
        weights, fitted = get(self.block.contexts.item_sums, contexts), get(self._fitted_sums.value, contexts)
        unweighted = np.maximum(1 - weights.sum(axis=0) / np.maximum(fitted.sum(axis=0), 0.5), 0)
        counts = 1 + weights + unweighted * fitted
        balance: Floats = counts / counts.sum(axis=0)
        return balance

    def class_balances(self, contexts: Ints) -> list[dict[str, float]]:
        balances = self._balance(contexts).round(CARD_DECIMALS).T.tolist()
        names = (domain.names for domain in self.domains_of(contexts))
        return list(map(dict, map(zip, names, balances)))

    def votes(self, items: Ints, of_contexts: Segments) -> tuple[Units, Ints]:
        """Add the labels of rare classes. Who gave them is not kept, so each counts as an annotator of its own."""
        units, given = super().votes(items, of_contexts)
        added = []
        for place, rare in self._rare.among(items):
            for each in rare:
                added += [(of_contexts.owner[place], place, self.classes + each.tag)] * each.labels
        context, item, number = np.hstack([[units.context, units.item, given], np.array(added, int).reshape(-1, 3).T])
        annotator = np.concatenate([units.annotator, self.block.pairs.size + np.arange(len(added))])
        return Units(units.contexts, context, item, annotator), number

    def rates(self, contexts: Ints, tags: TagsOf) -> Fields:
        """Work out the mean probabilities of all contexts at once, and then the rates of each that has an audit."""
        rows = self.block.contexts.places.rows(contexts)
        items, of_contexts = self.items_by_context(rows)
        cold = Sums(*self.cold_rates.of(rows).by_key(len(rows), self.classes)[1:])
        published = of_contexts.sum(self.summary(items)) + cold.published
        without_gold = of_contexts.sum((~self.block.items.has_gold[items]).astype(float)) + cold.population[0]
        means = published / np.maximum(of_contexts.count + cold.items, 1)
        rates = list(map(Rates, means.T, repeat(None), without_gold.round().astype(int).tolist()))
        for place in np.flatnonzero(self.block.graph.arrivals.contexts.last_sampled.take(contexts)).tolist():
            own, context = items[of_contexts.places(np.array([place]))], rows[[place]]
            shares = self._shares(own, self.without_gold(own))
            rates[place] = self.rates_of(context, own, shares, self._of_cold(context), tags)
        return rate_fields(rates, [domain.names for domain in self.domains_of(rows)])

    def scale(self, context: int) -> Scale:
        return self.domains[context].scale(self.domains[context].names)

    def outcomes(self, items: Ints) -> Outcomes:
        rows = self.item_rows(items)
        contexts, place = numbered(self.block.items.context.take(rows))
        padded = ([*domain.names, _NOT_YET_SEEN_NAME][: self.classes] for domain in self.domains_of(contexts))
        cell, item = np.indices((self.classes, len(rows))).reshape(2, -1)
        names = Column(list(chain.from_iterable(padded)), (place[item] * self.classes + cell).astype(np.int32))
        return Outcomes(item, names, self.without_gold(rows).ravel().astype(float), self.summary(rows).ravel())

    def _shares(self, items: Ints, without_gold: Floats) -> Shares:
        return Shares(self.summary(items), without_gold, self.block.items.has_gold[items], self.in_sample(items))

    def _of_cold(self, context: Ints) -> ColdSums:
        cold = self.cold_rates.of(context)
        bands, band = np.unique(cold.keys[1], return_inverse=True)
        return ColdSums(bands, cold._replace(context=band).by_key(len(bands), self.classes)[1:])

    def count_cold(self, items: Ints, sign: int) -> None:
        super().count_cold(items, sign)
        for piece, runs, contexts in self.in_runs(items):
            self._cold_results.add(contexts, Terms.each(runs.owner, self.top(piece)), sign)
            bands, band = np.unique(self.bands(piece), return_inverse=True)
            run, band, group = unique_pairs(runs.owner, band)
            shares = self._shares(piece, self.without_gold_when_cooled(piece))
            sums = shares.sums(partial(totals, group=group, groups=len(run)))
            place, at = np.indices(sums.shape[1:]).reshape(2, -1)
            keys, counts = np.array([place, bands[band[at]]]), np.bincount(group)[at]
            self.cold_rates.add(contexts, Terms(run[at], keys, sums.reshape(RATE_ROWS, -1), counts), sign)

    def without_gold_when_cooled(self, items: Ints) -> Floats:
        """Return what `without_gold` gave as items last became cold."""
        return self.without_gold(items)

    def without_gold(self, items: Ints) -> Floats:
        """Return the probabilities that items would have with no gold."""
        return get(self._fitted.value, items)

    def _expertise(self, pairs: Ints) -> tuple[Floats, Floats]:
        """Return the Beta parameters of pairs' accuracy on each true class."""
        confusion = self.model.confusion(self.reported_inputs(pairs))
        right = np.einsum("mmn->mn", confusion)
        return right, confusion.sum(axis=1) - right

    def accuracy(self, pairs: Ints) -> Floats:
        """Average the accuracy on each class by the class balance, and match the mean and variance."""
        right, wrong = self._expertise(pairs)
        balance, share = self._balance(self.block.pairs.context[pairs]), right / (right + wrong)
        mean = (balance * share).sum(axis=0)
        variance = (balance**2 * share * (1 - share) / (right + wrong + 1)).sum(axis=0)
        beta: Floats = np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1)
        return beta

    def describe_pairs(self, pairs: Ints) -> Fields:
        by_pair = zip(*map(accuracy_estimates, *self._expertise(pairs), repeat(self.mean_doubt(pairs))), strict=True)
        domains = self.domains_of(self.block.pairs.context[pairs])
        names = (domain.names for domain in domains)
        fields = super().describe_pairs(pairs) | {"expertise": list(map(dict, map(zip, names, by_pair)))}
        if any(domain.is_ordered for domain in domains):
            fields |= bias_and_noise(self.reported_inputs(pairs).statistics, domains)
        return fields

    def chance(self, counts: Floats, pairs: Ints) -> Floats:
        """Return each class's share of the counts. With none, the classes are alike."""
        counts = counts + 1e-9
        shares: Floats = counts / counts.sum(axis=0)
        return shares

    def leads(self, pairs: Ints) -> Floats:
        """Hold a one-class source's lead at 0 or above."""
        leads, compared = super().leads(pairs), get(self.card_sums.pairs.agreement[0], pairs)
        has_one_class = (compared.max(axis=0) == compared.sum(axis=0)) & (compared.sum(axis=0) >= _LONG_RUN)
        leads[0, has_one_class] = np.maximum(leads[0, has_one_class], 0)
        return leads

    def commonest_results(self, contexts: Ints) -> CommonestResults:
        rows = self.block.contexts.places.rows(contexts)
        items, of_contexts = self.items_by_context(rows)
        cells = self.top(items) * len(rows) + of_contexts.owner
        results = np.bincount(cells, minlength=(self.classes + 1) * len(rows)).reshape(-1, len(rows))
        results = results + self._cold_results.of(rows).by_key(len(rows), self.classes + 1)[0]
        commonest, given = results[: self.classes].argmax(axis=0), get(self.block.contexts.given, rows)
        own = commonest, np.arange(len(rows))
        return CommonestResults(
            label=[domain.names[place] for domain, place in zip(self.domains_of(rows), commonest, strict=True)],
            item_share=results[own] / np.maximum(results.sum(axis=0), 1),
            vote_share=given[own] / np.maximum(given.sum(axis=0), 1),
        )

    def biased_classes(self, contexts: Ints) -> Ints:
        different, place = numbered(contexts)
        keys = [key for domain in self.domains_of(different) for key in fitted_keys(domain)]
        return self.gold.numbering.classes(keys).reshape(-1, self.classes).T[:, place]

    def examples(self, items: Ints) -> Examples:
        """Make an option of every class."""
        block, batch = self.block, self.block.batch(items)
        sums = get(self._fitted_sums.value, batch.context)
        return Examples(
            context=block.contexts.node[batch.context].astype(np.int64),
            option_example=np.arange(len(items)).repeat(self.classes),
            option_class=self.biased_classes(batch.context).T.ravel(),
            probability=get(self._fitted.value, items).T.ravel().astype(float),
            usual=(sums / sums.sum(axis=0)).T.ravel(),
            is_sampled=self.in_sample(items),
            is_gold=(block.items.gold[0, items, None] == np.arange(self.classes)).ravel(),
            label_option=batch.labels.owner * self.classes + batch.given,
            annotator=self.gold.numbering.annotators(block.pairs.node[batch.pair]),
            weight=block.evidence(batch).weighted(np.ones(len(batch.pair))),
        )


def fitted_keys(domain: Classes) -> tuple[str, ...]:
    """Return the key of each cell's class. A lone class is fitted beside one that has not been seen yet."""
    return domain.keys if len(domain.keys) > 1 else (*domain.keys, _NOT_YET_SEEN)


def _rounded(probabilities: Floats, floor: Floats) -> Floats:
    """Make tied classes equal, and round so that the probabilities still sum to 1."""
    is_tied = probabilities >= probabilities.max(axis=0) - TIE
    ties = is_tied.sum(axis=0)
    levelled = np.where(is_tied, (probabilities * is_tied).sum(axis=0) / ties, probabilities)
    shown = np.maximum(levelled.round(DECIMALS), floor)
    rounded: Floats = (shown + is_tied * (ties == 1) * (1 - shown.sum(axis=0))).round(DECIMALS)
    return rounded
