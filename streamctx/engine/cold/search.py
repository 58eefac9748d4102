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
from streamctx.store.descriptions import Described

MOST_BUNDLES = 256
"""How many bundles a page of results reads, beyond its own number of rows, before it gives a cursor to go on from."""


class Found(NamedTuple):
    """Cold items in order of rank, and then of serial. None is missing that ranks below the `horizon`."""

    rank: Floats
    serial: Ints
    name: Ints  # of each one's bundle
    node: Ints  # its place there
    rows: Ints  # that each one counts for
    horizon: float = math.inf

    def take(self, at: Ints | Bools | slice) -> "Found":
        return Found(self.rank[at], self.serial[at], self.name[at], self.node[at], self.rows[at], self.horizon)

    def by_bundle(self, archive: Archive) -> Iterator[tuple[Stored, Ints, Ints]]:
        """Yield each bundle, the places of its items here, and their places there."""
        for name in np.unique(self.name).tolist():
            at = np.flatnonzero(self.name == name)
            yield archive.read(archive.entries[name]), at, self.node[at]


NOTHING_FOUND = Found(np.zeros(0), NO_ROWS, NO_ROWS, NO_ROWS, NO_ROWS)


def first(
    archive: Archive,
    entries: Iterable[Entry],
    limit: int,
    ranks: Callable[[Stored], Array],
    lowest: Callable[[Entry], float],
    is_enough: Callable[[int, float], bool] = lambda bundles, horizon: False,
    rows: Callable[[Stored], Array] = lambda stored: stored.is_cold,
) -> Found:
    """Return the cold items that rank lowest, until they have `limit` rows. By default each has one.

    `ranks` gives NaN for the items that are not wanted, and none of a bundle's is below its `lowest`. The search ends
    early if `is_enough`, given the bundles read and the horizon so far.
    """
    found = NOTHING_FOUND
    for count, entry in enumerate(sorted(entries, key=lowest) if limit else ()):
        is_full = found.rows.sum() >= limit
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
                rows=np.append(found.rows, rows(stored)[nodes]),
            )
            order = np.lexsort((found.serial, found.rank))
            found = found.take(order[: found.rows[order].cumsum().searchsorted(limit) + 1])
    return found


def by_serial(
    archive: Archive, entries: Iterable[Entry], start: int, limit: int, rows: Callable[[Stored], Array]
) -> Found:
    """Return the first items from a serial on that have wanted `rows`. A long search ends early, past `start`.

    One old item gives a bundle a wide range of serials. So a search notes the gap that it finds, for the next page.
    """

    def ranks(stored: Stored) -> Array:
        serial = stored.bundle.nodes.numbers("serial")
        is_later = serial >= start
        archive.gaps[stored.entry.name] = range(start, int(serial[is_later].min()))
        return np.where(is_later & (rows(stored) > 0), serial, np.nan)

    def lowest(entry: Entry) -> int:
        gap = archive.gaps.get(entry.name, range(0))
        return max(entry.first, gap.stop if start in gap else 0)

    def is_enough(bundles: int, horizon: float) -> bool:
        return bundles >= MOST_BUNDLES + limit and horizon > start

    later = (entry for entry in entries if entry.last >= start)
    return first(archive, later, limit, ranks, lowest, is_enough, rows)


def in_contexts(stored: Stored, contexts: Collection[str] | None) -> Bools:
    """Tell which nodes are cold and in some contexts, or in any."""
    return stored.is_cold if contexts is None else stored.is_cold & stored.bundle.context.mask(contexts.__contains__)


def match_search(stored: Stored, search: str) -> Bools:
    """Tell which items a search finds, by their names or descriptions."""
    found = found_in(stored.bundle.name.tolist(), search)
    if stored.entry.marks & Mark.DESCRIBED:
        found |= stored.marked(Mark.DESCRIBED) & Described.of(stored.bundle).match_search(search)
    return found
