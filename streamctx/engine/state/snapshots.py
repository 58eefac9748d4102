"""Taking a partition's snapshot, and loading its fit again for each context whose own settings are unchanged."""

import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Array, Bools, Ints, get
from streamctx.core.columns.grouping import in_order_of_appearance
from streamctx.core.events import SHARED, Events, Kind, Variant
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.engine.publish.publisher import Publisher
from streamctx.inference.protocols import Parameters
from streamctx.store.formats.snapshot import PartitionState, label_events, rule_events
from streamctx.store.graph import NO_CONTEXT
from streamctx.store.table import Change, Labels

_FIT_VERSION = 4  # raise it when a model or its columns change: older snapshots then keep their labels and refit
_IDS_AT_ONCE = 2**17
_NO_FIT = -1  # the fingerprint of a context that is set aside
_WARM = ("status", "due", "shown_status")  # the columns of the table that go with the fit


class Snapshots:
    """Saves an engine's partitions, and loads them into a new engine."""

    def __init__(self, fit: Fit, table: PublicationTable, publisher: Publisher, clock: Clock) -> None:
        self._fit = fit
        self._table = table
        self._publisher = publisher
        self._clock = clock

    def take(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """Return a snapshot of each partition, or of `SHARED`. Take it once all publications are acknowledged."""
        self._table.review()
        self._fit.labels.leases.expire(self._clock.microseconds())
        return {partition: _take(self._fit, self._table, partition).encode() for partition in partitions}

    def restore(self, stored: Iterable[bytes]) -> None:
        """Decode snapshots, and load them into a new engine."""
        self.restore_states(map(PartitionState.decode, stored))

    def restore_states(self, states: Iterable[PartitionState]) -> None:
        """Load snapshots into a new engine. A context whose settings have changed keeps its labels and is refitted."""
        rules, owed = [], []
        for state in states:
            self._reinstate(state)
            rules.append(state.rules.take(~state.rules.is_about_id & (state.rules.kind < Kind.DECLARE)))
            owed += state.owed
            del state  # before the next one is read
        # Snapshots date from different moments, so one may know of a retraction that undoes a label of another.
        self._apply(Events.concat(rules))
        self._absorb(self._fit.labels.review())
        self._publisher.republish(owed)

    def _reinstate(self, state: PartitionState) -> None:
        for start in range(0, len(state.rules), _IDS_AT_ONCE):
            self._fit.labels.ids.merge(state.rules.take(slice(start, start + _IDS_AT_ONCE)))
        self._apply(state.rules.take(state.rules.kind == Kind.DECLARE))
        rows, change = self._fit.labels.reinstate(state.labels, state.stands)
        self._absorb([change])
        self._apply(state.rules.take(state.rules.kind > Kind.DECLARE))
        if len(rows):
            _load(self._fit, self._table, state, rows)

    def _apply(self, events: Events) -> None:
        self._absorb([self._fit.labels.apply(events)] if len(events) else [])

    def _absorb(self, changes: Iterable[Change]) -> None:
        self._table.changed(self._fit.absorb(changes))


def _take(fit: Fit, table: PublicationTable, partition: int) -> PartitionState:
    """Return the state of a partition."""
    graph, labels = fit.graph, fit.labels
    contexts = graph.contexts.in_partition(partition)
    items = graph.items.of_context.members(contexts)
    rows = labels.of_item.members(items)
    nodes = _nodes(fit, rows)
    parameters = {
        name: (part.kind, _places(part.nodes, nodes[part.kind]).astype(np.int32), part.columns)
        for bank in fit.banks.values()
        for name, part in bank.dump(contexts).items()
    }
    owed = items[table.shown[items] & ~graph.items.among(nodes["items"])[items]]
    return PartitionState(
        labels=label_events(labels, rows),
        stands=labels.stands[rows],
        rules=_rules(labels, partition),
        owed=list(zip(*graph.item_keys(owed), strict=True)),
        kept={name: values[nodes["items"]] for name, values in _kept(table).items()},
        fit={
            "fingerprints": _fingerprints(fit, nodes["contexts"]),
            "publisher": {name: getattr(table, name)[nodes["items"]] for name in _WARM},
            "parameters": parameters,
        },
    )


def _kept(table: PublicationTable) -> dict[str, Array]:
    """Return the columns that mean the same under any settings."""
    return {"revision": table.revision, "shown": table.shown, "decision": table.announced.decision}


def _rules(labels: Labels, partition: int) -> Events:
    contexts, rules = labels.graph.contexts.in_partition(partition), [labels.erasures.events()]
    if partition == SHARED:
        rules.append(labels.declarations.events(labels.declarations.fields, Variant.FOREIGN))
    if partition == SHARED or labels.graph.partitions == 1:
        contexts = np.union1d(contexts, [NO_CONTEXT])
        rules.append(labels.ids.events())
    return Events.concat([*rules, rule_events(labels, contexts)])


def _load(fit: Fit, table: PublicationTable, state: PartitionState, rows: Ints) -> None:
    """Fill in the columns, once the fit has absorbed a state's labels into these rows."""
    graph, nodes = fit.graph, _nodes(fit, rows)
    items = nodes["items"]
    for name, values in _kept(table).items():
        if name in state.kept:
            values[items] = state.kept[name]
    table.changed(items)
    if state.fit is None:
        return

    is_warm = np.zeros(graph.contexts.size, bool)
    is_warm[nodes["contexts"]] = _fingerprints(fit, nodes["contexts"]) == state.fit["fingerprints"]
    is_warm[fit.census.set_aside.peek()] = False
    if not is_warm.any():
        return
    warm: dict[str, Bools] = {
        "contexts": is_warm[nodes["contexts"]],
        "items": is_warm[graph.items.context[items]],
        "pairs": is_warm[graph.pairs.context[nodes["pairs"]]],
    }
    for name in _WARM:
        getattr(table, name)[items[warm["items"]]] = state.fit["publisher"][name][warm["items"]]
    parameters = {}
    for name, (kind, places, columns) in state.fit["parameters"].items():
        at = np.flatnonzero(warm[kind][places])
        taken = columns if len(at) == len(places) else {key: get(values, at) for key, values in columns.items()}
        parameters[name] = Parameters(kind, nodes[kind][places[at]], taken)
    for bank in fit.banks.values():
        bank.load(parameters)


def _nodes(fit: Fit, rows: Ints) -> dict[str, Ints]:
    """List the nodes of some label rows by first appearance, an order that does not depend on their numbers."""
    items = in_order_of_appearance(fit.graph.items.with_parts(fit.labels.item[rows])).astype(np.intp)
    return {
        "items": items,
        "pairs": in_order_of_appearance(fit.labels.pair[rows]).astype(np.intp),
        "contexts": in_order_of_appearance(fit.graph.items.context[items]).astype(np.intp),
    }


def _places(nodes: Ints, among: Ints) -> Ints:
    place = np.zeros(among.max(initial=0) + 1, np.intp)
    place[among] = np.arange(len(among))
    return place.take(nodes)


def _fingerprints(fit: Fit, contexts: Ints) -> Ints:
    by_profile = [_fingerprint(fit.settings, profile) for profile in fit.graph.contexts.profiles]
    fingerprints = np.array(by_profile, np.int64).take(fit.graph.contexts.profile.take(contexts))
    return np.where(fit.census.set_aside.marked.take(contexts), _NO_FIT, fingerprints)


def _fingerprint(model: ModelSettings, context: ContextSettings) -> int:
    """Hash the settings that a context's fit depends on."""
    groups = sorted(map(sorted, model.groups.values()))
    facts = (_FIT_VERSION, model.model, model.tolerance, model.share_trust, groups, context.for_fit())
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=7).digest())
