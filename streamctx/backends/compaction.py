"""Dropping superseded events from the journal.

Order and repeats do not matter to the journal's readers. So anyone may append the events that still decide
something, and then delete the records that were there before. That takes no lock and no ownership, and a compaction
that is killed, or that stalls and wakes up, leaves at worst some repeats.
"""

import time
from collections.abc import Iterator

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalStore
from streamctx.config.model import ModelSettings
from streamctx.events import Events
from streamctx.formats.snapshot import label_events, rule_events
from streamctx.labels.graph import Graph
from streamctx.labels.ledger import IdLedger
from streamctx.labels.table import Labels
from streamctx.messages import Compacted

_EVENTS_AT_ONCE = 50_000
_CHUNKS_A_WRITE = 8


def compact(store: JournalStore) -> Compacted:
    """Replace all that the journal now holds. Memory holds one partition's label table at a time, and all ids."""
    extents, rewrite = store.extents(), _Rewrite(store)
    for partition, extent in extents.items():
        rewrite.partition(partition, extent)
    if any(extent.start != extents[partition].start for partition, extent in store.extents().items()):
        raise UnavailableError("another compaction has just shortened the journal, so this one deleted nothing")
    rewrite.append(rewrite.ids.deciding_events())
    cuts = {partition: extent.stop for partition, extent in extents.items() if extent}
    if cuts:
        store.append([(partition, chunks.cut(store.partitions, offset)) for partition, offset in cuts.items()])
        store.delete_before(cuts)
    return Compacted(rewrite.read, rewrite.written)


class _Rewrite:
    """Appends what stands of each partition, and gathers what they say of ids."""

    def __init__(self, store: JournalStore) -> None:
        self._store = store
        self.ids = IdLedger()
        self.read = self.written = 0

    def partition(self, partition: int, extent: range) -> None:
        labels = Labels(Graph(ModelSettings(), self._store.partitions))
        for events in self._events(partition, extent):
            self.read += len(events)
            self.ids.merge(events)
            labels.apply(events.take(~events.is_about_id))
        for start in range(0, labels.size, _EVENTS_AT_ONCE):
            rows = np.arange(start, min(start + _EVENTS_AT_ONCE, labels.size))
            winners = label_events(labels, rows)
            self.ids.note_winners(winners)
            self.append(winners)
        self.append(rule_events(labels, np.arange(labels.graph.contexts.size)))

    def _events(self, partition: int, extent: range) -> Iterator[Events]:
        """Yield a partition's events. Raises `StartupError` if it has lost any, which compacting would hide."""
        partitions, is_whole = self._store.partitions, extent.start == 0
        for records in self._store.read(partition, extent):
            decoded = [chunk for _, chunk in chunks.decode_all(records, partitions) if chunk is not None]
            is_whole = is_whole or any(chunk.cut == extent.start for chunk in decoded)
            yield chunks.join(decoded)
        if not is_whole and self._store.extents()[partition].start == extent.start:
            raise chunks.lost_head(partition, extent.start)

    def append(self, events: Events) -> None:
        """Write events, each to the partition of its context, which a bad copy may have moved it from."""
        if not len(events):
            return
        encoded = list(chunks.encode(events, self._store.partitions, time.time_ns() // 1000))
        for start in range(0, len(encoded), _CHUNKS_A_WRITE):
            self._store.append(encoded[start : start + _CHUNKS_A_WRITE])
        self.written += len(events)
