"""Wake the cold items that an annotator could best be asked about."""

import math
from collections.abc import Collection

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Ints
from streamctx.engine.cold import search
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.store import cold
from streamctx.store.archive import Archive, Stored
from streamctx.store.catalogue import Entry
from streamctx.store.cold import RESULTS, Holds, Mark, Role
from streamctx.store.item_parts import LABELS, LEASES

_BUNDLES = 8  # that a request reads for having the least certain items; it reads as many others at random
_UNLABELLED_RANK = -2.0  # before any doubt


class ColdWork:
    """The part of assigning that concerns cold items."""

    def __init__(self, fit: Fit, archive: Archive, waker: Waker) -> None:
        self._fit, self._archive, self._waker = fit, archive, waker

    def wake_leased(self, annotator: str, now: int) -> None:
        """Wake the items of an annotator's leases that have not ended."""

        def choose(stored: Stored) -> Bools:
            leases = stored.bundle[LEASES]
            return leases.any_by_node(leases["holder"].mask(annotator.__eq__) & (leases.numbers("end") > now))

        entries = self._archive.find(Holds.ITEMS, cold.annotator_keys([annotator], Role.LEASES))
        self._waker.chosen([entry for entry in entries if entry.leased_until > now], choose, math.inf)

    def wake_open(self, annotator: str, contexts: Ints, limit: int, now: int, rng: "np.random.Generator") -> None:
        """Wake up to `limit` items that an annotator has not answered.

        Those with no label come first, then the least certain, and last those that others hold.
        """
        counts = self._fit.cold
        contexts = contexts[(counts.with_mark(Mark.OPEN) + counts.with_mark(Mark.UNLABELLED))[contexts] > 0]
        if not len(contexts):
            return
        names = set(self._fit.graph.contexts.names.at(contexts))

        def ranks(stored: Stored) -> Array:
            doubt = stored.bundle[RESULTS].numbers("doubt", float)
            rank = np.where(stored.marked(Mark.UNLABELLED), _UNLABELLED_RANK, -doubt)
            if stored.entry.leased_until > now:
                leases = stored.bundle[LEASES]
                held = leases.segments.sum((leases.numbers("end") > now).astype(float))
                rank = np.where(held > 0, held, rank)
            is_open = stored.marked(Mark.OPEN | Mark.UNLABELLED) & ~stored.marked(Mark.UNFROZEN)
            is_open &= search.in_contexts(stored, names) & ~_is_answered(stored, annotator)
            return np.where(is_open, rank, np.nan)

        found = search.first(self._archive, self._promising(annotator, names, rng), limit, ranks, _lowest_rank)
        keys = [key for stored, _, nodes in found.by_bundle(self._archive) for key in stored.names(nodes)]
        self._waker.items([context for context, _ in keys], [item for _, item in keys])

    def wake_tests(self, annotator: str, contexts: Ints, limit: int) -> None:
        """Wake up to `limit` items with gold that an annotator has not answered."""
        contexts = contexts[self._fit.cold.with_mark(Mark.HAS_GOLD)[contexts] > 0]
        names = set(self._fit.graph.contexts.names.at(contexts))
        keys: list[tuple[str, str]] = []
        for entry in self._archive.in_contexts(Holds.ITEMS, names, Mark.HAS_GOLD) if names else ():
            stored = self._archive.read(entry)
            is_test = stored.marked(Mark.HAS_GOLD) & search.in_contexts(stored, names)
            keys += stored.names(np.flatnonzero(is_test & ~_is_answered(stored, annotator))[: limit - len(keys)])
            if len(keys) == limit:
                break
        self._waker.items([context for context, _ in keys], [item for _, item in keys])

    def _promising(self, annotator: str, contexts: Collection[str], rng: "np.random.Generator") -> list[Entry]:
        """Choose the bundles that rank best, and a few others: first those in which the annotator has no label."""
        entries = self._archive.in_contexts(Holds.ITEMS, contexts, Mark.OPEN | Mark.UNLABELLED)
        entries.sort(key=lambda entry: (_lowest_rank(entry), entry.first))
        others = [entries[at] for at in _BUNDLES + rng.permutation(max(len(entries) - _BUNDLES, 0))]
        if len(others) > _BUNDLES:
            own = self._archive.find(Holds.ITEMS, cold.annotator_keys([annotator], Role.LABELS))
            labelled = {entry.name for entry in own}
            others.sort(key=lambda entry: entry.name in labelled)
        return entries[:_BUNDLES] + others[:_BUNDLES]


def _lowest_rank(entry: Entry) -> float:
    return _UNLABELLED_RANK if entry.marks & Mark.UNLABELLED else -entry.doubt


def _is_answered(stored: Stored, annotator: str) -> Bools:
    """Tell which items an annotator has labelled or skipped."""
    if not len(labels := stored.bundle[LABELS]):
        return np.zeros(stored.entry.size, bool)
    return labels.any_by_node(labels["annotator"].mask(annotator.__eq__) & labels.numbers("stands", bool))
