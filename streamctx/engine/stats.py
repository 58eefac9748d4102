"""Figures about the whole state, for metrics."""

from dataclasses import dataclass

import numpy as np

from streamctx.arrays import Floats, Ints, totals
from streamctx.engine import verdicts
from streamctx.engine.decisions import STATUSES
from streamctx.engine.publishing import Publisher
from streamctx.engine.scheduler import Scheduler
from streamctx.engine.scorecards import Scorecards
from streamctx.state.fit import Fit
from streamctx.state.graph import GOLD, NO_CONTEXT

_COLLAPSE_ITEMS = 50  # at least
_COLLAPSE_SHARE = 0.98  # of items, at least
_COLLAPSE_VOTES = 0.75  # of labels, at most


@dataclass(frozen=True)
class EngineStats:
    """The size and convergence of an engine's state."""

    labels: int
    skips: int
    ignored: int
    items: int
    contexts: int
    annotators: int
    dirty: dict[str, int]  # by kind of node
    largest_residual: float
    flips: int
    state_bytes: int
    statuses: dict[str, int]
    flagged: dict[str, int]
    trust: Floats  # by annotator
    collapsed_contexts: int


@dataclass(frozen=True)
class ContextStats:
    """The size and convergence of one context."""

    context: str
    labels: int
    items: int
    dirty_items: int
    largest_residual: float
    top_class_share: float  # of items, in the class that has most of them
    top_vote_share: float  # of labels, in that class


@dataclass(frozen=True)
class Collapse:
    """A context that gives nearly all of its items to one class, although its labels do not."""

    context: str
    label: str
    item_share: float
    vote_share: float


def engine_stats(scheduler: Scheduler, publisher: Publisher, scorecards: Scorecards) -> EngineStats:
    """Measure the whole state."""
    publisher.review()
    fit, graph = scheduler.fit, scheduler.fit.graph
    sizes, pairs = fit.places.contexts, graph.pairs.size
    skips, unread, readable = (
        fit.labels.pairs.counts[:, :pairs][:, graph.pairs.name[:pairs] != GOLD].sum(axis=1).tolist()
    )
    present = fit.places.items.slot[: graph.items.size] > 0
    annotators = np.arange(1, len(graph.annotators))
    scorecards.look_for_duplicates(quickly=True)
    flags = verdicts.flags(scorecards.tallies(annotators))
    excluded = sum(where == NO_CONTEXT and entry[2] for (where, _), entry in fit.labels.exclusions.items())
    return EngineStats(
        labels=int(sizes.labels.sum()),
        skips=skips,
        ignored=unread + readable - int(sizes.labels.sum()),
        items=int(present.sum()),
        contexts=len(graph.contexts) - 1,
        annotators=len(annotators),
        dirty=scheduler.backlog(),
        largest_residual=scheduler.largest_residual(),
        flips=scheduler.flips,
        state_bytes=fit.nbytes + scheduler.nbytes + publisher.nbytes,
        statuses=dict(
            zip(STATUSES, np.bincount(publisher.status[: len(present)][present], minlength=3).tolist(), strict=True)
        ),
        flagged={**{flag: int(flagged.sum()) for flag, flagged in flags.items()}, "excluded": excluded},
        trust=scorecards.trust()[annotators],
        collapsed_contexts=len(collapses(fit)),
    )


def context_stats(scheduler: Scheduler, limit: int) -> list[ContextStats]:
    """Measure the contexts that have most labels."""
    fit, graph, sizes = scheduler.fit, scheduler.fit.graph, scheduler.fit.places.contexts
    largest = 1 + np.argsort(-sizes.labels[1 : sizes.size], kind="stable")[:limit]
    waiting = scheduler.items.peek()
    contexts, residual = graph.items.context[waiting], np.zeros(sizes.size)
    np.maximum.at(residual, contexts, scheduler.items.residual[waiting])
    _, *shares = _commonest_results(fit)
    columns = (sizes.labels, sizes.items, np.bincount(contexts, minlength=sizes.size), residual, *shares)
    return list(map(ContextStats, graph.contexts.at(largest), *(column[largest].tolist() for column in columns)))


def collapses(fit: Fit) -> list[Collapse]:
    """Return the contexts that have collapsed."""
    place, item_share, vote_share = _commonest_results(fit)
    large = fit.places.contexts.items[: len(place)] >= _COLLAPSE_ITEMS
    found = []
    for context in np.flatnonzero(large & (item_share >= _COLLAPSE_SHARE) & (vote_share < _COLLAPSE_VOTES)).tolist():
        names = fit.labels.answers.layout(context).names
        label = names[min(place[context], len(names) - 1)]
        found.append(Collapse(fit.graph.contexts.names[context], label, item_share[context], vote_share[context]))
    return found


def _commonest_results(fit: Fit) -> tuple[Ints, Floats, Floats]:
    """Return, for each context with few classes, its commonest result and that one's share of items and of labels."""
    contexts = len(fit.graph.contexts)
    place, item_share, vote_share = np.zeros(contexts, np.intp), np.zeros(contexts), np.zeros(contexts)
    for bank, items in fit.items_by_bank(np.arange(fit.graph.items.size)):
        if bank.dense:
            context: Ints = fit.graph.items.context[items]
            cells = fit.places.items.top[items] * contexts + context
            results = np.bincount(cells, minlength=bank.model.sizes.cells * contexts).reshape(-1, contexts)
            votes = totals(bank.items.votes[:, fit.places.items.slot[items]], context, contexts)
            place += results.argmax(axis=0)
            item_share += results.max(axis=0) / np.maximum(results.sum(axis=0), 1)
            vote_share += votes[results.argmax(axis=0), np.arange(contexts)] / np.maximum(votes.sum(axis=0), 1)
    return place, item_share, vote_share
