"""List who changed gold, rulings and declarations, the newest change first."""

import copy
import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Events, event_times
from streamctx.core.people import Change
from streamctx.engine.cold import search
from streamctx.engine.core import Engine
from streamctx.engine.event_messages import messages_of
from streamctx.engine.state.listing import Listing
from streamctx.store import cold, history
from streamctx.store.bundle import Part
from streamctx.store.cold import Holds, Role
from streamctx.store.item_parts import HISTORY

Place: TypeAlias = tuple[float, str, str]
"""Where a change comes in the list: minus its time, what orders those of one time, and its context."""

_LAST_ORDER = 2**63


def newest_changes(
    engine: Engine, wanted: Listing, limit: int, after: Place | None
) -> Callable[[], list[tuple[Place, Change]]]:
    """Take the changes in memory. Return a function that adds the cold ones and gives the first, and needs no lock.

    Those of an `annotator` are by them, or about them.
    """
    labels, archive = engine.labels, engine.archive
    contexts = None if wanted.context is None else engine.settings.with_options(wanted.context)
    items = wanted.items_in_memory(labels)
    items = items[labels.history.of_items.has(items)]
    notes = labels.history.of_items.part(items)
    rows = _promising(notes, np.arange(len(items)), wanted.annotator, limit, after)
    in_memory = [_changes(zip(*labels.graph.item_keys(items[rows]), strict=True), notes, rows)]
    if wanted.item is None:
        held = labels.graph.contexts.names.at(labels.graph.contexts.with_options(wanted.context))
        in_memory.append(labels.history.of_rules([*held, ""] if wanted.context is None else held))
    by_author = archive.find(Holds.ITEMS, cold.annotator_keys([wanted.annotator or ""], Role.AUTHOR))
    in_reach = replace(wanted, op="label", annotator=None).entries(labels, archive) if by_author else []
    names = {entry.name for entry in in_reach}
    entries = [copy.copy(entry) for entry in by_author if entry.name in names]

    def of_cold_items() -> Iterator[Events]:
        for stored in map(archive.read, entries):
            if len(part := stored.bundle[HISTORY]):
                is_wanted = search.in_contexts(stored, contexts) & stored.bundle.name.mask(wanted.has_item)
                rows = _promising(part, np.flatnonzero(is_wanted[part.segments.owner]), wanted.annotator, limit, after)
                yield _changes(stored.names(part.segments.owner[rows]), part, rows)

    def first() -> list[tuple[Place, Change]]:
        pages = (_first(changes, wanted.annotator, limit, after) for changes in chain(in_memory, of_cold_items()))
        return heapq.nsmallest(limit, chain.from_iterable(pages), key=lambda pair: pair[0])

    return first


def version_at(place: Place) -> tuple[int, int]:
    """Return the time and the order of the change at a place. Raises `ValueError` or `OverflowError` if it has none."""
    return round(-place[0]), _LAST_ORDER - int(place[1].partition(" ")[0])


def _promising(notes: Part, rows: Ints, person: str | None, limit: int, after: Place | None) -> Ints:
    """Return those of some items' notes that a page could draw on, going by each one's newest change."""
    if person is not None:
        return np.compress(notes["note"].take(rows).mask(partial(history.may_be_by, person)), rows)
    time, order = notes.numbers("time")[rows], notes.numbers("order")[rows]
    if after is not None:
        last_time, last_order = version_at(after)
        limit += int(np.count_nonzero((time > last_time) | ((time == last_time) & (order >= last_order))))
    if len(rows) <= limit:
        return rows
    last = np.lexsort((order, time))[-limit]
    return np.compress((time > time[last]) | ((time == time[last]) & (order >= order[last])), rows)


def _changes(keys: Iterable[tuple[str, str]], notes: Part, rows: Ints) -> Events:
    """Return the changes in some notes, given the context and the item of each."""
    texts = notes["note"].take(rows).tolist()
    return history.as_events((context, item, "", text) for (context, item), text in zip(keys, texts, strict=True))


def _first(changes: Events, person: str | None, limit: int, after: Place | None) -> list[tuple[Place, Change]]:
    if person is not None:
        changes = changes.take(changes.annotator.mask(person.__eq__) | changes.sample.mask(person.__eq__))
    columns = event_times(changes.time), changes.order, changes.context, changes.item, changes.annotator, changes.sample
    places = [
        (-float(time), f"{_LAST_ORDER - order:020} {names}", context)
        for time, order, context, *names in zip(*(column.tolist() for column in columns), strict=True)
    ]
    later = (row for row, place in enumerate(places) if after is None or place > after)
    rows = heapq.nsmallest(limit, later, key=places.__getitem__)
    chosen = changes.take(np.array(rows, np.intp))
    messages = zip(rows, messages_of(history.originals(chosen)), chosen.sample.tolist(), strict=True)
    return [(places[row], Change(**msgspec.structs.asdict(message), by=by or None)) for row, message, by in messages]
