"""The sums behind annotators' and contexts' cards, and the check of a single label.

*Confusion counts* set a label against what is published of its item. The fit's own statistics will not do: they never
see gold, and they count labels that nothing has checked.

*Agreement* sets a label against its item's other sources, or its gold. No label has a say in that measure of itself,
so it is a fair test of whether an annotator beats chance.

*Answers* are classes as numbers from 0 to 1: by their places or, where there are many, at random. Their sums show
whether an annotator's answers vary with the others', and whether they have shifted.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, add, get, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.table import Table, Values, column
from streamctx.inference.hierarchy.block import Batch, Block, by_cell, replace_terms
from streamctx.inference.protocols import Leans

_LARGEST_LOG_ODDS = 20.0
_LEAST_DOUBT = 0.03  # of a checked label, since the others may err together
_PLACES = 1009  # among which many classes are spread


class AnswerSums(NamedTuple):
    """Sums over a pair's compared labels of their own answers, and of the mean answer of the others or the gold."""

    labels: Floats
    own: Floats
    others: Floats
    own_squares: Floats
    others_squares: Floats
    cross: Floats


class _Pairs(Table):
    def __init__(self, rows: int, cells: int) -> None:
        self.confusion_counts = column(float, rows, cells)
        self.agreement = column(float, 3, cells)  # the labels compared, their agreement, and its square
        self.answers = column(float, len(AnswerSums._fields))
        self.doubt = column(float)  # of the compared labels' items
        self.on_gold = column(float, 3, cells)  # labels by class given, right ones by class given, labels by true class


class CardSums:
    """The sums of a block's pairs and contexts. They are brought up to date only when cards are read."""

    def __init__(self, block: Block) -> None:
        sizes = block.model.sizes
        self.pairs = block.pairs.attach(_Pairs(sizes.share, sizes.cells), "cards")
        self._contexts = block.contexts.attach(Values(float, 2, sizes.cells), "cards")
        self._is_counted = block.items.attach(Values(bool), "counted")  # in the sums of agreement
        owners = block.items if block.model.shares_by_item else block.pool
        self._shares = owners.attach(Values(np.float32, sizes.share), "cards")
        self._block = block

    def agreement_in(self, contexts: Ints) -> Floats:
        """Return the labels compared in context rows, and their agreement: (2, cells, n)."""
        return get(self._contexts.value, contexts)

    def leans(self, batch: Batch) -> Leans:
        """Return how a batch's labels differ from their pairs' means."""
        sums = AnswerSums(*get(self.pairs.answers, batch.pair))
        agreed = get(self.pairs.agreement[1], batch.pair).sum(axis=0)
        means = np.array([sums.own, sums.others, agreed]) / np.maximum(sums.labels, 1)
        return Leans(*(np.array(_set_against_others(self._block, batch)) - means))

    def replace(self, batch: Batch, shares: Floats) -> None:
        """Count a batch's labels by these shares, and count its agreement if that is not done."""
        is_checked = _is_checked(self._block, batch)
        if not self._block.model.shares_by_item:
            is_checked = batch.labels.spread(is_checked)
        self._set_shares(batch, shares * is_checked)
        new = batch.rows[~self._is_counted.value[batch.items]]
        if len(new):
            self._count_agreement(batch if len(new) == len(batch.rows) else self._block.batch(new), 1)

    def count_agreement(self) -> None:
        """Bring up to date the sums that follow from labels alone."""
        items = self._block.items
        for batch in self._block.batches(
            np.flatnonzero(items.alive[: items.size] & ~self._is_counted.value[: items.size])
        ):
            self._count_agreement(batch, 1)

    def forget(self, items: Ints) -> None:
        """Take item rows out of the sums."""
        for batch in self._block.batches(items[self._is_counted.value[items]]):
            self._set_shares(batch, np.zeros_like(self._block.shares(batch)))
            self._count_agreement(batch, -1)

    def _set_shares(self, batch: Batch, shares: Floats) -> None:
        rows = batch.items if self._block.model.shares_by_item else batch.places
        former_doubt = _doubt(get(self._shares.value, rows))
        change = replace_terms(self._shares.value, rows, shares)
        add(
            self.pairs.doubt,
            batch.pair,
            self._block.by_label(batch, _doubt(get(self._shares.value, rows)) - former_doubt),
        )
        add(by_cell(self.pairs.confusion_counts), batch.cell, self._block.by_label(batch, change))

    def _count_agreement(self, batch: Batch, sign: int) -> None:
        block, weight = self._block, self._block.weights(batch)
        is_vote = True if weight is None else weight > 0
        own, others, agreement = _set_against_others(block, batch)
        compared = block.portioned(batch, sign * batch.labels.spread(_is_checked(block, batch)))
        sums = np.array([compared, compared * agreement, compared * agreement**2])
        add(by_cell(self.pairs.agreement), batch.cell, sums)
        add(
            self.pairs.answers,
            batch.pair,
            compared * np.array(AnswerSums(own**0, own, others, own**2, others**2, own * others)),
        )
        context_cell = batch.given * self._contexts.capacity + batch.labels.spread(batch.context)
        add(by_cell(self._contexts.value), context_cell, sums[:2] * is_vote)
        self._is_counted.value[batch.items] = sign > 0

        on_gold = np.flatnonzero(batch.labels.spread(get(block.items.has_gold, batch.items)))
        add(by_cell(self.pairs.on_gold)[:2], batch.cell[on_gold], sums[:2, on_gold])
        true_cell = 0 if block.model.sizes.value else block.items.gold[0, batch.rows[batch.labels.owner[on_gold]]]
        add(by_cell(self.pairs.on_gold)[2], true_cell * self.pairs.capacity + batch.pair[on_gold], compared[on_gold])


