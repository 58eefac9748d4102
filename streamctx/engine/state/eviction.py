"""Move the items that have been quiet for longest to the cold store, with the annotators and ids that only they use."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, get
from streamctx.core.columns.grouping import by_number
from streamctx.core.events import SHARED, Column, id_order
from streamctx.core.times import NO_TIME
from streamctx.engine.cards.cards import Cards
from streamctx.engine.clock import Clock
from streamctx.engine.cold import outbox
from streamctx.engine.cold.bundling import Bundler
from streamctx.engine.fit.excluded import ExcludedLabels
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publisher import Publisher
from streamctx.engine.state import results
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.engine.tags.outcomes import outcomes_of
from streamctx.store.archive import Addition, Archive, Stored
from streamctx.store.bundle import Bundle
from streamctx.store.catalogue import Selector
from streamctx.store.cold import OUTCOMES, OVERALL, RESULTS, Holds, Mark
from streamctx.store.errors import ColdStoreError
from streamctx.store.graph import GOLD
from streamctx.store.item_parts import LABELS

_TIE_STAY = 20  # a tie stays in memory this many times longer than a certain item, since a small drift can flip it
_GOLD_SHARE = 0.25  # of the labels in memory, up to which gold items stay there for the gold layer to learn from


class Evictor:
    """Writes nodes to the archive, and only then removes them from memory."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        excluded: ExcludedLabels,
        posteriors: Posteriors,
        publisher: Publisher,
        cards: Cards,
        bundler: Bundler,
        archive: Archive,
        clock: Clock,
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._posteriors, self._publisher, self._cards = posteriors, publisher, cards
        self._excluded, self._bundler, self._archive, self._clock = excluded, bundler, archive, clock
        self.evicted_items = 0

    def prepare(self, share: float) -> Ints:
        """Choose the items to evict, and finish the work that waits for them."""
        self._fit.labels.unanswered_leases(self._clock.microseconds())
        items = self._quietest(share)
        for bank in self._fit.banks.values():
            bank.finish(items)
        self._fit.refresh_cards()
        return items

    def _quietest(self, share: float) -> Ints:
        """Return the deferred items, and those touched longest ago that have about a share of the labels in memory."""
        fit, table = self._fit, self._graph.items
        weight = 1 + fit.labels.of_item.count[: table.size].astype(np.int64)
        weight += np.bincount(fit.labels.leases.in_contexts().item, minlength=table.size)
        self._table.review()
        closeness = np.minimum(2 * self._posteriors.doubts(np.arange(table.size)), 1)
        touched = (table.touched[: table.size] - table.now - 1) / (1 + _TIE_STAY * closeness**4)
        is_part = np.zeros(table.size, bool)
        gold = np.flatnonzero(fit.items.has_gold[: table.size])
        gold = gold[np.argsort(-touched[gold], kind="stable")]
        touched[gold[weight[gold].cumsum() <= _GOLD_SHARE * weight.sum()]] = np.inf
        touched[deferred := fit.deferred.peek()] = -np.inf
        if table.parts is not None:  # a part leaves after all of its composites
            composites = np.flatnonzero(table.parts.is_composite(np.arange(table.size)))
            for parts in table.parts.of(composites):
                np.maximum.at(touched, parts, touched[composites])
                is_part[parts] = True
        order = np.lexsort((is_part, touched))
        return order[: max(int(weight[order].cumsum().searchsorted(share * weight.sum())) + 1, len(deferred))]

    def evict(self, items: Ints, kept_annotators: Ints | None) -> None:
        """Evict items, and the annotators and ids that are then unused. Raises `ColdStoreError`, and evicts none.

        `kept_annotators` stay even so; `None` keeps them all.
        """
        fit, graph = self._fit, self._graph
        contexts = fit.contexts_of(items)
        items = items[np.lexsort((graph.items.serial.take(items), contexts, graph.contexts.partition.take(contexts)))]
        is_row_kept = ~graph.items.among(items).take(fit.labels.item[: fit.labels.size])
        self._cards.scorecards.learn_from_leaving(items)
        unused = NO_ROWS if kept_annotators is None else self._unused_annotators(is_row_kept, kept_annotators)
        annotators = self._cards.able_to_leave(unused)
        pairs = graph.pairs.of_annotator.members(annotators)
        pairs = pairs[graph.contexts.partition.take(graph.pairs.context.take(pairs)).argsort(kind="stable")]
        fit.labels.note_superseded()
        is_id_kept = fit.labels.ids.among(np.zeros(1, np.intp), fit.labels.id[: fit.labels.size][is_row_kept])

        cards = self._cards.last_cards(annotators, pairs)
        unsent = self._publisher.for_outbox(items)
        rows = fit.labels.of_item.members(items)
        excluded = self._excluded.of_rows(rows)
        self._count_cold(items, rows, excluded, 1)
        of_items = self._bundler.dump_items(items).with_parts(results.of_items(self._posteriors, items))
        of_items = of_items.with_parts({OUTCOMES: outcomes_of(fit, items)})
        if excluded.any():
            of_items[LABELS].columns["excluded"] = excluded
        of_pairs = self._bundler.dump_pairs(pairs, to_evict=True)
        of_pairs = of_pairs.with_parts(results.of_cards(graph.pairs.annotator.take(pairs), cards))
        additions = chain(
            self._by_partition(Holds.ITEMS, of_items),
            self._by_partition(Holds.PAIRS, of_pairs),
            self._of_ids(is_id_kept, is_row_kept),
            outbox.of_updates(unsent, graph.partitions),
            outbox.of_cards([*cards.overall.values(), *cards.of_pairs], graph.partitions),
        )
        try:
            added = self._archive.add(additions)
        except ColdStoreError:
            self._count_cold(items, rows, excluded, -1)
            self._publisher.republish((each.update.context, each.update.item) for each in unsent)
            raise
        for stored in added:
            self._mark_unfinished(stored)
        self._remove(items, of_items, pairs, of_pairs)
        graph.items.keep(np.flatnonzero(~graph.items.among(items)))
        fit.labels.ids.keep(np.flatnonzero(is_id_kept))
        if len(annotators):
            graph.pairs.keep(np.flatnonzero(~graph.pairs.among(pairs)))
            graph.annotators.keep(np.flatnonzero(~graph.annotators.among(annotators)))
        self.evicted_items += len(items)

    def _unused_annotators(self, is_row_kept: Bools, kept: Ints) -> Ints:
        """Return the annotators who have no label on the items that stay. One who has only a ruling has no bundle."""
        graph, labels = self._graph, self._fit.labels
        used_pairs = np.flatnonzero(graph.pairs.among(labels.pair[: labels.size][is_row_kept]))
        unused = np.flatnonzero(~graph.annotators.among(np.array([GOLD]), graph.pairs.annotator[used_pairs], kept))
        is_ruled = np.array([name in labels.exclusions.rulings for name in graph.annotators.names.at(unused)], bool)
        return np.compress(~is_ruled | (graph.pairs.of_annotator.count.take(unused) > 0), unused)

    def _count_cold(self, items: Ints, rows: Ints, excluded: Bools, sign: int) -> None:
        """Count items as cold, or undo that, in the columns that are stored with them and their pairs."""
        self._excluded.count_cold(rows, excluded, sign)
        self._table.frozen.count_cold(items, sign)
        for bank in self._fit.banks.values():
            if sign > 0:
                bank.count_cold(items)
            else:
                bank.wake("items", items)

    def _by_partition(self, holds: Holds, bundle: Bundle) -> Iterator[Addition]:
        table = self._graph.contexts
        partitions = table.partition.take(bundle.context.numbers(table.number_of))
        for partition, at in by_number(partitions):
            yield partition, holds, bundle if len(at) == len(bundle) else bundle.take(at)

    def _of_ids(self, is_id_kept: Bools, is_row_kept: Bools) -> Iterator[Addition]:
        """Yield the ids that leave, but for those of which a leaving label of their own partition says all."""
        graph, labels, ids = self._graph, self._fit.labels, self._fit.labels.ids
        rows = np.flatnonzero(~is_row_kept & (labels.id[: labels.size] > 0))
        of_rows, own = labels.id[rows], graph.contexts.partition[self._fit.contexts_of(labels.item[rows])]
        is_newest = (labels.time[rows] == ids.time[of_rows]) & (id_order(labels.order[rows]) == ids.order[of_rows])
        says_all = is_newest & (ids.partitions(graph, of_rows) == own)
        has_version = (ids.time[: ids.size] != NO_TIME) & ~ids.among(of_rows[says_all])
        stored = np.flatnonzero(~is_id_kept & (has_version | ids.retracted[: ids.size]))
        for partition, at in by_number(ids.partitions(graph, stored) - SHARED):
            some, blank = stored[at], Column.full("", len(at))
            columns = {"id_key": ids.key[some], "id_scope": ids.scope[some], "retracted": ids.retracted[some]}
            versions = {"time": ids.time[some], "order": ids.order[some]}
            yield partition + SHARED, Holds.IDS, Bundle.of(blank, blank, columns | versions, {})

    def _mark_unfinished(self, stored: Stored) -> None:
        """Ask for the items that are yet to be fitted or frozen to be woken again."""
        if stored.entry.holds == Holds.ITEMS and stored.entry.marks & (Mark.UNFROZEN | Mark.UNFITTED):
            unfinished = stored.bundle.context.take(stored.marked(Mark.UNFROZEN | Mark.UNFITTED))
            for context in unfinished.values:
                self._archive.mark_due(stored.entry, Selector(context))

    def _remove(self, items: Ints, of_items: Bundle, pairs: Ints, of_pairs: Bundle) -> None:
        """Count the nodes as cold, and take them out of the banks."""
        fit, contexts, overall = self._fit, self._graph.pairs.context.take(pairs), of_pairs[OVERALL]
        fit.cold.count_items(fit.contexts_of(items), of_items[RESULTS].numbers("marks"), 1)
        fit.cold.count_pairs(contexts, get(fit.pairs.standing, pairs), 1)
        fit.cold.count_overall_cards(overall.segments.spread(contexts), overall.numbers("marks"), 1)
        for bank in fit.banks.values():
            bank.evict("items", items, of_items)
            bank.evict("pairs", pairs, of_pairs)
