"""Take contexts and annotators out of a running engine: for an erasure, or as their partition moves away."""

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store.graph import GOLD


def empty_contexts(fit: Fit, contexts: Ints) -> None:
    """Close some contexts' models, and remove their items in memory. They are then fit only to be removed."""
    graph = fit.graph
    fit.domains.forget(contexts)
    fit.absorb([])
    graph.items.keep(np.flatnonzero(~graph.items.among(fit.items_in(contexts))))


def remove_contexts(fit: Fit, contexts: Ints) -> None:
    """Remove contexts, with their models and all that is in memory of them. Their declarations stay."""
    graph, labels = fit.graph, fit.labels
    is_removed = graph.contexts.among(contexts)
    empty_contexts(fit, contexts)
    labels.exclusions.forget(contexts=set(graph.contexts.names.at(contexts)))
    labels.history.forget_contexts(graph.contexts.names.at(contexts))
    is_own_id = is_among(labels.ids.scope[: labels.ids.size], graph.contexts.id_scope[contexts])
    labels.ids.keep(np.flatnonzero(~is_own_id | labels.ids.among(labels.id[: labels.size])))
    graph.pairs.keep(np.flatnonzero(~is_removed.take(graph.pairs.context[: graph.pairs.size])))
    graph.contexts.keep(np.flatnonzero(~is_removed))


def remove_labels(fit: Fit, table: PublicationTable, pairs: Ints) -> None:
    """Remove the rows in memory of some pairs, as if their events had never come."""
    labels = fit.labels
    if not len(rows := labels.of_pairs(pairs)):
        return
    items = distinct(fit.graph.items.with_parts(labels.item.take(rows)))
    relabelled = fit.absorb([labels.withdraw(rows)])
    rivals = labels.remove(rows, pairs)
    table.note_relabelled(np.append(relabelled, fit.absorb([labels.recheck(rivals)])), loaded=items)


def remove_pairs(fit: Fit, pairs: Ints) -> None:
    """Remove pairs that have no rows, and so are in no bank."""
    if len(pairs):
        fit.graph.pairs.keep(np.flatnonzero(~fit.graph.pairs.among(pairs)))


def remove_annotators(fit: Fit, annotators: Ints) -> None:
    """Remove those of some annotators who have no pair and no ruling."""
    graph, rulings = fit.graph, fit.labels.exclusions.rulings
    annotators = annotators[(annotators != GOLD) & (graph.pairs.of_annotator.count.take(annotators) == 0)]
    is_ruled = np.array([name in rulings for name in graph.annotators.names.at(annotators)], bool)
    if not is_ruled.all():
        graph.annotators.keep(np.flatnonzero(~graph.annotators.among(annotators[~is_ruled])))
