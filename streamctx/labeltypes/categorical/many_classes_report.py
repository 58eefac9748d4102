"""The report on contexts whose pairs have one accuracy."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Floats, Ints, get, put
from streamctx.core.columns.grouping import numbered, starts_of_runs
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.report import Belief, Beliefs
from streamctx.inference.protocols import Fields, ItemLabels
from streamctx.labeltypes.categorical.classes import Classes, tag
from streamctx.labeltypes.categorical.gold.correction import correct_many_classes
from streamctx.labeltypes.categorical.gold.examples import NO_CLASS, Examples
from streamctx.labeltypes.categorical.gold.layer import GoldLayer
from streamctx.labeltypes.categorical.grades import classes_given
from streamctx.labeltypes.categorical.many_classes import Answers, ManyClasses
from streamctx.labeltypes.categorical.probabilities import TIE, entropy, one_hot
from streamctx.labeltypes.categorical.report import DECIMALS, ClassReport

LISTED_CLASSES = 64
"""Posteriors list every fitted class of a context that has at most this many."""

_LIKELIEST = 20  # classes listed where a context has more
_COMMONEST = 20  # classes shown in a context's balance
_LEADING = 4  # probabilities in a belief


class _Labels(Table):
    """The probability of each label's class."""

    def __init__(self) -> None:
        self.fitted = column(float)
        self.corrected = column(float)  # by the gold layer


class _Listing(NamedTuple):
    probabilities: dict[str, float]
    other: float | None


