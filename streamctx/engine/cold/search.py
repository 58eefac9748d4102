"""Find the first cold items in some order, without waking them, and reading as few bundles as may be."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints
from streamctx.core.columns.searching import found_in
from streamctx.store.archive import Archive, Stored
from streamctx.store.catalogue import Entry
from streamctx.store.cold import Mark
from streamctx.store.item_parts import DESCRIPTIONS

MOST_BUNDLES = 256
"""How many bundles a page of results reads, beyond its own number of rows, before it gives a cursor to go on from."""


class Found(NamedTuple):
    """Cold items in order of rank, and then of serial. None is missing that ranks below the `horizon`."""

    rank: Floats
    serial: Ints
    name: Ints  # of each one's bundle
    node: Ints  # its place there
    horizon: float = math.inf

    def take(self, at: Ints | Bools | slice) -> "Found":
        return Found(self.rank[at], self.serial[at], self.name[at], self.node[at], self.horizon)

    def by_bundle(self, archive: Archive) -> Iterator[tuple[Stored, Ints, Ints]]:
        """Yield each bundle, the places of its items here, and their places there."""
        for name in np.unique(self.name).tolist():
            at = np.flatnonzero(self.name == name)
            yield archive.read(archive.entries[name]), at, self.node[at]


NOTHING_FOUND = Found(np.zeros(0), NO_ROWS, NO_ROWS, NO_ROWS)


def first(
    archive: Archive,
    entries: Iterable[Entry],
    limit: int,
    ranks: Callable[[Stored], Array],
    lowest: Callable[[Entry], float],
    is_enough: Callable[[int, float], bool] = lambda bundles, horizon: False,
) -> Found:
    """Return the `limit` cold items that rank lowest.

    `ranks` gives NaN for the items that are not wanted, and none of a bundle's is below its `lowest`. The search ends
    early if `is_enough`, given the bundles read and the horizon so far.
    """
    found = NOTHING_FOUND
    for count, entry in enumerate(sorted(entries, key=lowest) if limit else ()):
        is_full = len(found.rank) == limit
        if is_full and lowest(entry) > found.rank[-1]:
            break
        if is_enough(count, lowest(entry)):
            return found._replace(horizon=lowest(entry))
        stored = archive.read(entry)
        rank = ranks(stored)
        nodes = np.flatnonzero(stored.is_cold & (rank <= (found.rank[-1] if is_full else np.inf)))
        if len(nodes):
            found = Found(
                rank=np.append(found.rank, rank[nodes]),
                serial=np.append(found.serial, stored.bundle.nodes.numbers("serial")[nodes]),
                name=np.append(found.name, np.full(len(nodes), entry.name)),
                node=np.append(found.node, nodes),
            )
            found = found.take(np.lexsort((found.serial, found.rank))[:limit])
    return found


def by_serial(
    archive: Archive, entries: Iterable[Entry], start: int, limit: int, are_wanted: Callable[[Stored], Bools]
) -> Found:
    """Return the first wanted items from a serial on. A long search ends early, at a horizon past `start`."""

    def ranks(stored: Stored) -> Array:
        serial = stored.bundle.nodes.numbers("serial")
        return np.where((serial >= start) & are_wanted(stored), serial, np.nan)

    def is_enough(bundles: int, horizon: float) -> bool:
        return bundles >= MOST_BUNDLES + limit and horizon > start

    later = (entry for entry in entries if entry.last >= start)
    return first(archive, later, limit, ranks, lambda entry: entry.first, is_enough)


def in_contexts(stored: Stored, contexts: Collection[str] | None) -> Bools:
    """Tell which nodes are cold and in some contexts, or in any."""
    return stored.is_cold if contexts is None else stored.is_cold & stored.bundle.context.mask(contexts.__contains__)


def text_and_url(stored: Stored) -> list[tuple[str | None, str | None]]:
    """Return the text and the URL that describe each item, or `None` for either."""
    found: list[tuple[str | None, str | None]] = [(None, None)] * stored.entry.size
    is_described = stored.marked(Mark.DESCRIBED)
    if is_described.any():
        notes = stored.bundle[DESCRIPTIONS]
        for node, (_, text, url) in zip(notes.segments.owner.tolist(), notes["note"].tolist(), strict=True):
            if is_described[node]:
                found[node] = text or None, url or None
    return found


def match_search(stored: Stored, search: str) -> Bools:
    """Tell which items a search finds, by their names or descriptions."""
    found = found_in(stored.bundle.name.tolist(), search)
    if stored.entry.marks & Mark.DESCRIBED:
        found |= found_in([f"{text or ''}\n{url or ''}" for text, url in text_and_url(stored)], search)
    return found
