"""Find what an engine or a snapshot holds of erased annotators and contexts, so that it is rebuilt without them."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.events import Events
from streamctx.engine.fit.fit import Fit
from streamctx.store.as_events import label_events, rule_events
from streamctx.store.erasures import Erasures, Subject, request
from streamctx.store.formats.snapshot import PartitionState


def is_named_in_fit(erasures: Erasures, fit: Fit) -> bool:
    """Tell whether a fit names any erased annotator or context."""
    graph, labels = fit.graph, fit.labels
    annotators = (*graph.annotators.names.names, *(name for _, name in labels.leases.ends))
    contexts = (*graph.contexts.names.names, *labels.declarations.fields)
    return _are_named(erasures, annotators, contexts, labels.ids.scope[: labels.ids.size])


def is_named_in_snapshot(erasures: Erasures, state: PartitionState) -> bool:
    annotators = {*state.labels.annotator.values, *state.rules.annotator.values}
    contexts = {
        *state.labels.context.values,
        *state.rules.context.values,
        *(context for context, _ in state.pending_tombstones),
    }
    return _are_named(erasures, annotators, contexts, state.rules.id_scope)


def _are_named(erasures: Erasures, annotators: Iterable[str], contexts: Iterable[str], id_scopes: Ints) -> bool:
    return (
        erasures.includes_any("annotator", annotators)
        or erasures.includes_any("context", contexts)
        or erasures.includes_any_scope(id_scopes)
    )


def affected_items(erasures: Erasures, fit: Fit) -> list[tuple[str, str]]:
    """Return the context and name of each item with a posterior that some erasures take labels from."""
    graph, labels = fit.graph, fit.labels

    def erased(subject: Subject, names: list[str]) -> Ints:
        return np.flatnonzero([erasures.of(subject, name).time for name in names])

    rows = labels.of_pairs(graph.pairs.of_annotator.members(erased("annotator", graph.annotators.names.names)))
    of_contexts = fit.items_in(erased("context", graph.contexts.names.names))
    items = distinct(np.concatenate([graph.items.with_parts(labels.item[rows]), of_contexts]))
    return list(zip(*graph.item_keys(items[fit.items.is_present(items)]), strict=True))


def without(fit: Fit, subject: Subject, names: Sequence[str]) -> Events:
    """Return the events that rebuild a fit's label table without some annotators or contexts."""
    labels = fit.labels
    rules = rule_events(labels, np.arange(fit.graph.contexts.size))
    events = Events.concat([rules, labels.ids.events(), label_events(labels, np.arange(labels.size))])
    return events.take(~Erasures().updated_by(request(subject, names, 1)).cover(events, 0))
