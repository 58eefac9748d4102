"""The report on contexts whose pairs have one accuracy."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, put
from streamctx.core.columns.grouping import numbered, starts_of_runs
from streamctx.core.columns.table import Table, Values, column
from streamctx.core.events import Column
from streamctx.inference.audits.rates import ColdSums, Shares
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.inference.keyed_sums import Terms
from streamctx.inference.protocols import ANY_OUTCOME, Fields, Outcomes, Scale, TagsOf
from streamctx.labeltypes.categorical.card_sums import classes_given, or_gold
from streamctx.labeltypes.categorical.classes import Classes, tag
from streamctx.labeltypes.categorical.gold.coefficients import correct_many_classes
from streamctx.labeltypes.categorical.gold.examples import NO_CLASS, Examples
from streamctx.labeltypes.categorical.many_classes import GivenClasses, ManyClasses
from streamctx.labeltypes.categorical.probabilities import TIE, entropy, one_hot
from streamctx.labeltypes.categorical.rate_fields import rate_fields
from streamctx.labeltypes.categorical.report import DECIMALS, ClassReport, GoldScorer, renamed_tags, with_means

_ALL_LISTED = 64  # posteriors list every fitted class of a context that has at most this many
_LIKELIEST = 20  # classes listed where a context has more
_COMMONEST = 20  # classes shown in a context's balance
_LEADING = 4  # probabilities that are kept by item, to tell whether it has moved
_ANY_CLASS = -1  # a key that is no tag

_ByName = dict[str, float]


class _Labels(Table):
    """The probability of each label's class."""

    def __init__(self) -> None:
        self.fitted = column(float)
        self.corrected = column(float)  # by the gold layer


