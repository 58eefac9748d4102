"""Turn what a label table holds back into the fewest events that would rebuild it."""

import numpy as np

from streamctx.core.columns.arrays import Ints, pack
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.events import Column, Events, Kind, Variant
from streamctx.core.times import NO_TIME
from streamctx.store.graph import GOLD, name_column
from streamctx.store.table import Labels
from streamctx.store.values import NOTHING


def label_events(labels: Labels, rows: Ints) -> Events:
    """Return the event that holds each row."""
    graph = labels.graph
    annotator = graph.pairs.annotator[labels.pair[rows]]
    kind = np.select([annotator == GOLD, labels.value[rows] == NOTHING], [Kind.GOLD, Kind.RETRACT_LABEL], Kind.LABEL)
    context, item = graph.item_columns(labels.item[rows])
    return Events.of(
        kind,
        labels.time[rows],
        order=labels.order[rows],
        context=context,
        item=item,
        annotator=name_column(graph.annotators.names, annotator),
        label=labels.with_values(rows).values,
        id_key=labels.ids.key[labels.id[rows]],
        variant=labels.variant[rows],
        sample=name_column(graph.samples, labels.sample[rows]),
        id_scope=labels.ids.scope[labels.id[rows]],
    )


def rule_events(labels: Labels, contexts: Ints) -> Events:
    """Return the events of some contexts other than labels and gold. `NO_CONTEXT` has the global exclusions."""
    items = labels.graph.items.of_context.members(contexts)
    return Events.concat(
        [
            labels.declarations.events(labels.graph.contexts.names.at(contexts)),
            _item_retractions(labels, items),
            _annotator_retractions(labels, contexts),
            rulings(labels, contexts),
            labels.descriptions.events(items),
            labels.frozen.events(items),
            labels.leases.events(items),
        ]
    )


def _item_retractions(labels: Labels, items: Ints) -> Events:
    retractions = labels.item_retractions
    items = items[items < retractions.size]
    items = items[retractions.time[items] != NO_TIME]
    context, item = labels.graph.item_columns(items)
    return Events.of(
        Kind.RETRACT_ITEM, retractions.time[items], order=retractions.order[items], context=context, item=item
    )


def _annotator_retractions(labels: Labels, contexts: Ints) -> Events:
    """Return the retractions of all samples whose rows a later event has won. The others are among the labels."""
    graph, retractions = labels.graph, labels.annotator_retractions
    at = np.flatnonzero(graph.contexts.among(contexts)[graph.pairs.context[retractions.pair[: retractions.size]]])
    rows = labels.of_item.members(distinct(retractions.item[at]))
    rows = rows[(labels.sample[rows] == 0) & (labels.variant[rows] != Variant.FIRST)]
    rows = rows[~labels.is_retracted_with_all_samples(rows)]
    at = at[is_among(pack(retractions.item[at], retractions.pair[at]), pack(labels.item[rows], labels.pair[rows]))]
    context, item = graph.item_columns(retractions.item[at])
    annotator = name_column(graph.annotators.names, graph.pairs.annotator[retractions.pair[at]])
    time, order = retractions.time[at], retractions.order[at]
    return Events.of(Kind.RETRACT_LABEL, time, order=order, context=context, item=item, annotator=annotator)


def rulings(labels: Labels, contexts: Ints) -> Events:
    """Return the exclusions and inclusions in some contexts."""
    wanted = set(labels.graph.contexts.names.at(contexts))
    rows = [
        (context, annotator, ruling)
        for annotator, own in labels.exclusions.rulings.items()
        for context, ruling in own.items()
        if context in wanted
    ]
    time, order, excludes, since = np.array([ruling for *_, ruling in rows], np.int64).reshape(-1, 4).T
    return Events.of(
        np.where(excludes, Kind.EXCLUDE, Kind.INCLUDE),
        time,
        order=order,
        context=Column.of([context for context, _, _ in rows]),
        annotator=Column.of([annotator for _, annotator, _ in rows]),
        label=Column.of([None if moment == NO_TIME else moment for moment in since.tolist()]),
    )
