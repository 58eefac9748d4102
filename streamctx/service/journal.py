"""Read events from the journal and append them to it, noting those that could outrank a later write."""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Journal, JournalRecords, Offsets
from streamctx.core.events import CLOCK_SKEW, NO_TIME, Events, Kind, Variant, partition_of
from streamctx.service.metrics import Metrics
from streamctx.store.erasures import Erasures

log = logging.getLogger(__name__)

_JOINED_CHUNKS = 250  # decoded chunks become arrays this many at a time, while still in the processor's cache
_PROBE_SECONDS = 1.0


class Conflicts:
    """Tells cheaply that a write cannot be outranked, so its receipt need not wait for the engine. Thread-safe."""

    def __init__(self) -> None:
        self._dated_until = NO_TIME  # the latest time of an event that was dated in the future
        self._has_retracted_ids = False
        self._lock = threading.Lock()

    def note(self, events: Events) -> None:
        """Record events that are read from the journal, or written to it."""
        latest = int(events.time.max(initial=NO_TIME, where=events.kind < Kind.FREEZE))
        self._add(latest if latest > time.time_ns() // 1000 else NO_TIME, retracts_ids=Kind.RETRACT_ID in events.kind)

    def note_snapshots(self, *, retract_ids: bool) -> None:
        """Allow for the events that snapshots stand for, whose times are not known here."""
        self._add(time.time_ns() // 1000 + CLOCK_SKEW, retracts_ids=retract_ids)

    def _add(self, dated_until: int, *, retracts_ids: bool) -> None:
        with self._lock:
            self._dated_until = max(self._dated_until, dated_until)
            self._has_retracted_ids |= retracts_ids

    def may_outrank(self, events: Events, received: int) -> bool:
        """Tell whether any of some events, received at a time in microseconds, could be outranked."""
        return bool(
            np.any(events.time < received)
            or received <= self._dated_until
            or Variant.FIRST in events.variant
            or (self._has_retracted_ids and events.id_key.any())
        )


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
                raise chunks.missing_records_error(partition, start)

    def poll(self, timeout: float) -> tuple[Events, list[int]]:
        """Wait up to `timeout` seconds for events. Return them, and when each owned chunk came, in microseconds."""
        polled = self._journal.poll(timeout)
        parts: list[Events] = []
        received: list[int] = []
        for group in self._groups(records for records in polled if records.partition in self._owned):
            parts.append(self._join(group))
            received += [chunk.received for chunk in group if chunk.stored.rows]
        for group in self._groups(records for records in polled if records.partition not in self._owned):
            parts.append(self._join(group).across_contexts())
        self.offsets |= {records.partition: records.end for records in polled}
        return Events.concat(filter(len, parts)), received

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


class JournalWriter:
    """Threads may share one. After a failure it probes with blank writes, as an unready instance is sent no labels."""

    def __init__(self, journal: Journal, released: threading.Event, erased_until: int, conflicts: Conflicts) -> None:
        self.conflicts = conflicts
        self._journal, self._released, self._erased_until = journal, released, erased_until
        self._probing = threading.Lock()
        self.works = True  # whether the last write succeeded

    def append(self, events: Events, received: int) -> Offsets:
        """Return once the events are durable, with the offsets just past them."""
        self.conflicts.note(events)
        encoded = list(chunks.encode(events, self._journal.partitions, received, self._erased_until))
        try:
            offsets = self._journal.append(encoded)
        except UnavailableError as error:
            if self.works and not self._released.is_set():
                log.warning("not ready, until the journal takes writes again: %s", error)
            self.works = False
            sizes = {partition: len(data) for partition, data in encoded}
            threading.Thread(target=self._probe, args=(sizes,), name="streamctx-probe", daemon=True).start()
            raise
        self.works = True
        return offsets

    def _probe(self, sizes: dict[int, int]) -> None:
        if not self._probing.acquire(blocking=False):
            return
        blanks = [(partition, chunks.blank(self._journal.partitions, size)) for partition, size in sizes.items()]
        try:
            while not self._released.wait(_PROBE_SECONDS) and not self.works:
                with suppress(UnavailableError, StartupError):
                    self._journal.append(blanks)
                    self.works = True
        finally:
            self._probing.release()
