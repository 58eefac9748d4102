"""Finds the annotators who nearly copy another, from a bounded sample of each one's labels.

Only labels in memory can be compared. So where some are cold, a finding stands until those in memory refute it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, add, get, pieces
from streamctx.core.columns.grouping import components, distinct, first_places, is_among, unique_pairs
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Table, column
from streamctx.core.id_keys import id_key
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.protocols import Copies
from streamctx.labeltypes.categorical.card_sums import classes_given
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.constants import DUPLICATES
from streamctx.labeltypes.categorical.likeness import Comparisons, suspects, verdict
from streamctx.labeltypes.categorical.report import ClassReport

_MOST_ITEMS = 1000  # in an annotator's sample
_MOST_IN_SEARCH = 15_000  # comparisons to find an annotator's closest partner
_MOST_AMONG_OTHERS = 25_000  # comparisons between other annotators, to test the two
_MOST_UNWANTED = 100_000  # comparisons, past which annotators who are not wanted now are left for later
_LABEL_COST = 100  # comparisons that a label is taken to need, in cutting the work into pieces
_PIECE = 2**17  # comparisons
_CHANGE = 0.2  # an annotator is examined again when this share of the labels on their items is new
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly from 0 to 1, which samples without a seed


class _Items(Flags):
    """Items whose labels have changed, and how many each had before."""

    def __init__(self) -> None:
        super().__init__()
        self.labels = column(np.int32)


class _Annotators(Table):
    unstored = ("partner",)

    def __init__(self) -> None:
        self.partner = column(np.int32)  # 0 if none was found, or they have left memory since
        self.is_copy = column(bool)  # has a partner or is one, as of the last time that either was examined
        self.copy_key = column(np.int64)  # the `id_key` of that other annotator's name, which outlasts their number
        self.alike_key = column(np.int64)  # the lowest key of all who are about as close, so that copies form one group
        self.is_misleading = column(bool)
        self.labels = column(np.int64)  # their own
        self.labels_when_examined = column(np.int64)
        self.change = column(float)  # since then: the share of new labels, summed over their items
        self.due = self.attach(Flags(), "due")


class _Labels(NamedTuple):
    item: Ints  # nodes
    pair: Ints
    item_labels: Ints  # the labels on the item

    def take(self, chosen: Bools) -> "_Labels":
        return _Labels(*(values[chosen] for values in self))


def _join(parts: list[_Labels]) -> _Labels:
    return _Labels(*map(np.concatenate, zip(_Labels(NO_ROWS, NO_ROWS, NO_ROWS), *parts, strict=True)))


class DuplicateFinder:
    """Keeps each annotator's duplicate. It searches only when asked, and only where enough labels have changed."""

    def __init__(self, bank: HierarchyBank[Classes, ClassReport]) -> None:
        self._bank = bank
        self._graph = bank.graph
        self._items = bank.graph.items.attach(_Items(), "duplicates")
        self._annotators = bank.graph.annotators.attach(_Annotators(), "duplicates")
        self._labels_changed = True
        bank.graph.annotators.on_keep(self._follow_annotators)

    def _follow_annotators(self, renumbered: Ints) -> None:
        self._annotators.renumber("partner", renumbered.clip(0))

    def note_changed(self, items: Ints) -> None:
        """Take note that labels came or went, on these item nodes if they are still held."""
        self._items.mark(items)
        self._labels_changed = True

    def find(self, wanted: Ints, *, others_too: bool = True) -> Copies:
        """Examine the `wanted` annotators who are due, and perhaps a few others. Return all that is known."""
        table = self._annotators
        if self._labels_changed:
            self._mark_due()
        for _ in range(2):  # the second time, for those whose partner's finding changed
            due, former = table.due.peek(), table.partner[: table.size].copy()
            due = due if others_too else due[is_among(due, wanted)]
            if not len(due):
                break
            for report in self._bank.by_number.values():
                report.card_sums.count_agreement()
            is_wanted = is_among(due, wanted)
            others = due[~is_wanted]
            others = others[np.argsort(table.labels_when_examined[others], kind="stable")]
            done = np.concatenate([self._examine(due[is_wanted], np.inf), self._examine(others, _MOST_UNWANTED)])
            table.due.mark(np.flatnonzero(is_among(former, done[table.partner[done] != former[done]])))
            table.due.clear(done)
            self._flag(np.append(done, former[done]))
            table.change[done] = 0
            table.labels_when_examined[done] = table.labels[done]
        due = table.due.peek()
        return Copies(*self._groups(), due, due[table.labels_when_examined[due] == 0])

    def are_misleading(self, copies: Ints) -> Bools:
        """Tell which of some copies are misleading, as in `Verdict`."""
        return self._annotators.is_misleading.take(copies)

    def _groups(self) -> tuple[Ints, Ints]:
        """Return the annotators who have a copy in memory, and a digest of the members of each one's group."""
        table = self._annotators
        if not len(found := np.flatnonzero(table.is_copy[: table.size])):
            return NO_ROWS, NO_ROWS
        keys = self._keys(found)
        place_of = {key: place for place, key in enumerate(keys.tolist())}
        linked = np.append(table.copy_key[found], table.alike_key[found]).tolist()
        first, second = np.tile(np.arange(len(found)), 2), np.array([place_of.get(key, -1) for key in linked])
        group = components(len(found), first[second >= 0], second[second >= 0])
        digests = np.zeros(group.max() + 1, np.int64)
        np.add.at(digests, group, keys)
        has_partner = np.bincount(group)[group] > 1
        return found[has_partner], digests[group[has_partner]] | 1

    def _flag(self, in_question: Ints) -> None:
        """Flag those who have a partner or are one, and clear any others in question whose findings do not stand."""
        table = self._annotators
        table.is_copy[in_question] = False
        table.is_copy[self._with_standing_findings(in_question)] = True
        with_partner = np.flatnonzero(table.partner[: table.size])
        partners = table.partner[with_partner]
        table.is_copy[with_partner] = table.is_copy[partners] = True
        cleared = in_question[~table.is_copy[in_question]]
        table.copy_key[cleared] = table.alike_key[cleared] = 0
        table.copy_key[partners] = self._keys(with_partner)
        table.copy_key[with_partner] = self._keys(partners)

    def _keys(self, annotators: Ints) -> Ints:
        return np.array(list(map(id_key, self._graph.annotators.names.at(annotators))), np.int64)

    def _with_standing_findings(self, annotators: Ints) -> Ints:
        """Return those of some annotators who have been found to have a copy, and have cold labels."""
        nodes = self._graph.pairs.of_annotator.members(annotators[self._annotators.copy_key.take(annotators) != 0])
        found = [NO_ROWS]
        for report, at in self._bank.reports(self._graph.pairs.context[nodes]):
            pairs = report.block.pairs.places.existing_rows(nodes[at])
            found.append(report.block.annotators(pairs[report.block.pairs.cold_labels.take(pairs) > 0]))
        return distinct(np.concatenate(found))

    def _mark_due(self) -> None:
        table, size = self._annotators, self._annotators.size
        self._labels_changed = False
        table.labels[:size] = 0
        for report in self._bank.by_number.values():
            pairs = report.block.pairs
            given = pairs.given[:, : pairs.size].sum(axis=0).round()
            add(table.labels, report.block.annotators(np.arange(pairs.size)), given)

        labels = self._labels_on(self._items.drain())
        old, new = self._items.labels[labels.item], labels.item_labels
        self._items.labels[labels.item] = new
        add(table.change, self._annotator(labels), np.maximum(np.abs(new - old), 1) / np.maximum(old, new))
        change = table.change[:size] + np.abs(table.labels - table.labels_when_examined)[:size]
        table.due.mark(np.flatnonzero(change > _CHANGE * table.labels_when_examined[:size]))

    def _annotator(self, labels: _Labels) -> Ints:
        return self._graph.pairs.annotator[labels.pair]

    def _by_report(self, items: Ints) -> Iterator[tuple[ClassReport, Ints]]:
        return self._bank.reports(self._graph.items.context[items])

    def _labels_on(self, items: Ints) -> _Labels:
        parts = []
        for report, at in self._by_report(items):
            block = report.block
            batch = block.batch(block.items.places.existing_rows(items[at]))
            item, item_labels = map(batch.labels.spread, (block.items.node[batch.rows], batch.labels.count))
            parts.append(_Labels(item, block.pairs.node[batch.pair], item_labels).take(_one_sample(block, batch)))
        return _join(parts)

    def _examine(self, annotators: Ints, comparisons: float) -> Ints:
        """Examine annotators in turn, until about `comparisons` are spent. Return the annotators examined."""
        table, done = self._annotators, 0
        for some in pieces(annotators, np.minimum(table.labels[annotators] * _LABEL_COST, _MOST_IN_SEARCH), _PIECE):
            if comparisons <= 0:
                break
            table.partner[some] = 0
            done += len(some)
            sample = self._sample(some[table.labels[some] >= DUPLICATES.least_disagreements])
            if len(sample.item):
                search = self._compare(sample)
                comparisons -= self._find_partners(search)
                comparisons -= self._refute(search, self._with_standing_findings(some[table.partner[some] == 0]))
        return annotators[:done]

    def _find_partners(self, search: Comparisons) -> int:
        """Test each suspect with their closest partner. Return the number of comparisons, the search's included."""
        comparisons = len(search.item)
        table = self._annotators
        for one, other, alike in suspects(search):
            test = self._for_test(search, one, other)
            if (found := verdict(test, one, other)) and found.are_copies:
                table.partner[one], table.alike_key[one] = other, self._keys(alike).min()
                table.is_misleading[[one, other]] = found.are_misleading
            comparisons += len(test.item)
        return comparisons

    def _refute(self, search: Comparisons, annotators: Ints) -> int:
        """Drop those of some annotators' findings that their labels in memory refute. Return the comparisons made."""
        if not len(annotators):
            return 0
        table, comparisons, (first, second, _) = self._annotators, 0, search.kappas()
        at = np.flatnonzero(is_among(first, annotators))
        at = at[table.copy_key[first[at]] == self._keys(second[at])]
        for one, other in zip(first[at].tolist(), second[at].tolist(), strict=True):
            test = self._for_test(search, one, other)
            if (found := verdict(test, one, other)) and not found.are_copies:
                table.copy_key[one] = 0
            comparisons += len(test.item)
        return comparisons

    def _for_test(self, search: Comparisons, one: int, other: int) -> Comparisons:
        shared = search.item[(search.first == one) & (search.second == other)]
        return self._compare(self._labels_for_test(shared, one, other))

    def _sample(self, annotators: Ints) -> _Labels:
        """Return some of the annotators' labels that others can be compared with. A few may have been retracted."""
        nodes, parts = self._graph.pairs.of_annotator.members(annotators), []
        for report, at in self._bank.reports(self._graph.pairs.context[nodes]):
            block = report.block
            pairs = block.pairs.places.existing_rows(nodes[at])
            items, _, owner = block.labels_of(pairs)
            owner, items, _ = unique_pairs(owner, items)
            parts.append(_Labels(block.items.node[items], block.pairs.node[pairs[owner]], block.items.count[items]))
        labels = _join(parts)
        labels = labels.take(labels.item_labels > 1)
        owner = self._annotator(labels)
        excess = np.maximum(np.bincount(owner) / _MOST_ITEMS, np.bincount(owner, labels.item_labels) / _MOST_IN_SEARCH)
        return labels.take(_one_in(excess[owner], labels.item))

    def _labels_for_test(self, items: Ints, one: int, other: int) -> _Labels:
        """Return the items' labels by the two suspects, and a sample of the others."""
        labels = self._labels_on(items)
        by_suspect = np.isin(self._annotator(labels), (one, other))
        excess = labels.item_labels[~by_suspect].sum() / _MOST_AMONG_OTHERS
        return labels.take(by_suspect | _one_in(excess, np.arange(len(by_suspect))))

    def _compare(self, labels: _Labels) -> Comparisons:
        """Compare each of these labels with the others on its item."""
        parts = [_compare(report, labels.item[at], labels.pair[at]) for report, at in self._by_report(labels.item)]
        return Comparisons(*map(np.concatenate, zip(*parts, strict=True)))


