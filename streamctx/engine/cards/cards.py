"""Answer queries for cards, and hand out those that have changed."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.columns.queue import Flags
from streamctx.core.messages import AnnotatorCard, ContextCard
from streamctx.engine.cards import cold_cards
from streamctx.engine.cards.context_cards import ContextCards
from streamctx.engine.cards.pages import Pages
from streamctx.engine.cards.scorecards import Scorecards, Subjects
from streamctx.engine.cards.tallies import Tallies
from streamctx.engine.clock import Clock
from streamctx.engine.cold import outbox
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.excluded import ExcludedLabels
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store.archive import Archive


class LastCards(NamedTuple):
    """The cards of some annotators, as they leave memory."""

    overall: dict[int, AnnotatorCard]  # by annotator
    of_pairs: list[AnnotatorCard]


class Cards:
    """The cards of an engine's annotators and contexts."""

    def __init__(
        self, fit: Fit, table: PublicationTable, excluded: ExcludedLabels, archive: Archive, waker: Waker, clock: Clock
    ) -> None:
        self.tallies = Tallies(fit, excluded)
        self.scorecards = Scorecards(fit, self.tallies, clock)
        self.changed_contexts = fit.graph.contexts.attach(Flags())  # since their partitions' sums were exported
        self._fit, self._graph = fit, fit.graph
        self._archive = archive
        self._context_cards = ContextCards(fit, table, archive, clock)
        self.pages = Pages(fit, self.scorecards, self._context_cards, archive, waker)

    def annotators(
        self, *, annotator: str | None = None, context: str | None = None, detail: bool = False
    ) -> list[AnnotatorCard]:
        """Return scorecards, most trusted first: those of one context, or the overall ones.

        With `detail`, each overall card is followed by that annotator's card in each context. Of those who are cold,
        only a named `annotator` is found.
        """
        graph = self._graph
        annotators = np.arange(1, graph.annotators.size)
        if annotator is not None:
            annotators = annotators[annotators == self._fit.annotator_number(annotator)]
        subjects = [Subjects(annotators)] if context is None else []
        if detail or context is not None:
            pairs = graph.pairs.of_annotator.members(annotators)
            pairs = pairs[is_among(graph.pairs.context[pairs], graph.contexts.named(context))]
            subjects.append(self.scorecards.of_pairs(pairs))
        self.scorecards.bring_up_to_date(subjects[0].annotators)
        cards = [card for some in subjects for card in self.scorecards.cards(some)]
        if annotator is not None and not len(annotators):
            stored = cold_cards.of_annotator(self._archive, annotator)
            cards = [card for card in stored if card.context == context or (detail and context is None)]
        return sorted(cards, key=lambda card: (-card.trust, card.annotator, card.context or ""))

    def able_to_leave(self, annotators: Ints) -> Ints:
        """Bring the cards of some unused annotators up to date. Return those who have no copy, and so may leave."""
        if len(annotators):
            self.scorecards.bring_up_to_date(annotators)
        return np.compress(~self.tallies.have_copies(annotators), annotators)

    def last_cards(self, annotators: Ints, pairs: Ints) -> LastCards:
        """Return the cards of annotators who are about to leave memory, and of all their pairs."""
        if not len(annotators):
            return LastCards({}, [])
        overall = dict(zip(annotators.tolist(), self.scorecards.cards(Subjects(annotators)), strict=True))
        return LastCards(overall, self.scorecards.cards(self.scorecards.of_pairs(pairs)))

    def unsent(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard]:
        """Return the last cards of annotators who have left memory: at least `limit`, or all that are unsent."""
        return outbox.take_cards(self._archive, limit, owned)

    def contexts(self, context: str | None = None) -> list[ContextCard]:
        """Return the cards of one context and its options or, in order of name, of all."""
        if context is None:
            return self.pages.contexts(None, "name")
        return self._context_cards.cards(self._graph.contexts.with_options(context))

    def changed(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard | ContextCard]:
        """Return cards that have moved since they were last returned; overall ones only for `owned` partitions."""
        if unsent := self.unsent(limit, owned):  # they are older than any other
            return [*unsent]
        self.scorecards.look_for_copies()
        self.collect_changes()
        self.scorecards.update_recency()
        self.collect_changes()
        contexts = self._context_cards.changed((limit + 1) // 2)
        return [*contexts, *self.scorecards.changed(limit - len(contexts), owned)]

    @property
    def waiting(self) -> bool:
        """Whether `changed` has left cards to look at, even if it returned fewer than its limit."""
        return self.scorecards.waiting or self._context_cards.waiting

    def collect_changes(self) -> None:
        """Mark the cards of the pairs and contexts that the fit has updated."""
        self._fit.refresh_cards()
        pairs = self._fit.updated.pairs.drain()
        contexts = distinct(np.concatenate([self._fit.updated.contexts.drain(), self._graph.pairs.context.take(pairs)]))
        self.scorecards.touch(pairs, self._fit.ruled_annotators.drain())
        self._context_cards.tracker.mark(contexts)
        self.changed_contexts.mark(contexts)
