"""Tell which of a context's terms only one annotator has given, without keeping who gave each.

With a small key `k` for each annotator, `n` labels have one giver exactly when n · Σ k² = (Σ k)². Sums can be taken
back, and do not depend on order.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from streamctx import labeltypes
from streamctx.core.columns.arrays import Ints, totals
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.columns.table import renumber_keys
from streamctx.core.id_keys import id_key
from streamctx.engine.fit.readings import Readings
from streamctx.store.graph import Graph, name_column

_KEYS = 2**15  # few enough for exact sums; two annotators who share a key pass for one


class Givers:
    """Keeps Σ k and Σ k² by context and term, in the contexts whose codec asks for them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sums: dict[int, dict[Hashable, tuple[int, int]]] = {}
        graph.contexts.on_keep(lambda renumbered: renumber_keys(self._sums, renumbered))

    def count(self, readings: Readings, annotators: Ints, at: Ints, sign: int) -> list[int]:
        """Count the labels at some places, which have come or gone. Return the contexts in which any is counted."""
        profiles, place = self._graph.contexts.distinct_settings(readings.context[at])
        is_wanted = np.array([labeltypes.codec_of(each).reads_givers(each) for each in profiles])
        if not len(at := at[is_wanted.take(place)]):
            return []
        key = name_column(self._graph.annotators.names, annotators[at]).numbers(id_key) % _KEYS + 1.0
        contexts, codes, place = unique_pairs(readings.context[at], readings.term.codes[at])
        changes = sign * totals(np.array([key, key**2]), place, len(codes)).astype(np.int64)
        for context, code, keys, squares in zip(contexts.tolist(), codes.tolist(), *changes.tolist(), strict=True):
            self.add(context, readings.term.values[code], keys, squares)
        return list(contexts.tolist())

    def add(self, context: int, term: Hashable, keys: int, squares: int) -> None:
        """Add to the two sums of a term."""
        if keys or squares:
            former_keys, former_squares = self._sums.setdefault(context, {}).pop(term, (0, 0))
            if former_keys + keys or former_squares + squares:
                self._sums[context][term] = former_keys + keys, former_squares + squares

    def sums(self, context: int, term: Hashable) -> tuple[int, int]:
        return self._sums.get(context, {}).get(term, (0, 0))

    def forget(self, context: int) -> None:
        self._sums.pop(context, None)

    def sole(self, context: int, labels: Mapping[Hashable, int]) -> dict[Hashable, int]:
        """Return the key of the giver of each term that has only one, given the labels of each term."""
        sums = self._sums.get(context, {}).items()
        return {term: keys // labels[term] for term, (keys, squares) in sums if labels[term] * squares == keys**2}
