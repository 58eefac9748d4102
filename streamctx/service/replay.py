"""From the snapshots and the journal to an engine that is up to date."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Assignment, Backend, StoredSnapshot
from streamctx.engine import Engine
from streamctx.events import SHARED, Events
from streamctx.formats import snapshot as snapshot_format
from streamctx.formats.snapshot import DamagedSnapshotError, NewerFormatError
from streamctx.service.journal_reader import JournalReader
from streamctx.service.metrics import Metrics

log = logging.getLogger(__name__)

_REPLAY_ROWS = 200_000
"""The events that a replay gathers for each call of the engine."""

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""The cycle collector's threshold during a replay: more than the objects that one poll keeps alive."""

_PROGRESS_SECONDS = 5.0

_NO_SNAPSHOT = StoredSnapshot(b"")


class Recovered(NamedTuple):
    """An engine, its reader of the journal, and the snapshots that it began from, without their data."""

    engine: Engine
    reader: JournalReader
    snapshots: dict[int, StoredSnapshot]


def recover(
    new_engine: Callable[[], Engine],
    backend: Backend,
    assignment: Assignment,
    metrics: Metrics,
    stopping: threading.Event,
) -> Recovered:
    """Build the engine of an assignment. Writes nothing, so that a newer format is refused untouched."""
    owned, partitions = assignment.owned, backend.journal.partitions
    engine, snapshots = _restore(new_engine, backend, (SHARED, *owned) if owned and partitions > 1 else owned, metrics)
    covered = {partition: snapshots[partition].journal for partition in owned}
    offsets = dict(covered)
    if SHARED in snapshots:
        followed = snapshots[SHARED].followed or (0,) * partitions
        offsets = {partition: min(at, covered.get(partition, at)) for partition, at in enumerate(followed)}
    reader = JournalReader(backend.journal, offsets, owned, metrics)
    reader.check_ends(covered)
    replay(reader, engine.apply, stopping)
    reader.check_starts(covered)
    return Recovered(engine, reader, snapshots)


def _restore(
    new_engine: Callable[[], Engine], backend: Backend, wanted: tuple[int, ...], metrics: Metrics
) -> tuple[Engine, dict[int, StoredSnapshot]]:
    """Load snapshots into an engine, holding one at a time."""
    snapshots = dict.fromkeys(wanted, _NO_SNAPSHOT)

    def load(partition: int) -> bytes:
        snapshot = _load(backend, partition, metrics) or _NO_SNAPSHOT
        snapshots[partition] = snapshot._replace(data=b"")
        return snapshot.data

    engine, stored = new_engine(), filter(None, map(load, wanted))
    try:
        engine.restore(stored)
    except (StartupError, UnavailableError):
        raise
    except Exception:  # whatever is wrong with them, they are never the only copy
        log.warning("the snapshots are damaged; rebuilding them from the journal", exc_info=True)
        metrics.errors.labels("snapshot").inc()
        for _ in stored:  # each has to be loaded before it can be replaced
            pass
        return new_engine(), dict.fromkeys(wanted, _NO_SNAPSHOT)
    return engine, snapshots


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
    subject = "ids and exclusions" if partition == SHARED else f"partition {partition}"
    try:
        if (snapshot := backend.snapshots.load(partition)) is not None:
            snapshot_format.check(snapshot.data)
    except NewerFormatError as error:
        raise StartupError(f"the snapshot of {subject} is refused: {error}") from error
    except DamagedSnapshotError as error:
        log.warning("the snapshot of %s is damaged (%s); rebuilding it from the journal", subject, error)
        metrics.errors.labels("snapshot").inc()
        return None
    return snapshot
