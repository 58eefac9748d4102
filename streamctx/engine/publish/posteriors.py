"""Find posteriors by name, status, flag, score or doubt, and give them as messages or as columns."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, highest_first
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.searching import scan
from streamctx.core.descriptions import Tags
from streamctx.core.messages import Posterior
from streamctx.engine.clock import Clock
from streamctx.engine.cold.search import NOTHING_FOUND, Found
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.cold_posteriors import ColdPosteriors, Wanted, is_from
from streamctx.engine.publish.fields import columns_of, posteriors_of
from streamctx.engine.status.decisions import STATUSES
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import Fields, Report
from streamctx.store.archive import Archive
from streamctx.store.cold import Mark

Doubt: TypeAlias = tuple[float, int, Posterior]
"""An item's uncertainty, its serial, and its posterior."""

_STATUSES = np.array(STATUSES, object)
_FLAGS = np.array([(), ("gold",), ("against_vote",), ("gold", "against_vote")], object)


class Posteriors:
    """Answers every query for posteriors, without counting them as published.

    `wanted` are conditions on items: a `status`, a `flag`, a `search`, `tags`, and whether their context is `closed`.
    """

    def __init__(self, fit: Fit, table: PublicationTable, archive: Archive, waker: Waker, clock: Clock) -> None:
        self._fit, self._graph = fit, fit.graph
        self._table, self._waker, self._clock = table, waker, clock
        self._cold = ColdPosteriors(fit, table, archive, clock)

    def get(self, context: str, item: str) -> Posterior | None:
        """Return one item's posterior."""
        return next((each for each in self.page(context=context, item=item)[0] if each.context == context), None)

    def page(
        self, *, context: str | None = None, item: str | None = None, cursor: int = 0, limit: int = 1000, **wanted: Any
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of the wanted posteriors, and the cursor of the next page. One with a cursor may be short."""
        table, cold = self._graph.items, NOTHING_FOUND
        if item is not None:
            self._waker.item(context, item)
            items = table.named(self._graph.contexts.with_options(context), item)
        else:
            cold = self._cold.by_serial(Wanted(context, **wanted), cursor, limit + 1)
            items = np.arange(table.size) if context is None else self._items_in(context)
        self._table.review()
        items = table.by_serial(items[table.serial.take(items) >= cursor])
        items = scan(len(items), lambda at: self._passing(items[at], **wanted), 0, limit + 1)
        serials = np.append(table.serial.take(items), cold.serial)
        order = serials.argsort(kind="stable")
        order = order[serials[order] < cold.horizon]
        following = None if cold.horizon == math.inf else int(cold.horizon)
        return self._of_both(items, cold, order[:limit]), int(serials[order[limit]]) if len(
            order
        ) > limit else following

    def _of_both(self, items: Ints, cold: Found, places: Ints) -> list[Posterior]:
        """Return the posteriors at some places among some items in memory, followed by some cold ones."""
        is_cold = places >= len(items)
        if not is_cold.any():
            return self.of(items[places])
        sides = iter(self.of(items[places[~is_cold]])), iter(self._cold.of(cold.take(places[is_cold] - len(items))))
        return [next(sides[side]) for side in is_cold.tolist()]

    def columns(self, page_size: int, without: Collection[str] = ()) -> Iterator[Fields]:
        """Yield every posterior in memory but those of the contexts in `without`, as columns, a page at a time."""
        self._table.review()
        items = self._passing(np.arange(self._graph.items.size))
        items = items[~is_among(self._fit.contexts_of(items), self._graph.contexts.find(without))]
        for start in range(0, len(items), page_size):
            yield self._columns(items[start : start + page_size])

    def ranking(
        self, context: str, *, cursor: int = 0, limit: int = 1000, **wanted: Any
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of a context's posteriors that have a score, the highest first; and the next cursor."""
        items, end = self._all_passing(context, wanted), cursor + limit
        scores = self.scores(items)
        items, scores = items[~np.isnan(scores)], scores[~np.isnan(scores)]
        at = highest_first(scores, end + 1)
        cold = self._cold.by_score(Wanted(context, **wanted), end + 1)
        order, _, _ = self._ranked(items[at], -scores[at], cold)
        return self._of_both(items[at], cold, order[cursor:end]), end if len(order) > end else None

    def uncertain(
        self, limit: int, context: str | None = None, start: tuple[float, int] | None = None, **wanted: Any
    ) -> list[Doubt]:
        """Return the least certain items first, from a doubt and an item's serial on."""
        items = self._all_passing(context, wanted)
        doubt = self.doubts(items)
        at = np.flatnonzero(is_from(start, doubt, self._graph.items.serial.take(items)))
        at = at[highest_first(doubt[at], limit)]
        cold = self._cold.by_doubt(Wanted(context, **wanted), start, limit)
        order, rank, serial = (values[:limit] for values in self._ranked(items[at], -doubt[at], cold))
        return list(zip((-rank).tolist(), serial.tolist(), self._of_both(items[at], cold, order), strict=True))

    def _ranked(self, items: Ints, rank: Floats, cold: Found) -> tuple[Array, Array, Array]:
        """Sort items in memory and cold ones by rank, and then by serial. Return their places, ranks and serials."""
        rank, serial = np.append(rank, cold.rank), np.append(self._graph.items.serial.take(items), cold.serial)
        order = np.lexsort((serial, rank))
        return order, rank[order], serial[order]

    def scores(self, items: Ints) -> Floats:
        """Return the number by which each item is ranked, or NaN."""
        return self._values(items, np.nan, lambda report, some: report.scores(some), _score)

    def doubts(self, items: Ints) -> Floats:
        """Return how uncertain each item is, or 0."""
        return self._values(items, 0.0, lambda report, some: report.doubt(some))

    def marks(self, items: Ints) -> Ints:
        """Return the items' marks, as of the table's last review."""
        marks = self._table.marks(items)
        marks[self._has_flag(items, "gold")] |= Mark.GOLD
        marks[self._has_flag(items, "against_vote")] |= Mark.AGAINST_VOTE
        return marks

    def _items_in(self, context: str | None) -> Ints:
        return self._fit.items_in(self._graph.contexts.with_options(context))

    def _all_passing(self, context: str | None, wanted: dict[str, Any]) -> Ints:
        """Return the wanted items in memory, in order of serial."""
        self._table.review()
        return self._graph.items.by_serial(self._passing(self._items_in(context), **wanted))

    def _passing(
        self,
        items: Ints,
        status: str | None = None,
        flag: str | None = None,
        search: str | None = None,
        closed: bool | None = None,
        tags: Tags | None = None,
    ) -> Ints:
        items = items[self._table.has_posterior(items)]
        if status is not None:
            items = items[np.array([status == name for name in STATUSES])[self._table.status[items]]]
        if closed is not None:
            items = items[self._table.frozen.is_closed(items) == closed]
        if flag is not None:
            items = items[self._has_flag(items, flag)]
        if tags:
            items = items[self._fit.labels.descriptions.of(items).have_tags(tags)]
        return items if search is None else items[self._fit.labels.match_search(items, search)]

    def _has_flag(self, items: Ints, flag: str) -> Bools:
        def of_fitted(report: Report, some: Ints) -> Bools:
            if flag == "against_vote":
                return report.against_vote(some)
            return self._fit.items.has_gold[some] & (flag == "gold")

        return self._values(items, False, of_fitted, lambda posterior: flag in posterior.flags)

    def _values(
        self,
        items: Ints,
        default: float,
        of_fitted: Callable[[Report, Ints], Array],
        of_frozen: Callable[[Posterior], float] | None = None,
    ) -> Array:
        """Return a value for each item: from its frozen posterior if `of_frozen` is given, or else from its report."""
        values, is_fitted = np.full(len(items), default), self._fit.items.is_present(items)
        if of_frozen is not None:
            is_frozen = self._table.frozen.held.marked.take(items)
            values[is_frozen] = list(map(of_frozen, self._table.frozen.posteriors(items[is_frozen])))
            is_fitted &= ~is_frozen
        fitted = np.flatnonzero(is_fitted)
        for report, at in self._fit.reports(self._fit.contexts_of(items[fitted])):
            values[fitted[at]] = of_fitted(report, items[fitted[at]])
        return values

    def reviewed(self, items: Ints) -> list[Posterior]:
        """Return the present posterior of each of the items that has one."""
        self._table.review()
        return self.of(self._passing(items))

    def of(self, items: Ints) -> list[Posterior]:
        """Return a message for each of the items that has a posterior, in order, as of the table's last review."""
        return posteriors_of(self._columns(items))

    def _columns(self, items: Ints) -> Fields:
        """Return a row for each of the items that has a posterior, in the order given. Unused fields may be absent."""
        is_frozen = self._table.frozen.held.marked.take(items)
        groups = [(some, self._fitted(report, some)) for report, some in self._fit.item_reports(items[~is_frozen])]
        if is_frozen.any():
            groups.append((items[is_frozen], self._frozen(items[is_frozen])))
        items, columns = groups[0] if len(groups) == 1 else _merged(groups, items)
        contexts, names = self._graph.item_keys(items)
        revisions, times = self._table.revision.take(items).tolist(), [self._clock.iso()] * len(items)
        return columns | {"context": contexts, "item": names, "revision": revisions, "time": times}

    def _fitted(self, report: Report, items: Ints) -> Fields:
        flags = self._fit.items.has_gold.take(items) + 2 * report.against_vote(items)
        return report.posteriors(items) | {
            "type": self._types(items),
            "n_labels": self._fit.items.labels(items).tolist(),
            "status": _STATUSES.take(self._table.status.take(items)).tolist(),
            "flags": _FLAGS.take(flags).tolist(),
        }

    def _frozen(self, items: Ints) -> Fields:
        columns = columns_of(self._table.frozen.posteriors(items))
        types = zip(columns["type"], self._types(items), strict=True)
        return columns | {"type": [stored or current for stored, current in types]}  # format 2 stored none

    def _types(self, items: Ints) -> list[str]:
        profiles, place = self._graph.contexts.distinct_settings(self._fit.contexts_of(items))
        types: list[str] = np.array([profile.label_type for profile in profiles], object).take(place).tolist()
        return types


def _merged(groups: list[tuple[Ints, Fields]], order: Ints) -> tuple[Ints, Fields]:
    """Join groups of items and their columns into one, with its rows as the items come in `order`."""
    items = np.concatenate([NO_ROWS, *(some for some, _ in groups)])
    row_of = {item: row for row, item in enumerate(items.tolist())}
    rows = [row_of[item] for item in order.tolist() if item in row_of]
    merged: Fields = {}
    for name in {name for _, columns in groups for name in columns}:
        values = list(chain.from_iterable(columns.get(name) or [None] * len(some) for some, columns in groups))
        merged[name] = list(map(values.__getitem__, rows))
    return items[rows], merged


def _score(posterior: Posterior) -> float:
    """Return what `Report.scores` gave when a posterior was frozen."""
    if isinstance(posterior.label, float):
        return posterior.label
    return np.nan if posterior.mean is None else posterior.mean
