"""Find the cards of cold annotators, as they were when those left memory."""

import heapq
from collections.abc import Callable

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Array, Bools
from streamctx.core.columns.searching import found_in
from streamctx.core.messages import AnnotatorCard
from streamctx.engine.cold.search import in_contexts
from streamctx.store import cold
from streamctx.store.archive import Archive, Stored
from streamctx.store.bundle import Part
from streamctx.store.cold import MESSAGES, OVERALL, RESULTS, Holds, Role

_DECODE = msgspec.json.Decoder(AnnotatorCard).decode


def of_annotator(archive: Archive, annotator: str) -> list[AnnotatorCard]:
    """Return an annotator's overall card and their card in each context, if they are cold."""
    cards: list[AnnotatorCard] = []
    for entry in archive.find(Holds.PAIRS, cold.annotator_keys([annotator], Role.PAIRS)):
        stored = archive.read(entry)
        nodes = np.flatnonzero(stored.is_cold & stored.bundle.name.mask(annotator.__eq__))
        for part in (stored.bundle[OVERALL].take(nodes), stored.bundle[MESSAGES].take(nodes)):
            cards += map(_DECODE, part["message"].tolist()) if len(part) else ()
    return cards


def first(
    archive: Archive,
    limit: int,
    ranks: Callable[[Part], Array],
    *,
    context: str | None,
    marks: int,
    search: str | None,
    after: tuple[float, str] | None,
) -> list[AnnotatorCard]:
    """Return the first cards by rank and then by name: overall or in a context, with any of some marks if given."""
    best: list[tuple[float, str, bytes]] = []
    for entry in archive.in_contexts(Holds.PAIRS, None if context is None else [context], marks):
        stored = archive.read(entry)
        part = stored.bundle[OVERALL if context is None else RESULTS]
        rank, names = ranks(part), stored.bundle.name.take(part.segments.owner).tolist()
        is_wanted = _are_wanted(stored, part, context, marks) & (
            rank <= (best[-1][0] if len(best) == limit else np.inf)
        )
        if search is not None:
            is_wanted &= found_in(names, search)
        rows = [(float(rank[row]), names[row], row) for row in np.flatnonzero(is_wanted).tolist()]
        rows = [
            row for row in rows if (after is None or row[:2] > after) and (len(best) < limit or row[:2] < best[-1][:2])
        ]
        if rows:
            messages = (part if context is None else stored.bundle[MESSAGES])["message"].tolist()
            best = heapq.nsmallest(limit, [*best, *((rank, name, messages[row]) for rank, name, row in rows)])
    return [_DECODE(message) for _, _, message in best]


def _are_wanted(stored: Stored, part: Part, context: str | None, marks: int) -> Bools:
    is_wanted = part.segments.spread(in_contexts(stored, None if context is None else [context]))
    return is_wanted & (part.numbers("marks") & marks != 0) if marks else is_wanted
