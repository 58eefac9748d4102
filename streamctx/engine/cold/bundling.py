"""Copy contexts, pairs and items out of an engine into bundles, and back: for snapshots, and for the cold store.

A context counts its *rereads*, after which its labels' terms are counted again, and its *refits*, after which its model
starts afresh. A pair or item that was stored before the last one comes back without what that made void.
"""

import hashlib
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Column
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import LabelReader
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import NodeKind
from streamctx.store import item_parts
from streamctx.store.bundle import Bundle, Part
from streamctx.store.formats.snapshot import STATE
from streamctx.store.graph import name_column

_ANNOTATOR, _TERMS, _READINGS, _GENERATION = "annotator", "terms", "readings", "generation"
_NO_FIT = -1  # the fingerprint of a context that is set aside


class Loaded(NamedTuple):
    """The items of a bundle, as they were stored."""

    bundle: Bundle  # context by context
    items: Ints
    rows: Ints  # of the label table
    is_fitted: Bools  # which items are in their banks


class Bundler:
    """Dumps nodes and loads them. Contexts must be loaded before their pairs, and those before their items."""

    def __init__(self, fit: Fit, table: PublicationTable) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table

    def _of_banks(self, kind: NodeKind, nodes: Ints, *, to_evict: bool = False) -> dict[str, Part]:
        dumps = (bank.dump(kind, nodes, to_evict=to_evict) for bank in self._fit.banks.values())
        return {name: part for parts in dumps for name, part in parts.items()}

    def dump_contexts(self, contexts: Ints) -> Bundle:
        """Return a bundle of contexts, with their sums and with digests of their settings."""
        digests = {"fingerprint": self._fingerprints(contexts), "rules": self._digests_of_rules(contexts)}
        parts = {
            STATE: _one_each(self._graph.contexts.dump(contexts), contexts),
            _TERMS: self._fit.domains.dump(contexts),
        }
        names = Column.of(self._graph.contexts.names.at(contexts))
        return Bundle.of(names, Column.full("", len(contexts)), digests, parts | self._of_banks("contexts", contexts))

    def load_contexts(self, bundle: Bundle) -> None:
        """Add contexts whose declarations are known. One whose settings have changed is to be counted afresh."""
        fit = self._fit
        contexts = self._graph.contexts.numbers(bundle.context)
        self._graph.contexts.load(contexts, bundle[STATE].columns)
        refits = fit.contexts.refits.take(contexts)
        fingerprints = self._fingerprints(contexts)
        is_valid = (fingerprints == bundle.nodes.numbers("fingerprint")) & (fingerprints != _NO_FIT)
        valid = np.flatnonzero(is_valid)
        fit.domains.load(contexts[valid], bundle[_TERMS].take(valid))
        fit.absorb([])
        is_kept = is_valid & ~fit.set_aside.marked.take(contexts)
        fit.contexts.refits[contexts] = refits + ~is_kept
        fit.contexts.rereads[contexts] += ~is_valid
        for bank in fit.banks.values():
            bank.load("contexts", contexts[valid], bundle.take(valid))
        has_same_rules = self._digests_of_rules(contexts) == bundle.nodes.numbers("rules")
        fit.updated.cold_in_contexts.marked[contexts] = ~(is_kept & has_same_rules)
        fit.updated.contexts.mark(contexts)

    def _fingerprints(self, contexts: Ints) -> Ints:
        fit = self._fit
        fingerprints = fit.map_settings(partial(_fingerprint, fit.settings), contexts)
        is_faulty = [name in fit.faulty for name in self._graph.contexts.names.at(contexts)]
        return np.where(fit.set_aside.marked.take(contexts) | np.array(is_faulty, bool), _NO_FIT, fingerprints)

    def _digests_of_rules(self, contexts: Ints) -> Ints:
        """Digest all that the statuses of each context's items depend on, beside the fit."""
        closings = map(self._fit.settings.closing_of, self._graph.contexts.names.at(contexts))
        of_settings = self._fit.map_settings(lambda settings: _digest(settings.given()), contexts)
        return of_settings.astype(np.int64) ^ np.array([closing or 0 for closing in closings], np.int64)

    def _generations(self, contexts: Ints) -> Part:
        table = self._fit.contexts
        return _one_each({"refits": table.refits[contexts] + 1, "rereads": table.rereads[contexts] + 1}, contexts)

    def _is_since_last(self, event: str, contexts: Ints, bundle: Bundle) -> Bools:
        """Tell which nodes were stored since their context's last of "refits", or of "rereads"."""
        if not len(part := bundle[_GENERATION]):
            return np.zeros(len(contexts), bool)
        is_since: Bools = part[event] == getattr(self._fit.contexts, event).take(contexts) + 1
        return is_since

    def dump_pairs(self, pairs: Ints, *, to_evict: bool = False) -> Bundle:
        """Return a bundle of pairs. Each has a copy of its annotator's own columns."""
        graph = self._graph
        contexts, annotators = graph.pairs.context.take(pairs), graph.pairs.annotator.take(pairs)
        parts = {
            STATE: _one_each(graph.pairs.dump(pairs), pairs),
            _ANNOTATOR: _one_each(graph.annotators.dump(annotators), pairs),
            _GENERATION: self._generations(contexts),
        }
        names = name_column(graph.contexts.names, contexts), name_column(graph.annotators.names, annotators)
        return Bundle.of(*names, {}, parts | self._of_banks("pairs", pairs, to_evict=to_evict))

    def load_pairs(self, bundle: Bundle) -> tuple[Ints, Ints]:
        """Add pairs. Return them, and the places of those that are back in their banks."""
        graph, first_new = self._graph, self._graph.annotators.size
        contexts, annotators = graph.contexts.numbers(bundle.context), graph.annotators.numbers(bundle.name)
        pairs = graph.pairs.numbers(contexts, annotators)
        graph.pairs.load(pairs, bundle[STATE].columns)
        new = np.flatnonzero(annotators >= first_new)
        graph.annotators.load(annotators[new], bundle[_ANNOTATOR].take(new).columns)
        fitted = np.flatnonzero(self._is_since_last("refits", contexts, bundle))
        for bank in self._fit.banks.values():
            bank.load("pairs", pairs[fitted], bundle.take(fitted))
        self._fit.updated.pairs.mark(pairs)
        return pairs, fitted

    def dump_items(self, items: Ints) -> Bundle:
        """Return a bundle of distinct items, with all their labels and notes."""
        graph, labels, contexts = self._graph, self._fit.labels, self._fit.contexts_of(items)
        rows = labels.of_item.members(items)
        standing, outcome = np.flatnonzero(labels.stands.take(rows)), np.zeros(len(rows), np.int8)
        outcome[standing] = 1 + LabelReader(labels).read(labels.with_values(rows[standing])).outcome
        state = graph.items.dump(items)
        serial = {"serial": state.pop("serial", np.zeros(len(items), np.int64))}
        parts = item_parts.dump(labels, items) | {
            STATE: _one_each(state, items),
            _GENERATION: self._generations(contexts),
            _READINGS: Part(labels.of_item.count.take(items), {"outcome_from_one": outcome}),
        }
        names = name_column(graph.contexts.names, contexts), Column.of(graph.items.names_at(items))
        return Bundle.of(*names, serial, parts | self._of_banks("items", items))

    def load_items(self, bundle: Bundle) -> Loaded:
        """Add items, just as they were. A composite's parts must be in memory, or in the bundle. Then call `settle`."""
        fit, graph = self._fit, self._graph
        contexts = graph.contexts.numbers(bundle.context)
        if (contexts[1:] < contexts[:-1]).any():
            bundle, contexts = bundle.take(contexts.argsort(kind="stable")), np.sort(contexts)
        fit.attach_all_tables(bundle)
        self._table.frozen.attach_all_tables(bundle)
        items, rows = item_parts.load(fit.labels, bundle)
        has_serials = "serial" in bundle.nodes.columns or len(bundle[_GENERATION])
        serial = bundle.nodes.numbers("serial") if has_serials else graph.items.serial.take(items)
        graph.items.load(items, bundle[STATE].columns | {"serial": serial})
        is_fitted = self._is_since_last("refits", contexts, bundle) & ~fit.deferred.marked.take(items)
        if len(fitted := np.flatnonzero(is_fitted)):
            labels = fit.item_labels(items[fitted])
            own = bundle if is_fitted.all() else bundle.take(fitted)
            for bank in fit.banks.values():
                bank.load("items", items[fitted], own, labels)
        return Loaded(bundle, items, rows, is_fitted)

    def settle(self, loaded: Loaded) -> None:
        """Bring loaded items up to date with the settings, the ids and the rulings."""
        fit, (bundle, items, rows, is_fitted) = self._fit, loaded
        is_read = self._is_since_last("rereads", fit.contexts_of(items), bundle)
        unread = np.flatnonzero(~is_read.repeat(fit.labels.of_item.count.take(items)))
        readings = bundle[_READINGS]
        counted_as = readings.numbers("outcome_from_one")[unread] - 1 if len(readings) else np.full(len(unread), -1)
        fit.read_again(rows[unread], counted_as)
        fit.fit_again(items[~is_fitted])
        self._table.note_relabelled(fit.absorb([fit.labels.recheck(rows)]), loaded=items)


def _one_each(columns: dict[str, np.ndarray], nodes: Ints) -> Part:
    return Part(np.ones(len(nodes), np.intp), columns)


def _fingerprint(model: ModelSettings, context: ContextSettings) -> int:
    """Hash the settings that a context's fit depends on."""
    groups = sorted(map(sorted, model.groups.values()))
    return _digest((model.model, model.tolerance, model.share_trust, groups, context.for_fit()))


def _digest(facts: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=7).digest())