class ManyClassesReport(ClassReport):
    """A belief has an item's few largest probabilities, and its top is a class's tag."""

    def __init__(self, block: Block, domains: dict[int, Classes], gold_layer: GoldLayer) -> None:
        assert isinstance(block.model, ManyClasses)
        self.model = block.model
        super().__init__(block, domains, gold_layer, Beliefs(_LEADING, float, np.int64), calibrator=None, biases=0)
        self._labels = block.pool.attach(_Labels())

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
        if old.names != new.names and min(len(old.names), len(new.names)) <= LISTED_CLASSES:
            return block.items.node[block.items_in(row)]
        renamed = [tag(key) for key, name in old.name_of.items() if new.name_of.get(key, name) != name]
        if not renamed:
            return NO_ROWS
        batch = block.batch(block.items_in(row))
        is_renamed = np.isin(self.top(batch.rows), renamed)
        is_renamed[batch.labels.owner[np.isin(classes_given(block, batch), renamed)]] = True
        return block.items.node[batch.rows[is_renamed]]

    def encode(self, labels: ItemLabels) -> Encoded:
        """Give each label the tag of its class."""
        contexts = self.block.graph.items.context.take(labels.items)
        tags = self.read(labels.labels.spread(contexts), labels.said, lambda _, key: tag(key))
        gold = self.read(contexts[labels.has_gold], labels.gold, lambda _, key: tag(key))
        cells = np.zeros(len(tags), np.intp)
        return Encoded(
            labels.items, labels.labels, labels.pair, cells, tags[None], labels.weight, labels.has_gold, gold[None]
        )

    def believe(self, batch: Batch) -> Belief:
        """Take the model's probabilities, then apply the gold layer and gold. Of tied classes, the lowest tag wins."""
        evidence = self.block.evidence(batch)
        answers = Answers(evidence)
        probabilities = self.model.probabilities(evidence, answers)
        put(self._labels.fitted, batch.places, probabilities.value[answers.of_label])
        if self.has_lessons:
            probabilities = correct_many_classes(probabilities, evidence, answers, self.lesson_by_label(batch))
        put(self._labels.corrected, batch.places, probabilities.value[answers.of_label])

        leading = _leading(probabilities.value, answers)
        tied = np.flatnonzero(probabilities.value >= leading[0, answers.item] - TIE)
        first_tied = tied[starts_of_runs(answers.item[tied])]
        top = np.zeros(len(evidence), np.int64)
        top[answers.item[first_tied]] = answers.tag[first_tied]
        top = np.where(evidence.has_gold, evidence.gold[0], top)
        leading[:, evidence.has_gold] = one_hot(np.zeros(1, np.intp), _LEADING)

        against_vote = np.zeros(len(evidence), bool)
        against_vote[answers.item] = (answers.of_items.count[answers.item] == 1) & (answers.tag != top[answers.item])
        self.ungraded.mark(batch.items)
        return Belief(leading, top, probabilities.sensitivity, against_vote)

    def parameters(self) -> dict[str, dict[str, Array]]:
        """Add the labels' probabilities."""
        return super().parameters() | {"labels": self._labels.columns()}

    def confidence(self, items: Ints) -> Floats:
        """See `ClassReport`."""
        return get(self.beliefs.value[0], items)

    def labels(self, items: Ints) -> list[str]:
        """See `ClassReport`."""
        domains = self.domains_of(self.block.items.context.take(items))
        return [domain.name_of_tag[top] for domain, top in zip(domains, self.top(items).tolist(), strict=True)]

    def posteriors(self, items: Ints) -> Fields:
        """See `Report`."""
        rows = self.item_rows(items)
        batch = self.block.batch(rows)
        answers = Answers(self.block.evidence(batch))
        tags, counts = answers.tag.tolist(), np.bincount(answers.of_label).tolist()
        chances = answers.from_labels(get(self._labels.corrected, batch.places)).tolist()
        labels = self.labels(rows)
        fields: Fields = {"label": labels, "confidence": [], "probabilities": [], "other": [], "votes": []}
        columns = (answers.of_items.start, answers.of_items.count, self.block.items.has_gold[rows], self.floors(rows))
        for domain, label, start, count, has_gold, floor in zip(
            self.domains_of(batch.context), labels, *(values.tolist() for values in columns), strict=True
        ):
            own = slice(start, start + count)
            names = list(map(domain.name_of_tag.__getitem__, tags[own]))
            given = {label: 1.0} if has_gold else dict(zip(names, _levelled(chances[own]), strict=True))
            listing = _listing(given, label, domain, floor)
            fields["confidence"].append(listing.probabilities[label])
            fields["probabilities"].append(listing.probabilities)
            fields["other"].append(listing.other)
            fields["votes"].append(_commonest(list(zip(names, counts[own], strict=True))))
        return self.with_means(fields, self.domains_of(batch.context))

    def gain(self, items: Ints, annotator: int) -> Floats:
        """Return the information on whether the leading class is right: the answer names it, or does not."""
        rows = self.item_rows(items)
        contexts, place = numbered(self.block.items.context.take(rows))
        right, wrong = self.model.accuracy(self.inputs_of(annotator, contexts))
        names_it = (np.array([right, wrong / (self.class_counts(contexts) - 1)]) / (right + wrong))[:, place]
        belief = np.array([self.confidence(rows), 1 - self.confidence(rows)])
        answer = (belief * names_it).sum(axis=0)
        noise = (belief * entropy(np.array([names_it, 1 - names_it]))).sum(axis=0)
        information: Floats = entropy(np.array([answer, 1 - answer])) - noise
        return information

    def grades_of(self, batch: Batch) -> Floats:
        """Return the probability that each label is right, and wrong."""
        block = self.block
        has_gold = batch.labels.spread(get(block.items.has_gold, batch.items))
        is_gold = classes_given(block, batch) == batch.labels.spread(get(block.items.gold[0], batch.items))
        right = np.where(has_gold, is_gold, get(self._labels.corrected, batch.places))
        return np.array([right, 1 - right])

    def accuracy(self, pairs: Ints) -> Floats:
        """See `ClassReport`."""
        return self.model.accuracy(self.reported_inputs(pairs))

    def chance(self, counts: Floats, pairs: Ints) -> Floats:
        """Take all classes to be alike."""
        chance: Floats = 1 / self.class_counts(self.block.pairs.context[pairs])[None]
        return chance

    def class_balances(self, contexts: Ints) -> list[dict[str, float]]:
        """Return the commonest classes' shares of the labels and gold."""
        block, balances = self.block, []
        for place, domain in enumerate(self.domains_of(contexts)):
            items = block.items_in(contexts[place : place + 1])
            gold = block.items.gold[0, items[block.items.has_gold[items]]]
            tags, said = numbered(np.concatenate([classes_given(block, block.batch(items)), gold]))
            labels = Counter(dict(zip(tags.tolist(), np.bincount(said).tolist(), strict=True)))
            names = domain.name_of_tag
            commonest = set(sorted(names, key=lambda tag: -labels[tag])[:_COMMONEST])
            balances.append(
                {names[tag]: round(labels[tag] / len(said), CARD_DECIMALS) for tag in names if tag in commonest}
            )
        return balances

    def class_numbers(self, domain: Classes) -> dict[str, int]:
        """Return the tags."""
        return {name: tag for tag, name in domain.name_of_tag.items()}

    def rates(self, contexts: Ints, sampled: Ints) -> Fields:
        """Give the rates of the classes in each context's balance."""
        block, rows = self.block, self.block.contexts.places.rows(contexts)
        fields: Fields = {"rates": [], "rates_corrected": []}
        for place, (domain, balance) in enumerate(zip(self.domains_of(rows), self.class_balances(rows), strict=True)):
            items = block.items_in(rows[place : place + 1])
            tags = np.array(list(map(self.class_numbers(domain).__getitem__, balance)))
            shares = self._shares(block.batch(items), tags, len(domain.keys))
            own = self.rate_fields(items, Segments(np.array([len(items)])), [list(balance)], shares, sampled)
            for name, values in own.items():
                fields[name] += values
        return fields

    def _shares(self, batch: Batch, tags: Ints, classes: int) -> Floats:
        """Return items' probabilities of some classes, with gold and without. Those not given share what is left."""
        answers, items = Answers(self.block.evidence(batch)), self.block.items
        row, answer = np.nonzero(tags[:, None] == answers.tag)
        shares = np.zeros((2, len(tags), len(batch.rows)))
        for share, of_labels in zip(shares, (self._labels.corrected, self._labels.fitted), strict=True):
            given = answers.from_labels(get(of_labels, batch.places))
            share[:] = answers.rest(given) / np.maximum(classes - answers.of_items.count, 1)
            share[row, answers.item[answer]] = given[answer]
        has_gold = items.has_gold[batch.rows]
        shares[0][:, has_gold] = tags[:, None] == items.gold[0, batch.rows[has_gold]]
        return shares

    def biased_classes(self, contexts: Ints) -> Ints:
        """Return none."""
        return np.zeros((0, len(contexts)), np.int64)

    def examples(self, items: Ints) -> Examples:
        """Make an option of each class that was given, and a last one of all the others."""
        block, batch = self.block, self.block.batch(items)
        answers = Answers(block.evidence(batch))
        option = np.arange(len(answers)) + answers.item
        last_option = np.cumsum(answers.of_items.count + 1) - 1
        probability = np.zeros(len(answers) + len(items))
        probability[option] = answers.from_labels(get(self._labels.fitted, batch.places))
        probability[last_option] = answers.rest(probability[option])
        is_gold = np.zeros(len(probability), bool)
        is_gold[option] = answers.tag == block.items.gold[0, items[answers.item]]
        is_gold[last_option] = answers.of_items.sum(is_gold[option].astype(float)) == 0
        return Examples(
            context=block.contexts.node[batch.context].astype(np.int64),
            option_example=last_option.searchsorted(np.arange(len(probability))),
            option_class=np.full(len(probability), NO_CLASS),
            probability=probability,
            usual=probability,
            is_gold=is_gold,
            label_option=option[answers.of_label],
            annotator=self.gold_layer.numbering.annotators(block.pairs.node[batch.pair]),
            weight=self.label_weights(batch),
        )


