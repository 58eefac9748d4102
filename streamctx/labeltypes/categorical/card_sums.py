"""The sums behind annotators' and contexts' cards, and the check of a single label.

*Confusion counts* set a label against what is published of its item. The fit's own statistics will not do: they never
see gold, and they count labels that nothing has checked.

*Agreement* sets a label against its item's other sources, or its gold. No label has a say in that measure of itself,
so it is a fair test of whether an annotator beats chance.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, add, get, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.table import Table, Values, column
from streamctx.inference.hierarchy.block import Batch, Block, by_cell, replace_terms

_LARGEST_LOG_ODDS = 20.0
_LEAST_DOUBT = 0.03  # of a checked label, since the others may err together


class _Pairs(Table):
    def __init__(self, rows: int, cells: int) -> None:
        self.confusion_counts = column(float, rows, cells)
        self.agreement = column(float, 3, cells)  # the labels compared, their agreement, and its square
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

    def replace(self, batch: Batch, shares: Floats) -> None:
        """Count a batch's labels by these shares, and count its agreement if that is not done."""
        is_checked = _is_checked(self._block, batch)
        if not self._block.model.shares_by_item:
            is_checked = batch.labels.spread(is_checked)
        self._set_shares(batch, shares * is_checked)
        new = batch.rows[~self._is_counted.value[batch.items]]
        if len(new):
            self._count_agreement(batch if len(new) == len(batch.rows) else self._block.batch(new), 1)

    def forget(self, items: Ints) -> None:
        """Take item rows out of the sums."""
        for batch in self._block.batches(items[self._is_counted.value[items]]):
            self._set_shares(batch, np.zeros_like(self._block.shares(batch)))
            self._count_agreement(batch, -1)

    def _set_shares(self, batch: Batch, shares: Floats) -> None:
        rows = batch.items if self._block.model.shares_by_item else batch.places
        change = replace_terms(self._shares.value, rows, shares)
        add(by_cell(self.pairs.confusion_counts), batch.cell, self._block.by_label(batch, change))

    def _count_agreement(self, batch: Batch, sign: int) -> None:
        block, weight = self._block, self._block.weights(batch)
        is_vote = True if weight is None else weight > 0
        others = np.maximum(batch.labels.spread(get(block.items.sources, batch.items)) - is_vote, 1)
        agreement = or_gold(block, batch, _others_who_agree(block, batch) / others)
        compared = block.portioned(batch, sign * batch.labels.spread(_is_checked(block, batch)))
        sums = np.array([compared, compared * agreement, compared * agreement**2])
        add(by_cell(self.pairs.agreement), batch.cell, sums)
        context_cell = batch.given * self._contexts.capacity + batch.labels.spread(batch.context)
        add(by_cell(self._contexts.value), context_cell, sums[:2] * is_vote)
        self._is_counted.value[batch.items] = sign > 0

        on_gold = np.flatnonzero(batch.labels.spread(get(block.items.has_gold, batch.items)))
        add(by_cell(self.pairs.on_gold)[:2], batch.cell[on_gold], sums[:2, on_gold])
        true_cell = 0 if block.model.sizes.value else block.items.gold[0, batch.rows[batch.labels.owner[on_gold]]]
        add(by_cell(self.pairs.on_gold)[2], true_cell * self.pairs.capacity + batch.pair[on_gold], compared[on_gold])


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
