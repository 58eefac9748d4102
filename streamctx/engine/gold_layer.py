"""Keeps the gold layer's lessons in step with the gold and the fit, and tells which items they have moved."""

import numpy as np

from streamctx.arrays import NO_ROWS, Floats, Ints, get, put
from streamctx.engine.examples import Gatherer
from streamctx.events import partition_of
from streamctx.model.dense import FLOOR, TIE
from streamctx.model.gold.examples import Examples
from streamctx.model.gold.lessons import BIAS, GOLD_ITEMS, HALF_SUPPORT, SHARPENING, SURENESS, WEIGHT, Lessons
from streamctx.state.bank import Bank
from streamctx.state.fit import Fit
from streamctx.state.graph import GOLD

_BAND = 12  # tolerances within which an example's probability, or a pair's lesson in log odds, may move unheeded
_USUAL_LOG_ODDS = 2.5  # of an item whose probability a change of sharpening moves most
_PACE = 50  # while the fit is busy, it visits this many labels between two lessons for each label on gold
_LEAST_PAUSE = 100_000  # and at least this many
_FOLDS = 5


class GoldLayer:
    """Learns from the gold items here and on other instances. Every instance reaches the same lessons."""

    def __init__(self, fit: Fit) -> None:
        self.gatherer = Gatherer(fit)
        self.lessons = Lessons()
        self.stale = False  # whether the examples may have changed since they were learned from
        self.slack = _BAND * fit.settings.tolerance
        self._fit, self._graph = fit, fit.graph
        self._elsewhere: dict[int, Examples] = {}  # by partition
        self._learned_from = Examples.join([])
        self._visited = 0
        self._folds = [Lessons()] * _FOLDS
        self._folds_stale = False
        self._restored = False

    def note_update(self, bank: Bank, contexts: Ints, labels: int) -> None:
        """Take note that items of these contexts, with so many labels, were updated."""
        self._visited += labels
        if bank.learns_lessons and bank.gold.size and not self.stale:
            contexts = np.unique(contexts)
            self.stale = bool((self._graph.pairs.find(contexts, np.full(len(contexts), GOLD)) >= 0).any())

    def note_labels(self, contexts: Ints) -> None:
        """Take note that labels or gold of these contexts came or went."""
        self.stale |= bool(self.lessons.crowds.of_context.at(contexts).any())

    def note_restored(self, bank: Bank) -> None:
        """Take note that a bank's pairs have come from a snapshot, with the lessons of its time."""
        bank.has_lessons |= bool(bank.pairs.lesson.any())
        if bank.has_lessons or (bank.learns_lessons and bank.gold.size):
            self.stale = self._restored = True

    def replace_elsewhere(self, partition: int, examples: Examples) -> None:
        """Learn from the examples of a partition that another instance holds, in place of its earlier ones."""
        if len(examples) or partition in self._elsewhere:
            self._elsewhere[partition], self.stale = examples, True

    def examples_in(self, contexts: Ints) -> Examples:
        """Return the examples of some contexts, for other instances."""
        items = self._gold_items()
        return self.gatherer.gather(items[np.isin(self._graph.items.context[items], contexts)])[0]

    def _gold_items(self) -> Ints:
        return self._fit.gold_items() if self._fit.settings.model != "vote" else NO_ROWS

    @property
    def has_gold(self) -> bool:
        """Whether it has learned from any gold."""
        return len(self._learned_from) > 0

    def due(self, *, idle: bool) -> bool:
        """Tell whether to learn now. Unless the fit is idle, learning gets a bounded share of the work."""
        pause = max(_PACE * len(self._learned_from.annotator), _LEAST_PAUSE)
        return self.stale and (idle or self._visited >= pause)

    def learn(self) -> Ints:
        """Learn from the examples as they now are. Give pairs their new lessons, and return the items to update."""
        self.stale, self._visited = False, 0
        examples = self._with_those_elsewhere(self.gatherer.gather(self._gold_items())[0])
        if examples.close_to(self._learned_from, self.slack) and not self._restored:
            return NO_ROWS
        self.lessons = _learn(examples, self.lessons, self._fit.settings.tolerance)
        self._learned_from, self._folds_stale, self._restored = examples, True, False
        pairs = self._fit.pairs_by_bank(np.arange(self._graph.pairs.size))
        moved = np.concatenate([NO_ROWS, *(self._teach(bank, some) for bank, some in pairs if bank.learns_lessons)])
        items: Ints = self._fit.labels.item[self._fit.labels.of_pair.members(moved)]
        return items

    def _with_those_elsewhere(self, examples: Examples) -> Examples:
        return Examples.join([examples, *self._elsewhere.values()])

    def _teach(self, bank: Bank, pairs: Ints) -> Ints:
        """Replace the lessons that have moved past the slack, or have lapsed. Return those pairs."""
        crowds, old = self.lessons.crowds, get(bank.pairs.lesson, bank.places.pairs.slot[pairs])
        crowd = crowds.of_context.at(self._graph.pairs.context[pairs])
        taught = (crowd > 0) | (crowds.of_annotator.at(self.gatherer.annotators(pairs)) > 0)
        concerned = np.flatnonzero(taught | old.any(axis=0))
        pairs, new = pairs[concerned], self._lessons_of(bank, pairs[concerned])
        moved = (_drift(old[:, concerned], new) > self.slack) | ~taught[concerned]
        self._put(bank, pairs[moved], new[:, moved])
        retaught: Ints = pairs[moved]
        return retaught

    def teach_new(self, bank: Bank, pairs: Ints) -> None:
        """Give their lessons to pairs whose items are about to be updated."""
        if bank.learns_lessons and self.has_gold:
            self._put(bank, pairs, self._lessons_of(bank, pairs))

    def _lessons_of(self, bank: Bank, pairs: Ints) -> Floats:
        contexts = self._graph.pairs.context[pairs].astype(np.int64)
        return self.lessons.of_pairs(contexts, self.gatherer.annotators(pairs), self.gatherer.classes(bank, contexts))

    def _put(self, bank: Bank, pairs: Ints, lessons: Floats) -> None:
        put(bank.pairs.lesson, bank.places.pairs.slot[pairs], lessons)
        bank.has_lessons |= bool(lessons.any())

    def held_out_scores(self, items: Ints) -> Floats:
        """Score one bank's gold items by lessons learned without them: whether right, the confidence and the loss."""
        examples, _ = self.gatherer.gather(items)
        fold_of = self._folds_of(items)
        self._learn_folds()
        probability = np.zeros(len(examples.option_example))
        for fold, lessons in enumerate(self._folds):
            if (held_out := fold_of == fold).any():
                probability[held_out[examples.option_example]] = lessons.corrected(examples.take(held_out))
        confidence = examples.largest(probability)
        tied = probability >= confidence[examples.option_example] - TIE
        right = tied[examples.is_gold] / examples.total(tied.astype(float))
        return np.array([right, confidence, -np.log(np.maximum(probability[examples.is_gold], FLOOR))])

    def _folds_of(self, items: Ints) -> Ints:
        """Deal items into folds by their names, so that a restart deals them alike."""
        names = self._graph.item_names.at(self._graph.items.name[items])
        return np.array([partition_of(name, _FOLDS) for name in names], np.intp)

    def _learn_folds(self) -> None:
        if not self._folds_stale:
            return
        examples, items = self.gatherer.gather(self._gold_items())
        fold_of = self._folds_of(items)
        for fold, former in enumerate(self._folds):
            others = self._with_those_elsewhere(examples.take(fold_of != fold))
            self._folds[fold] = _learn(others, former, self.slack)
        self._folds_stale = False


def _drift(old: Floats, new: Floats) -> Floats:
    """Measure a change of pairs' lessons by about what it does to log odds."""
    change, gold = np.abs(new - old), [GOLD_ITEMS, SURENESS]
    of_terms = change[WEIGHT] + _USUAL_LOG_ODDS * change[SHARPENING] + 2 * change[BIAS:].max(axis=0, initial=0)
    of_support = (change[gold] / (new[gold] + HALF_SUPPORT)).max(axis=0) / 4
    drift: Floats = of_terms + of_support
    return drift


def _learn(examples: Examples, former: Lessons, tolerance: float) -> Lessons:
    from streamctx.model.gold.learning import learn  # scipy's optimiser is slow to import, and only gold needs it

    return learn(examples, former, tolerance)
