"""Recover an engine from the snapshots and the journal."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Assignment, Backend, StoredSnapshot
from streamctx.core.events import SHARED, Events
from streamctx.engine import Engine
from streamctx.engine.state.erasing import is_named_in_fit, is_named_in_snapshot
from streamctx.service.crossing import UnscopedIds
from streamctx.service.erasure import Erased, ErasedError
from streamctx.service.journal_reader import JournalReader
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.erasures import Erasures
from streamctx.store.formats import snapshot as snapshot_format
from streamctx.store.formats.snapshot import DamagedSnapshotError, NewerFormatError, PartitionState

log = logging.getLogger(__name__)

_REPLAY_ROWS = 200_000  # the events that a replay gathers for each call of the engine
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # the cycle collector's threshold in a replay: more than one poll keeps alive
_PROGRESS_SECONDS = 5.0
_NO_SNAPSHOT = StoredSnapshot(b"")


class Recovered(NamedTuple):
    """An engine, its reader of the journal, and the snapshots that it began from, without their data."""

    shared: SharedEngine
    reader: JournalReader
    snapshots: dict[int, StoredSnapshot]
    erased_until: dict[int, int]  # for each stored snapshot, used or not, the time of its latest erasure, or 0
    unscoped_ids: UnscopedIds | None  # if there are other partitions for them to reach
    overlapping: Events  # what that found in the replay, which must be journaled before any snapshot is saved


def recover(
    new_engine: Callable[[], Engine],
    backend: Backend,
    assignment: Assignment,
    metrics: Metrics,
    stopping: threading.Event,
    erasures: Erasures,
) -> Recovered:
    """Build the engine of an assignment. Writes nothing, so that a newer format is refused untouched.

    Raises `ErasedError` if it comes upon a further erasure, whose subject it may have loaded.
    """
    owned, partitions = assignment.owned, backend.journal.partitions
    wanted = owned if len(owned) == partitions == 1 else (SHARED, *owned)
    engine, snapshots, erased_until = _restore(new_engine, backend, wanted, metrics, erasures)
    engine.apply(erasures.events())
    crossing = snapshots[SHARED] if SHARED in snapshots else StoredSnapshot(b"", followed=(snapshots[0].journal,))
    reader = JournalReader(backend.journal, crossing, metrics)
    reader.erasures = engine.erasures
    if any(snapshot.journal or any(snapshot.followed) for snapshot in snapshots.values()):
        may_retract_elsewhere = len(owned) < partitions and reader.crossed[0] > 0
        reader.conflicts.note_snapshots(retract_ids=may_retract_elsewhere or bool(engine.labels.ids.retracted.any()))
    reader.own({partition: snapshots[partition] for partition in owned})
    unscoped_ids, overlapping = UnscopedIds(engine.labels.ids) if partitions > 1 else None, []

    def apply(events: Events) -> None:
        engine.apply(events)
        if unscoped_ids is not None:
            overlapping.append(unscoped_ids.overlapping(events))

    replay(reader, apply, stopping)
    if is_named_in_fit(engine.erasures.after(max(erasures.latest, min(erased_until.values()))), engine.fit):
        raise ErasedError(Erased(engine.erasures))
    shared = SharedEngine(engine, backend, assignment, reader.offsets)
    shared.note_applied(reader.offsets, reader.crossed)
    return Recovered(shared, reader, snapshots, erased_until, unscoped_ids, Events.concat(overlapping))


def _restore(
    new_engine: Callable[[], Engine], backend: Backend, wanted: tuple[int, ...], metrics: Metrics, erasures: Erasures
) -> tuple[Engine, dict[int, StoredSnapshot], dict[int, int]]:
    """Load snapshots into an engine, holding one at a time, and leaving out those that name what has been erased."""
    snapshots, erased_until = dict.fromkeys(wanted, _NO_SNAPSHOT), dict.fromkeys(wanted, 0)
    unread = iter(wanted)

    def load(partition: int) -> PartitionState | None:
        if (snapshot := _load(backend, partition, metrics)) is None:
            return None
        state = PartitionState.decode(snapshot.data)
        erased_until[partition] = Erasures().updated_by(state.rules).latest
        if (later := erasures.after(erased_until[partition])) and is_named_in_snapshot(later, state):
            return None
        snapshots[partition] = snapshot._replace(data=b"")
        return state

    engine = new_engine()
    try:
        engine.snapshots.restore(filter(None, map(load, unread)))
    except (StartupError, UnavailableError):
        raise
    except Exception:  # whatever is wrong with them, they are never the only copy
        log.warning("the snapshots are damaged; rebuilding them from the journal", exc_info=True)
        metrics.errors.labels("snapshot").inc()
        for partition in unread:  # each has to be loaded before it can be replaced
            _load(backend, partition, metrics)
        return new_engine(), dict.fromkeys(wanted, _NO_SNAPSHOT), dict.fromkeys(wanted, 0)
    return engine, snapshots, erased_until


def replay(reader: JournalReader, apply: Callable[[Events], object], stopping: threading.Event) -> None:
    """Pass the events that remain in the journal to `apply`, in large batches."""
    waiting: list[Events] = []
    reported = time.monotonic()
    with rare_garbage_collection():
        while reader.remaining:
            if stopping.is_set():
                raise RevokedError
            waiting.append(reader.poll(0.5)[0])
            if not reader.remaining or sum(map(len, waiting)) >= _REPLAY_ROWS:
                apply(Events.concat(waiting))
                waiting = []
            if time.monotonic() - reported >= _PROGRESS_SECONDS:
                log.info("replaying the journal: %d records to go", reader.remaining)
                reported = time.monotonic()


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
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
