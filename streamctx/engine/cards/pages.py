"""Find a page of cards in some order, without making the cards of the others. Equal ranks go by name."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Array, Floats, Ints
from streamctx.core.columns.index import Alphabet
from streamctx.core.columns.searching import found_in, scan
from streamctx.core.messages import AnnotatorCard, AnnotatorFlag, ContextCard
from streamctx.engine.cards import cold_cards
from streamctx.engine.cards.context_cards import ContextCards
from streamctx.engine.cards.scorecards import Scorecards, Subjects
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.store.archive import Archive
from streamctx.store.bundle import Part
from streamctx.store.cold import Mark

AnnotatorOrder: TypeAlias = Literal["name", "trust", "labels", "flagged"]
ContextOrder: TypeAlias = Literal["name", "labels", "open", "escalated"]
FlagFilter: TypeAlias = Literal[AnnotatorFlag, "any"]
SortKey: TypeAlias = tuple[float, str, str]  # a rank, a name, and a context that sets one name's cards apart

_FLAGGED, _EXCLUDED = -4.0, -2.0  # added to trust, which is at most 1


def annotator_rank(card: AnnotatorCard, order: AnnotatorOrder) -> float:
    """Return a scorecard's place in an order, the lowest first."""
    if order == "flagged":
        return card.trust + (_EXCLUDED if "excluded" in card.flags else _FLAGGED if card.flags else 0)
    return {"name": 0.0, "trust": -card.trust, "labels": -float(card.n_labels)}[order]


def context_rank(card: ContextCard, order: ContextOrder) -> float:
    """Return a context card's place in an order, the lowest first."""
    return 0.0 if order == "name" else -float(card.n_labels if order == "labels" else card.statuses[order])


