"""Contexts' cards."""

import numpy as np

from streamctx.arrays import Floats, Ints, get, totals
from streamctx.engine.decisions import STATUSES
from streamctx.engine.publishing import Publisher
from streamctx.engine.scheduler import Scheduler
from streamctx.engine.shown import Shown
from streamctx.engine.tallies import GRADED, RIGHT, class_balance, pair_tallies
from streamctx.messages import Calibration, ContextCard
from streamctx.model.calibration import calibration_error
from streamctx.model.real import Real
from streamctx.state.bank import Bank
from streamctx.state.graph import GOLD

_COMMONEST = 20  # classes shown in the balance of a context with many


class ContextCards:
    """Describes contexts."""

    def __init__(self, scheduler: Scheduler, publisher: Publisher) -> None:
        self._scheduler, self._publisher = scheduler, publisher
        self._fit, self._graph = scheduler.fit, scheduler.fit.graph
        self._shown = Shown()

    def cards(self, contexts: Ints, time: str) -> list[ContextCard]:
        """Return the contexts' cards."""
        self._publisher.review()
        fit, graph, n = self._fit, self._graph, len(contexts)
        pairs, of_pair = graph.pairs.of_context.grouped(contexts)
        answers = fit.labels.pairs.counts[:, pairs] * (graph.pairs.name[pairs] != GOLD)
        skips, unread, readable, annotators = totals(np.array([*answers, answers[2] > 0]), of_pair, n).astype(int)
        graded, right = totals(pair_tallies(fit, pairs)[[GRADED, RIGHT]], of_pair, n)
        items, of_item = graph.items.of_context.grouped(contexts)
        present = fit.places.items.slot[items] > 0
        items, of_item = items[present], of_item[present]
        statuses = np.bincount(of_item * 3 + self._publisher.status[items], minlength=3 * n).reshape(n, 3).tolist()
        gold = np.bincount(of_item[fit.places.items.gold[items] > 0], minlength=n)
        labels, busy = fit.places.contexts.labels[contexts], self._scheduler.busy_contexts()[contexts]
        cards = [
            ContextCard(
                context=graph.contexts.names[context],
                type=graph.settings[context].type or "categorical",
                n_items=sum(statuses[at]),
                n_labels=int(labels[at]),
                n_skips=int(skips[at]),
                n_ignored=int(unread[at] + readable[at] - labels[at]),
                n_annotators=int(annotators[at]),
                n_gold=int(gold[at]),
                statuses=dict(zip(STATUSES, statuses[at], strict=True)),
                difficulty=round(float(1 - right[at] / graded[at]), 4) if graded[at] else None,
                converged=not busy[at],
                time=time,
            )
            for at, context in enumerate(contexts.tolist())
        ]
        bounds = of_item.searchsorted(np.arange(n + 1))
        for bank, places in fit.by_bank(np.arange(n), contexts):
            for at in places.tolist():
                describe = _describe_real if bank.model.form == "real" else _describe_classes
                describe(bank, contexts[at : at + 1], items[bounds[at] : bounds[at + 1]], cards[at])
        self._add_calibration(items, of_item, cards)
        return cards

    def _add_calibration(self, items: Ints, of_item: Ints, cards: list[ContextCard]) -> None:
        """Score the categorical gold items that have labels, each without its own gold."""
        places = self._fit.places.items
        scored = np.flatnonzero((places.gold[items] > 0) & (places.labels[items] > 0))
        for bank, at in self._fit.by_bank(scored, self._graph.items.context[items[scored]]):
            if bank.model.form == "real":
                continue
            if bank.model.has_gold_layer:
                scores = self._scheduler.gold_layer.held_out_scores(items[at])
            else:
                scores = get(bank.gold.score, places.gold[items[at]])
            owners, starts = np.unique(of_item[at], return_index=True)
            for owner, part in zip(owners, np.split(scores, starts[1:], axis=1), strict=True):
                cards[owner].calibration = _calibration(*part)

    def touch(self, contexts: Ints) -> None:
        """Note cards that may have changed."""
        self._shown.reach(len(self._graph.contexts))
        self._shown.mark(contexts)

    def changed(self, limit: int, time: str) -> list[ContextCard]:
        """Return at most `limit` cards that have moved since they were last returned."""
        self.touch(self._scheduler.updated_contexts.drain())
        contexts = self._shown.next(limit)
        if not len(contexts):
            return []
        cards = self.cards(contexts, time)
        counts = [(c.n_labels, c.n_skips, c.n_ignored, c.n_gold, c.converged, *c.statuses.values()) for c in cards]
        names = [hash((*counted, *(card.class_balance or ()))) for counted, card in zip(counts, cards, strict=True)]
        measures = [(card.difficulty or 0, max((card.class_balance or {}).values(), default=0)) for card in cards]
        moved = self._shown.moved(contexts, np.array(names), np.array(measures).T)
        self._shown.mark(contexts[[not card.converged for card in cards]])
        return [card for card, differs in zip(cards, np.isin(contexts, moved), strict=True) if differs]


def _describe_classes(bank: Bank, context: Ints, items: Ints, card: ContextCard) -> None:
    names, terms = bank.labels.answers.layout(int(context[0])).names, bank.labels.answers.terms
    compared, agreed = bank.contexts.agreement[..., bank.places.contexts.slot[context[0]]].sum(axis=1)
    card.agreement = round(float(agreed / compared), 4) if compared > 0.5 else None
    if bank.dense:
        balance: Floats = class_balance(bank, context)[: len(names), 0]
    else:
        rows = terms.of_context.members(context)
        rows = rows[terms.counts[rows]]
        balance = np.bincount(terms.place[rows], terms.count[rows], len(names)) / terms.count[rows].sum()
    shown = range(len(names)) if bank.dense else sorted(np.argsort(-balance, kind="stable")[:_COMMONEST])
    card.class_balance = {names[place]: round(float(balance[place]), 4) for place in shown}


def _calibration(right: Floats, confidence: Floats, loss: Floats) -> Calibration:
    return Calibration(
        n_items=len(right),
        accuracy=round(float(right.mean()), 4),
        log_loss=round(float(loss.mean()), 4),
        ece=round(calibration_error(confidence, right), 4),
    )


def _describe_real(bank: Bank, context: Ints, items: Ints, card: ContextCard) -> None:
    assert isinstance(bank.model, Real)
    noise = bank.model.noise(bank.context_inputs(bank.places.contexts.slot[context]))[:, 0]
    if len(items) and noise.any():
        estimates = get(bank.items.belief[: len(noise)], bank.places.items.slot[items])[noise > 0]
        low, high = np.percentile(estimates, [16, 84], axis=1)
        card.difficulty = round(float(np.mean(noise[noise > 0] / (noise[noise > 0] + ((high - low) / 2) ** 2))), 4)
