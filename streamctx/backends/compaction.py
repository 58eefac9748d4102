"""Dropping superseded and erased events from the journal.

Order and repeats do not matter to the journal's readers. So anyone may append the events that are still in
effect, and then delete the records that were there before. That takes no lock and no ownership, and a compaction
that is killed, or that stalls and wakes up, leaves at worst some repeats.
"""

import time

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.contents import check_not_shortened, read_erasures, read_events
from streamctx.backends.protocols import JournalStore
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.core.messages import Compacted
from streamctx.store.erasures import Erasures
from streamctx.store.formats.snapshot import label_events, rule_events
from streamctx.store.graph import Graph
from streamctx.store.ledger import IdLedger
from streamctx.store.table import Labels

_EVENTS_AT_ONCE = 50_000
_CHUNKS_PER_WRITE = 8


def compact(store: JournalStore) -> Compacted:
    """Rewrite the journal without its superseded events. Memory holds one partition's labels, and all ids."""
    extents = store.extents()
    rewrite = _Rewrite(store, read_erasures(store, extents[0]))
    rewrite.append(rewrite.erasures.events())
    for partition, extent in extents.items():
        rewrite.partition(partition, extent)
    check_not_shortened(store, extents)
    rewrite.append(rewrite.ids.deciding_events())
    cuts = {partition: extent.stop for partition, extent in extents.items() if extent}
    if cuts:
        store.append([(partition, chunks.cut(store.partitions, offset)) for partition, offset in cuts.items()])
        store.delete_before(cuts)
    return Compacted(rewrite.read, rewrite.written)


class _Rewrite:
    """Appends each partition's events that are in effect, and collects the latest event of every id."""

    def __init__(self, store: JournalStore, erasures: Erasures) -> None:
        self._store, self.erasures = store, erasures
        self.ids = IdLedger()
        self.read = self.written = 0

    def partition(self, partition: int, extent: range) -> None:
        labels = Labels(Graph(ModelSettings(), self._store.partitions))
        for events in read_events(self._store, partition, extent, self.erasures):
            self.read += len(events)
            self.ids.merge(events)
            labels.apply(events.take(~events.is_about_id))
        labels.leases.expire(time.time_ns() // 1000)
        for start in range(0, labels.size, _EVENTS_AT_ONCE):
            rows = np.arange(start, min(start + _EVENTS_AT_ONCE, labels.size))
            winners = label_events(labels, rows)
            self.ids.note_winners(winners)
            self.append(winners)
        self.append(rule_events(labels, np.arange(labels.graph.contexts.size)))

    def append(self, events: Events) -> None:
        """Write events, each to the partition of its context, which a bad copy may have moved it from."""
        if not len(events):
            return
        encoded = list(chunks.encode(events, self._store.partitions, time.time_ns() // 1000, self.erasures.latest))
        for start in range(0, len(encoded), _CHUNKS_PER_WRITE):
            self._store.append(encoded[start : start + _CHUNKS_PER_WRITE])
        self.written += len(events)
