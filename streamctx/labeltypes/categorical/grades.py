"""How labels fare when they are checked, for scorecards. Sums are brought up to date only when they are read.

A *grade* sets a label against what is published of its item. The fit's own statistics will not do: they never see
gold, and they count labels that nothing has checked.

*Agreement* sets a label against its item's other sources, or its gold. No label has a say in that measure of itself,
so it is a fair test of whether an annotator beats chance.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, add, get
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.table import Table, column
from streamctx.inference.hierarchy.block import Batch, Block, by_cell, replace_terms


class _Graded(Table):
    def __init__(self, rows: int) -> None:
        self.grade = column(np.float32, rows)  # shaped like a share


class _Items(_Graded):
    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        self.is_counted = column(bool)  # in the sums of agreement


class _Pairs(Table):
    def __init__(self, rows: int, cells: int) -> None:
        self.grades = column(float, rows, cells)
        self.agreement = column(float, 3, cells)  # the labels compared, their agreement, and its square
        self.on_gold = column(float, 3, cells)  # labels by class given, those that were right, and by true class


class _Contexts(Table):
    def __init__(self, cells: int) -> None:
        self.agreement = column(float, 2, cells)  # as for pairs


def classes_given(block: Block, batch: Batch) -> Ints:
    """Return a number for each label's class, as gold has one: its cell or, where there is only one, its value."""
    return get(block.pool.value[0], batch.places) if block.model.sizes.value else batch.given


def is_checked(block: Block, batch: Batch) -> Bools:
    """Tell which items have gold, or more than one source."""
    checked: Bools = (get(block.items.sources, batch.items) > 1) | get(block.items.has_gold, batch.items)
    return checked


class Grades:
    """The sums of a block's pairs and contexts."""

    def __init__(self, block: Block) -> None:
        sizes, by_item = block.model.sizes, block.model.shares_by_item
        self.items = block.items.attach(_Items(sizes.share * by_item))
        self.pairs = block.pairs.attach(_Pairs(sizes.share, sizes.cells))
        self.contexts = block.contexts.attach(_Contexts(sizes.cells))
        self._graded = self.items if by_item else block.pool.attach(_Graded(sizes.share))
        self._block = block

    def replace(self, batch: Batch, grades: Floats) -> None:
        """Give a batch new grades, and count its agreement if that is not done."""
        self._set_grades(batch, grades * self._by_share(batch, is_checked(self._block, batch)))
        new = batch.rows[~self.items.is_counted[batch.items]]
        if len(new):
            self._count_agreement(batch if len(new) == len(batch.rows) else self._block.batch(new), 1)

    def forget(self, items: Ints) -> None:
        """Take items out of the sums."""
        for batch in self._block.batches(items[self.items.is_counted[items]]):
            self._set_grades(batch, np.zeros_like(self._block.shares(batch)))
            self._count_agreement(batch, -1)

    def _by_share(self, batch: Batch, by_item: Bools) -> Bools:
        return by_item if self._block.model.shares_by_item else batch.labels.spread(by_item)

    def _set_grades(self, batch: Batch, grades: Floats) -> None:
        rows = batch.items if self._block.model.shares_by_item else batch.places
        change = replace_terms(self._graded.grade, rows, grades)
        add(by_cell(self.pairs.grades), batch.cell, self._block.by_label(batch, change))

    def _count_agreement(self, batch: Batch, sign: int) -> None:
        block, given = self._block, classes_given(self._block, batch)
        weight = block.weights(batch)
        is_vote = True if weight is None else weight > 0
        others = np.maximum(batch.labels.spread(get(block.items.sources, batch.items)) - is_vote, 1)
        agreement = self._others_who_agree(batch, given) / others
        on_gold = np.flatnonzero(batch.labels.spread(get(block.items.has_gold, batch.items)))
        if len(on_gold):
            gold = block.items.gold[0, batch.rows[batch.labels.owner[on_gold]]]
            agreement[on_gold] = given[on_gold] == gold
            self._count_on_gold(batch, on_gold, gold, given[on_gold] == gold, sign)

        compared = block.portioned(batch, sign * batch.labels.spread(is_checked(block, batch)))
        sums = np.array([compared, compared * agreement, compared * agreement**2])
        add(by_cell(self.pairs.agreement), batch.cell, sums)
        context_cell = batch.given * self.contexts.capacity + batch.labels.spread(batch.context)
        add(by_cell(self.contexts.agreement), context_cell, sums[:2] * is_vote)
        self.items.is_counted[batch.items] = sign > 0

    def _count_on_gold(self, batch: Batch, at: Ints, gold: Ints, is_right: Bools, sign: int) -> None:
        by_given, right_by_given, by_truth = by_cell(self.pairs.on_gold)
        each = self._block.portioned(batch, np.full(len(batch.pair), sign))[at]
        add(by_given, batch.cell[at], each)
        add(right_by_given, batch.cell[at], each * is_right)
        true_cell = 0 if self._block.model.sizes.value else gold
        add(by_truth, true_cell * self.pairs.capacity + batch.pair[at], each)

    def _others_who_agree(self, batch: Batch, given: Ints) -> Floats:
        """Count, for each label, the item's other sources that give its class."""
        block, weight = self._block, self._block.weights(batch)
        *_, answer = unique_pairs(batch.labels.owner, numbered(given)[1])
        of_answer: Floats = np.bincount(answer, weight).take(answer).astype(float)
        if weight is None:
            return of_answer - 1
        *_, answer_of_source = unique_pairs(answer, block.graph.annotators.source[block.annotators(batch.pair)])
        return of_answer - np.bincount(answer_of_source, weight).take(answer_of_source)
