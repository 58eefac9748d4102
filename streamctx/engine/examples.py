"""Gathers gold items from the fit as examples for the gold layer, and words them for other instances."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from streamctx.arrays import NO_ROWS, Floats, Ints, get
from streamctx.events import Column
from streamctx.model.gold.examples import NO_CLASS, Examples
from streamctx.model.robust import Robust
from streamctx.model.sparse import Answers
from streamctx.state.bank import Bank, Batch
from streamctx.state.fit import Fit
from streamctx.state.tables import Names

_NOT_YET_SEEN = ""  # the name of the class beside which a lone class is fitted


class Gatherer:
    """Numbers contexts, classes and annotators as the gold layer knows them."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._graph = fit, fit.graph
        self._classes = Names[str | None](None)  # None is NO_CLASS
        self._contexts_elsewhere = Names[str]()  # numbered from the top of the range, to stay apart from the graph's

    def annotators(self, pairs: Ints) -> Ints:
        """Return whom pairs' lessons belong to: their annotators or, where trust is not shared, the pairs alone."""
        return (self._graph.pairs.name[pairs] if self._fit.settings.share_trust else pairs).astype(np.int64)

    def classes(self, bank: Bank, contexts: Ints) -> Ints:
        """Return the numbers of the contexts' classes that can have a bias, of shape (classes, n)."""
        if not bank.dense:
            return np.zeros((0, len(contexts)), np.int64)
        different, which = np.unique(contexts, return_inverse=True)
        cells, layout = bank.model.sizes.cells, self._fit.labels.answers.layout
        names = [name for context in different.tolist() for name in (*layout(context).keys, _NOT_YET_SEEN)[:cells]]
        return self._classes.numbers(names).reshape(-1, cells).T[:, which].astype(np.int64)

    def gather(self, items: Ints) -> tuple[Examples, Ints]:
        """Return the examples that some gold items with labels make, and the item of each."""
        parts, taken = [], [NO_ROWS]
        for bank, some in self._fit.items_by_bank(items):
            if bank.model.has_gold_layer:
                gather = self._with_few_classes if bank.dense else self._with_many_classes
                parts.append(gather(bank, bank.batch(some)))
                taken.append(some)
        return Examples.join(parts), np.concatenate(taken)

    def _with_few_classes(self, bank: Bank, batch: Batch) -> Examples:
        """Make an option of every class."""
        assert isinstance(bank.model, Robust)
        classes, contexts = bank.model.classes, self._graph.items.context[batch.items]
        sums = bank.model.fitted_beliefs(get(bank.contexts.item_sums, batch.contexts))
        return Examples(
            context=contexts.astype(np.int64),
            option_example=np.repeat(np.arange(len(contexts)), classes),
            option_class=self.classes(bank, contexts).T.ravel(),
            probability=bank.model.fitted_beliefs(get(bank.items.summary, batch.slots)).T.ravel(),
            usual=(sums / sums.sum(axis=0)).T.ravel(),
            is_gold=(_gold(bank, batch)[:, None] == np.arange(classes)).ravel(),
            label_option=batch.owner * classes + bank.said(batch)[0],
            annotator=self.annotators(bank.labels.pair[batch.labels]),
            weight=_weights(bank, batch),
        )

    def _with_many_classes(self, bank: Bank, batch: Batch) -> Examples:
        """Make an option of each class that was given, and a last one of all the others."""
        answers = Answers(bank.evidence(batch))
        option = np.arange(len(answers.item)) + answers.item
        last_option = np.cumsum(np.bincount(answers.item) + 1) - 1
        probability, is_gold = np.zeros(len(option) + answers.items), np.zeros(len(option) + answers.items, bool)
        probability[option], probability[last_option] = answers.probabilities(bank.shares(batch))
        is_gold[option] = answers.tag == _gold(bank, batch)[answers.item]
        is_gold[last_option] = answers.item_total(is_gold[option].astype(float)) == 0
        return Examples(
            context=self._graph.items.context[batch.items].astype(np.int64),
            option_example=last_option.searchsorted(np.arange(len(probability))),
            option_class=np.full(len(probability), NO_CLASS),
            probability=probability,
            usual=probability,
            is_gold=is_gold,
            label_option=option[answers.of_label],
            annotator=self.annotators(bank.labels.pair[batch.labels]),
            weight=_weights(bank, batch),
        )

    def to_record(self, examples: Examples) -> dict[str, Any]:
        """Return examples with names in place of this instance's numbers."""
        record: dict[str, Any] = {field.name: getattr(examples, field.name) for field in fields(examples)}
        named: dict[str, Names[Any]] = {
            "context": self._graph.contexts,
            "option_class": self._classes,
            "annotator": self._graph.annotators,
        }
        for name, names in named.items():
            numbers, codes = np.unique(record[name], return_inverse=True)
            record[name] = names.at(numbers), codes.astype(np.int32)
        return record

    def from_record(self, record: dict[str, Any]) -> Examples:
        """Undo another instance's `to_record`."""
        (contexts, context), (classes, option_class) = record["context"], record["option_class"]
        annotators, annotator = record["annotator"]
        return replace(
            Examples(**record),
            context=np.iinfo(np.int32).max - self._contexts_elsewhere.numbers(contexts)[context].astype(np.int64),
            option_class=self._classes.numbers(classes)[option_class].astype(np.int64),
            annotator=self._graph.annotator_rows(Column(list(annotators), annotator)).astype(np.int64),
        )


def _gold(bank: Bank, batch: Batch) -> Floats:
    gold: Floats = bank.gold.value[0, bank.places.items.gold[batch.items]]
    return gold


def _weights(bank: Bank, batch: Batch) -> Floats:
    weights = bank.weights(batch)
    return np.ones(len(batch.labels)) if weights is None else weights
