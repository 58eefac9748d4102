"""Taking a partition's snapshot, and loading its fit again for each context whose own settings are unchanged."""

import hashlib

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Array, Bools, Ints, get
from streamctx.core.columns.grouping import in_order_of_appearance
from streamctx.core.events import SHARED, Events, Variant
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publishing import Publisher
from streamctx.inference.protocols import Parameters
from streamctx.store.formats.snapshot import PartitionState, label_events, rule_events
from streamctx.store.graph import NO_CONTEXT
from streamctx.store.table import Labels

_FIT_VERSION = 3  # raise it when a model or its columns change: older snapshots then keep their labels and refit
_NO_FIT = -1  # the fingerprint of a context that is set aside
_WARM = ("status", "due", "shown_status")  # the columns of the publisher that go with the fit


def take(fit: Fit, publisher: Publisher, partition: int) -> PartitionState:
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
    owed = items[publisher.shown[items] & ~graph.items.among(nodes["items"])[items]]
    return PartitionState(
        labels=label_events(labels, rows),
        stands=labels.stands[rows],
        rules=_rules(labels, partition),
        owed=list(zip(*graph.item_keys(owed), strict=True)),
        kept={name: values[nodes["items"]] for name, values in _kept(publisher).items()},
        fit={
            "fingerprints": _fingerprints(fit, nodes["contexts"]),
            "publisher": {name: getattr(publisher, name)[nodes["items"]] for name in _WARM},
            "parameters": parameters,
        },
    )


def _kept(publisher: Publisher) -> dict[str, Array]:
    """Return the columns that mean the same under any settings."""
    return {"revision": publisher.revision, "shown": publisher.shown, "decision": publisher.announced.decision}


def _rules(labels: Labels, partition: int) -> Events:
    contexts, rules = labels.graph.contexts.in_partition(partition), [labels.erasures.events()]
    if partition == SHARED:
        rules.append(labels.declarations.events(labels.declarations.fields, Variant.FOREIGN))
    if partition == SHARED or labels.graph.partitions == 1:
        contexts = np.union1d(contexts, [NO_CONTEXT])
        rules.append(labels.ids.events())
    return Events.concat([*rules, rule_events(labels, contexts)])


def load(fit: Fit, publisher: Publisher, state: PartitionState, rows: Ints) -> None:
    """Fill in the columns, once the fit has absorbed a state's labels into these rows."""
    graph, nodes = fit.graph, _nodes(fit, rows)
    items = nodes["items"]
    for name, values in _kept(publisher).items():
        if name in state.kept:
            values[items] = state.kept[name]
    publisher.changed(items)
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
        getattr(publisher, name)[items[warm["items"]]] = state.fit["publisher"][name][warm["items"]]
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
    own = context.for_fit()
    if context.type != "ordinal":  # only levels have an order
        own["classes"] = sorted(own["classes"])
    groups = sorted(map(sorted, model.groups.values()))
    facts = (_FIT_VERSION, model.model, model.tolerance, model.share_trust, groups, own)
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=7).digest())
