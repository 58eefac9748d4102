"""Find posteriors by name, status, flag, score or doubt."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, highest_first
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.searching import scan
from streamctx.core.messages import Posterior
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publication_table import PublicationTable


@dataclass(frozen=True, kw_only=True)
class ItemFilter:
    """What an item must have to be listed, where it is given."""

    status: str | None = None
    flag: str | None = None
    search: str | None = None
    closed: bool | None = None  # of its context


class PosteriorSearch:
    """Answers queries for posteriors, without counting them as published."""

    def __init__(self, fit: Fit, table: PublicationTable, posteriors: Posteriors, clock: Clock) -> None:
        self._fit = fit
        self._graph = fit.graph
        self._table = table
        self._posteriors = posteriors
        self._clock = clock

    def get(self, context: str, item: str) -> Posterior | None:
        """Return one item's posterior."""
        return next((each for each in self.page(context=context, item=item)[0] if each.context == context), None)

    def page(
        self,
        *,
        context: str | None = None,
        item: str | None = None,
        cursor: int = 0,
        limit: int = 1000,
        **wanted: Any,
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of the posteriors that pass an `ItemFilter`, and the cursor of the next page."""
        self._table.review()
        passes = ItemFilter(**wanted)
        if item is None:
            found = self._scan(
                None if context is None else self._graph.contexts.with_options(context), cursor, limit + 1, passes
            )
        else:
            named = self._graph.items.named(self._graph.contexts.with_options(context), item)
            found = self._passing(np.sort(named[named >= cursor]), passes)
        return self._posteriors.of(found[:limit], self._clock.iso()), int(found[limit]) if len(found) > limit else None

    def ranking(
        self, context: str, *, cursor: int = 0, limit: int = 1000, **wanted: Any
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of those posteriors of a context that have a score, the highest first; and the next cursor."""
        end = cursor + limit
        ranked = self._by_score(self._all_passing(context, ItemFilter(**wanted)), end + 1)
        return self._posteriors.of(ranked[cursor:end], self._clock.iso()), end if len(ranked) > end else None

    def uncertain(
        self, limit: int, context: str | None = None, start: tuple[float, int] | None = None, **wanted: Any
    ) -> list[tuple[float, int, Posterior]]:
        """Return the least certain items first, each with its doubt and its number, from some such on."""
        items, doubts = self._by_doubt(self._all_passing(context, ItemFilter(**wanted)), start, limit)
        return list(zip(doubts.tolist(), items.tolist(), self._posteriors.of(items, self._clock.iso()), strict=True))

    def _all_passing(self, context: str | None, wanted: ItemFilter) -> Ints:
        self._table.review()
        return self._passing(self._graph.items.of_context.members(self._graph.contexts.with_options(context)), wanted)

    def _by_score(self, items: Ints, limit: int) -> Ints:
        """Return the items that have the highest scores, the highest first."""
        frozen, scores = self._table.frozen, np.full(len(items), np.nan)
        is_held = frozen.held.marked.take(items)
        scores[is_held] = list(map(_score, frozen.posteriors(items[is_held])))
        live = np.flatnonzero(~is_held)
        for report, at in self._fit.reports(self._fit.graph.items.context.take(items[live])):
            scores[live[at]] = report.scores(items[live[at]])
        has_score = ~np.isnan(scores)
        highest: Ints = items[has_score].take(highest_first(scores[has_score], limit))
        return highest

    def _by_doubt(self, items: Ints, start: tuple[float, int] | None, limit: int) -> tuple[Ints, Floats]:
        """Return the least certain items and their doubts, from a doubt and an item's number on."""
        items = np.sort(items)
        doubt, live = np.zeros(len(items)), np.flatnonzero(self._fit.is_present(items))
        for report, at in self._fit.reports(self._fit.graph.items.context.take(items[live])):
            doubt[live[at]] = report.doubt(items[live[at]])
        if start is not None:
            is_later = (doubt < start[0]) | ((doubt == start[0]) & (items >= start[1]))
            items, doubt = items[is_later], doubt[is_later]
        at = highest_first(doubt, limit)
        return items[at], doubt[at]

    def _passing(self, items: Ints, wanted: ItemFilter) -> Ints:
        """Return the items that have a posterior and pass a filter."""
        items = items[self._table.has_posterior(items)]
        if wanted.status is not None:
            items = items[np.array([wanted.status == name for name in STATUSES])[self._table.status[items]]]
        if wanted.closed is not None:
            items = items[self._table.frozen.is_closed(items) == wanted.closed]
        if wanted.flag is not None:
            items = items[self._has_flag(items, wanted.flag)]
        return items if wanted.search is None else items[self._fit.labels.are_found(items, wanted.search)]

    def _scan(self, contexts: Ints | None, start: int, enough: int, wanted: ItemFilter) -> Ints:
        """Find `enough` items that pass a filter, from number `start` on, in some contexts or in all."""
        items = self._fit.graph.items

        def keep(some: Ints) -> Ints:
            return self._passing(some if contexts is None else some[is_among(items.context[some], contexts)], wanted)

        return scan(items.size, keep, start, enough)

    def _has_flag(self, items: Ints, flag: str) -> Bools:
        flagged: Bools = self._fit.items.has_gold[items] & (flag == "gold")
        is_held = self._table.frozen.held.marked.take(items)
        flagged[is_held] = [flag in posterior.flags for posterior in self._table.frozen.posteriors(items[is_held])]
        if flag == "against_vote":
            live = np.flatnonzero(~is_held)
            for report, at in self._fit.reports(self._fit.graph.items.context[items[live]]):
                flagged[live[at]] = report.against_vote(items[live[at]])
        return flagged


def _score(posterior: Posterior) -> float:
    """Return what `Report.scores` gave when a posterior was frozen."""
    if isinstance(posterior.label, float):
        return posterior.label
    return np.nan if posterior.mean is None else posterior.mean
