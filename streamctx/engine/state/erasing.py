"""Carry out erasures in a running engine, in memory and in the cold store, a bounded step at a time.

Between the steps, reads may be answered and events applied, unless they name a subject. Nothing may be saved then.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.grouping import is_among
from streamctx.core.events import SHARED, Events
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publisher import Publisher
from streamctx.engine.state import removal
from streamctx.engine.state.exchange import Exchange
from streamctx.engine.state.hot_set import HotSet
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store import cold
from streamctx.store.archive import Stored
from streamctx.store.as_events import label_events, rule_events
from streamctx.store.catalogue import Entry
from streamctx.store.cold import Holds, Role
from streamctx.store.erasures import Erasures, Subject, key_of, request
from streamctx.store.errors import ColdStoreError
from streamctx.store.formats.snapshot import KEPT, STATE
from streamctx.store.history import authors_in
from streamctx.store.item_parts import HISTORY, LABELS, LEASES

_ANNOTATORS_AT_ONCE = 2000


class Erasing:
    """Knows which erasures each partition has been through, and carries out the others."""

    def __init__(
        self, fit: Fit, table: PublicationTable, publisher: Publisher, exchange: Exchange, hot_set: HotSet
    ) -> None:
        self.done_until = dict.fromkeys([SHARED, *range(fit.graph.partitions)], 0)
        """For each partition that is held, the time of the latest erasure that it has been through."""
        self._parts = fit, table, publisher, exchange, hot_set
        self._labels = fit.labels

    @property
    def all_done_until(self) -> int:
        """The time of the latest erasure that every partition has been through."""
        return min(self.done_until.values(), default=self._labels.erasures.latest)

    @property
    def is_due(self) -> bool:
        return self.all_done_until < self._labels.erasures.latest

    def steps(self) -> Iterator[None]:
        """Take a step at each turn. After a `ColdStoreError`, or a change of the partitions, start again."""
        erasures = self._labels.erasures
        for until in sorted({*self.done_until.values()} - {erasures.latest}):
            partitions = {partition for partition, own in self.done_until.items() if own == until}
            yield from _Erasure(*self._parts, erasures.after(until), partitions).steps()
            self.done_until |= dict.fromkeys(partitions, erasures.latest)


class _Erasure:
    """The erasure of some subjects from some partitions."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        publisher: Publisher,
        exchange: Exchange,
        hot_set: HotSet,
        erasures: Erasures,
        partitions: Collection[int],
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._publisher, self._exchange = publisher, exchange
        self._hot_set, self._archive = hot_set, hot_set.archive
        self._keys, self._partitions = set(erasures.keys), partitions
        self._step_bytes = math.inf if hot_set.size is None else hot_set.size / 8

    def _is_context(self, name: str) -> bool:
        return key_of("context", name) in self._keys

    def _is_annotator(self, name: str) -> bool:
        return key_of("annotator", name) in self._keys

    def _has_an_author(self, note: Any) -> bool:
        return any(map(self._is_annotator, authors_in([note])))

    def _entries(self, holds: Holds | None, *roles: Role) -> list[Entry]:
        """Return the bundles that have a subject's key: as a context's, or as an annotator's in one of some roles."""
        keys = np.add.outer(np.array(list(self._keys), np.int64), roles or 0).ravel()
        return [entry for entry in self._archive.find(holds, keys) if entry.partition in self._partitions]

    def _until_none_is_left(self, holds: Holds | None, *roles: Role) -> Iterator[Entry]:
        """Yield each of the subjects' bundles once, those that are written meanwhile included."""
        done: set[int] = set()
        while entries := [entry for entry in self._entries(holds, *roles) if entry.name not in done]:
            done.update(entry.name for entry in entries)
            yield from self._archive.in_use(entries)

    def _pairs(self, of_annotators: Ints = NO_ROWS, of_contexts: Ints = NO_ROWS) -> Ints:
        graph = self._graph
        pairs = np.union1d(graph.pairs.of_annotator.members(of_annotators), graph.pairs.of_context.members(of_contexts))
        return np.compress(self._is_in_partitions(graph.pairs.context.take(pairs)), pairs)

    def _is_in_partitions(self, contexts: Ints) -> Bools:
        return np.isin(self._graph.contexts.partition.take(contexts), list(self._partitions))

    def _contexts(self) -> Ints:
        table = self._graph.contexts
        contexts = np.flatnonzero(is_among(table.id_scope[: table.size], np.array(list(self._keys), np.int64)))
        return np.compress(self._is_in_partitions(contexts), contexts)

    def _annotators(self) -> Ints:
        return np.flatnonzero(list(map(self._is_annotator, self._graph.annotators.names.names)))

    def steps(self) -> Iterator[None]:
        fit, labels = self._fit, self._fit.labels
        may_be_of_contexts = len(self._annotators()) < len(self._keys)
        yield from self._erase_contexts()
        yield from self._erase_labels()
        for entry in self._archive.in_use(self._entries(Holds.PAIRS)):
            self._hot_set.waker.annotators(filter(self._is_annotator, self._archive.read(entry).bundle.name.values))
        labels.exclusions.forget(
            annotators=set(filter(self._is_annotator, labels.exclusions.rulings)),
            kept_in=set(self._graph.contexts.names.at(self._other_contexts())),
        )
        pairs = self._pairs(of_annotators=self._annotators())
        for bank in fit.banks.values():
            bank.renew_frames(np.unique(self._graph.pairs.context.take(pairs)))
        removal.remove_pairs(fit, pairs)
        self._exchange.forget_erased(self._annotators(), sums_too=may_be_of_contexts)
        everyone = np.arange(self._graph.annotators.size)
        removal.remove_annotators(fit, everyone if may_be_of_contexts else self._annotators())
        yield
        for entry in self._until_none_is_left(None, *Role):
            self._rewrite(entry)
            yield
        self._hot_set.revision.collect()

    def _other_contexts(self) -> Ints:
        """Return the contexts that have been through these erasures already."""
        contexts = np.arange(1, self._graph.contexts.size)
        return np.compress(~self._is_in_partitions(contexts), contexts)

    def _make_room(self) -> None:
        self._hot_set.revision.collect()
        self._hot_set.make_room()
        if self._hot_set.problem:
            raise ColdStoreError(self._hot_set.problem)

    def _erase_contexts(self) -> Iterator[None]:
        """Remove the contexts. Their cold annotators are woken, so that their trust and their cards follow."""
        fit, labels = self._fit, self._fit.labels
        if len(self._contexts()):
            for entry in self._until_none_is_left(Holds.ITEMS):
                self._remove_cold_items(self._archive.read(entry))
                yield
            items = fit.items_in(self._contexts())
            items = items[self._table.revision.take(items) > 0]
            self._publisher.queue_tombstones(*self._graph.item_keys(items), self._table.revision.take(items))
            removal.empty_contexts(fit, self._contexts())
            while self._wake_annotators_of_contexts():
                self._drop_pairs_of_contexts()
                self._make_room()
                yield
            self._drop_pairs_of_contexts()
            removal.remove_contexts(fit, self._contexts())
        redeclared = labels.declarations.forget(list(filter(self._is_context, labels.declarations.fields)))
        self._table.note_relabelled(fit.absorb([labels.recheck(NO_ROWS)._replace(declared_contexts=redeclared)]))
        is_erased = is_among(labels.ids.scope[: labels.ids.size], np.array(list(self._keys), np.int64))
        is_erased[1:] &= np.isin(
            labels.ids.partitions(self._graph, np.arange(1, labels.ids.size)), list(self._partitions)
        )
        labels.ids.keep(np.flatnonzero(~is_erased | labels.ids.among(labels.id[: labels.size])))

    def _remove_cold_items(self, stored: Stored) -> None:
        nodes = np.flatnonzero(stored.is_cold & stored.bundle.context.mask(self._is_context))
        revisions = stored.bundle[STATE].numbers(KEPT["revision"])
        heard = nodes[revisions[nodes] > 0]
        contexts, items = stored.bundle.context.take(heard).tolist(), stored.bundle.name.take(heard).tolist()
        self._publisher.queue_tombstones(contexts, items, revisions[heard])
        self._archive.remove(stored, nodes)

    def _wake_annotators_of_contexts(self) -> bool:
        """Wake some annotators who have a cold pair in the contexts. Tell whether there were any."""
        names: set[str] = set()
        for entry in self._entries(Holds.PAIRS):
            stored = self._archive.read(entry)
            names.update(stored.bundle.name.take(stored.is_cold & stored.bundle.context.mask(self._is_context)).values)
            if len(names) >= _ANNOTATORS_AT_ONCE:
                break
        self._hot_set.waker.annotators(names)
        return bool(names)

    def _drop_pairs_of_contexts(self) -> None:
        pairs = self._pairs(of_contexts=self._contexts())
        annotators = self._graph.pairs.annotator.take(pairs)
        self._fit.ruled_annotators.mark(annotators)  # so that their overall cards are published again
        removal.remove_pairs(self._fit, pairs)

    def _erase_labels(self) -> Iterator[None]:
        """Remove the annotators' labels, leases, changes and tokens, waking a few of their cold items at a time."""

        def choose(stored: Stored) -> Bools:
            chosen = np.zeros(stored.entry.size, bool)
            for part, name in ((stored.bundle[LABELS], "annotator"), (stored.bundle[LEASES], "holder")):
                if len(part):
                    chosen |= part.any_by_node(part[name].mask(self._is_annotator))
            if len(part := stored.bundle[HISTORY]):
                chosen |= part.any_by_node(part["note"].mask(self._has_an_author))
            return chosen

        done: set[int] = set()
        while True:
            self._remove_in_memory()
            entries = self._entries(Holds.ITEMS, Role.LABELS, Role.LEASES, Role.AUTHOR)
            if not (entries := [entry for entry in entries if entry.name not in done]):
                return
            self._hot_set.waker.chosen(_noting(entries, done), choose, self._step_bytes)
            self._remove_in_memory()
            self._make_room()
            yield

    def _remove_in_memory(self) -> None:
        removal.remove_labels(self._fit, self._table, self._pairs(of_annotators=self._annotators()))
        leases = self._fit.labels.leases.in_contexts()
        is_erased = np.array(list(map(self._is_annotator, leases.holder)), bool)
        self._fit.labels.leases.forget(leases, is_erased & self._is_in_partitions(self._fit.contexts_of(leases.item)))
        kept_in = set(self._graph.contexts.names.at(self._other_contexts()))
        self._fit.labels.history.forget_people(cache(self._is_annotator), kept_in)
        self._fit.labels.tokens.forget(lambda token: self._is_annotator(token.annotator))

    def _rewrite(self, entry: Entry) -> None:
        """Replace a bundle by one that has no trace of the subjects."""
        stored = self._archive.read(entry)
        is_erased = stored.bundle.context.mask(self._is_context)
        if entry.holds == Holds.IDS:
            is_erased = np.isin(cold.ids_in(Holds.IDS, stored.bundle)[1], list(self._keys))
        elif entry.holds == Holds.UNSENT_CARDS:
            is_erased |= stored.bundle.name.mask(self._is_annotator)
        self._archive.remove(stored, np.flatnonzero(is_erased))
        if entry.name in self._archive.entries:
            self._archive.rewrite(entry)


def _noting(entries: list[Entry], done: set[int]) -> Iterator[Entry]:
    """Yield bundles, and add each to `done` once the next is wanted."""
    for entry in entries:
        yield entry
        done.add(entry.name)


def without(fit: Fit, subject: Subject, names: Sequence[str]) -> Events:
    """Return the events that rebuild a label table that has nothing cold, without some annotators or contexts."""
    labels = fit.labels
    rules = rule_events(labels, np.arange(fit.graph.contexts.size))
    events = Events.concat([rules, labels.ids.events(), label_events(labels, np.arange(labels.size))])
    return events.take(~Erasures().updated_by(request(subject, names, 1)).cover(events, 0))