class ManyClassesReport(ClassReport):
    """Keeps each item's few largest probabilities. A class's number, and an item's top, is the class's tag."""

    model: ManyClasses

    def __init__(self, block: Block, domains: dict[int, Classes], gold: GoldScorer) -> None:
        super().__init__(block, domains, gold, ItemSummaries(_LEADING, float, np.int64))
        self._labels = block.pool.attach(_Labels(), "classes")
        self._cold_labels = self.new_cold_sums("cold labels", rows=0)  # and gold, by tag

    def set_domain(self, contexts: Ints, domain: Classes) -> None:
        """Tell the model the number of classes."""
        super().set_domain(contexts, domain)
        self.block.contexts.frame[0, contexts] = len(domain.keys)
        self.block.contexts.waiting.mark(contexts)

    def change_domain(self, context: int, old: Classes) -> Ints:
        """Return all items if they list other classes now, or else those whose own classes have new names."""
        block, new = self.block, self.domains[context]
        row = block.contexts.places.rows(np.array([context]))
        self.set_domain(row, new)
        if old.names != new.names and min(len(old.names), len(new.names)) <= _ALL_LISTED:
            block.common.updated.cold_in_contexts.mark(np.array([context]))
            return block.items.node[block.items_in(row)]
        if not (renamed := list(renamed_tags(old, new))):
            return NO_ROWS
        block.common.updated.cold_in_contexts.mark(np.array([context]))
        batch = block.batch(block.items_in(row))
        is_renamed = np.isin(self.top(batch.rows), renamed)
        is_renamed[batch.labels.owner[np.isin(classes_given(block, batch), renamed)]] = True
        return block.items.node[batch.rows[is_renamed]]

    def class_number(self, domain: Classes, key: str) -> int:
        return tag(key)

    def summarise(self, batch: Batch) -> ItemSummary:
        """Take the model's probabilities, then apply the gold layer and gold. Of tied classes, the lowest tag wins."""
        evidence = self.block.evidence(batch)
        given = GivenClasses(evidence)
        probabilities = self.model.probabilities(evidence, given)
        put(self._labels.fitted, batch.places, probabilities.value[given.of_label])
        if self.has_coefficients:
            coefficients = get(self.coefficients.value, batch.pair)
            probabilities = correct_many_classes(probabilities, evidence, given, coefficients)
        put(self._labels.corrected, batch.places, probabilities.value[given.of_label])

        leading = _leading(probabilities.value, given)
        tied = np.flatnonzero(probabilities.value >= leading[0, given.item] - TIE)
        first_tied = tied[starts_of_runs(given.item[tied])]
        top = np.zeros(len(evidence), np.int64)
        top[given.item[first_tied]] = given.tag[first_tied]
        top = np.where(evidence.has_gold, evidence.gold[0], top)
        leading[:, evidence.has_gold] = one_hot(np.zeros(1, np.intp), _LEADING)

        against_vote = np.zeros(len(evidence), bool)
        against_vote[given.item] = (given.of_items.count[given.item] == 1) & (given.tag != top[given.item])
        self.uncounted.mark(batch.items)
        return ItemSummary(leading, top, probabilities.sensitivity, against_vote)

    def confidence(self, items: Ints) -> Floats:
        return get(self.summaries.value[0], items)

    def labels(self, items: Ints) -> list[str]:
        domains = self.domains_of(self.block.items.context.take(items))
        return [domain.name_of_tag[top] for domain, top in zip(domains, self.top(items).tolist(), strict=True)]

    def posteriors(self, items: Ints) -> Fields:
        rows = self.item_rows(items)
        batch = self.block.batch(rows)
        given, domains = GivenClasses(self.block.evidence(batch)), self.domains_of(batch.context)
        tags, counts = given.tag.tolist(), np.bincount(given.of_label).tolist()
        chances = given.from_labels(get(self._labels.corrected, batch.places)).tolist()
        fields: dict[str, Any] = {
            "label": self.labels(rows),
            "confidence": [],
            "probabilities": [],
            "other": [],
            "votes": [],
        }
        columns = given.of_items.start, given.of_items.count, self.block.items.has_gold[rows], self.floors(rows)
        by_item = zip(domains, fields["label"], *(values.tolist() for values in columns), strict=True)
        for domain, label, start, count, has_gold, floor in by_item:
            own = slice(start, start + count)
            names = list(map(domain.name_of_tag.__getitem__, tags[own]))
            of_given = {label: 1.0} if has_gold else dict(zip(names, _levelled(chances[own]), strict=True))
            probabilities, other = _listed(of_given, label, domain, floor)
            fields["confidence"].append(probabilities[label])
            fields["probabilities"].append(probabilities)
            fields["other"].append(other)
            fields["votes"].append(_most_votes(list(zip(names, counts[own], strict=True))))
        return with_means(fields, domains)

    def gain(self, items: Ints, inputs: PairInputs, place: Ints) -> Floats:
        """Return the information on whether the leading class is right: the answer names it, or does not."""
        right, wrong = self.model.accuracy(inputs)[:, place]
        classes = self.class_counts(self.block.items.context.take(items))
        names_it = np.array([right, wrong / (classes - 1)]) / (right + wrong)
        truth = np.array([self.confidence(items), 1 - self.confidence(items)])
        confusion = np.array([names_it, 1 - names_it])  # (answer, truth, n)
        information: Floats = entropy((truth * confusion).sum(axis=1)) - (truth * entropy(confusion)).sum(axis=0)
        return information

    def published_shares(self, batch: Batch) -> Floats:
        right = or_gold(self.block, batch, get(self._labels.corrected, batch.places))
        return np.array([right, 1 - right])

    def accuracy(self, pairs: Ints) -> Floats:
        return self.model.accuracy(self.reported_inputs(pairs))

    def chance(self, counts: Floats, pairs: Ints) -> Floats:
        """Take all classes to be alike."""
        return 1 / self.class_counts(self.block.pairs.context[pairs])[None]

    def _classes_named(self, batch: Batch) -> tuple[Ints, Ints]:
        """Return the place of the item, and the tag, of each of a batch's labels and gold."""
        with_gold = np.flatnonzero(self.block.items.has_gold[batch.rows])
        gold = self.block.items.gold[0, batch.rows[with_gold]]
        return np.append(batch.labels.owner, with_gold), np.append(classes_given(self.block, batch), gold)

    def _commonest_classes(self, context: Ints, batch: Batch, domain: Classes) -> dict[int, float]:
        """Return the commonest classes' shares of one context's labels and gold, by tag, given its items in memory."""
        (tags, place), cold = numbered(self._classes_named(batch)[1]), self._cold_labels.of(context)
        labels = Counter(dict(zip(tags.tolist(), np.bincount(place).tolist(), strict=True)))
        labels.update(dict(zip(cold.keys[0].tolist(), cold.counts.tolist(), strict=True)))
        commonest = set(sorted(domain.name_of_tag, key=lambda tag: -labels[tag])[:_COMMONEST])
        total = labels.total() or 1  # a context that starts afresh has none, until its cold items are fitted again
        return {tag: round(labels[tag] / total, CARD_DECIMALS) for tag in domain.name_of_tag if tag in commonest}

    def class_balances(self, contexts: Ints) -> list[dict[str, float]]:
        balances = []
        for row, domain in zip(contexts[:, None], self.domains_of(contexts), strict=True):
            shares = self._commonest_classes(row, self.block.batch(self.block.items_in(row)), domain)
            balances.append({domain.name_of_tag[tag]: share for tag, share in shares.items()})
        return balances

    def rates(self, contexts: Ints, tags: TagsOf) -> Fields:
        """Give the rates of the classes in each context's balance."""
        block, rows, rates, names = self.block, self.block.contexts.places.rows(contexts), [], []
        for row, domain in zip(rows[:, None], self.domains_of(rows), strict=True):
            batch = block.batch(block.items_in(row))
            classes = np.array(list(self._commonest_classes(row, batch, domain)))
            published, without_gold = self._probabilities_of(batch, classes, len(domain.keys))
            shares = Shares(published, without_gold, block.items.has_gold[batch.rows], self.in_sample(batch.rows))
            rates.append(self.rates_of(row, batch.rows, shares, self._of_cold(row, classes), tags))
            names.append([domain.name_of_tag[tag] for tag in classes.tolist()])
        return rate_fields(rates, names)

    def _chances(self, batch: Batch, given: GivenClasses, classes: Ints | int) -> tuple[Floats, Floats]:
        """Return the probabilities of the classes given, and by item of any other. Those share what is left.

        Each has two rows: corrected by the gold layer, and as fitted.
        """
        columns = self._labels.corrected, self._labels.fitted
        of_given = np.array([given.from_labels(get(of_labels, batch.places)) for of_labels in columns])
        return of_given, np.array(list(map(given.rest, of_given))) / np.maximum(classes - given.of_items.count, 1)

    def _probabilities_of(self, batch: Batch, tags: Ints, classes: int) -> Floats:
        """Return items' probabilities of some classes, with gold and without."""
        given, items = GivenClasses(self.block.evidence(batch)), self.block.items
        row, entry = np.nonzero(tags[:, None] == given.tag)
        of_given, of_others = self._chances(batch, given, classes)
        both = of_others[:, None].repeat(len(tags), axis=1)
        both[:, row, given.item[entry]] = of_given[:, entry]
        has_gold = items.has_gold[batch.rows]
        both[0][:, has_gold] = tags[:, None] == items.gold[0, batch.rows[has_gold]]
        return both

    @cached_property
    def _classes_when_cooled(self) -> Values:
        return self.block.items.attach(Values(np.int32), "classes when cooled")

    def attach_all_tables(self) -> None:
        super().attach_all_tables()
        _ = self._classes_when_cooled

    def before_cold(self, items: Ints) -> None:
        super().before_cold(items)
        self._classes_when_cooled.value[items] = self.class_counts(self.block.items.context.take(items))

    def count_cold(self, items: Ints, sign: int) -> None:
        super().count_cold(items, sign)
        for piece, runs, contexts in self.in_runs(items):
            batch = self.block.batch(piece)
            item, tags = self._classes_named(batch)
            self._cold_labels.add(contexts, Terms.each(runs.owner[item], tags), sign)
            self.cold_rates.add(contexts, self._rate_terms(batch, runs.owner), sign)

    def _named_and_any(self, batch: Batch, classes: Ints) -> tuple[Ints, Ints, Floats, Floats]:
        """Return the item and the tag of each class that labels or gold name, its chances, and those of any other.

        Chances have two rows: as published, and without gold.
        """
        given, items = GivenClasses(self.block.evidence(batch)), self.block.items
        has_gold = items.has_gold[batch.rows]
        gold = np.where(has_gold, items.gold[0, batch.rows], _ANY_CLASS)
        of_given, of_others = self._chances(batch, given, classes)
        has_gold_given = given.of_items.sum((given.tag == gold[given.item]).astype(float)) > 0
        unguessed = np.flatnonzero(has_gold & ~has_gold_given)
        item, tags = np.append(given.item, unguessed), np.append(given.tag, gold[unguessed])
        of_named = np.hstack([of_given, of_others[:, unguessed]])
        of_named[0] = np.where(has_gold[item], tags == gold[item], of_named[0])
        of_others[0] *= ~has_gold
        return item, tags, of_named, of_others

    def _rate_terms(self, batch: Batch, context: Ints) -> Terms:
        """Return what items add to the rate of `_ANY_CLASS`, and what they add beyond that to the classes they name."""
        has_gold, is_sampled = self.block.items.has_gold[batch.rows], self.in_sample(batch.rows)
        item, tags, named, others = self._named_and_any(batch, self._classes_when_cooled.value[batch.rows])
        of_named = Shares(named[0], named[1], has_gold[item], is_sampled[item]).sums(np.asarray)
        of_any = Shares(others[0], others[1], has_gold, is_sampled).sums(np.asarray)
        bands = self.bands(batch.rows)
        return Terms.join(
            Terms.each(context, np.array([np.full(len(context), _ANY_CLASS), bands]), of_any),
            Terms.each(context[item], np.array([tags, bands[item]]), of_named - of_any[:, item]),
        )

    def scale(self, context: int) -> Scale:
        return self.domains[context].scale(self.domains[context].classes)

    def outcomes(self, items: Ints) -> Outcomes:
        batch = self.block.batch(self.item_rows(items))
        item, tags, named, others = self._named_and_any(batch, self.class_counts(batch.context))
        domains = self.domains_of(batch.context[item])
        names = [domain.name_of_tag[tag] for domain, tag in zip(domains, tags.tolist(), strict=True)]
        published, without_gold = np.hstack([named - others[:, item], others])
        owners = np.append(item, np.arange(len(items)))
        return Outcomes(owners, Column.of(names + [ANY_OUTCOME] * len(items)), without_gold, published)

    def _of_cold(self, context: Ints, tags: Ints) -> ColdSums:
        """Return what one context's cold items add to the rates of some classes."""
        cold = self.cold_rates.of(context)
        named, bands = cold.keys
        adds_to = (tags[:, None] == named) | (named == _ANY_CLASS)
        at = np.flatnonzero(adds_to.any(axis=0))
        return ColdSums(bands[at], cold.values[:, None, at] * adds_to[:, at])

    def examples(self, items: Ints) -> Examples:
        """Make an option of each class that was given, and a last one of all the others."""
        block, batch = self.block, self.block.batch(items)
        given = GivenClasses(block.evidence(batch))
        ends = given.of_items.count.cumsum()
        of_given = given.from_labels(get(self._labels.fitted, batch.places))
        probability = np.insert(of_given, ends, given.rest(of_given))
        is_gold = given.tag == block.items.gold[0, items[given.item]]
        return Examples(
            context=block.contexts.node[batch.context].astype(np.int64),
            option_example=np.arange(len(items)).repeat(given.of_items.count + 1),
            option_class=np.full(len(probability), NO_CLASS),
            probability=probability,
            usual=probability,
            is_sampled=self.in_sample(items),
            is_gold=np.insert(is_gold, ends, given.of_items.sum(is_gold.astype(float)) == 0),
            label_option=given.of_label + batch.labels.owner,
            annotator=self.gold.numbering.annotators(block.pairs.node[batch.pair]),
            weight=block.evidence(batch).weighted(np.ones(len(batch.pair))),
        )


