"""What is known of a context's tagged items, in memory and cold: their tags, and their values with gold and without."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.core.events import Column
from streamctx.engine.cold import search
from streamctx.engine.fit.fit import Fit
from streamctx.store.archive import Archive
from streamctx.store.arrivals import Arrivals
from streamctx.store.bundle import Part
from streamctx.store.cold import OUTCOMES, Holds, Mark
from streamctx.store.descriptions import Described
from streamctx.store.formats.snapshot import STATE


def outcomes_of(fit: Fit, items: Ints) -> Part:
    """Return `Report.outcomes` as a part of a bundle. Only an item that has tags and labels has any rows."""
    is_judged = (fit.items.labels(items) > 0) | fit.items.has_prediction.take(items)
    at = np.flatnonzero(is_judged & fit.labels.descriptions.has_tags(items) & ~fit.deferred.marked.take(items))
    found = [(at[own], report.outcomes(items[at[own]])) for report, own in fit.reports(fit.contexts_of(items[at]))]
    found = [(places, outcomes) for places, outcomes in found if len(outcomes.item)]
    if not found:
        return Part.empty(len(items))
    columns = {
        "name": Column.concat([outcomes.name for _, outcomes in found]),
        "without_gold": np.concatenate([outcomes.without_gold for _, outcomes in found]),
        "published": np.concatenate([outcomes.published for _, outcomes in found]),
    }
    return Part.of_owners(np.concatenate([places[outcomes.item] for places, outcomes in found]), len(items), columns)


class Piece(NamedTuple):
    """Some items."""

    described: Described
    outcomes: Part
    number: Ints  # of arrival
    has_gold: Bools
    is_sampled: Bools

    def take(self, items: Ints) -> "Piece":
        """Return the items at some places, which are in ascending order."""
        if len(items) == len(self.number):
            return self
        columns = self.number[items], self.has_gold[items], self.is_sampled[items]
        return Piece(self.described.take(items), self.outcomes.take(items), *columns)

    def values(self, weights: Sequence[Callable[[str], float]]) -> Floats:
        """Sum each item's outcomes under each weighting of their names: (without gold and published, weights, n)."""
        names, by_item = self.outcomes["name"], self.outcomes.segments.sum
        of_rows = [np.array(list(map(weight, names.values)), float).take(names.codes) for weight in weights]
        columns = (self.outcomes.numbers(column, float) for column in ("without_gold", "published"))
        return np.array([[by_item(weight * column) for weight in of_rows] for column in columns])


class TaggedItems:
    """A context's tagged items at one moment. Bundles never change, so the engine may go on while they are read."""

    def __init__(self, fit: Fit, archive: Archive, context: str) -> None:
        graph, self._archive, self._context = fit.graph, archive, context
        items = fit.items_in(graph.contexts.named(context))
        items = items[fit.labels.descriptions.has_tags(items)]
        has_gold = fit.items.has_gold.take(items)
        self._in_memory = Piece(
            described=fit.labels.descriptions.of(items),
            outcomes=outcomes_of(fit, items),
            number=graph.arrivals.items.number.take(items),
            has_gold=has_gold,
            is_sampled=has_gold & graph.arrivals.items.is_sampled.take(items),
        )
        self._entries = list(map(copy.copy, archive.in_contexts(Holds.ITEMS, [context], Mark.DESCRIBED)))
        self.reach = graph.arrivals.reach(graph.contexts.number_of(context))

    def pieces(self) -> Iterator[Piece]:
        """Yield the items that have outcomes. Raises `DamagedColdStoreError`, also if a bundle has gone since."""
        if len(items := np.flatnonzero(self._in_memory.outcomes.segments.count)):
            yield self._in_memory.take(items)
        for stored in map(self._archive.read, self._entries):
            bundle, has_gold = stored.bundle, stored.marked(Mark.HAS_GOLD)
            is_wanted = search.in_contexts(stored, [self._context]) & (bundle[OUTCOMES].segments.count > 0)
            if is_wanted.any():
                described, number = Described.of(bundle), bundle[STATE].numbers(Arrivals.NUMBER)
                whole = Piece(described, bundle[OUTCOMES], number, has_gold, has_gold & stored.marked(Mark.SAMPLED))
                yield whole.take(np.flatnonzero(is_wanted))
