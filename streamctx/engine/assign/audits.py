"""Draw an audit: items at random, from those that have a posterior and no gold."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Array, Floats, Ints, highest_first
from streamctx.core.descriptions import Description, Tags
from streamctx.core.fields import shown
from streamctx.core.id_keys import id_key
from streamctx.core.messages import AuditItem
from streamctx.engine.cold import search
from streamctx.engine.errors import QueryError
from streamctx.engine.fit.fit import Fit
from streamctx.store.archive import Archive, Stored
from streamctx.store.arrivals import Arrivals
from streamctx.store.cold import Holds, Mark
from streamctx.store.descriptions import Described
from streamctx.store.formats.snapshot import STATE

_Ranking: TypeAlias = Callable[[Ints, Callable[[], Described]], Floats]
"""Gives items their ranks, or NaN, from their numbers of arrival and, if it needs them, their descriptions."""


class _Drawn(NamedTuple):
    rank: float
    name: str
    number: int
    description: Description


class AuditDraw:
    """One draw from a context, or from its first option.

    Items that arrived after the last audit come first, until as large a share of them is audited as of the others.
    """

    def __init__(self, fit: Fit, archive: Archive, context: str, rng: "np.random.Generator") -> None:
        self._fit, self._archive, self._rng = fit, archive, rng
        self._context, self._first_option = context, fit.settings.with_options(context)[:2][-1]
        contexts, arrivals = fit.graph.contexts, fit.graph.arrivals
        number, items = contexts.number_of(self._first_option), fit.items_in(contexts.named(self._first_option))
        sampled = arrivals.items.is_sampled.take(items).sum() + fit.cold.with_mark(Mark.SAMPLED)[number]
        self._reach = arrivals.reach(number)
        self._audited_share = min(sampled / max(self._reach, 1), 1)
        self._in_memory = items[fit.items.is_present(items) & ~fit.items.has_gold.take(items)]

    def items(self, limit: int, pair_by: str | None) -> list[AuditItem]:
        """Draw at most `limit` items. Those that share a value of the tag `pair_by` are all drawn, or none is."""
        groups = self._singly(limit) if pair_by is None else self._together(limit, pair_by)
        shuffled = (groups[at] for at in self._rng.permutation(len(groups)))  # so that any part is at random too
        drawn = (group[at] for group in shuffled for at in self._rng.permutation(len(group)))
        return [
            AuditItem(
                context=self._context, item=name, text=own.text or None, url=own.url or None, tags=own.tags or None
            )
            for _, name, _, own in drawn
        ]

    def _turns(self, numbers: Ints, chances: Floats) -> Floats:
        """Return the audited share of its stratum at which each item would be taken, given a chance from 0 to 1."""
        start = np.where(numbers <= self._reach, self._audited_share, 0)
        turns: Floats = start + chances * (1 - start)
        return turns

    def _singly(self, limit: int) -> list[list[_Drawn]]:
        return [
            [each]
            for each in self._first(limit, lambda numbers, _: self._turns(numbers, self._rng.random(len(numbers))))
        ]

    def _together(self, limit: int, tag: str) -> list[list[_Drawn]]:
        """Rank items by a chance that those of one value share, and then find all the items of the first values."""
        salt, values_seen = self._rng.random(), False

        def groups_of(numbers: Ints, tags: list[Tags]) -> Ints:
            """Hash each item's value, or else its number, to 53 random bits."""
            nonlocal values_seen
            values = [own.get(tag) for own in tags]
            values_seen |= any(values)
            keys = (repr((salt, value or number)) for value, number in zip(values, numbers.tolist(), strict=True))
            return np.fromiter(map(id_key, keys), np.int64, len(numbers)) % 2**53

        def turns(numbers: Ints, described: Callable[[], Described]) -> Floats:
            return self._turns(numbers, groups_of(numbers, described().only_tags()) / 2**53)

        leaders = self._first(limit, turns)
        if leaders and not values_seen:
            raise QueryError(f"no item that could be audited has the tag {shown(tag)}")
        numbers = np.array([each.number for each in leaders], np.int64)
        chosen = dict.fromkeys(groups_of(numbers, [each.description.tags for each in leaders]).tolist())
        place_of = {group: place for place, group in enumerate(chosen)}

        def places(numbers: Ints, described: Callable[[], Described]) -> Floats:
            return np.array(
                [place_of.get(group, np.nan) for group in groups_of(numbers, described().only_tags()).tolist()]
            )

        members = self._first(limit + 1, places)
        groups = [list(group) for _, group in groupby(members, lambda each: each.rank)]
        if len(members) > limit and len(groups) == 1:
            value = shown(members[0].description.tags[tag])
            raise QueryError(
                f"more than {limit:,} items have {value} as their {shown(tag)}; raise `limit`, or pair by another tag"
            )
        return groups[:-1] if len(members) > limit else groups

    def _first(self, limit: int, ranking: _Ranking) -> list[_Drawn]:
        """Return the items that rank lowest, in order."""
        graph, descriptions = self._fit.graph, self._fit.labels.descriptions
        numbers = graph.arrivals.items.number.take(self._in_memory)
        ranks = ranking(numbers, lambda: descriptions.of(self._in_memory))
        at = np.flatnonzero(~np.isnan(ranks))
        at = at[highest_first(-ranks[at], limit)]
        items = self._in_memory[at]
        drawn = list(map(_Drawn, ranks[at], graph.items.names_at(items), numbers[at], descriptions.of(items).whole()))

        def cold_ranks(stored: Stored) -> Array:
            is_eligible = stored.marked(Mark.AUDITABLE) & search.in_contexts(stored, [self._first_option])
            return np.where(is_eligible, ranking(_numbers(stored), lambda: Described.of(stored.bundle)), np.nan)

        entries = self._archive.in_contexts(Holds.ITEMS, [self._first_option], Mark.AUDITABLE)
        found = search.first(self._archive, entries, limit, cold_ranks, lambda _: 0)
        for stored, places, nodes in found.by_bundle(self._archive):
            names, whole = stored.bundle.name.take(nodes).tolist(), Described.of(stored.bundle).take(nodes).whole()
            drawn += map(_Drawn, found.rank[places], names, _numbers(stored)[nodes], whole)
        return sorted(drawn, key=lambda each: each.rank)[:limit]


def _numbers(stored: Stored) -> Ints:
    return stored.bundle[STATE].numbers(Arrivals.NUMBER)