def _doubt(shares: Floats) -> Floats:
    doubt: Floats = shares.sum(axis=0, dtype=float) - shares.max(axis=0)
    return doubt


def classes_given(block: Block, batch: Batch) -> Ints:
    """Return the number of each label's class, as gold is numbered: its cell or, with many classes, its tag."""
    return get(block.pool.value[0], batch.places) if block.model.sizes.value else batch.given


def or_gold(block: Block, batch: Batch, chance: Floats) -> Floats:
    """Replace each label's chance of being right by 0 or 1 where its item has gold."""
    is_gold = classes_given(block, batch) == batch.labels.spread(get(block.items.gold[0], batch.items))
    return np.where(batch.labels.spread(get(block.items.has_gold, batch.items)), is_gold, chance)


def _is_checked(block: Block, batch: Batch) -> Bools:
    return (get(block.items.sources, batch.items) > 1) | get(block.items.has_gold, batch.items)


def _answers(block: Block, batch: Batch) -> tuple[Ints, Ints]:
    """Number the different (item, class) of a batch. Return the item of each number, and the number of each label."""
    item, _, answer = unique_pairs(batch.labels.owner, numbered(classes_given(block, batch))[1])
    return item, answer


def _set_against_others(block: Block, batch: Batch) -> Leans:
    """Return each label's answer, the mean answer of its item's other sources or its gold, and its agreement."""
    weight, spread = block.weights(batch), batch.labels.spread
    sources = np.maximum(spread(get(block.items.sources, batch.items)) - (True if weight is None else weight > 0), 1)
    own = of_own_source = weighted = _as_answers(block, classes_given(block, batch))
    if weight is not None:
        *_, source = unique_pairs(batch.labels.owner, block.graph.annotators.source[block.annotators(batch.pair)])
        weighted = own * weight
        of_own_source = totals(weighted, source, len(source)).take(source)
    others = (spread(batch.labels.sum(weighted)) - of_own_source) / sources
    gold = _as_answers(block, get(block.items.gold[0], batch.items))
    others = np.where(spread(get(block.items.has_gold, batch.items)), spread(gold), others)
    return Leans(own, others, or_gold(block, batch, _others_who_agree(block, batch) / sources))


def _as_answers(block: Block, classes: Ints) -> Floats:
    sizes = block.model.sizes
    return classes % _PLACES / _PLACES if sizes.value else np.minimum(classes / (sizes.cells - 1), 1)


def _others_who_agree(block: Block, batch: Batch) -> Floats:
    """Count, for each label, the item's other sources that give its class."""
    weight, answer = block.weights(batch), _answers(block, batch)[1]
    of_answer: Floats = np.bincount(answer, weight).take(answer).astype(float)
    if weight is None:
        return of_answer - 1
    *_, answer_of_source = unique_pairs(answer, block.graph.annotators.source[block.annotators(batch.pair)])
    return of_answer - np.bincount(answer_of_source, weight).take(answer_of_source)


def chances_of_being_right(block: Block, batch: Batch, accuracy: Floats, classes: Ints) -> Floats:
    """Return how likely each label is to be right, going only by its item's gold or other annotators.

    With `a` the accuracy of its pair and `K` its number of classes, a label adds ln((K − 1) a / (1 − a)) to its class.
    """
    weight = np.log((classes - 1) * accuracy / (1 - accuracy))
    if (share := block.weights(batch)) is not None:
        weight *= share
    item_of_answer, answer = _answers(block, batch)
    score = totals(weight, answer, len(item_of_answer))
    odds = _odds(score)
    of_item = np.bincount(item_of_answer, odds - 1, len(batch.rows)).take(batch.labels.owner)  # beyond 1 a class
    rivals = np.maximum(classes - 1 + of_item - (odds.take(answer) - 1), 1e-9)
    *_, answer_of_pair = unique_pairs(answer, batch.pair)  # none of an annotator's samples vouches for another
    own = _odds(score.take(answer) - np.bincount(answer_of_pair, weight).take(answer_of_pair))
    return or_gold(block, batch, (1 - _LEAST_DOUBT) * own / (own + rivals) + _LEAST_DOUBT / classes)


def _odds(log_odds: Floats) -> Floats:
    return np.exp(np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))
