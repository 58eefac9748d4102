"""The snapshot of one journal partition.

`labels` and `rules` are the shortest journal that gives the partition's label table, and `stands` says which labels
stood. `kept` holds columns that mean the same under any settings, such as revisions, by item in order of first
appearance in `labels`. `owed` names the items that have no labels and whose tombstones are yet to be sent. Every later
release must read those. `fit` is the engine's own, and is only ever a warm start.

Ids and global exclusions are among the `rules` of the snapshot of `SHARED`, or of the only partition. In format 1,
every partition's snapshot has them.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamctx.columns.arrays import Array, Bools, Ints
from streamctx.columns.grouping import numbered
from streamctx.columns.index import Names
from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.formats import envelope
from streamctx.formats.envelope import DamagedSnapshotError, NewerFormatError
from streamctx.labels.graph import GOLD, Graph
from streamctx.labels.table import Labels
from streamctx.labels.values import NOTHING
from streamctx.values import Value

__all__ = ["FORMAT", "DamagedSnapshotError", "NewerFormatError", "PartitionState", "check"]

FORMAT = 2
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
    items = labels.item[rows]
    annotator = graph.pairs.annotator[labels.pair[rows]]
    kind = np.select([annotator == GOLD, labels.value[rows] == NOTHING], [Kind.GOLD, Kind.RETRACT_LABEL], Kind.LABEL)
    return Events(
        kind=kind.astype(np.uint8),
        context=_names(graph.contexts.names, graph.items.context[items]),
        item=_item_names(graph, items),
        annotator=_names(graph.annotators.names, annotator),
        label=labels.said(rows).values,
        id=Column.full("", len(rows)),
        id_key=labels.ids.key[labels.id[rows]],
        time=labels.time[rows],
        order=labels.order[rows],
    )


def rule_events(labels: Labels, contexts: Ints) -> Events:
    """Return some contexts' exclusions and retractions of whole items. `NO_CONTEXT` has the global exclusions."""
    return Events.concat([_item_retractions(labels, contexts), _rulings(labels, contexts)])


def _item_retractions(labels: Labels, contexts: Ints) -> Events:
    graph, retractions = labels.graph, labels.item_retractions
    items = graph.items.of_context.members(contexts)
    items = items[items < retractions.size]
    items = items[retractions.time[items] != NO_TIME]
    return _without_labels(
        kind=np.full(len(items), Kind.RETRACT_ITEM),
        context=_names(graph.contexts.names, graph.items.context[items]),
        item=_item_names(graph, items),
        annotator=Column.full("", len(items)),
        time=retractions.time[items],
        order=retractions.order[items],
    )


def _rulings(labels: Labels, contexts: Ints) -> Events:
    wanted = set(contexts.tolist())
    rows = [(*key, *ruling) for key, ruling in labels.exclusions.rulings.items() if key[0] in wanted]
    context, annotator, time, order, excludes = np.array(rows, np.int64).reshape(-1, 5).T
    return _without_labels(
        kind=np.where(excludes, Kind.EXCLUDE, Kind.INCLUDE),
        context=_names(labels.graph.contexts.names, context),
        item=Column.full("", len(rows)),
        annotator=_names(labels.graph.annotators.names, annotator),
        time=time,
        order=order,
    )


def _without_labels(
    *, kind: Ints, context: Column[str], item: Column[str], annotator: Column[str], time: Ints, order: Ints
) -> Events:
    no_label: Column[Value] = Column.full(None, len(kind))
    no_id, no_key = Column.full("", len(kind)), np.zeros(len(kind), np.int64)
    return Events(kind.astype(np.uint8), context, item, annotator, no_label, no_id, no_key, time, order)


def _names(names: Names[str], numbers: Ints) -> Column[str]:
    different, place = numbered(numbers)
    return Column(names.at(different), place.astype(np.int32))


def _item_names(graph: Graph, items: Ints) -> Column[str]:
    different, place = numbered(items)
    return Column(graph.items.names_at(different), place.astype(np.int32))
