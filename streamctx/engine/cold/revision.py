"""Revise cold items in the background, after a change that would have moved them in memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.store import cold
from streamctx.store.archive import Archive, Stored
from streamctx.store.catalogue import EVERYTHING, Entry, Selector
from streamctx.store.cold import Holds, Role
from streamctx.store.item_parts import LABELS

_MOST_BUNDLES, _MOST_READ = 512, 2**22  # bundles, and their bytes, in a step


class Revision:
    """Finds the bundles that a change reaches, and wakes their items a few at a time. The fit then updates those."""

    def __init__(self, fit: Fit, archive: Archive, waker: Waker) -> None:
        self._fit, self._graph = fit, fit.graph
        self._archive, self._waker = archive, waker

    @property
    def backlog(self) -> int:
        """How many cold items lie in the bundles that wait to be revised."""
        return sum(entry.size - int.from_bytes(entry.woken).bit_count() for entry in self._archive.due.values())

    @property
    def is_due(self) -> bool:
        return bool(self._archive.due)

    def review(self) -> None:
        """Look for the pairs and contexts that the fit has moved far from what their cold items read."""
        if self._archive:
            for bank in self._fit.banks.values():
                bank.review_cold()
            self.collect()

    def collect(self) -> None:
        """Turn the marks on contexts, pairs and parts into bundles that are due."""
        fit, graph, updated = self._fit, self._graph, self._fit.updated
        contexts, pairs, parts = (
            flags.drain() for flags in (updated.cold_in_contexts, updated.cold_of_pairs, updated.cold_of_parts)
        )
        if not self._archive:
            return
        has_cold = (fit.cold.items > 0) & ~fit.set_aside.marked
        names = graph.contexts.names.at(contexts[has_cold[contexts]])
        self._mark(cold.context_keys(names), list(map(Selector, names)))
        pairs = pairs[has_cold[graph.pairs.context[pairs]]]
        annotators = graph.annotators.names.at(graph.pairs.annotator[pairs])
        of_pairs = map(Selector, graph.contexts.names.at(graph.pairs.context[pairs]), annotators)
        self._mark(cold.annotator_keys(annotators, Role.LABELS), list(of_pairs))
        keys = list(zip(*graph.item_keys(parts[has_cold[fit.contexts_of(parts)]]), strict=True))
        self._mark(cold.part_keys(keys), [Selector(context, part=part) for context, part in keys])

    def _mark(self, keys: Ints, selectors: list[Selector]) -> None:
        by_key: dict[int, list[Selector]] = {}
        for key, selector in zip(keys.tolist(), selectors, strict=True):
            by_key.setdefault(key, []).append(selector)
        for key, entry in self._archive.find_each(Holds.ITEMS, keys):
            for selector in by_key[key]:
                self._archive.mark_due(entry, selector)

    def step(self, most_bytes: float) -> None:
        """Wake items that are due, until they take about this much memory or many bundles have been read."""
        due: dict[int, Sequence[Selector]] = {}
        self._waker.chosen(self._take_due(due), lambda stored: _selected(stored, due[stored.entry.name]), most_bytes)
        self.collect()

    def _take_due(self, due: dict[int, Sequence[Selector]]) -> Iterator[Entry]:
        """Yield bundles that are due. Each counts as revised, with its selectors in `due`, once the next is wanted."""
        read = 0
        for entry in list(islice(self._archive.due.values(), _MOST_BUNDLES)):
            due[entry.name] = entry.due
            yield entry
            self._archive.mark_revised(entry)
            if (read := read + entry.nbytes) >= _MOST_READ:
                return


def _selected(stored: Stored, selectors: Sequence[Selector]) -> Bools:
    if EVERYTHING in selectors:
        return stored.is_cold
    selected: Bools = np.any(list(map(partial(_selected_by, stored), selectors)), axis=0)
    return selected


def _selected_by(stored: Stored, selector: Selector) -> Bools:
    bundle, labels = stored.bundle, stored.bundle[LABELS]
    is_selected = bundle.context.mask(selector.context.__eq__)
    if selector.annotator is not None:
        is_selected &= len(labels) > 0 and labels.any_by_node(labels["annotator"].mask(selector.annotator.__eq__))
    if selector.part is not None:
        part = selector.context, selector.part
        is_selected &= bundle.name.mask(lambda name: part in cold.parts_of([(selector.context, name)]))
    return is_selected
