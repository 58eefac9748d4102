"""Reading a whole journal with no daemon, and rewriting it without its superseded and erased events.

Order and repeats do not matter to the journal's readers. So anyone may append the events that are still in
effect, and then delete the records that were there before. That takes no lock and no ownership, and a compaction
that is killed, or that stalls and wakes up, leaves at worst some repeats.
"""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalStore, PartitionedLog
from streamctx.backends.winners import IdVersions, Winners
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, Kind, partition_of
from streamctx.core.messages import Compacted
from streamctx.store.erasures import Erasures
from streamctx.store.graph import Graph
from streamctx.store.table import Labels

_CHUNKS_PER_WRITE = 8
_SHORTENED = "another compaction has just shortened the journal; try again"


def compact(store: JournalStore) -> Compacted:
    """Rewrite the journal without its superseded and erased events."""
    return Compaction(store).rewrite()


class Compaction:
    """Reads the journal to find which events to keep. `rewrite` reads it again and repeats those, in the same order.

    Both use temporary files in place of memory. Both raise `UnavailableError` soon after `cancelled` is set.
    """

    def __init__(self, store: JournalStore, cancelled: threading.Event | None = None) -> None:
        self._store, self._cancelled = store, cancelled or threading.Event()
        self._extents = store.extents()
        self._erasures = read_erasures(store, self._extents[0])
        self._written = restated = 0
        with closing(Winners(store.directory, time.time_ns() // 1000)) as self._winners:
            for _, events in self._batches():
                self._winners.add(events)
                restated += int(np.isin(events.kind, (Kind.ERASE, Kind.ID_VERSION)).sum())
            self._winners.decide()
        self.events = self._winners.events
        self.waste = self.events - self._winners.kept - restated
        """About how many events `rewrite` would drop."""

    def _batches(self) -> Iterator[tuple[int, Events]]:
        for partition, extent in self._extents.items():
            for events in filter(len, _read_events(self._store, partition, extent, self._erasures)):
                if self._cancelled.is_set():
                    raise UnavailableError("the compaction was cancelled")
                yield partition, events
        _check_not_shortened(self._store, self._extents)

    def rewrite(self) -> Compacted:
        """Append the events to keep, and delete all that was read."""
        store, read = self._store, 0
        self._append(self._erasures.events())
        with closing(IdVersions(store.directory)) as versions:
            for partition, events in self._batches():
                is_kept = self._winners.include(read + np.arange(len(events)))
                read += len(events)
                versions.add(events, is_kept)
                self._append(events.take(is_kept), read_from=partition)
            if read != self.events:  # the numbers then stood for other events
                raise UnavailableError(_SHORTENED)
            for events, is_repeat in versions.deciding():
                self._append(events.take(is_repeat), read_from=0)
                self._append(events.take(~is_repeat))
        if cuts := {partition: extent.stop for partition, extent in self._extents.items() if extent}:
            store.append([(partition, chunks.cut(store.partitions, offset)) for partition, offset in cuts.items()])
            store.delete_before(cuts)
        return Compacted(self.events, self._written)

    def _append(self, events: Events, read_from: int | None = None) -> None:
        """Write events, each to the partition of its context, which a bad copy may have moved it from."""
        if not len(events):
            return
        partitions, now = self._store.partitions, time.time_ns() // 1000
        for home, part in (events.split(partitions) if partitions > 1 else {0: events}).items():
            repeats_before = self._extents[home].stop if home == read_from else 0
            packed = [
                (home, data) for data in chunks.pack(part, partitions, now, self._erasures.latest, repeats_before)
            ]
            for start in range(0, len(packed), _CHUNKS_PER_WRITE):
                self._store.append(packed[start : start + _CHUNKS_PER_WRITE])
        self._written += len(events)


def read_erasures(store: PartitionedLog, extent: range, known: Erasures | None = None) -> Erasures:
    """Add to `known` the erasures in a range of offsets of partition 0, which has a copy of every erasure."""
    erasures = known or Erasures()
    for records in store.read(0, extent):
        decoded = (chunk for _, chunk in chunks.decode_all(records, store.partitions))
        erasures = erasures.updated_by(chunks.join([c for c in decoded if c and Kind.ERASE in c.stored.kind]))
    return erasures


def _read_events(store: JournalStore, partition: int, extent: range, erasures: Erasures) -> Iterator[Events]:
    """Yield a partition's events that are not erased. Raises `StartupError` if it has lost any."""
    is_complete = extent.start == 0
    for records in store.read(partition, extent):
        decoded = [chunk for _, chunk in chunks.decode_all(records, store.partitions) if chunk is not None]
        is_complete = is_complete or any(chunk.cut == extent.start for chunk in decoded)
        yield chunks.join(decoded, erasures)
    if not is_complete and store.extents()[partition].start == extent.start:
        raise chunks.missing_records_error(partition, extent.start)


def read_labels(store: JournalStore, settings: ModelSettings, contexts: Collection[str] | None = None) -> Labels:
    """Return the journal's label table. With `contexts`, it has only their events and the global ones."""
    extents, labels = store.extents(), Labels(Graph(settings, store.partitions))
    erasures = read_erasures(store, extents[0])
    wanted = None if contexts is None else {"", *contexts}
    for partition in extents if wanted is None else {partition_of(context, store.partitions) for context in wanted}:
        for events in _read_events(store, partition, extents[partition], erasures):
            labels.apply(events if wanted is None else events.take(events.context.numbers(wanted.__contains__) > 0))
    _check_not_shortened(store, extents)
    return labels


def _check_not_shortened(store: JournalStore, extents: dict[int, range]) -> None:
    """Raise `UnavailableError` if a compaction has deleted records since the journal had these extents."""
    if any(extent.start != extents[partition].start for partition, extent in store.extents().items()):
        raise UnavailableError(_SHORTENED)
