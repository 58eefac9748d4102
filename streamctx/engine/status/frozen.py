"""Results that no longer follow the fit: all those of a closed context, and the settled ones of a `final` context.

A frozen posterior is an event in the journal, so it outlasts any restart, and it takes effect only by being applied.
It carries digests of the labels and of the closing that it was frozen for, and holds while those are unchanged.
"""

from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import replace

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Bools, Ints, add, get
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Values
from streamctx.core.events import Column, Events, Kind
from streamctx.core.id_keys import id_key
from streamctx.core.messages import Posterior
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.decisions import SETTLED, STATUSES
from streamctx.store.bundle import Bundle
from streamctx.store.formats.snapshot import STATE
from streamctx.store.graph import name_column


class _Record(msgspec.Struct, array_like=True, gc=False):
    """What a `FREEZE` event holds, as JSON."""

    labels: int  # a digest of the item's labels and gold, and of what they range over
    closing: int  # a digest of its context's closing, or 0 if that was open
    posterior: Posterior


_DECODE = msgspec.json.Decoder(_Record).decode


class Frozen:
    """Which items show a frozen posterior, and which wait for one."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._graph, self._notes = fit, fit.graph, fit.labels.frozen
        self.held = fit.graph.items.attach(Flags(), "held")  # whose frozen posterior is in force
        self.waiting = fit.graph.items.attach(Flags(), "unfrozen")  # to be frozen

    @cached_property
    def _of_cold_composites(self) -> Values:
        """What a part's cold composites add to its digest of labels, and their number of rows."""
        return self._graph.items.attach(Values(np.int64, 2), "cold composites")

    def attach_all_tables(self, items: Bundle) -> None:
        """Attach what is otherwise attached on first use, as far as a bundle of items has its columns."""
        if "cold composites.value" in items[STATE].columns:
            _ = self._of_cold_composites

    def count_cold(self, items: Ints, sign: int) -> None:
        """Count in their parts' digests the composites that become cold or, with a sign of -1, are woken."""
        if (parts := self._graph.items.parts) is not None:
            composites = items[parts.is_composite(items)]
            rows, owner = self._fit.labels.of_item.grouped(composites)
            terms = sign * np.array([self._row_digests(rows), np.ones(len(rows), np.int64)])
            for part in parts.of(composites):
                add(self._of_cold_composites.value, part.take(owner), terms)

    def _cold_terms(self, items: Ints) -> Ints:
        if self._graph.items.parts is None:
            return np.zeros((2, len(items)), np.int64)
        return get(self._of_cold_composites.value, items)

    @property
    def is_in_use(self) -> bool:
        """Whether any item has ever been frozen."""
        return bool(self._notes.size)

    def posteriors(self, items: Ints) -> list[Posterior]:
        """Return the frozen posteriors of items that are held, without their names, revisions and times."""
        return [record.posterior for record in map(_DECODE, self._notes.at(items))]

    def is_closed(self, items: Ints) -> Bools:
        """Tell which items are in a closed context."""
        return self._closings(items).astype(bool)

    def is_final(self, items: Ints) -> Bools:
        """Tell which items are in a `final` context."""
        return self._fit.map_settings(lambda settings: bool(settings.final), self._fit.contexts_of(items))

    def is_freed(self, items: Ints) -> Bools:
        """Tell which of some items that are not held were frozen before, and are in an open `final` context."""
        is_freed = self._notes.has(items)
        is_freed[is_freed] = self.is_final(items[is_freed]) & ~self.is_closed(items[is_freed])
        return is_freed

    def update(self, items: Ints) -> tuple[Ints, Ints]:
        """Check whether distinct items' frozen posteriors hold. Return the items where they do, and their statuses."""
        items = items[self._notes.has(items)]
        records = list(map(_DECODE, self._notes.at(items)))
        status = np.array([STATUSES.index(record.posterior.status) for record in records], np.int8)
        labels, closing = np.array([(record.labels, record.closing) for record in records], np.int64).reshape(-1, 2).T
        is_closed = self.is_closed(items)
        by_closing = is_closed & (closing == self._closing_digests(items))
        by_labels = self.is_final(items) & (status == SETTLED) & ~by_closing
        by_labels[by_labels] = labels[by_labels] == self._label_digests(items[by_labels])
        holds = by_closing | by_labels
        self.held.marked[items] = holds
        self.waiting.marked[items[holds]] = (is_closed & ~by_closing)[holds]
        return items[holds], status[holds]

    def events(self, items: Ints, posteriors: list[Posterior], now: int) -> Events:
        """Return the events that freeze items with these posteriors."""
        blanked = (replace(posterior, context="", item="", revision=0, time="") for posterior in posteriors)
        records = map(_Record, self._label_digests(items).tolist(), self._closing_digests(items).tolist(), blanked)
        time = np.full(len(items), now)
        again = np.flatnonzero(self._notes.has(items))
        time[again] = np.maximum(now, self._notes.time[items[again]] + 1)  # whatever the last owner's clock said
        context, item = self._graph.item_columns(items)
        texts = [msgspec.json.encode(record).decode() for record in records]
        return Events.of(Kind.FREEZE, time, context=context, item=item, label=Column.of(texts))

    def _closings(self, items: Ints) -> Ints:
        settings = self._fit.settings
        if not settings.closed:
            return np.zeros(len(items), np.int64)
        contexts = name_column(self._graph.contexts.names, self._fit.contexts_of(items))
        return contexts.numbers(lambda name: 0 if (closing := settings.closing_of(name)) is None else closing | 1)

    def _closing_digests(self, items: Ints) -> Ints:
        """Digest each item's closing with its number of rows, which an erasure changes and a retraction does not."""
        rows = np.bincount(self._rows(items)[1], minlength=len(items)) + self._cold_terms(items)[1]
        digests: Ints = self._closings(items) * (2 * rows + 1)
        return digests

    def _label_digests(self, items: Ints) -> Ints:
        rows, owner = self._rows(items)
        digests: Ints = (
            self._fit.map_settings(_domain_digest, self._fit.contexts_of(items)) + self._cold_terms(items)[0]
        )
        np.add.at(digests, owner, self._row_digests(rows))
        return digests

    def _row_digests(self, rows: Ints) -> Ints:
        """Digest each row's label and annotator and, where there are composites, its item; 0 unless it stands."""
        graph, labels = self._graph, self._fit.labels
        answer = labels.with_values(rows).values.numbers(lambda value: 0 if value is None else id_key(repr(value)))
        who = name_column(graph.annotators.names, self._fit.annotators_of(rows)).numbers(id_key)
        if graph.items.parts is not None:
            who += graph.item_columns(labels.item[rows])[1].numbers(id_key)
        digests: Ints = answer * (who | 1) * labels.stands[rows]
        return digests

    def _rows(self, items: Ints) -> tuple[Ints, Ints]:
        """Return the label rows of items and of their composites, and the place of each one's item."""
        owner = np.arange(len(items))
        if (parts := self._graph.items.parts) is not None:
            composites, of_composite = parts.composites.grouped(items)
            items, owner = np.concatenate([items, composites]), np.concatenate([owner, of_composite])
        rows, place = self._fit.labels.of_item.grouped(items)
        return rows, owner.take(place)


def _domain_digest(settings: ContextSettings) -> int:
    return id_key(repr((settings.type, settings.class_names, settings.dimensions)))  # stored, so it must not change
