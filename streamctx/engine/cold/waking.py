"""Bring cold items, annotators and ids back into memory.

An annotator is in memory with all their pairs, or not at all. An item in memory has its annotators there, and a
composite its parts. So whatever may add a name to the graph must first wake it.
"""

import math
from collections.abc import Callable, Collection, Iterable

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, get
from streamctx.core.columns.grouping import is_among, unique_pairs
from streamctx.core.events import Events, Kind, named
from streamctx.core.id_keys import EVERYWHERE
from streamctx.engine.cold.bundling import Bundler
from streamctx.engine.fit.excluded import ExcludedLabels
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store import cold
from streamctx.store.archive import Archive, Stored
from streamctx.store.bundle import Bundle
from streamctx.store.catalogue import Entry
from streamctx.store.cold import MESSAGES, OUTCOMES, OVERALL, RESULTS, Holds, Mark, Role
from streamctx.store.item_parts import LABELS

_GROWTH = 3  # a node takes about this many times as much memory as its rows in a bundle


class _Gathered:
    """The nodes that have been taken out of the archive, and are yet to be loaded."""

    def __init__(self, archive: Archive, most_bytes: float) -> None:
        self.bundles: dict[Holds, list[Bundle]] = {Holds.ITEMS: [], Holds.PAIRS: [], Holds.IDS: []}
        self.unpublished: list[tuple[str, str]] = []  # items whose posteriors the output has lost
        self.room = most_bytes
        self._archive = archive

    def take(self, entries: Iterable[Entry], choose: Callable[[Stored], Bools], *, all_or_none: bool = False) -> bool:
        """Take the chosen nodes of some bundles. Tell whether there was room for all, which `all_or_none` ensures."""
        for entry in entries:
            if self.room < 0 and not all_or_none:
                return False
            stored = self._archive.read(entry)
            if len(nodes := np.flatnonzero(stored.is_cold & choose(stored))):
                self.bundles[entry.holds].append(bundle := stored.bundle.take(nodes, without=[MESSAGES, OUTCOMES]))
                self.unpublished += bundle.names() if entry.is_unpublished else ()
                self.room -= max(_GROWTH * bundle.nbytes, self._archive.bytes_in_models(entry.holds, bundle).sum())
                self._archive.remove(stored, nodes)
        return True


