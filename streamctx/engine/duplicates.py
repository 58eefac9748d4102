"""Finds the annotators who nearly copy another, from a bounded sample of each one's labels."""

import numpy as np

from streamctx.arrays import NO_ROWS, Bools, Floats, Ints, add, get
from streamctx.engine.queue import Flags
from streamctx.model.copies import LEAST_ROOM, Comparisons, are_copies, suspects
from streamctx.state.bank import Bank, pieces
from streamctx.state.fit import Fit
from streamctx.state.tables import Table, column

_MOST_ITEMS = 1000  # in an annotator's sample
_MOST_IN_SEARCH = 15_000  # comparisons to find an annotator's closest partner
_MOST_AMONG_OTHERS = 25_000  # comparisons between other annotators, to test the two
_FEW = 100_000  # comparisons, past which a quick look leaves the other annotators for later
_PIECE_COST = 100  # comparisons that a label is taken to need, in cutting the work into pieces
_CHANGE = 0.2  # an annotator is looked at again when this share of the labels on their items is new
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly from 0 to 1, which samples without a seed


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
        self.due = column(bool)
        self._items = ChangedItems()
        self._fit, self._graph = fit, fit.graph

    def note_changed(self, items: Ints) -> None:
        """Take note that these items' labels changed."""
        self._items.reach(self._graph.items.size)
        self._items.mark(items)

    def update(self, *, quickly: bool) -> Ints:
        """Look again at the annotators who are due, or only at a few of them. Return those whose flag changed."""
        self.reach(len(self._graph.annotators))
        if not (self._items or self.due.any()):
            return NO_ROWS
        before, labels = self.flagged(), self._own_labels()
        self._count_change(self._items.drain())
        change = self.change[: self.size] + np.abs(labels - self.labels[: self.size])
        self.due[: self.size] |= change > _CHANGE * self.labels[: self.size]
        for _ in range(2):  # the second time, for those whose partner's finding changed
            due, former = np.flatnonzero(self.due), self.partner[: self.size].copy()
            done = self._examine(due[np.argsort(self.labels[due], kind="stable")], labels, _FEW if quickly else np.inf)
            self.due[: self.size] |= np.isin(former, done[self.partner[done] != former[done]])
            self.due[done], self.change[done], self.labels[done] = False, 0, labels[done]
            if len(done) < len(due):
                break
        return np.flatnonzero(self.flagged() != before)

    def unknown(self, annotators: Ints) -> Bools:
        """Tell which annotators still wait for their first look."""
        unknown: Bools = self.due[annotators] & (self.labels[annotators] == 0)
        return unknown

    def flagged(self) -> Bools:
        """Tell, of every annotator, whether they have a near-copy or are one."""
        self.reach(len(self._graph.annotators))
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

    def _examine(self, annotators: Ints, labels: Ints, comparisons: float) -> Ints:
        """Look at annotators in turn, until about so many comparisons are spent. Return those looked at."""
        done = 0
        for some in pieces(annotators, np.minimum(labels[annotators] * _PIECE_COST, _MOST_IN_SEARCH)):
            if comparisons <= 0:
                break
            self.partner[some], done = 0, done + len(some)
            if len(sample := self._sample(some[labels[some] >= LEAST_ROOM])):
                comparisons -= self._find_partners(self._compare(sample))
        return annotators[:done]

    def _find_partners(self, search: Comparisons) -> int:
        """Test each suspect with their closest partner. Return the number of comparisons, the search's included."""
        comparisons = len(search.item)
        for one, other in zip(*(part.tolist() for part in suspects(search)), strict=True):
            shared = search.item[(search.first == one) & (search.second == other)]
            test = self._compare(self._labels_for_test(shared, one, other))
            self.partner[one] = other if are_copies(test, one, other) else 0
            comparisons += len(test.item)
        return comparisons

    def _company(self, rows: Ints) -> Ints:
        """Count the labels on the item of each label."""
        return self._fit.places.items.labels[self._fit.labels.item[rows]]

    def _sample(self, annotators: Ints) -> Ints:
        """Return some of the annotators' categorical labels that others can be compared with."""
        pairs = self._graph.pairs_of_annotator.members(annotators)
        categorical = [some for bank, some in self._fit.pairs_by_bank(pairs) if bank.model.form != "real"]
        rows = self._fit.labels.of_pair.members(pairs[np.isin(pairs, np.concatenate([NO_ROWS, *categorical]))])
        rows = rows[(self._fit.places.labels.cell[rows] > 0) & (self._company(rows) > 1)]
        owner = self._annotator(rows)
        excess = np.maximum(np.bincount(owner) / _MOST_ITEMS, np.bincount(owner, self._company(rows)) / _MOST_IN_SEARCH)
        return rows[_one_in(excess[owner], self._fit.labels.item[rows])]

    def _labels_for_test(self, items: Ints, one: int, other: int) -> Ints:
        """Return the items' labels by the two suspects, and a sample of the others."""
        rows = self._fit.labels.of_item.members(items)
        rows = rows[self._fit.places.labels.cell[rows] > 0]
        by_suspect = np.isin(self._annotator(rows), (one, other))
        excess = self._company(rows[~by_suspect]).sum() / _MOST_AMONG_OTHERS
        return rows[by_suspect | _one_in(excess, np.arange(len(rows)))]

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


def _one_in(so_many: Floats, numbers: Ints) -> Bools:
    """Pick one in so many numbers, the same ones each time."""
    picked: Bools = numbers * _GOLDEN_RATIO % 1 * so_many < 1
    return picked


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