class Pages:
    """Pages through the cards of annotators and of contexts."""

    def __init__(
        self, fit: Fit, scorecards: Scorecards, context_cards: ContextCards, archive: Archive, waker: Waker
    ) -> None:
        self._graph, self._labels = fit.graph, fit.labels
        self._scorecards, self._context_cards = scorecards, context_cards
        self._archive, self._waker = archive, waker
        self._annotators, self._contexts = Alphabet(fit.graph.annotators.names), Alphabet(fit.graph.contexts.names)

    def contexts(
        self,
        limit: int | None,
        order: ContextOrder,
        *,
        search: str | None = None,
        after: SortKey | None = None,
        within: Sequence[str] | None = None,
    ) -> list[ContextCard]:
        """Return the first cards of contexts. `within` has patterns, of which each must match one."""
        contexts = self._within(self._contexts.after(""), within)
        if search is not None:
            contexts = contexts[found_in(self._graph.contexts.names.at(contexts), search)]
        rank = np.zeros(len(contexts)) if order == "name" else -self._context_cards.counts(order).take(contexts)
        return self._context_cards.cards(contexts.take(_in_order(contexts, rank, self._contexts, after)[:limit]))

    def n_to_review(self, within: Sequence[str] | None) -> int:
        """Count the escalated results in the open contexts that match some patterns, or in all."""
        counts, table = self._context_cards.counts("escalated"), self._graph.contexts
        contexts = self._within(np.flatnonzero(counts), within)
        is_closed = np.array(list(map(table.model_settings.is_closed, table.names.at(contexts))), bool)
        return int(counts[contexts[~is_closed]].sum())

    def _within(self, contexts: Ints, patterns: Sequence[str] | None) -> Ints:
        if patterns is None:
            return contexts
        table = self._graph.contexts
        return np.compress(
            [table.model_settings.is_within(patterns, name) for name in table.names.at(contexts)], contexts
        )

    def annotators(
        self,
        limit: int,
        order: AnnotatorOrder = "name",
        *,
        context: str | None = None,
        item: str | None = None,
        flag: FlagFilter | None = None,
        search: str | None = None,
        after: SortKey | None = None,
    ) -> list[AnnotatorCard]:
        """Return the first scorecards: overall, in a context, or of those who labelled one of its items."""
        if item is not None:
            self._waker.item(context, item)
        subjects = self._by_name(context, item)
        if search is not None:
            subjects = subjects.take(found_in(self._graph.annotators.names.at(subjects.annotators), search))
        if flag is not None:
            subjects = subjects.take(self._scorecards.may_be_flagged(subjects))
        subjects = subjects.take(_in_order(subjects.annotators, self._ranks(subjects, order), self._annotators, after))
        if flag is not None:  # work out no more tallies than the page needs
            places = scan(len(subjects.annotators), lambda at: self._flagged(subjects, at, flag), 0, limit)
            subjects = subjects.take(places)
        chosen = subjects.take(slice(limit))
        self._scorecards.bring_up_to_date(chosen.annotators)
        cards = self._scorecards.cards(chosen)
        if item is not None or not self._archive:
            return cards
        marks = 0 if flag is None else Mark.FLAGGED if flag == "any" else Mark[flag.upper()]
        ranks, start = partial(_cold_ranks, order), after and after[:2]
        cards += cold_cards.first(self._archive, limit, ranks, context=context, marks=marks, search=search, after=start)
        return sorted(cards, key=lambda card: (annotator_rank(card, order), card.annotator))[:limit]

    def _by_name(self, context: str | None, item: str | None) -> Subjects:
        graph, annotators = self._graph, self._annotators.after("")
        if context is None:
            return Subjects(annotators)
        if item is None:
            pairs = graph.pairs.of_context.members(graph.contexts.named(context))
        else:
            rows = self._labels.rows_involving(graph.items.named(graph.contexts.named(context), item))
            pairs = self._labels.pair[rows[self._labels.is_current(rows)]]
        pair_of = np.full(graph.annotators.size, -1)
        pair_of[graph.pairs.annotator[pairs]] = pairs
        return Subjects(annotators, pair_of[annotators]).take(pair_of[annotators] >= 0)

    def _ranks(self, subjects: Subjects, order: AnnotatorOrder) -> Floats:
        """Return what `annotator_rank` would give for each subject's card."""
        if order == "name":
            return np.zeros(len(subjects.annotators))
        if order == "labels":
            return -self._scorecards.labels(subjects)
        trust = self._scorecards.trust(subjects)
        if order == "trust":
            return -trust
        flags = self._scorecards.flags(subjects)
        has_any = np.any(list(flags.values()), axis=0)
        ranks: Floats = trust + np.select([flags["excluded"], has_any], [_EXCLUDED, _FLAGGED])
        return ranks

    def _flagged(self, subjects: Subjects, places: Ints, flag: FlagFilter) -> Ints:
        """Return those of some places whose subjects have a flag."""
        if flag in ("duplicate", "drifted"):
            self._scorecards.bring_up_to_date(subjects.annotators[places])
        flags = self._scorecards.flags(subjects.take(places))
        return places[np.any(list(flags.values()), axis=0) if flag == "any" else flags[flag]]


def _cold_ranks(order: AnnotatorOrder, cards: Part) -> Floats:
    """Return what `annotator_rank` would give for each of some stored cards."""
    trust, marks = cards.numbers("trust", float), cards.numbers("marks")
    if order == "flagged":
        ranks: Floats = trust + np.select([marks & Mark.EXCLUDED != 0, marks != 0], [_EXCLUDED, _FLAGGED])
        return ranks
    return {"name": 0 * trust, "trust": -trust, "labels": -cards.numbers("labels").astype(float)}[order]


def _in_order(nodes: Ints, rank: Array, alphabet: Alphabet, after: SortKey | None) -> Ints:
    """Return the places of the nodes that follow `after`, the lowest rank first. They are given in order of name."""
    places = np.arange(len(nodes))
    if after is not None:
        is_later_by_name = np.isin(nodes, alphabet.after(after[1]))
        places = places[(rank > after[0]) | ((rank == after[0]) & is_later_by_name)]
    return places.take(rank[places].argsort(kind="stable"))
