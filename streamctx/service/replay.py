"""From the snapshots and the journal to an engine that is up to date."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import NamedTuple

from streamctx.backends import chunks
from streamctx.backends.errors import RevokedError, StartupError
from streamctx.backends.protocols import Assignment, Backend, Journal, JournalRecords, Offsets, StoredSnapshot
from streamctx.config.service import Settings
from streamctx.engine import Engine
from streamctx.events import Events
from streamctx.formats import snapshot as snapshot_format
from streamctx.formats.snapshot import DamagedSnapshotError, NewerFormatError
from streamctx.service.metrics import Metrics

log = logging.getLogger(__name__)

_REPLAY_ROWS = 200_000
"""The events that a replay gathers for each call of the engine."""

_JOINED_CHUNKS = 250
"""The decoded chunks that become arrays together: few enough to be still in the processor's cache."""

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""The cycle collector's threshold during a replay: more than the objects that one poll keeps alive."""

_PROGRESS_SECONDS = 5.0


class JournalBatch(NamedTuple):
    """The events of some chunks, when each chunk was received (in microseconds), and the offsets after them."""

    events: Events
    received: list[int]
    offsets: Offsets


class JournalReader:
    """Reads the owned partitions of the journal, and makes sure that nothing is missing."""

    def __init__(self, journal: Journal, offsets: Offsets, metrics: Metrics) -> None:
        self._journal, self._metrics = journal, metrics
        self.offsets = dict(offsets)
        self.ends = journal.seek(offsets)
        for partition, end in self.ends.items():
            if end < offsets[partition]:
                raise StartupError(
                    f"journal partition {partition} ends at offset {end}, but its snapshot had reached "
                    f"{offsets[partition]}: records are lost; restore them, or delete the snapshots to go on without"
                )

    def poll(self, timeout: float) -> JournalBatch:
        """Return the next events, waiting up to `timeout` seconds for some."""
        polled = self._journal.poll(timeout)
        decoded = chain.from_iterable(map(self._decode, polled))
        parts: list[Events] = []
        received: list[int] = []
        while group := list(islice(decoded, _JOINED_CHUNKS)):
            parts.append(chunks.join(group))
            received += [chunk.received for chunk in group]
        offsets = {records.partition: records.offsets[-1] + 1 for records in polled}
        self.offsets |= offsets
        return JournalBatch(Events.concat(parts), received, offsets)

    def _decode(self, records: JournalRecords) -> Iterator[chunks.Chunk]:
        partition, partitions = records.partition, self._journal.partitions
        for expected, offset, data in zip(count(self.offsets[partition]), records.offsets, records.values):
            if offset != expected:
                raise StartupError(f"journal partition {partition} has lost records: {offset} came for {expected}")
            try:
                chunk = chunks.decode(data, partitions)
            except StartupError as error:
                raise StartupError(f"offset {offset} of journal partition {partition} {error}") from None
            if chunk is None:
                log.error("offset %d of journal partition %d is not a streamctx record; skipped", offset, partition)
                self._metrics.errors.labels("journal").inc()
            else:
                yield chunk

    @property
    def remaining(self) -> int:
        """How many records are left of those that were there at the start."""
        return sum(max(0, end - self.offsets[partition]) for partition, end in self.ends.items())


class Recovered(NamedTuple):
    """An engine, its reader of the journal, and the snapshots that it began from, without their data."""

    engine: Engine
    reader: JournalReader
    snapshots: dict[int, StoredSnapshot]


def recover(
    settings: Settings, backend: Backend, assignment: Assignment, metrics: Metrics, stopping: threading.Event
) -> Recovered:
    """Build the engine of an assignment. Writes nothing, so that a newer format is refused untouched."""
    found = {p: snapshot for p in assignment.owned if (snapshot := _load(backend, p, metrics)) is not None}
    engine = Engine(settings, partitions=backend.journal.partitions)
    try:
        engine.restore(snapshot.data for snapshot in found.values())
    except Exception:  # whatever is wrong with them, they are never the only copy
        log.warning("the snapshots are damaged; rebuilding them from the journal", exc_info=True)
        metrics.errors.labels("snapshot").inc()
        engine, found = Engine(settings, partitions=backend.journal.partitions), {}
    snapshots = {p: found.pop(p, StoredSnapshot(b"", 0, 0))._replace(data=b"") for p in assignment.owned}
    reader = JournalReader(backend.journal, {p: snapshot.journal for p, snapshot in snapshots.items()}, metrics)
    replay(reader, engine.apply, stopping)
    return Recovered(engine, reader, snapshots)


def replay(reader: JournalReader, apply: Callable[[Events], object], stopping: threading.Event) -> None:
    """Pass the events that remain in the journal to `apply`, in large batches."""
    waiting: list[Events] = []
    reported = time.monotonic()
    with _rare_garbage_collection():
        while reader.remaining:
            if stopping.is_set():
                raise RevokedError
            waiting.append(reader.poll(0.5).events)
            if not reader.remaining or sum(map(len, waiting)) >= _REPLAY_ROWS:
                apply(Events.concat(waiting))
                waiting = []
            if time.monotonic() - reported >= _PROGRESS_SECONDS:
                log.info("replaying the journal: %d records to go", reader.remaining)
                reported = time.monotonic()


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Keep the cycle collector from scanning each poll's records again and again; reference counts free them."""
    thresholds = gc.get_threshold()
    if thresholds[0] == _OBJECTS_BETWEEN_COLLECTIONS:  # another daemon in this process is replaying, and restores them
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _load(backend: Backend, partition: int, metrics: Metrics) -> StoredSnapshot | None:
    try:
        if (snapshot := backend.snapshots.load(partition)) is not None:
            snapshot_format.check(snapshot.data)
    except NewerFormatError as error:
        raise StartupError(f"the snapshot of partition {partition} is refused: {error}") from error
    except DamagedSnapshotError as error:
        log.warning("the snapshot of partition %d is damaged (%s); rebuilding it from the journal", partition, error)
        metrics.errors.labels("snapshot").inc()
        return None
    return snapshot
