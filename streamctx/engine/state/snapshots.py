"""Take a partition's snapshot, and load its fit again for each context whose own settings are unchanged."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Ints, get
from streamctx.core.columns.grouping import in_order_of_appearance
from streamctx.core.events import SHARED, Events, Kind, Variant
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.engine.publish.publisher import Publisher
from streamctx.inference.protocols import Parameters
from streamctx.store.as_events import label_events, rule_events
from streamctx.store.formats.snapshot import PartitionState
from streamctx.store.graph import NO_CONTEXT
from streamctx.store.table import Labels

_FIT_VERSION = 4  # raise it when a model or its columns change: older snapshots then keep their labels and refit
_IDS_AT_ONCE = 2**17
_NO_FIT = -1  # the fingerprint of a context that is set aside
_FITTED_COLUMNS = ("status", "due", "published_status")  # of the publication table; they are valid only with the fit
_KEPT_COLUMNS = {"revision": "revision", "shown": "is_published", "decision": "published_decision"}  # by stored name


class Snapshots:
    """Saves an engine's partitions, and loads them into a new engine. `apply` applies events to that engine."""

    def __init__(
        self, fit: Fit, table: PublicationTable, publisher: Publisher, apply: Callable[[Events], None], clock: Clock
    ) -> None:
        self._fit, self._table, self._publisher = fit, table, publisher
        self._apply, self._clock = apply, clock

    def take(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """Return a snapshot of each partition, or of `SHARED`. Take it once all publications are acknowledged."""
        self._table.review()
        self._fit.labels.leases.expire(self._clock.microseconds())
        return {partition: self._state_of(partition).encode() for partition in partitions}

    def _state_of(self, partition: int) -> PartitionState:
        fit, table, graph = self._fit, self._table, self._fit.graph
        contexts = graph.contexts.in_partition(partition)
        items = fit.items_in(contexts)
        rows = fit.labels.of_item.members(items)
        nodes = _nodes(fit, rows)
        parameters = {
            name: (part.kind, _places(part.nodes, nodes[part.kind]).astype(np.int32), part.columns)
            for bank in fit.banks.values()
            for name, part in bank.dump(contexts).items()
        }
        without_rows = items[table.is_published[items] & ~graph.items.among(nodes["items"])[items]]
        return PartitionState(
            labels=label_events(fit.labels, rows),
            stands=fit.labels.stands[rows],
            rules=_rules(fit.labels, partition),
            pending_tombstones=list(zip(*graph.item_keys(without_rows), strict=True)),
            kept={stored: getattr(table, name)[nodes["items"]] for stored, name in _KEPT_COLUMNS.items()},
            fit={
                "fingerprints": _fingerprints(fit, nodes["contexts"]),
                "publisher": {name: getattr(table, name)[nodes["items"]] for name in _FITTED_COLUMNS},
                "parameters": parameters,
            },
        )

    def restore(self, stored: Iterable[bytes | PartitionState]) -> None:
        """Load snapshots into a new engine. A context whose settings have changed keeps its labels and is refitted."""
        rules, tombstones = [], []
        for each in stored:
            state = each if isinstance(each, PartitionState) else PartitionState.decode(each)
            self._restore_partition(state)
            rules.append(state.rules.take(~state.rules.is_about_id & (state.rules.kind < Kind.DECLARE)))
            tombstones += state.pending_tombstones
            del each, state  # before the next one is read
        # Snapshots date from different moments, so one may know of a retraction that undoes a label of another.
        self._apply(Events.concat(rules))
        self._table.note_relabelled(self._fit.absorb(self._fit.labels.recheck_rows()))
        self._publisher.republish(tombstones)

    def _restore_partition(self, state: PartitionState) -> None:
        for start in range(0, len(state.rules), _IDS_AT_ONCE):
            self._fit.labels.ids.merge(state.rules.take(slice(start, start + _IDS_AT_ONCE)))
        self._apply(state.rules.take(state.rules.kind == Kind.DECLARE))
        rows, change = self._fit.labels.restore_rows(state.labels, state.stands)
        self._table.note_relabelled(self._fit.absorb([change]))
        self._apply(state.rules.take(state.rules.kind > Kind.DECLARE))
        if not len(rows):
            return
        nodes = _nodes(self._fit, rows)
        for stored in state.kept.keys() & _KEPT_COLUMNS.keys():
            getattr(self._table, _KEPT_COLUMNS[stored])[nodes["items"]] = state.kept[stored]
        self._table.note_relabelled(nodes["items"])
        if state.fit is not None:
            self._restore_fit(state.fit, nodes)

    def _restore_fit(self, stored: dict[str, Any], nodes: dict[str, Ints]) -> None:
        """Load the parameters of the contexts whose fingerprints are unchanged, once they have their labels."""
        fit, items = self._fit, nodes["items"]
        is_valid = np.zeros(fit.graph.contexts.size, bool)
        is_valid[nodes["contexts"]] = _fingerprints(fit, nodes["contexts"]) == stored["fingerprints"]
        is_valid[fit.set_aside.peek()] = False
        if not is_valid.any():
            return
        valid = {
            "contexts": is_valid[nodes["contexts"]],
            "items": is_valid[fit.contexts_of(items)],
            "pairs": is_valid[fit.graph.pairs.context[nodes["pairs"]]],
        }
        for name in _FITTED_COLUMNS:
            getattr(self._table, name)[items[valid["items"]]] = stored["publisher"][name][valid["items"]]
        parameters = {}
        for name, (kind, places, columns) in stored["parameters"].items():
            at = np.flatnonzero(valid[kind][places])
            taken = columns if len(at) == len(places) else {key: get(values, at) for key, values in columns.items()}
            parameters[name] = Parameters(kind, nodes[kind][places[at]], taken)
        for bank in fit.banks.values():
            bank.load(parameters)


def _rules(labels: Labels, partition: int) -> Events:
    contexts, rules = labels.graph.contexts.in_partition(partition), [labels.erasures.events()]
    if partition == SHARED:
        rules.append(labels.declarations.events(labels.declarations.fields, Variant.FOREIGN))
    if partition == SHARED or labels.graph.partitions == 1:
        contexts = np.union1d(contexts, [NO_CONTEXT])
        rules.append(labels.ids.events())
    return Events.concat([*rules, rule_events(labels, contexts)])


def _nodes(fit: Fit, rows: Ints) -> dict[str, Ints]:
    """List the nodes of some label rows by first appearance, an order that does not depend on their numbers."""
    items = in_order_of_appearance(fit.graph.items.with_parts(fit.labels.item[rows])).astype(np.intp)
    return {
        "items": items,
        "pairs": in_order_of_appearance(fit.labels.pair[rows]).astype(np.intp),
        "contexts": in_order_of_appearance(fit.contexts_of(items)).astype(np.intp),
    }


def _places(nodes: Ints, among: Ints) -> Ints:
    place = np.zeros(among.max(initial=0) + 1, np.intp)
    place[among] = np.arange(len(among))
    return place.take(nodes)


def _fingerprints(fit: Fit, contexts: Ints) -> Ints:
    fingerprints = fit.map_settings(partial(_fingerprint, fit.settings), contexts)
    return np.where(fit.set_aside.marked.take(contexts), _NO_FIT, fingerprints)


def _fingerprint(model: ModelSettings, context: ContextSettings) -> int:
    """Hash the settings that a context's fit depends on."""
    groups = sorted(map(sorted, model.groups.values()))
    facts = (_FIT_VERSION, model.model, model.tolerance, model.share_trust, groups, context.for_fit())
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=7).digest())