def _leading(probability: Floats, answers: Answers) -> Floats:
    """Return each item's largest probabilities, in order."""
    ranked = probability[np.lexsort((-probability, answers.item))]
    rank = np.arange(len(answers)) - answers.of_items.start[answers.item]
    leads = rank < _LEADING
    leading = np.zeros((_LEADING, len(answers.of_items)))
    leading[rank[leads], answers.item[leads]] = ranked[leads]
    return leading


def _levelled(probabilities: list[float]) -> list[float]:
    """Make the classes that tie for the lead equal."""
    least_tied = max(probabilities) - TIE
    tied = [probability for probability in probabilities if probability >= least_tied]
    return [sum(tied) / len(tied) if probability >= least_tied else probability for probability in probabilities]


def _commonest(votes: list[tuple[str, int]]) -> dict[str, int]:
    """Return the votes of up to `LISTED_CLASSES` classes, those with most, in order of name."""
    if len(votes) > LISTED_CLASSES:
        votes = sorted(votes, key=lambda vote: (-vote[1], vote[0]))[:LISTED_CLASSES]
    return dict(sorted(votes))


def _listing(given: dict[str, float], label: str, domain: Classes, floor: float) -> _Listing:
    """Choose the classes to publish, from the probabilities of those that an item was given."""
    ranked = sorted(given, key=lambda name: (-given[name], name))
    other = None
    if len(domain.names) <= LISTED_CLASSES:
        unnamed = [name for name in domain.names if name not in given]
        each = max(1 - sum(given.values()), 0) / max(len(unnamed), 1)
        listed = dict.fromkeys(domain.names, each) | given
    else:
        listed = {name: given[name] for name in (*ranked[:_LIKELIEST], label)}
        other = max(round(1 - sum(listed.values()), DECIMALS), floor) or None
    return _Listing({name: min(max(round(p, DECIMALS), floor), 1 - floor) for name, p in listed.items()}, other)
