"""List what a label table and its archive hold, a page at a time, as the messages that would rebuild them."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Ints, pack, pieces, unpack
from streamctx.core.columns.searching import scan
from streamctx.core.events import Events, event_times
from streamctx.core.messages import Label, ListedOp, in_sending_order
from streamctx.engine.cold import search
from streamctx.engine.event_messages import messages_of
from streamctx.engine.fit.excluded import Excluded
from streamctx.store import cold, item_parts
from streamctx.store.archive import Archive, Stored
from streamctx.store.as_events import label_events, rulings
from streamctx.store.catalogue import Entry
from streamctx.store.cold import Holds, Mark, Role
from streamctx.store.contexts import NO_CONTEXT
from streamctx.store.descriptions import Described
from streamctx.store.graph import GOLD
from streamctx.store.table import Labels

Page: TypeAlias = tuple[list[Label], int | None]
"""Some messages, and the cursor of the next page."""

_EXPORT_PAGE = 5000
_ROWS_AT_ONCE = 2**17
_ROWS = 2**32  # a cursor is an item's serial times this, plus a place among its rows
_NOTHING_COLD = Archive(None)


class Rows(NamedTuple):
    """Some events about items, with the serial of each one's item and its place among that item's rows."""

    serial: Ints
    place: Ints
    events: Events


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Which messages are wanted. Those about items come item by item, in the order in which the items appeared."""

    op: ListedOp = "label"
    context: str | None = None
    item: str | None = None
    annotator: str | None = None
    search: str | None = None  # among items, or the items of labels and gold
    excluded: bool = False  # whether to include the labels that an exclusion covers
    global_rulings: bool = True  # whether to include the exclusions that name no context

    def page(self, labels: Labels, cursor: int, limit: int, archive: Archive = _NOTHING_COLD) -> Page:
        """Return the messages from a cursor on. The first page is at 0, and one that has a cursor may be short."""
        if self.op == "context":
            contexts, following = _page_from(self._contexts(labels), cursor, limit)
            return [_declaration(labels, context) for context in contexts.tolist()], following
        if self.op == "exclude":
            return self._rulings(labels, cursor, limit)
        first_serial, first_place = divmod(cursor, _ROWS)
        wanted = first_place + limit + 1  # the first item's earlier rows count too, and one more gives the next cursor
        found = search.by_serial(
            archive,
            self.entries(labels, archive),
            first_serial,
            wanted,
            lambda stored: self._count_cold_rows(labels, stored),
        )
        parts = [self._in_memory(labels, first_serial, wanted)]
        parts += [self.cold_rows(labels, stored, nodes) for stored, _, nodes in found.by_bundle(archive)]
        serial, place = (np.concatenate([part[field] for part in parts]) for field in range(2))
        at = np.flatnonzero(((serial > first_serial) | (place >= first_place)) & (serial < found.horizon))
        at = at[np.lexsort((place[at], serial[at]))]
        following = None if found.horizon == math.inf else int(found.horizon) * _ROWS
        if len(at) > limit:
            following = int(serial[at[limit]]) * _ROWS + int(place[at[limit]])
        return messages_of(Events.concat([part.events for part in parts]).take(at[:limit])), following

    def all(self, labels: Labels, archive: Archive = _NOTHING_COLD) -> Iterator[Label]:
        cursor: int | None = 0
        while cursor is not None:
            page, cursor = self.page(labels, cursor, _EXPORT_PAGE, archive)
            yield from page

    def hot_pieces(self, labels: Labels) -> Iterator[tuple[Ints, Rows]]:
        """Yield the items in memory, some at a time, with their wanted labels or gold."""
        items = self.items_in_memory(labels)
        for some in pieces(items, labels.of_item.count.take(items), _ROWS_AT_ONCE):
            rows, owner = labels.of_item.grouped(some)
            place, at = np.arange(len(rows)) - owner.searchsorted(owner), self._are_wanted(labels, rows)
            serial = labels.graph.items.serial.take(some[owner[at]])
            yield some, Rows(serial, place[at], label_events(labels, rows[at]))

    def cold_pieces(self, labels: Labels, archive: Archive) -> Iterator[tuple[Stored, Ints, Rows]]:
        """Choose bundles now, and read them as the result is iterated: each with its items that have wanted rows."""
        entries = list(map(copy.copy, self.entries(labels, archive)))
        found = ((each, np.flatnonzero(self._count_cold_rows(labels, each))) for each in map(archive.read, entries))
        return ((stored, nodes, self.cold_rows(labels, stored, nodes)) for stored, nodes in found if len(nodes))

    def _contexts(self, labels: Labels) -> Ints:
        return np.sort(labels.graph.contexts.with_options(self.context))

    def items_in_memory(self, labels: Labels) -> Ints:
        table = labels.graph.items
        if self.item is None:
            return np.arange(table.size) if self.context is None else table.of_context.members(self._contexts(labels))
        items = table.named(self._contexts(labels), self.item)
        if table.parts is not None and self.op != "item":
            items = np.append(items, table.parts.composites.members(items))
        return items

    def _in_memory(self, labels: Labels, first_serial: int, least: int) -> Rows:
        """Return at least `least` wanted rows of the items in memory from a serial on, or all that there are."""
        table, items = labels.graph.items, self.items_in_memory(labels)
        items = table.by_serial(items[table.serial.take(items) >= first_serial])

        def described(at: Ints) -> Ints:
            at = at[labels.descriptions.has(items[at])]
            return at if self.search is None else at[labels.match_search(items[at], self.search)]

        def wanted_rows(at: Ints) -> Ints:
            rows, owner = labels.of_item.grouped(items[at])
            place = np.arange(len(rows)) - owner.searchsorted(owner)
            return pack(at[owner], place)[self._are_wanted(labels, rows)]

        if self.op == "item":
            items = items[scan(len(items), described, 0, least)]
            events = labels.descriptions.of(items).events(*labels.graph.item_columns(items))
            return Rows(table.serial.take(items), 0 * items, events)
        at, place = unpack(scan(len(items), wanted_rows, 0, least)[:least])
        return Rows(table.serial.take(items[at]), place, label_events(labels, labels.of_item.at(items[at], place)))

    def _are_wanted(self, labels: Labels, rows: Ints) -> Bools:
        graph = labels.graph
        annotators = graph.pairs.annotator.take(labels.pair.take(rows))
        wanted: Bools = (annotators == GOLD) == (self.op == "gold")
        if self.annotator is not None:
            wanted &= annotators == graph.annotators.names.number.get(self.annotator, -1)
        wanted[wanted] = labels.is_current(rows[wanted]) if self.excluded else labels.stands.take(rows[wanted])
        if self.search is not None:
            wanted[wanted] = labels.match_search(labels.item[rows[wanted]], self.search)
        if self.op == "gold":  # leave out gold that has been withdrawn
            wanted[wanted] = labels.with_values(rows[wanted]).values.numbers(lambda value: value is not None)
        return wanted

    def entries(self, labels: Labels, archive: Archive) -> list[Entry]:
        """Return the bundles that may have wanted rows."""
        if not archive:
            return []
        contexts = labels.graph.contexts.names.at(self._contexts(labels))
        if self.item is not None:
            items = [(context, self.item) for context in contexts]
            return archive.find(Holds.ITEMS, np.append(cold.item_keys(items), cold.part_keys(items)))
        if self.op == "item" or (self.op == "label" and self.annotator is None):
            marks = Mark.DESCRIBED if self.op == "item" else 0
            return archive.in_contexts(Holds.ITEMS, None if self.context is None else contexts, marks)
        return archive.find(Holds.ITEMS, cold.annotator_keys([self.annotator or ""], Role.LABELS))

    def _count_cold_rows(self, labels: Labels, stored: Stored) -> Array:
        """Return how many wanted rows each item of a bundle has."""
        contexts = None if self.context is None else labels.graph.contexts.model_settings.with_options(self.context)
        is_wanted = search.in_contexts(stored, contexts).copy()
        if self.item is not None:
            is_wanted &= stored.bundle.name.mask(self.has_item)
        if self.search is not None:
            is_wanted &= search.match_search(stored, self.search)
        if self.op == "item":
            return is_wanted & stored.marked(Mark.DESCRIBED)
        return is_wanted * stored.bundle[item_parts.LABELS].count_by_node(self._are_wanted_cold(labels, stored))

    def has_item(self, name: str) -> bool:
        """Tell whether an item is wanted, by its own name or by those of its parts."""
        return self.item in (None, name) or (self.op != "item" and ("", self.item) in cold.parts_of([("", name)]))

    def _are_wanted_cold(self, labels: Labels, stored: Stored) -> Bools:
        """Tell which label rows of a bundle are wanted, under the rulings as they are now."""
        part = stored.bundle[item_parts.LABELS]
        if not len(part):
            return np.zeros(0, bool)
        annotator, is_gold = part["annotator"], self.op == "gold"
        wanted: Bools = annotator.mask(lambda name: (name == "") == is_gold and self.annotator in (None, name))
        was_excluded = part["excluded"][Excluded.AT_ALL] if "excluded" in part.columns else False
        wanted &= part.numbers("stands", bool) | was_excluded
        if is_gold:
            wanted &= part["label"].mask(lambda value: value is not None)
        elif not self.excluded:
            ruled = np.flatnonzero(wanted & annotator.mask(labels.exclusions.rulings.__contains__))
            contexts, times = stored.bundle.context.take(part.segments.owner[ruled]), event_times(part.numbers("time"))
            latest = map(labels.exclusions.ruling_on, contexts.tolist(), annotator.take(ruled).tolist())
            wanted[ruled] = [
                not ruling.covers(time) for ruling, time in zip(latest, times[ruled].tolist(), strict=True)
            ]
        return wanted

    def cold_rows(self, labels: Labels, stored: Stored, nodes: Ints) -> Rows:
        serial = stored.bundle.nodes.numbers("serial")
        if self.op == "item":
            names = stored.bundle.context.take(nodes), stored.bundle.name.take(nodes)
            return Rows(serial[nodes], 0 * nodes, Described.of(stored.bundle).take(nodes).events(*names))
        segments = stored.bundle[item_parts.LABELS].segments
        rows = segments.places(nodes)
        rows = rows[self._are_wanted_cold(labels, stored)[rows]]
        owner = segments.owner[rows]
        return Rows(serial[owner], rows - segments.start[owner], item_parts.label_events(stored.bundle, rows))

    def _rulings(self, labels: Labels, cursor: int, limit: int) -> Page:
        contexts = self._contexts(labels)
        events = rulings(labels, np.append(contexts, NO_CONTEXT) if self.global_rulings else contexts)
        is_wanted = events.annotator.numbers(lambda name: self.annotator in (None, name))
        places, following = _page_from(np.flatnonzero(is_wanted), cursor, limit)
        return messages_of(events.take(places)), following


def _page_from(numbers: Ints, cursor: int, limit: int) -> tuple[Ints, int | None]:
    """Return at most `limit` of some sorted numbers, from `cursor` on; and the next number, if there is one."""
    numbers = numbers[numbers >= cursor]
    return numbers[:limit], int(numbers[limit]) if len(numbers) > limit else None


def _declaration(labels: Labels, context: int) -> Label:
    """Return the message that declares a context's settings, leaving out any that it inherits from its question."""
    contexts = labels.graph.contexts
    name, settings = contexts.names.names[context], contexts.model_settings
    given = settings.for_context(name).given()
    if (question := settings.question_of(name)) and question in settings.declared:
        inherited = settings.for_context(question).given()
        given = {field: value for field, value in given.items() if inherited.get(field) != value}
    return Label(op="context", context=name, settings=given, closed=name in settings.closed or None)


def export(labels: Labels, context: str | None) -> Iterator[Label]:
    """Yield all that a table holds, of one context or of all."""
    return in_sending_order(lambda op: Listing(op=op, context=context, excluded=True).all(labels))
