"""Copy what a label table holds of some items into the parts of a bundle, and back.

Every later release must read these parts as they are: they are all that a saved `Aggregator` has of its labels.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Column, Events, Kind, Variant, named
from streamctx.core.times import NO_TIME
from streamctx.store.bundle import Bundle, Part
from streamctx.store.descriptions import TAGS, TEXTS
from streamctx.store.errors import DamagedSnapshotError
from streamctx.store.graph import name_column
from streamctx.store.notes import Held
from streamctx.store.table import Labels
from streamctx.store.values import NOTHING

LABELS, LEASES, HISTORY = "labels", "leases", "history"
_FROZEN, _RETRACTIONS, _ANNOTATOR_RETRACTIONS = "frozen", "retractions", "annotator retractions"
PARTS = (LABELS, LEASES, HISTORY, TEXTS, TAGS, _FROZEN, _RETRACTIONS, _ANNOTATOR_RETRACTIONS)


def dump(labels: Labels, items: Ints) -> dict[str, Part]:
    """Return the parts of some distinct items. Their labels are in the order of `labels.of_item`."""
    graph, rows = labels.graph, labels.of_item.members(items)
    place = np.full(graph.items.size, -1)
    place[items] = np.arange(len(items))
    columns = labels.dump(rows) | {
        "annotator": name_column(graph.annotators.names, graph.pairs.annotator.take(labels.pair.take(rows))),
        "sample": name_column(graph.samples, labels.sample.take(rows)),
        "label": labels.with_values(rows).values,
        "is_retraction": labels.value.take(rows) == NOTHING,
        "id_key": labels.ids.key.take(labels.id.take(rows)),
        "id_scope": labels.ids.scope.take(labels.id.take(rows)),
    }
    leases, described = labels.leases.of_items(items), labels.descriptions.of(items)
    return {
        LABELS: Part(labels.of_item.count.take(items), columns),
        LEASES: Part.of_owners(place[leases.item], len(items), {"holder": Column.of(leases.holder), "end": leases.end}),
        TEXTS: described.texts,
        TAGS: described.tags,
        HISTORY: labels.history.of_items.part(items),
        _FROZEN: labels.frozen.part(items),
        _RETRACTIONS: _dump_retractions(labels, items),
        _ANNOTATOR_RETRACTIONS: _dump_annotator_retractions(labels, place, len(items)),
    }


def _dump_retractions(labels: Labels, items: Ints) -> Part:
    table = labels.item_retractions
    is_retracted = items < table.size
    is_retracted[is_retracted] = table.time[items[is_retracted]] != NO_TIME
    return Part(is_retracted.astype(np.intp), table.dump(items[is_retracted]))


def _dump_annotator_retractions(labels: Labels, place: Ints, items: int) -> Part:
    graph, table = labels.graph, labels.annotator_retractions
    rows = np.flatnonzero(place[table.item[: table.size]] >= 0)
    annotator = name_column(graph.annotators.names, graph.pairs.annotator.take(table.pair[rows]))
    columns = {"annotator": annotator, "time": table.time[rows], "order": table.order[rows]}
    return Part.of_owners(place[table.item[rows]], items, columns)


def load(labels: Labels, bundle: Bundle) -> tuple[Ints, Ints]:
    """Add a bundle's items to a table that has no labels of them. Return the items, and their rows in order.

    Each row stands or not as it did, and so whoever loads them must `recheck` them.
    """
    graph = labels.graph
    items = graph.items.numbers(graph.contexts.numbers(bundle.context), bundle.name)
    if labels.of_item.count.take(items).any():
        raise DamagedSnapshotError("the stored labels are in the table already")
    described = {TEXTS: labels.descriptions.texts, TAGS: labels.descriptions.tags}
    for name, notes in (described | {_FROZEN: labels.frozen, HISTORY: labels.history.of_items}).items():
        if len(part := bundle[name]):
            notes.record_for(part.segments.spread(items), part.numbers("time"), part.numbers("order"), part["note"])
    if len(part := bundle[LEASES]):
        labels.leases.add(Held(part.segments.spread(items), part["holder"].tolist(), part.numbers("end")))
    if len(part := bundle[_RETRACTIONS]):
        labels.item_retractions.ensure_size(graph.items.size)
        labels.item_retractions.keep_highest(part.segments.spread(items), part.numbers("time"), part.numbers("order"))
    rows = _load_rows(labels, items, bundle[LABELS]) if len(bundle[LABELS]) else items[:0]
    if len(part := bundle[_ANNOTATOR_RETRACTIONS]):
        item = part.segments.spread(items)
        labels.annotator_retractions.record(
            item, _pairs(labels, item, part), part.numbers("time"), part.numbers("order")
        )
    return items, rows


def _pairs(labels: Labels, item: Ints, part: Part) -> Ints:
    graph = labels.graph
    return graph.pairs.numbers(graph.items.context.take(item), graph.annotators.numbers(part["annotator"]))


def _load_rows(labels: Labels, items: Ints, part: Part) -> Ints:
    item = part.segments.spread(items)
    rows = labels.append_rows(item, _pairs(labels, item, part), labels.graph.sample_numbers(part["sample"]))
    labels.load(rows, part.columns)
    labels.has_firsts |= bool((labels.variant[rows] == Variant.FIRST).any())
    has_value = np.flatnonzero(~part.numbers("is_retraction", bool))
    labels.value[rows[has_value]] = labels.values.hold(part["label"], has_value)
    if len(at := np.flatnonzero(part.numbers("id_key"))):
        ids = labels.ids.rows(part["id_key"][at], part.numbers("id_scope")[at])
        labels.id[rows[at]] = ids
        labels.ids.labels.extend(ids, rows[at])
        is_label = labels.value[rows[at]] != NOTHING
        versions = rows[at[is_label]]
        labels.ids.raise_versions(ids[is_label], labels.time[versions], labels.order[versions])
    return rows


def label_events(bundle: Bundle, rows: Ints) -> Events:
    """Return the events of some of a bundle's label rows that hold a label or gold."""
    part = bundle[LABELS]
    annotator, owner = part["annotator"].take(rows), part.segments.owner[rows]
    return Events.of(
        np.where(named(annotator), Kind.LABEL, Kind.GOLD),
        part.numbers("time")[rows],
        context=bundle.context.take(owner),
        item=bundle.name.take(owner),
        annotator=annotator,
        label=part["label"].take(rows),
        sample=part["sample"].take(rows),
        **{name: part.numbers(name)[rows] for name in ("order", "id_key", "id_scope", "variant")},
    )


def of_events(events: Events, stands: Bools, owner: Ints, items: int) -> dict[str, Part]:
    """Return the parts for the rows of a label table that are given as events, with the place of each one's item."""
    is_retraction = events.kind == Kind.RETRACT_LABEL
    versions = {"annotator": events.annotator, "time": events.time, "order": events.order}
    columns = versions | {
        "variant": events.variant,
        "stands": stands,
        "sample": events.sample,
        "label": events.label,
        "is_retraction": is_retraction,
        "id_key": events.id_key,
        "id_scope": events.id_scope,
    }
    at = np.flatnonzero(is_retraction & (events.variant != Variant.ONE_SAMPLE))
    of_retractions = {"annotator": events.annotator.take(at), "time": events.time[at], "order": events.order[at]}
    return {
        LABELS: Part.of_owners(owner, items, columns),
        _ANNOTATOR_RETRACTIONS: Part.of_owners(owner[at], items, of_retractions),
    }
