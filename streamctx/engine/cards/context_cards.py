"""Make contexts' cards, and tell which have changed."""

import math
from typing import Literal

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, get, totals
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.table import Table, column
from streamctx.core.messages import ContextCard, Status
from streamctx.engine.cards.change_tracker import CardChangeTracker
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.engine.publish.fields import set_fields
from streamctx.engine.status.decisions import STATUSES
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import Report
from streamctx.store.archive import Archive
from streamctx.store.catalogue import EVERYTHING
from streamctx.store.cold import Mark
from streamctx.store.graph import GOLD

_COUNTS = ("n_labels", "n_skips", "n_ignored", "n_gold", "n_sampled", "n_predictions", "n_unlabelled", "n_components")
_EXACT_FIELDS = (*_COUNTS, "statuses", "settings", "closed", "converged")
_OF_STATUSES = [Mark[status.upper()] for status in STATUSES]
_DECIMALS = 6
_LABELS_A_CARD = 1000  # a larger context counts as several cards against a limit
_LARGE = 50_000  # labels
_ALPHA_LAG = 0.01  # of a large context's labels, by which its alpha may lag where it need not be exact


class _Alphas(Table):
    def __init__(self) -> None:
        self.value = column(float)
        self.changes = column(np.int64)  # the context's count of changes when that value was worked out


