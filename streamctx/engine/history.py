"""List who changed gold, rulings and declarations, the newest change first."""

import copy
import heapq
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeAlias

import msgspec
import numpy as np

from streamctx.core.events import Events, event_times
from streamctx.core.people import Change
from streamctx.engine.cold import search
from streamctx.engine.core import Engine
from streamctx.engine.event_messages import messages_of
from streamctx.engine.state.listing import Listing
from streamctx.store import cold, history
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
    in_memory = [labels.history.of_gold(wanted.items_in_memory(labels))]
    if wanted.item is None:
        held = labels.graph.contexts.names.at(labels.graph.contexts.with_options(wanted.context))
        in_memory.append(labels.history.of_rules([*held, ""] if wanted.context is None else held))
        entries = archive.find(Holds.ITEMS, cold.annotator_keys([wanted.annotator or ""], Role.AUTHOR))
    else:
        entries = wanted.entries(labels, archive)
    entries = list(map(copy.copy, entries))

    def of_cold_items() -> Iterator[Events]:
        for stored in map(archive.read, entries):
            if len(part := stored.bundle[HISTORY]):
                is_wanted = search.in_contexts(stored, contexts) & stored.bundle.name.mask(wanted.has_item)
                rows = np.flatnonzero(is_wanted[part.segments.owner])
                notes = zip(stored.names(part.segments.owner[rows]), part["note"].take(rows).tolist(), strict=True)
                yield history.as_events((context, item, "", note) for (context, item), note in notes)

    def first() -> list[tuple[Place, Change]]:
        pages = (_first(changes, wanted.annotator, limit, after) for changes in chain(in_memory, of_cold_items()))
        return heapq.nsmallest(limit, chain.from_iterable(pages), key=lambda pair: pair[0])

    return first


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
