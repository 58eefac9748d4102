"""Decode the journal's records into the events that an instance applies."""

import logging
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from streamctx.backends import chunks
from streamctx.backends.errors import StartupError
from streamctx.backends.protocols import Journal, JournalRecords, Offsets
from streamctx.core.events import Events, partition_of
from streamctx.service.conflicts import Conflicts
from streamctx.service.metrics import Metrics
from streamctx.store.erasures import Erasures

log = logging.getLogger(__name__)

_JOINED_CHUNKS = 250  # decoded chunks become arrays this many at a time, while still in the processor's cache


class JournalBatch(NamedTuple):
    """The events of some chunks, when each owned chunk was received (in microseconds), and the offsets after them."""

    events: Events
    received: list[int]
    offsets: Offsets


class JournalReader:
    """Reads all events of the owned partitions and, of the others, the events that can affect any context.

    It starts at `offsets`, or as near after them as the journal begins. It leaves out what its `erasures` cover.
    """

    def __init__(self, journal: Journal, offsets: Offsets, owned: Collection[int], metrics: Metrics) -> None:
        self._journal, self._owned, self._metrics = journal, owned, metrics
        self.erasures = Erasures()
        self.conflicts = Conflicts()
        self._extents = extents = journal.extents()
        self._cuts: set[tuple[int, int]] = set()  # the partitions and offsets at which compactions cut the journal
        self.offsets = {p: min(max(offset, extents[p].start), extents[p].stop) for p, offset in offsets.items()}
        journal.seek(self.offsets)

    @property
    def remaining(self) -> int:
        """How many records are left of those that were there at the start."""
        return sum(max(0, self._extents[partition].stop - offset) for partition, offset in self.offsets.items())

    def check_ends(self, snapshots: Offsets) -> None:
        """Raise `StartupError` if a partition ends before the offset that its snapshot had reached."""
        for partition, offset in snapshots.items():
            if (end := self._extents[partition].stop) < offset:
                raise StartupError(
                    f"journal partition {partition} ends at offset {end}, but its snapshot had reached "
                    f"{offset}: records are lost; restore them, or delete the snapshots to go on without"
                )

    def check_starts(self, snapshots: Offsets) -> None:
        """Raise `StartupError` if records after a snapshot are gone, and no compaction accounts for that."""
        for partition, offset in snapshots.items():
            start = self._extents[partition].start
            if offset < start and (partition, start) not in self._cuts:
                raise chunks.lost_head(partition, start)

    def poll(self, timeout: float) -> JournalBatch:
        """Return the next events, waiting up to `timeout` seconds for some."""
        polled = self._journal.poll(timeout)
        parts: list[Events] = []
        received: list[int] = []
        for group in self._groups(records for records in polled if records.partition in self._owned):
            parts.append(self._join(group))
            received += [chunk.received for chunk in group if chunk.stored.rows]
        for group in self._groups(records for records in polled if records.partition not in self._owned):
            parts.append(self._join(group).across_contexts())
        offsets = {records.partition: records.end for records in polled}
        self.offsets |= offsets
        return JournalBatch(Events.concat(filter(len, parts)), received, offsets)

    def _join(self, group: list[chunks.Chunk]) -> Events:
        events = chunks.join(group, self.erasures)
        self.conflicts.note(events)
        return events

    def _groups(self, polled: Iterable[JournalRecords]) -> Iterator[list[chunks.Chunk]]:
        decoded = chain.from_iterable(map(self._decode, polled))
        return iter(lambda: list(islice(decoded, _JOINED_CHUNKS)), [])

    def _decode(self, records: JournalRecords) -> Iterator[chunks.Chunk]:
        partition, partitions = records.partition, self._journal.partitions
        at_home = {""}
        for offset, chunk in chunks.decode_all(records, partitions):
            if chunk is None:
                log.error("offset %d of journal partition %d is not a streamctx record; skipped", offset, partition)
                self._metrics.errors.labels("journal").inc()
                continue
            if chunk.cut:
                self._cuts.add((partition, chunk.cut))
            if partitions > 1 and not at_home.issuperset(contexts := chunk.stored.context.values):
                _check_home(contexts, partition, partitions, offset)
                at_home.update(contexts)
            yield chunk


def _check_home(contexts: Iterable[str], partition: int, partitions: int, offset: int) -> None:
    for context in filter(None, contexts):
        if (home := partition_of(context, partitions)) != partition:
            raise StartupError(
                f"offset {offset} of journal partition {partition} belongs in partition {home}: the journal was "
                "copied without keeping each record's partition; `streamctx compact` puts them back"
            )