class Waker:
    """Wakes the cold nodes among those that it is given. Raises `DamagedColdStoreError`."""

    def __init__(
        self, fit: Fit, table: PublicationTable, excluded: ExcludedLabels, bundler: Bundler, archive: Archive
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._excluded, self._bundler, self._archive = excluded, bundler, archive
        self.woken_items = 0

    def for_events(self, events: Events, most_bytes: float) -> bool:
        """Wake all that some events name. Stop, and return false, if that would take more than `most_bytes`."""
        if not self._archive:
            return True
        gathered, at = _Gathered(self._archive, most_bytes), np.flatnonzero(named(events.item))
        contexts, items, _ = unique_pairs(events.context.codes[at], events.item.codes[at])
        keys = zip(
            map(events.context.values.__getitem__, contexts), map(events.item.values.__getitem__, items), strict=True
        )
        has_id = (events.id_key != 0) & (events.kind != Kind.ERASE)
        is_whole = (
            self._take_items(gathered, set(keys))
            and self._take_ids(gathered, events.id_key[has_id], events.id_scope[has_id])
            and self._take_annotators(gathered, events.annotator.values)
        )
        self._load(gathered)
        return is_whole

    def items(self, contexts: Iterable[str], names: Iterable[str]) -> bool:
        """Wake some items, given the context and the name of each. Tell whether any was cold."""
        if not self._archive:
            return False
        gathered = _Gathered(self._archive, math.inf)
        self._take_items(gathered, set(zip(contexts, names, strict=True)))
        return self._load(gathered, touch=True)

    def item(self, context: str | None, name: str) -> None:
        """Wake the item of one name in a context and its options, or in every context."""
        if self._archive:
            contexts = self._graph.contexts.with_options(context)
            contexts = contexts[self._fit.cold.items.take(contexts) > 0]
            self.items(self._graph.contexts.names.at(contexts), [name] * len(contexts))

    def chosen(self, entries: Iterable[Entry], choose: Callable[[Stored], Bools], most_bytes: float) -> bool:
        """Wake the chosen items of one bundle after another, until about `most_bytes`. Tell whether there were any."""
        gathered = _Gathered(self._archive, most_bytes)
        gathered.take(entries, choose)
        return self._load(gathered)

    def annotators(self, names: Iterable[str]) -> None:
        """Wake some annotators."""
        if self._archive:
            gathered = _Gathered(self._archive, math.inf)
            self._take_annotators(gathered, names)
            self._load(gathered)

    def complete_annotators(self) -> None:
        """Wake the cold pairs of the annotators in memory, which only the snapshot of another partition can bring."""
        gathered, names = _Gathered(self._archive, math.inf), set(self._graph.annotators.names.names)
        self._take_pairs(gathered, names, all_or_none=True)
        self._load(gathered)

    def unknown_annotators(self, names: Iterable[str]) -> list[str]:
        """Return those of some annotators who are neither in memory nor cold."""
        absent = [name for name in names if name not in self._graph.annotators.names.number]
        keys = cold.annotator_keys(absent, Role.PAIRS)
        found = {key for key, _ in self._archive.find_each(Holds.PAIRS, keys)}
        return [name for name, key in zip(absent, keys.tolist(), strict=True) if key not in found]

    def _take_items(self, gathered: _Gathered, keys: set[tuple[str, str]], *, all_or_none: bool = False) -> bool:
        listed = list(keys | cold.parts_of(keys))
        contexts = self._graph.contexts.find([context for context, _ in listed])
        at = np.flatnonzero(self._fit.cold.items.take(contexts))
        at = at[self._graph.items.find(contexts[at], [listed[place][1] for place in at.tolist()]) < 0]
        wanted = {listed[place] for place in at.tolist()}

        def choose(stored: Stored) -> Bools:
            return np.fromiter(map(wanted.__contains__, stored.bundle.names()), bool, stored.entry.size)

        return gathered.take(self._archive.find(Holds.ITEMS, cold.item_keys(wanted)), choose, all_or_none=all_or_none)

    def _take_ids(self, gathered: _Gathered, keys: Ints, scopes: Ints) -> bool:
        """Take the ids in any overlapping scope, and the items whose labels have them."""
        if not self._archive.marks & Mark.HAS_ID:
            return True
        unscoped = keys[scopes == EVERYWHERE]
        in_any_scope = self._archive.marks & Mark.HAS_UNSCOPED_ID
        exact = np.append(cold.id_keys(keys, scopes), cold.id_keys(keys, EVERYWHERE) if in_any_scope else NO_ROWS)
        entries = [
            *self._archive.find(None, exact),
            *self._archive.find(None, cold.id_keys(unscoped, 0), cold.ID_WIDTH),
        ]
        keys, scoped, unscoped = np.sort(keys), np.sort(keys + scopes), np.sort(unscoped)

        def choose(stored: Stored) -> Bools:
            key, scope = cold.ids_in(stored.entry.holds, stored.bundle)
            matches = is_among(key + scope, scoped) | is_among(key, unscoped)
            matches |= (scope == EVERYWHERE) & is_among(key, keys)
            return matches if stored.entry.holds == Holds.IDS else stored.bundle[LABELS].any_by_node(matches)

        different = {entry.name: entry for entry in entries if entry.holds in (Holds.IDS, Holds.ITEMS)}
        return gathered.take(different.values(), choose)

    def _take_annotators(self, gathered: _Gathered, names: Iterable[str]) -> bool:
        """Take annotators' pairs, a few annotators at a time, so that none comes back with only some of theirs."""
        absent = list(set(names).difference(self._graph.annotators.names.number))
        keys = cold.annotator_keys(absent, Role.PAIRS)
        name_of = dict(zip(keys.tolist(), absent, strict=True))
        by_bundle: dict[int, set[str]] = {}
        for key, entry in self._archive.find_each(Holds.PAIRS, keys):
            by_bundle.setdefault(entry.name, set()).add(name_of[key])
        taken: set[str] = set()
        for group in by_bundle.values():
            if gathered.room < 0:
                return False
            self._take_pairs(gathered, group - taken, all_or_none=True)
            taken |= group
        return True

    def _take_pairs(self, gathered: _Gathered, names: Collection[str], *, all_or_none: bool) -> None:
        entries = self._archive.find(Holds.PAIRS, cold.annotator_keys(names, Role.PAIRS))
        gathered.take(entries, lambda stored: stored.bundle.name.mask(names.__contains__), all_or_none=all_or_none)

    def _load(self, gathered: _Gathered, *, touch: bool = False) -> bool:
        """Take what the gathered items need too, and load it all. Tell whether there were any items."""
        items, pairs, ids = (gathered.bundles[holds] for holds in (Holds.ITEMS, Holds.PAIRS, Holds.IDS))
        keys = {key for bundle in items for key in bundle.names()}
        if parts := cold.parts_of(keys) - keys:
            self._take_items(gathered, parts, all_or_none=True)
        names = {name for bundle in items if len(bundle[LABELS]) for name in bundle[LABELS]["annotator"].values}
        self._take_pairs(gathered, names.difference(self._graph.annotators.names.number), all_or_none=True)
        for bundle in ids:
            self._load_ids(bundle)
        if pairs:
            self._load_pairs(Bundle.concat(pairs))
        if items:
            woken = self._load_items(Bundle.concat(items))
            if touch:
                self._graph.items.touched[woken] = self._graph.items.now
        if gathered.unpublished:
            contexts, names_of_items = zip(*gathered.unpublished, strict=True)
            self._table.republish_known(
                self._graph.items.find(self._graph.contexts.find(contexts), list(names_of_items))
            )
        return bool(items)

    def _load_ids(self, bundle: Bundle) -> None:
        table = self._fit.labels.ids
        rows = table.rows(*cold.ids_in(Holds.IDS, bundle))
        table.raise_versions(rows, bundle.nodes.numbers("time"), bundle.nodes.numbers("order"))
        table.retracted[rows] |= bundle.nodes.numbers("retracted", bool)

    def _load_pairs(self, bundle: Bundle) -> None:
        fit = self._fit
        pairs, fitted = self._bundler.load_pairs(bundle)
        contexts, overall = self._graph.pairs.context.take(pairs), bundle[OVERALL]
        fit.cold.count_pairs(contexts, get(fit.pairs.standing, pairs), -1)
        fit.cold.count_overall_cards(overall.segments.spread(contexts), overall.numbers("marks"), -1)
        for bank in fit.banks.values():
            bank.wake("pairs", pairs[fitted], bundle.take(fitted))
        fit.updated.cold_of_pairs.mark(fit.labels.exclusions.enforce(pairs))

    def _load_items(self, bundle: Bundle) -> Ints:
        fit, loaded = self._fit, self._bundler.load_items(bundle)
        bundle, items = loaded.bundle, loaded.items
        self.woken_items += len(items)
        fit.cold.count_items(fit.contexts_of(items), bundle[RESULTS].numbers("marks"), -1)
        self._excluded.count_cold(loaded.rows, bundle[LABELS].columns.get("excluded"), -1)
        self._table.frozen.count_cold(items, -1)
        self._table.raise_revisions(items)
        for bank in fit.banks.values():
            bank.wake("items", items[loaded.is_fitted])
        self._bundler.settle(loaded)
        return items
