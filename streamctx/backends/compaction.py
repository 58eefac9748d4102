"""Reading a whole journal with no daemon, and rewriting it without its superseded and erased events.

Order and repeats do not matter to the journal's readers. So anyone may append the events that are still in
effect, and then delete the records that were there before. That takes no lock and no ownership, and a compaction
that is killed, or that stalls and wakes up, leaves at worst some repeats.
"""

import time
from collections.abc import Collection, Iterator

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalStore
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, Kind, partition_of
from streamctx.core.messages import Compacted
from streamctx.store.as_events import label_events, rule_events
from streamctx.store.erasures import Erasures
from streamctx.store.graph import Graph
from streamctx.store.ids import IdLedger
from streamctx.store.table import Labels

_EVENTS_AT_ONCE = 50_000
_CHUNKS_PER_WRITE = 8


def compact(store: JournalStore) -> Compacted:
    """Rewrite the journal without its superseded events. Memory holds one partition's labels, and all ids."""
    extents = store.extents()
    erasures = read_erasures(store, extents[0])
    ids = IdLedger()  # the latest event of every id
    read, written = 0, _append(store, erasures.events(), erasures)
    for partition, extent in extents.items():
        labels = Labels(Graph(ModelSettings(), store.partitions))
        for events in _read_events(store, partition, extent, erasures):
            read += len(events)
            ids.merge(events)
            labels.apply(events.take(~events.is_about_id))
        labels.leases.expire(time.time_ns() // 1000)
        for start in range(0, labels.size, _EVENTS_AT_ONCE):
            winners = label_events(labels, np.arange(start, min(start + _EVENTS_AT_ONCE, labels.size)))
            ids.note_winners(winners)
            written += _append(store, winners, erasures)
        written += _append(store, rule_events(labels, np.arange(labels.graph.contexts.size)), erasures)
        del labels  # to make room for the ids' events
    _check_not_shortened(store, extents)
    written += _append(store, ids.deciding_events(), erasures)
    if cuts := {partition: extent.stop for partition, extent in extents.items() if extent}:
        store.append([(partition, chunks.cut(store.partitions, offset)) for partition, offset in cuts.items()])
        store.delete_before(cuts)
    return Compacted(read, written)


def _append(store: JournalStore, events: Events, erasures: Erasures) -> int:
    """Write events, each to the partition of its context, which a bad copy may have moved it from. Return how many."""
    if len(events):
        encoded = list(chunks.encode(events, store.partitions, time.time_ns() // 1000, erasures.latest))
        for start in range(0, len(encoded), _CHUNKS_PER_WRITE):
            store.append(encoded[start : start + _CHUNKS_PER_WRITE])
    return len(events)


def read_erasures(store: JournalStore, extent: range, known: Erasures | None = None) -> Erasures:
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
        raise UnavailableError("another compaction has just shortened the journal; try again")