def _compare(report: ClassReport, items: Ints, pairs: Ints) -> Comparisons:
    block = report.block
    batch, own_pair = block.batch(report.item_rows(items)), block.pairs.places.rows(pairs)
    given, is_own = classes_given(block, batch), batch.pair == batch.labels.spread(own_pair)
    is_compared = _one_sample(block, batch)
    own_class = np.full(len(items), -1)
    own_class[batch.labels.owner[is_own & is_compared]] = given[is_own & is_compared]
    others = np.flatnonzero(~is_own & is_compared & batch.labels.spread(own_class >= 0))
    owner = batch.labels.owner[others]
    agrees = own_class[owner] == given[others]
    chance = _chance(report, own_pair, owner, batch.given[others], agrees)
    first, second = block.annotators(own_pair[owner]), block.annotators(batch.pair[others])
    return Comparisons(items[owner], first, second, agrees - chance, 1 - chance)


def _one_sample(block: Block, batch: Batch) -> Bools:
    """Mark one label of each annotator on each item, so that an item is evidence only once."""
    if (samples := block.samples(batch)) is None:
        return np.ones(len(batch.pair), bool)
    is_marked = np.zeros(len(samples), bool)
    is_marked[first_places(samples, samples.max() + 1)] = True
    return is_marked


def _chance(report: ClassReport, pairs: Ints, owner: Ints, cell: Ints, gave_it_here: Bools) -> Floats:
    """Return how often `pairs[owner]` give the classes of some cells elsewhere, smoothed by their contexts'."""
    in_context = report.card_sums.agreement_in(report.block.pairs.context[pairs])[0]
    usual = report.chance(in_context + 1, pairs)[cell, owner]
    if report.block.model.sizes.cells == 1:
        return usual
    given = get(report.card_sums.pairs.agreement[0], pairs)
    elsewhere = np.maximum(given[cell, owner] - gave_it_here, 0)
    chance: Floats = (elsewhere + usual) / np.maximum(given.sum(axis=0), 1)[owner]
    return chance


def _one_in(ratio: Floats, numbers: Ints) -> Bools:
    """Pick about one in `ratio` of some numbers, with no randomness."""
    return numbers * _GOLDEN_RATIO % 1 * ratio < 1