def _leading(probability: Floats, given: GivenClasses) -> Floats:
    """Return each item's largest probabilities, in order."""
    ranked = probability[np.lexsort((-probability, given.item))]
    rank = np.arange(len(ranked)) - given.of_items.start[given.item]
    leads = rank < _LEADING
    leading = np.zeros((_LEADING, len(given.of_items)))
    leading[rank[leads], given.item[leads]] = ranked[leads]
    return leading


def _levelled(probabilities: list[float]) -> list[float]:
    """Make the classes that tie for the lead equal."""
    least_tied = max(probabilities) - TIE
    tied = [probability for probability in probabilities if probability >= least_tied]
    return [sum(tied) / len(tied) if probability >= least_tied else probability for probability in probabilities]


def _most_votes(votes: list[tuple[str, int]]) -> dict[str, int]:
    """Return the votes of the `_ALL_LISTED` classes that have most, in order of name."""
    if len(votes) > _ALL_LISTED:
        votes = sorted(votes, key=lambda vote: (-vote[1], vote[0]))[:_ALL_LISTED]
    return dict(sorted(votes))


def _listed(given: _ByName, label: str, domain: Classes, floor: float) -> tuple[_ByName, float | None]:
    """Return the `probabilities` and `other` to publish, from those of the classes that an item was given."""
    other = None
    if len(domain.names) <= _ALL_LISTED:
        not_given = [name for name in domain.names if name not in given]
        each = max(1 - sum(given.values()), 0) / max(len(not_given), 1)
        listed = dict.fromkeys(domain.names, each) | given
    else:
        ranked = sorted(given, key=lambda name: (-given[name], name))
        listed = {name: given[name] for name in (*ranked[:_LIKELIEST], label)}
        other = max(round(1 - sum(listed.values()), DECIMALS), floor) or None
    return {name: min(max(round(p, DECIMALS), floor), 1 - floor) for name, p in listed.items()}, other
