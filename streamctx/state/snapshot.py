"""The snapshot of one journal partition.

`labels` and `rules` are the shortest journal that gives the partition's label table, and `stands` says which labels
stood. `kept` holds columns that mean the same under any settings, such as revisions, and `owed` the tombstones yet
to be sent for items that have no labels. Every later release must read those. `warm` holds the fit, and is used
only under the settings and models that made it.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streamctx.arrays import Array, Ints, distinct, get, put
from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.model.choice import choose
from streamctx.state import envelope
from streamctx.state.answers import NOTHING
from streamctx.state.bank import Bank
from streamctx.state.envelope import DamagedSnapshotError, NewerFormatError
from streamctx.state.fit import Fit
from streamctx.state.graph import GOLD, NO_CONTEXT
from streamctx.state.labels import Labels
from streamctx.state.tables import Names, Table
from streamctx.values import Value

__all__ = ["FORMAT", "DamagedSnapshotError", "Extras", "NewerFormatError", "Snapshot", "check", "write"]

FORMAT = 1
_MARK = b"SCXS"
_FIT_VERSION = 2  # raise it when a model or its columns change: older snapshots then keep their labels and refit

Columns: TypeAlias = Mapping[str, Mapping[str, Array]]
"""Arrays by kind of node ("items", "pairs", "contexts") and name."""


@dataclass(frozen=True)
class Extras:
    """Columns that the engine keeps beside the fit."""

    kept: Columns
    warm: Columns


def check(data: bytes) -> None:
    """Raise `DamagedSnapshotError` or `NewerFormatError` unless the snapshot can be read."""
    envelope.check(_MARK, FORMAT, data)


def write(fit: Fit, partition: int, extras: Extras) -> bytes:
    """Return a partition's snapshot."""
    graph, labels = fit.graph, fit.labels
    contexts = np.flatnonzero(graph.partition == partition)
    items = graph.items.of_context.members(contexts)
    rows = labels.of_item.members(items)
    nodes = _nodes(labels, rows)
    banks = {
        _bank_name(bank): {
            name: {column: get(values, slots) for column, values in _floats(table).items()}
            for name, table, slots in _bank_rows(bank, nodes)
        }
        for bank, _ in fit.by_bank(contexts, contexts)
    }
    content = {
        "labels": _label_events(labels, rows).to_record(),
        "stands": np.packbits(labels.standing[rows] != NOTHING),
        "rules": Events.concat(_other_events(labels, contexts)).to_record(),
        "owed": graph.item_keys(items[extras.kept["items"]["shown"][items] & (labels.of_item.count[items] == 0)]),
        "kept": _gather(extras.kept, nodes),
        "settings": _fingerprint(fit),
        "warm": {"nodes": _gather(extras.warm, nodes), "banks": banks},
    }
    return envelope.seal(_MARK, FORMAT, content)


class Snapshot:
    """A snapshot that has been read."""

    def __init__(self, data: bytes) -> None:
        self._content = envelope.unseal(_MARK, FORMAT, data)
        self.labels = Events.from_record(self._content.pop("labels"))
        self.stands = np.unpackbits(self._content["stands"], count=len(self.labels)).astype(bool)
        self.rules = Events.from_record(self._content.pop("rules"))
        self.owed: list[tuple[str, str]] = list(zip(*self._content["owed"], strict=True))

    def suits(self, fit: Fit) -> bool:
        """Tell whether its fit was made with the same models and settings."""
        return bool(self._content["settings"] == _fingerprint(fit))

    def load(self, fit: Fit, rows: Ints, extras: Extras, *, warm: bool) -> None:
        """Fill in the columns, once the fit has absorbed the labels into these rows."""
        nodes = _nodes(fit.labels, rows)
        _scatter(extras.kept, nodes, self._content["kept"])
        if not warm:
            return
        _scatter(extras.warm, nodes, self._content["warm"]["nodes"])
        for bank, _ in fit.by_bank(nodes["contexts"], nodes["contexts"]):
            stored = self._content["warm"]["banks"][_bank_name(bank)]
            for name, table, slots in _bank_rows(bank, nodes):
                for column, values in _floats(table).items():
                    put(values, slots, stored[name][column])
                if table is bank.pairs:
                    bank.trust.credit(get(bank.pairs.trust, slots).ravel(), get(bank.pairs.trust_terms, slots))


def _nodes(labels: Labels, rows: Ints) -> dict[str, Ints]:
    """List the nodes of some label rows by first appearance, an order that does not depend on their numbers."""
    items = labels.item[rows]
    named = {"items": items, "pairs": labels.pair[rows], "contexts": labels.graph.items.context[items]}
    return {kind: nodes[np.sort(np.unique(nodes, return_index=True)[1])] for kind, nodes in named.items()} | {
        "labels": rows
    }


def _gather(columns: Columns, nodes: dict[str, Ints]) -> dict[str, dict[str, Array]]:
    return {kind: {name: get(values, nodes[kind]) for name, values in named.items()} for kind, named in columns.items()}


