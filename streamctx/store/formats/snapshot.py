"""The snapshot of one journal partition.

`labels` and `rules` are the shortest journal that gives the partition's label table, and `stands` says which labels
stood. `kept` holds columns that mean the same under any settings, such as revisions, by item in order of first
appearance in `labels`. `owed` names the items that have no labels and whose tombstones are yet to be sent. Every later
release must read those. `fit` is the engine's own, and is only ever a warm start.

Ids, global exclusions and all declarations are among the `rules` of the snapshot of `SHARED`, or of the only partition.
In format 1, every partition's snapshot has the first two. Every snapshot has the erasures that it has been through.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Ints, pack
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.events import NO_TIME, Column, Events, Kind, Variant
from streamctx.store.formats import envelope
from streamctx.store.formats.envelope import DamagedSnapshotError, NewerFormatError
from streamctx.store.graph import GOLD, name_column
from streamctx.store.table import Labels
from streamctx.store.values import NOTHING

__all__ = ["FORMAT", "DamagedSnapshotError", "NewerFormatError", "PartitionState", "check"]

FORMAT = 3
_MARK = b"SCXS"


def check(data: bytes) -> None:
    """Raise `DamagedSnapshotError` or `NewerFormatError` unless the snapshot can be read."""
    envelope.check(_MARK, FORMAT, data)


@dataclass(frozen=True)
class PartitionState:
    """What a snapshot holds."""

    labels: Events
    stands: Bools
    rules: Events
    owed: list[tuple[str, str]]
    kept: dict[str, Array]
    fit: dict[str, Any] | None

    def encode(self) -> bytes:
        """Return the snapshot."""
        content = {
            "labels": self.labels.to_record(),
            "stands": np.packbits(self.stands),
            "rules": self.rules.to_record(),
            "owed": ([context for context, _ in self.owed], [item for _, item in self.owed]),
            "kept": {"items": self.kept},
            "fit": self.fit,
        }
        return envelope.seal(_MARK, FORMAT, content)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Read a snapshot of any release up to this one."""
        content = envelope.unseal(_MARK, FORMAT, data)
        labels = Events.from_record(content["labels"])
        return cls(
            labels=labels,
            stands=np.unpackbits(content["stands"], count=len(labels)).astype(bool),
            rules=Events.from_record(content["rules"]),
            owed=list(zip(*content["owed"], strict=True)),
            kept=content["kept"]["items"],
            fit=content.get("fit"),
        )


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
        label=labels.said(rows).values,
        id_key=labels.ids.key[labels.id[rows]],
        variant=labels.variant[rows],
        sample=name_column(graph.samples, labels.sample[rows]),
        id_scope=labels.ids.scope[labels.id[rows]],
    )


def rule_events(labels: Labels, contexts: Ints) -> Events:
    """Return all that decides something in some contexts, but for labels. `NO_CONTEXT` has the global exclusions."""
    items = labels.graph.items.of_context.members(contexts)
    return Events.concat(
        [
            labels.declarations.events(labels.graph.contexts.names.at(contexts)),
            _item_retractions(labels, items),
            _annotator_retractions(labels, contexts),
            rulings(labels, contexts),
            labels.descriptions.events(items),
            labels.frozen.events(items),
            labels.leases.events(contexts),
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
    wanted = set(contexts.tolist())
    rows = [(*key, *ruling) for key, ruling in labels.exclusions.rulings.items() if key[0] in wanted]
    context, annotator, time, order, excludes, since = np.array(rows, np.int64).reshape(-1, 6).T
    return Events.of(
        np.where(excludes, Kind.EXCLUDE, Kind.INCLUDE),
        time,
        order=order,
        context=name_column(labels.graph.contexts.names, context),
        annotator=name_column(labels.graph.annotators.names, annotator),
        label=Column.of([None if moment == NO_TIME else moment for moment in since.tolist()]),
    )
