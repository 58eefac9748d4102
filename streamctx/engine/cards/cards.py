"""Answer queries for cards, and hand out those that have changed."""

from collections.abc import Collection

import numpy as np

from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.queue import Flags
from streamctx.core.messages import AnnotatorCard, ContextCard
from streamctx.engine.cards.annotator_pages import AnnotatorFilter, AnnotatorPages
from streamctx.engine.cards.context_cards import ContextCards, ContextOrder
from streamctx.engine.cards.scorecards import Scorecards
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publication_table import PublicationTable


class Cards:
    """The cards of an engine's annotators and contexts."""

    def __init__(self, fit: Fit, table: PublicationTable, clock: Clock) -> None:
        self.scorecards = Scorecards(fit)
        self.changed_contexts = fit.graph.contexts.attach(Flags())  # for the exchange between instances to drain
        self._fit = fit
        self._graph = fit.graph
        self._clock = clock
        self._annotator_pages = AnnotatorPages(fit, self.scorecards)
        self._context_cards = ContextCards(fit, table)

    def annotators(
        self, *, annotator: str | None = None, context: str | None = None, detail: bool = False
    ) -> list[AnnotatorCard]:
        """Return scorecards, most trusted first: those of one context, or the overall ones.

        With `detail`, each overall card is followed by that annotator's card in each context.
        """
        contexts = self._graph.contexts.named(context) if detail or context is not None else None
        subjects = self._annotator_pages.every(annotator, contexts, overall=context is None)
        cards = [card for some in subjects for card in self.scorecards.cards(some, self._clock.iso())]
        return sorted(cards, key=lambda card: (-card.trust, card.annotator, card.context or ""))

    def annotator_page(
        self,
        limit: int,
        wanted: AnnotatorFilter,
        *,
        context: str | None = None,
        item: str | None = None,
        after: tuple[float, str] | None = None,
    ) -> list[AnnotatorCard]:
        """Return the first scorecards after a rank and a name: overall, in a context, or on one of its items."""
        pairs = None if context is None else self._graph.pairs.of_context.members(self._graph.contexts.named(context))
        if item is not None:
            labels = self._fit.labels
            rows = labels.bearing_on(self._graph.items.named(self._graph.contexts.named(context), item))
            pairs = labels.pair[rows[labels.is_current(rows)]]
        return self.scorecards.cards(self._annotator_pages.first(pairs, wanted, after, limit), self._clock.iso())

    def contexts(self, context: str | None = None) -> list[ContextCard]:
        """Return the cards of one context and its options or, in order of name, of all."""
        contexts = (
            self._context_cards.in_order("name", None, None)
            if context is None
            else self._graph.contexts.with_options(context)
        )
        return self._context_cards.cards(contexts, self._clock.iso())

    def context_page(
        self,
        limit: int,
        *,
        order: ContextOrder = "name",
        search: str | None = None,
        after: tuple[float, str] | None = None,
    ) -> list[ContextCard]:
        """Return the first cards after a rank and a name."""
        return self._context_cards.cards(self._context_cards.in_order(order, search, after)[:limit], self._clock.iso())

    def changed(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard | ContextCard]:
        """Return cards that have moved since they were last returned; overall ones only for `owned` partitions."""
        self.scorecards.look_for_copies()
        self.collect_changes()
        self.scorecards.look_for_falls()
        self.collect_changes()
        contexts = self._context_cards.changed((limit + 1) // 2, self._clock.iso())
        return [*contexts, *self.scorecards.changed(limit - len(contexts), owned, self._clock.iso())]

    @property
    def waiting(self) -> bool:
        """Whether `changed` has left cards to look at, even if it returned fewer than its limit."""
        return self.scorecards.waiting or self._context_cards.waiting

    def collect_changes(self) -> None:
        """Mark the cards of the pairs and contexts that the fit has updated."""
        self._fit.grade()
        pairs = self._fit.updated.pairs.drain()
        contexts = distinct(np.concatenate([self._fit.updated.contexts.drain(), self._graph.pairs.context.take(pairs)]))
        self.scorecards.touch(pairs, self._fit.ruled_annotators.drain())
        self._context_cards.shown.mark(contexts)
        self.changed_contexts.mark(contexts)