def _scatter(columns: Columns, nodes: dict[str, Ints], stored: Columns) -> None:
    for kind, named in columns.items():
        for name, values in named.items():
            put(values, nodes[kind], stored[kind][name])


def _bank_name(bank: Bank) -> str:
    return f"{bank.model.form} {bank.model.sizes.cells} {bank.model.sizes.width}"


def _floats(table: Table) -> dict[str, Array]:
    return {name: values for name, values in table.columns().items() if values.dtype.kind == "f" and values.size}


def _bank_rows(bank: Bank, nodes: dict[str, Ints]) -> Iterator[tuple[str, Table, Ints]]:
    """Yield each of a bank's tables, with the rows of those nodes that the label table alone would give one."""
    places, graph = bank.places, bank.graph

    def held(kind: str, contexts: Ints) -> Ints:
        here: Ints = nodes[kind][places.contexts.bank[contexts] == bank.number]
        return here

    items = held("items", graph.items.context[nodes["items"]])
    labels = held("labels", graph.items.context[bank.labels.item[nodes["labels"]]])
    labels = labels[places.labels.cell[labels] > 0]
    pairs = places.pairs.slot[nodes["pairs"][np.isin(nodes["pairs"], distinct(bank.labels.pair[labels]))]]
    item_slots, gold = places.items.slot[items], places.items.gold[items]
    yield "contexts", bank.contexts, places.contexts.slot[held("contexts", nodes["contexts"])]
    yield "items", bank.items, item_slots[item_slots > 0]
    yield "gold", bank.gold, gold[gold > 0]
    yield "pairs", bank.pairs, pairs
    yield "cells", bank.cells, bank.cell_rows(pairs).ravel()
    if not bank.dense:
        yield "labels", bank.label_rows, places.labels.slot[labels]


def _fingerprint(fit: Fit) -> str:
    """Hash the settings that a fit depends on. Decision rules and the publishing threshold are not among them."""
    settings = fit.settings
    declared = [
        (p, c.type, c.class_names, c.dimensions) for p, c in [("", settings), *sorted(settings.contexts.items())]
    ]
    shapes = [choose(settings.model, *needs).sizes for needs in ((3, 0), (10**6, 0), (0, 2))]
    groups = sorted(map(sorted, settings.groups.values()))
    facts = (_FIT_VERSION, shapes, settings.model, settings.tolerance, settings.share_trust, groups, declared)
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


def _column(names: Names[Any], numbers: Ints) -> Column[Any]:
    return Column(names.names, numbers.astype(np.int32)).take(slice(None))


def _label_events(labels: Labels, rows: Ints) -> Events:
    """Return the event that holds each row."""
    graph, items, answer = labels.graph, labels.item[rows], labels.answer[rows]
    annotator = graph.pairs.name[labels.pair[rows]]
    kind = np.where(annotator == GOLD, Kind.GOLD, np.where(answer == NOTHING, Kind.RETRACT_LABEL, Kind.LABEL))
    return Events(
        kind.astype(np.uint8),
        _column(graph.contexts, graph.items.context[items]),
        _column(graph.item_names, graph.items.name[items]),
        _column(graph.annotators, annotator),
        _column(labels.answers.given, labels.answers.name[answer]),
        Column.full("", len(rows)),
        labels.ids.key[labels.id[rows]],
        labels.time[rows],
        labels.order[rows],
    )


def _other_events(labels: Labels, contexts: Ints) -> Iterator[Events]:
    """Yield what is known of ids, of whole items' retractions, and of exclusions."""
    graph, ids, floor = labels.graph, labels.ids, labels.retractions
    for kind, known in ((Kind.ID_VERSION, ids.time != NO_TIME), (Kind.RETRACT_ID, ids.retracted)):
        rows = np.flatnonzero(known[: ids.size])
        yield Events.about_ids(kind, ids.key[rows], ids.time[rows])

    def events(kind: Array, context: Ints, item: Column[str], annotator: Ints, versions: Array) -> Events:
        blank = Column.full("", len(kind))
        none: Column[Value] = Column.full(None, len(kind))
        names = _column(graph.contexts, context), item, _column(graph.annotators, annotator)
        return Events(
            kind.astype(np.uint8), *names, none, blank, np.zeros(len(kind), np.int64), versions[0], versions[1]
        )

    items = graph.items.of_context.members(contexts)
    items = items[items < floor.size]
    items = items[floor.time[items] != NO_TIME]
    names, versions = (
        _column(graph.item_names, graph.items.name[items]),
        np.array([floor.time[items], floor.order[items]]),
    )
    yield events(np.full(len(items), Kind.RETRACT_ITEM), graph.items.context[items], names, 0 * items, versions)
    here = {NO_CONTEXT, *contexts.tolist()}
    table = (
        np.array([key + entry for key, entry in labels.exclusions.items() if key[0] in here], np.int64).reshape(-1, 5).T
    )
    yield events(
        np.where(table[4], Kind.EXCLUDE, Kind.INCLUDE), table[0], Column.full("", table.shape[1]), table[1], table[2:]
    )
