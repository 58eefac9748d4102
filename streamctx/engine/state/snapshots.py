"""Take a partition's snapshot, and load it again."""

from collections.abc import Iterable

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, pieces
from streamctx.core.events import SHARED, Column, Events, Kind, Variant
from streamctx.engine.clock import Clock
from streamctx.engine.cold.bundling import Bundler
from streamctx.engine.fit.fit import Fit
from streamctx.engine.state.hot_set import HotSet
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store.as_events import rulings
from streamctx.store.contexts import NO_CONTEXT
from streamctx.store.errors import DamagedSnapshotError
from streamctx.store.formats.snapshot import PartitionState
from streamctx.store.table import Change

FIT_VERSION = 8
"""Raise it when a model or any stored column changes. An older snapshot then keeps its labels and is refitted; or, if
it names cold bundles, its partition is rebuilt from the journal."""

_AT_ONCE = 2**17  # ids, or labels


class Snapshots:
    """Saves an engine's partitions, and loads partitions that it does not hold."""

    def __init__(self, fit: Fit, table: PublicationTable, bundler: Bundler, hot_set: HotSet, clock: Clock) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._bundler, self._hot_set, self._clock = bundler, hot_set, clock

    def take(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """Return a snapshot of each partition, or of `SHARED`. Take it once all publications are acknowledged."""
        self._table.review()
        self._hot_set.revision.collect()
        if self._graph.partitions > 1:
            self._fit.labels.note_superseded()  # where a partition is loaded, the ids that others store may be cold
        now = self._clock.microseconds()
        self._fit.labels.leases.expire(now)
        self._fit.labels.tokens.forget(lambda token: token.end <= now)
        return {partition: self._state_of(partition).encode() for partition in partitions}

    def _state_of(self, partition: int) -> PartitionState:
        graph, bundler = self._graph, self._bundler
        contexts = NO_ROWS if partition == SHARED else graph.contexts.in_partition(partition)
        return PartitionState(
            rules=self._rules(partition),
            items=bundler.dump_items(self._fit.items_in(contexts)),
            pairs=bundler.dump_pairs(graph.pairs.of_context.members(contexts)),
            contexts=bundler.dump_contexts(contexts),
            cold=list(self._hot_set.archive.of_partition(partition)),
            next_serial=graph.items.next_serial,
            fit_version=FIT_VERSION,
        )

    def _rules(self, partition: int) -> Events:
        graph, labels = self._graph, self._fit.labels
        contexts = graph.contexts.in_partition(partition)
        rules = [labels.erasures.events(), labels.ids.events(among=labels.ids.of_partition(graph, partition))]
        if partition == SHARED:
            rules.append(labels.declarations.events(labels.declarations.fields, Variant.FOREIGN))
        rules.append(labels.declarations.events(graph.contexts.names.at(contexts)))
        if graph.partitions == 1:
            contexts = np.append(contexts, NO_CONTEXT)
        if NO_CONTEXT in contexts:
            rules.append(labels.tokens.events())
        rules.append(labels.history.of_rules(graph.contexts.names.at(contexts)))
        return Events.concat([*rules, rulings(labels, contexts)])

    def restore(self, stored: Iterable[bytes | PartitionState]) -> None:
        """Load snapshots. A context whose settings have changed keeps its labels, and is refitted."""
        fit, labels = self._fit, self._fit.labels
        for each in stored:
            self._restore_partition(each if isinstance(each, PartitionState) else PartitionState.decode(each))
            del each  # before the next one is read
            self._hot_set.make_room(keep_annotators=True)  # those of the next partition are yet to come
        self._hot_set.waker.complete_annotators()
        # Snapshots date from different moments, so one may know of a retraction that undoes a label of another.
        switched = labels.exclusions.enforce(np.arange(self._graph.pairs.size))
        changes = map(labels.recheck, pieces(np.arange(labels.size), 1, _AT_ONCE))
        no_change = labels.recheck(NO_ROWS)
        self._absorb([no_change._replace(excluded_pairs=switched, switched_pairs=switched)])
        self._absorb(changes)
        if ruled := self._hot_set.waker.unknown_annotators(labels.exclusions.rulings):  # they have cards too
            fit.ruled_annotators.mark(self._graph.annotators.numbers(Column.of(ruled)))
        self._hot_set.revision.collect()

    def _restore_partition(self, state: PartitionState) -> None:
        labels, rules, kind = self._fit.labels, state.rules, state.rules.kind
        if state.fit_version != FIT_VERSION:
            if state.cold:
                raise DamagedSnapshotError("its cold bundles are of another version of the model")
            state = state.without_fit()
        self._hot_set.archive.restore(state.cold)
        self._graph.items.skip_serials(state.next_serial)
        for start in range(0, len(rules), _AT_ONCE):
            labels.ids.merge(rules.take(slice(start, start + _AT_ONCE)))
        is_ruling = (kind == Kind.EXCLUDE) | (kind == Kind.INCLUDE)
        labels.exclusions.record(rules.take(is_ruling))
        self._absorb([labels.apply(rules.take(kind == Kind.DECLARE))])
        self._bundler.load_contexts(state.contexts)
        self._bundler.load_pairs(state.pairs)
        self._bundler.settle(self._bundler.load_items(state.items))
        self._absorb([labels.apply(rules.take(~(rules.is_about_id | is_ruling | (kind == Kind.DECLARE))))])

    def _absorb(self, changes: Iterable[Change]) -> None:
        self._table.note_relabelled(self._fit.absorb(changes))
