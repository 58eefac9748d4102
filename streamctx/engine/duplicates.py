"""Finds the annotators who nearly copy another, from a bounded sample of each one's labels."""

import numpy as np

from streamctx.arrays import NO_ROWS, Bools, Floats, Ints, add, get
from streamctx.engine.queue import Flags
from streamctx.model.copies import LEAST_ROOM, Comparisons, are_copies, suspects
from streamctx.state.bank import Bank, pieces
from streamctx.state.fit import Fit
from streamctx.state.tables import Table, column

_MOST_ITEMS = 1000  # in an annotator's sample
_MOST_IN_SEARCH = 30_000  # comparisons to find an annotator's closest partner
_MOST_IN_TEST = 150_000  # comparisons to test the two
_CHANGE = 0.2  # an annotator is looked at again when this share of the labels on their items is new
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly from 0 to 1, which samples items without a seed


class ChangedItems(Flags):
    """Items whose labels have changed, and how many each had before."""

    def __init__(self) -> None:
        super().__init__()
        self.labels = column(np.int32)


class Duplicates(Table):
    """Each annotator's near-copy. It is looked for only when asked, and only once enough has changed."""

    def __init__(self, fit: Fit) -> None:
        self.partner = column(np.int32)  # 0 if none was found
        self.labels = column(np.int64)  # their own, when last looked at
        self.change = column(float)  # since then: the share of new labels, summed over their items
        self._items = ChangedItems()
        self._fit, self._graph = fit, fit.graph

    def note_changed(self, items: Ints) -> None:
        """Take note that these items' labels changed."""
        self._items.reach(self._graph.items.size)
        self._items.mark(items)

    def update(self) -> Ints:
        """Look again at the annotators who are due. Return those whose flag changed."""
        self.reach(len(self._graph.annotators))
        if not self._items:
            return NO_ROWS
        before, former = self.flagged(), self.partner[: self.size].copy()
        self._count_change(self._items.drain())
        labels = self._own_labels()
        change = self.change[: self.size] + np.abs(labels - self.labels[: self.size])
        due = np.flatnonzero(change > _CHANGE * self.labels[: self.size])
        self._examine(due, labels)
        moved = due[self.partner[due] != former[due]]
        self._examine(np.setdiff1d(np.flatnonzero(np.isin(former, moved)), due), labels)
        return np.flatnonzero(self.flagged() != before)

    def flagged(self) -> Bools:
        """Tell, of every annotator, whether they have a near-copy or are one."""
        flagged: Bools = self.partner[: self.size] > 0
        flagged[self.partner[: self.size][flagged]] = True
        return flagged

    def _count_change(self, items: Ints) -> None:
        old, new = self._items.labels[items], self._fit.places.items.labels[items]
        self._items.labels[items] = new
        share = np.maximum(np.abs(new - old), 1) / np.maximum(np.maximum(old, new), 1)
        rows, owner = self._fit.labels.of_item.grouped(items)
        add(self.change, self._annotator(rows), share[owner])

    def _own_labels(self) -> Ints:
        pairs = self._graph.pairs
        labels = np.zeros(self.size, np.int64)
        add(labels, pairs.name[: pairs.size], self._fit.labels.pairs.counts[-1, : pairs.size])
        return labels

    def _annotator(self, rows: Ints) -> Ints:
        return self._graph.pairs.name[self._fit.labels.pair[rows]]

    def _examine(self, annotators: Ints, labels: Ints) -> None:
        self.partner[annotators], self.change[annotators], self.labels[annotators] = 0, 0, labels[annotators]
        sample = self._sample(annotators[labels[annotators] >= LEAST_ROOM])
        owner = self._annotator(sample)
        cost = np.bincount(owner, self._company(sample), self.size).astype(np.int64)
        for some in pieces(np.flatnonzero(cost), cost[cost > 0]):
            start, stop = owner.searchsorted([some[0], some[-1] + 1])
            search = self._compare(sample[start:stop])
            for one, other in zip(*(part.tolist() for part in suspects(search)), strict=True):
                shared = search.item[(search.first == one) & (search.second == other)]
                if are_copies(self._compare(self._labels_for_test(shared, one, other)), one, other):
                    self.partner[one] = other

    def _company(self, rows: Ints) -> Ints:
        """Count the labels on the item of each label."""
        return self._fit.places.items.labels[self._fit.labels.item[rows]]

    def _sample(self, annotators: Ints) -> Ints:
        """Return some of the annotators' categorical labels that others can be compared with, by annotator."""
        pairs = self._graph.pairs_of_annotator.members(annotators)
        categorical = [some for bank, some in self._fit.pairs_by_bank(pairs) if bank.model.form != "real"]
        rows = self._fit.labels.of_pair.members(pairs[np.isin(pairs, np.concatenate([NO_ROWS, *categorical]))])
        rows = rows[(self._fit.places.labels.cell[rows] > 0) & (self._company(rows) > 1)]
        owner = self._annotator(rows)
        excess = np.maximum(np.bincount(owner) / _MOST_ITEMS, np.bincount(owner, self._company(rows)) / _MOST_IN_SEARCH)
        return rows[self._fit.labels.item[rows] * _GOLDEN_RATIO % 1 * excess[owner] < 1]

    def _labels_for_test(self, items: Ints, one: int, other: int) -> Ints:
        """Return the items' labels by the two suspects and, as far as the limit allows, by those who gave most."""
        rows = self._fit.labels.of_item.members(items)
        rows = rows[self._fit.places.labels.cell[rows] > 0]
        annotators, owner = np.unique(self._annotator(rows), return_inverse=True)
        cost = np.bincount(owner, self._company(rows))
        order = np.lexsort((-cost, ~np.isin(annotators, (one, other))))
        return rows[np.isin(owner, order[np.cumsum(cost[order]) <= _MOST_IN_TEST])]

    def _compare(self, rows: Ints) -> Comparisons:
        """Compare each of these labels with the others on its item."""
        contexts = self._graph.items.context[self._fit.labels.item[rows]]
        return Comparisons.join([self._compare_in(bank, some) for bank, some in self._fit.by_bank(rows, contexts)])

    def _compare_in(self, bank: Bank, rows: Ints) -> Comparisons:
        batch = bank.batch(self._fit.labels.item[rows])
        said, itself = bank.said(batch)[0], batch.labels == rows[batch.owner]
        owner = batch.owner[~itself]
        own, others = said[itself][owner], said[~itself]
        if bank.dense:
            cells = batch.cells[itself][owner] - own + others
            chance = _chance(bank, cells, batch.contexts[owner], own == others)
        else:
            chance = 1 / bank.places.contexts.classes[self._graph.items.context[batch.items[owner]]]
        first, second = self._annotator(rows)[owner], self._annotator(batch.labels[~itself])
        return Comparisons(batch.items[owner], first, second, (own == others) - chance, 1 - chance)


def _chance(bank: Bank, cells: Ints, contexts: Ints, gave_it_here: Bools) -> Floats:
    """Return how often pairs give the classes of these cells on their other items, smoothed by their contexts'."""
    classes, given = bank.model.sizes.cells, bank.cells.agreement[0]
    slots, pair = np.unique(cells // classes, return_inverse=True)
    labels = get(given, bank.cell_rows(slots)).sum(axis=0)[pair]
    different, context = np.unique(contexts, return_inverse=True)
    usual = get(bank.contexts.agreement[0], different) + 1
    usual /= usual.sum(axis=0)
    chance: Floats = (np.maximum(given[cells] - gave_it_here, 0) + usual[cells % classes, context]) / np.maximum(
        labels, 1
    )
    return chance
