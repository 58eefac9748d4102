"""Make contexts' cards, and tell which have changed."""

import math
from typing import Literal

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, get, totals
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Variant
from streamctx.core.messages import ContextCard, Status
from streamctx.engine.cards.change_tracker import CardChangeTracker
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.fields import set_fields
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.inference.protocols import Report
from streamctx.store.graph import GOLD

_COUNTS = ("n_labels", "n_skips", "n_ignored", "n_gold", "n_sampled", "n_predictions", "n_unlabelled", "n_components")
_EXACT_FIELDS = (*_COUNTS, "statuses", "settings", "closed", "converged")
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

    def __init__(self, fit: Fit, table: PublicationTable, clock: Clock) -> None:
        self.tracker = fit.graph.contexts.attach(CardChangeTracker(measures=3))
        self._alphas = fit.graph.contexts.attach(_Alphas())
        self._fit, self._graph = fit, fit.graph
        self._table, self._clock = table, clock
        self.waiting = False  # whether `changed` has left cards to look at

    def counts(self, of: Literal["labels"] | Status) -> Ints:
        """Return every context's number of labels, or of items with a status."""
        graph, table = self._graph, self._table
        if of == "labels":
            return self._fit.contexts.labels
        table.review()
        items = np.flatnonzero(table.status[: table.size] == STATUSES.index(of))
        return np.bincount(graph.items.context[items[table.has_posterior(items)]], minlength=graph.contexts.size)

    def cards(self, contexts: Ints, *, exact: bool = True) -> list[ContextCard]:
        """Return the cards of distinct contexts. Unless `exact`, a large context's alpha may lag."""
        fit, graph, count = self._fit, self._graph, len(contexts)
        self._table.review()
        fit.refresh_cards()
        pairs, of_pair = graph.pairs.of_context.grouped(contexts)
        standing = get(fit.pairs.standing, pairs) * (graph.pairs.annotator[pairs] != GOLD)
        by_outcome = totals(standing, of_pair, count).astype(int)
        annotators = np.bincount(of_pair[standing[Outcome.READABLE] > 0], minlength=count)
        labels = fit.contexts.labels[contexts]
        predictions = by_outcome[Outcome.PREDICTION] - fit.domains.ignored_predictions(contexts)
        ignored = by_outcome[Outcome.UNREADABLE :].sum(axis=0) - labels - predictions

        items, of_item = graph.items.of_context.grouped(contexts)
        gold = np.bincount(of_item[fit.items.has_gold[items]], minlength=count)
        on_gold = fit.labels.of_item.members(items[fit.items.has_gold[items]])
        sampled = fit.labels.item[on_gold[fit.labels.variant.take(on_gold) == Variant.SAMPLED]]
        n_sampled = np.bincount(of_item[is_among(items, sampled)], minlength=count)
        has_posterior = self._table.has_posterior(items)
        unlabelled = np.bincount(of_item[fit.labels.is_described(items) & ~has_posterior], minlength=count)
        unfrozen = np.bincount(of_item[self._table.frozen.waiting.marked.take(items)], minlength=count)
        cells = (of_item * len(STATUSES) + self._table.status[items])[has_posterior]
        statuses = np.bincount(cells, minlength=count * len(STATUSES)).reshape(count, len(STATUSES)).tolist()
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
                n_gold=int(gold[at]),
                n_sampled=int(n_sampled[at]) or None,
                n_predictions=int(predictions[at]) or None,
                n_unlabelled=int(unlabelled[at]) or None,
                statuses=dict(zip(STATUSES, statuses[at], strict=True)),
                settings=graph.contexts.settings(context).given(),
                closed=fit.settings.is_closed(name) and not unfrozen[at],
                converged=not (is_busy[at] or unfrozen[at]),
                time=time,
            )
            for at, (context, name) in enumerate(zip(contexts.tolist(), graph.contexts.names.at(contexts), strict=True))
        ]
        for report, at in fit.reports(contexts):
            own = contexts[at]
            fields = report.contexts(own) | report.rates(own, sampled) | {"alpha": self._alpha(report, own, exact)}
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
