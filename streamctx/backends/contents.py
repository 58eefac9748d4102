"""Reading a whole journal, with no daemon."""

from collections.abc import Collection, Iterator

from streamctx.backends import chunks
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalStore
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, Kind, partition_of
from streamctx.store.erasures import Erasures
from streamctx.store.graph import Graph
from streamctx.store.table import Labels


def read_erasures(store: JournalStore, extent: range, known: Erasures | None = None) -> Erasures:
    """Add to `known` the erasures in a range of offsets of partition 0, which has a copy of every erasure."""
    erasures = known or Erasures()
    for records in store.read(0, extent):
        decoded = (chunk for _, chunk in chunks.decode_all(records, store.partitions))
        erasures = erasures.with_those_in(chunks.join([c for c in decoded if c and Kind.ERASE in c.stored.kind]))
    return erasures


def read_events(store: JournalStore, partition: int, extent: range, erasures: Erasures) -> Iterator[Events]:
    """Yield a partition's events that are not erased. Raises `StartupError` if it has lost any."""
    is_complete = extent.start == 0
    for records in store.read(partition, extent):
        decoded = [chunk for _, chunk in chunks.decode_all(records, store.partitions) if chunk is not None]
        is_complete = is_complete or any(chunk.cut == extent.start for chunk in decoded)
        yield chunks.join(decoded, erasures)
    if not is_complete and store.extents()[partition].start == extent.start:
        raise chunks.lost_head(partition, extent.start)


def read_labels(store: JournalStore, settings: ModelSettings, contexts: Collection[str] | None = None) -> Labels:
    """Return the journal's label table. With `contexts`, it has only their events and the global ones."""
    extents, labels = store.extents(), Labels(Graph(settings, store.partitions))
    erasures = read_erasures(store, extents[0])
    wanted = None if contexts is None else {"", *contexts}
    for partition in extents if wanted is None else {partition_of(context, store.partitions) for context in wanted}:
        for events in read_events(store, partition, extents[partition], erasures):
            labels.apply(events if wanted is None else events.take(events.context.numbers(wanted.__contains__) > 0))
    check_not_shortened(store, extents)
    return labels


def check_not_shortened(store: JournalStore, extents: dict[int, range]) -> None:
    """Raise `UnavailableError` if a compaction has deleted records since the journal had these extents."""
    if any(extent.start != extents[partition].start for partition, extent in store.extents().items()):
        raise UnavailableError("another compaction has just shortened the journal; try again")