class ContextCards:
    """Describes contexts, at a cost in proportion to their size."""

    def __init__(self, fit: Fit, table: PublicationTable, archive: Archive, clock: Clock) -> None:
        self.tracker = fit.graph.contexts.attach(CardChangeTracker(measures=3))
        self._alphas = fit.graph.contexts.attach(_Alphas(), "alpha")
        self._fit, self._graph = fit, fit.graph
        self._table, self._archive, self._clock = table, archive, clock
        self.waiting = False  # whether `changed` has left cards to look at

    def counts(self, of: Literal["labels"] | Status) -> Ints:
        """Return every context's number of labels, or of items with a status."""
        graph, table = self._graph, self._table
        if of == "labels":
            return self._fit.contexts.labels
        table.review()
        items = np.flatnonzero(table.status[: table.size] == STATUSES.index(of))
        in_memory = np.bincount(graph.items.context[items[table.has_posterior(items)]], minlength=graph.contexts.size)
        return in_memory + self._fit.cold.with_mark(Mark[of.upper()])

    def cards(self, contexts: Ints, *, exact: bool = True) -> list[ContextCard]:
        """Return the cards of distinct contexts. Unless `exact`, a large context's alpha may lag."""
        fit, graph, count = self._fit, self._graph, len(contexts)
        self._table.review()
        fit.refresh_cards()
        pairs, of_pair = graph.pairs.of_context.grouped(contexts)
        standing = get(fit.pairs.standing, pairs) * (graph.pairs.annotator[pairs] != GOLD)
        by_outcome = totals(standing, of_pair, count).astype(int) + get(fit.cold.standing, contexts)
        annotators = (
            np.bincount(of_pair[standing[Outcome.READABLE] > 0], minlength=count) + fit.cold.annotators[contexts]
        )
        labels = fit.contexts.labels[contexts]
        predictions = by_outcome[Outcome.PREDICTION] - fit.domains.ignored_predictions(contexts)
        ignored = by_outcome[Outcome.UNREADABLE :].sum(axis=0) - labels - predictions

        items, of_item = graph.items.of_context.grouped(contexts)
        marks = self._table.marks(items)
        marked = {
            mark: np.bincount(of_item[marks & mark != 0], minlength=count) + fit.cold.with_mark(mark)[contexts]
            for mark in (*_OF_STATUSES, Mark.HAS_GOLD, Mark.SAMPLED, Mark.UNLABELLED, Mark.UNFROZEN)
        }
        statuses = np.array([marked[mark] for mark in _OF_STATUSES]).T.tolist()
        unfrozen = (marked[Mark.UNFROZEN] > 0) | self._is_being_revised(contexts)
        is_busy, time = self._is_busy(contexts), self._clock.iso()
        cards = [
            ContextCard(
                context=name,
                type=graph.contexts.settings(context).label_type,
                n_items=sum(statuses[at]),
                n_labels=int(labels[at]),
                n_skips=int(by_outcome[Outcome.SKIP, at]),
                n_ignored=int(ignored[at]),
                n_annotators=int(annotators[at]),
                n_gold=int(marked[Mark.HAS_GOLD][at]),
                n_sampled=int(marked[Mark.SAMPLED][at]) or None,
                n_predictions=int(predictions[at]) or None,
                n_unlabelled=int(marked[Mark.UNLABELLED][at]) or None,
                statuses=dict(zip(STATUSES, statuses[at], strict=True)),
                settings=graph.contexts.settings(context).given(),
                closed=fit.settings.is_closed(name) and not unfrozen[at],
                converged=not (is_busy[at] or unfrozen[at]),
                time=time,
                question=fit.settings.question_of(name),
            )
            for at, (context, name) in enumerate(zip(contexts.tolist(), graph.contexts.names.at(contexts), strict=True))
        ]
        for report, at in fit.reports(contexts):
            own = contexts[at]
            fields = (
                report.contexts(own)
                | report.rates(own, fit.labels.descriptions.tags_of)
                | {"alpha": self._alpha(report, own, exact)}
            )
            set_fields([cards[place] for place in at.tolist()], fields)
        return cards

    def _alpha(self, report: Report, contexts: Ints, exact: bool) -> list[float | None]:
        alphas, counts = self._alphas, self._fit.contexts
        labels = counts.labels.take(contexts)
        lag = 0 if exact else _ALPHA_LAG * labels * (labels > _LARGE)
        stale = contexts[counts.changes.take(contexts) - alphas.changes.take(contexts) > lag]
        if len(stale):
            alphas.value[stale], alphas.changes[stale] = report.alpha(stale), counts.changes.take(stale)
        return [None if math.isnan(alpha) else alpha for alpha in alphas.value.take(contexts).round(_DECIMALS).tolist()]

    def _is_busy(self, contexts: Ints) -> Bools:
        graph, backlog = self._graph, self._fit.backlog()
        of_items, of_pairs = graph.items.context[backlog.items], graph.pairs.context[backlog.pairs]
        return graph.contexts.among(backlog.contexts, of_items, of_pairs).take(contexts)

    def _is_being_revised(self, contexts: Ints) -> Bools:
        """Tell which contexts have cold items that may wait to be revised."""
        table, due = self._graph.contexts, self._archive.due.values()
        named = table.find({selector.context for entry in due for selector in entry.due})
        partitions = np.array(list({entry.partition for entry in due if EVERYTHING in entry.due}), np.intp)
        is_due = is_among(contexts, named) | is_among(table.partition[contexts], partitions)
        return is_due & (self._fit.cold.items[contexts] > 0)

    def changed(self, limit: int) -> list[ContextCard]:
        """Return at most `limit` cards that have moved since they were last returned."""
        contexts = self.tracker.next(limit, cost=self._fit.contexts.labels / _LABELS_A_CARD)
        self.waiting = len(contexts) < len(self.tracker.peek())
        if not len(contexts):
            return []
        cards = self.cards(contexts, exact=False)
        measures = list(map(_measures, cards))
        moved = self.tracker.moved(contexts, np.array(list(map(_digest, cards))), np.array(measures).T)
        self.tracker.mark(contexts[[not card.converged for card in cards]])
        return [card for card, has_moved in zip(cards, is_among(contexts, moved), strict=True) if has_moved]


def _measures(card: ContextCard) -> tuple[float, float, float]:
    highest_rate = max((rate.mean for rate in (card.rates or {}).values()), default=0)
    return card.difficulty or 0, max((card.class_balance or {}).values(), default=0), highest_rate


def _digest(card: ContextCard) -> int:
    """Hash the fields of a card in which any change is published."""
    return hash(repr([getattr(card, name) for name in _EXACT_FIELDS] + list(card.class_balance or ())))
