"""The engine behind its lock, the partitions that it serves, and the journal offsets that it has applied."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Assignment, Backend, Offsets
from streamctx.engine import Engine
from streamctx.store.errors import DamagedColdStoreError

T = TypeVar("T")

REBUILDING = "the daemon is rebuilding its cold store; try again shortly"


class _Write(NamedTuple):
    offsets: Offsets
    rows: int


class Horizon(NamedTuple):
    """How far another instance must have got to have seen what this one has."""

    written: Offsets  # in a partition that it owns
    crossed: Offsets  # in any partition


class SharedEngine:
    """An engine, and all that threads share of it. Use `engine` only inside `locked`."""

    def __init__(self, engine: Engine, backend: Backend) -> None:
        self.engine, self.backend = engine, backend
        self.id = secrets.token_hex(8)
        self.held: Set[int] = frozenset()  # the partitions in the engine
        self.served: Set[int] = frozenset()  # those of them that have caught up
        self.erased_until = 0  # the time of the latest erasure that the engine has carried out
        self.stores_erased_until = 0  # likewise, for all that this instance has stored
        self.applied = dict.fromkeys(range(backend.journal.partitions), 0)
        self.released = threading.Event()
        self.failure: Exception | None = None  # after which the engine gives no true results
        self._lock, self._next_in_line = threading.Lock(), threading.Lock()
        self._progress = threading.Condition()
        self._appended: deque[_Write] = deque()  # by this instance, and not yet applied
        self.backlog = 0  # the events in `_appended`
        self._acknowledged: Offsets = {}  # the offsets that reads must wait for
        self._written, self._crossed = dict(self.applied), dict(self.applied)
        self._read = dict(self.applied)  # how far the contexts are applied that are not in `_behind`
        self._behind: dict[str, Offsets] = {}  # how far those are that have events waiting

    @property
    def assignment(self) -> Assignment:
        """The partitions that are served here, and the owners of the others. One that is on its way has none."""
        owned, elsewhere = self.backend.journal.assignment
        here = tuple(partition for partition in owned if partition in self.served)
        return Assignment(here, elsewhere | {partition: "" for partition in owned if partition not in here})

    def serve(self, partitions: Set[int]) -> None:
        """Serve exactly these partitions. Reads of a new one wait for all that this instance has written to it."""
        with self._progress:
            self._acknowledged |= {partition: self._written[partition] for partition in partitions - self.served}
            self.served = frozenset(partitions)

    @contextmanager
    def locked(self) -> Iterator[Engine]:
        """Lock the engine. The lock is fair: a waiting thread gets it before the one that just released it.

        An error that may have caught nodes between memory and the cold store becomes the `failure`.
        """
        with self._next_in_line:
            self._lock.acquire()
        changes = self.engine.archive.changes
        try:
            if self.failure is not None:
                raise UnavailableError("the daemon is loading its state again") from self.failure
            yield self.engine
        except Exception as error:
            if self.failure is None and (
                isinstance(error, DamagedColdStoreError) or changes != self.engine.archive.changes
            ):
                self.failure = error
            raise
        finally:
            self._lock.release()

    def finish(self, prepared: Callable[[], T], prepare: Callable[[Engine], Callable[[], T]]) -> T:
        """Finish a long read outside the lock. If a bundle has gone since it was prepared, do it again inside."""
        with suppress(DamagedColdStoreError):
            return prepared()
        try:
            with self.locked() as engine:
                return prepare(engine)()
        except DamagedColdStoreError as error:
            raise UnavailableError(REBUILDING) from error

    def mark_failed(self, error: Exception) -> None:
        """Wait for any read that holds the engine, and turn away all later ones."""
        with self._lock:
            self.failure = self.failure or error

    def note_appended(self, offsets: Offsets, rows: int, *, reads_wait: bool) -> None:
        """Record a write to the journal. With `reads_wait`, `await_acknowledged` waits until it is applied."""
        with self._progress:
            if not self._reached(offsets):
                self._appended.append(_Write(offsets, rows))
                self.backlog += rows
                if reads_wait:
                    self._acknowledged = _furthest(self._acknowledged, offsets)

    def acknowledge_once_applied(self, offsets: Offsets, timeout: float) -> None:
        """Wait for a write to be applied, so that reads need not. After `timeout`, they wait for the rest of it."""
        with self._progress:
            self._progress.wait_for(lambda: self.released.is_set() or self._reached(offsets), timeout)
            self._acknowledged = _furthest(self._acknowledged, offsets)

    @property
    def has_waiting_texts(self) -> bool:
        return bool(self._behind)

    def note_written(self, offsets: Offsets) -> None:
        """Record the offsets just past any write of this instance."""
        with self._progress:
            self._written = _furthest(self._written, offsets)

    def horizon(self) -> Horizon:
        """Return the ends of all that this instance has written, and of the crossing events that it has applied."""
        with self._progress:
            return Horizon(dict(self._written), dict(self._crossed))

    def note_applied(self, offsets: Offsets, crossed: Offsets, read: Offsets, behind: dict[str, Offsets]) -> None:
        """Record that the engine has the journal up to `offsets`; and up to `read`, but for the contexts `behind`.

        Its last crossing events end at `crossed`. A partition that is being loaded goes back, and holds up no read.
        """
        with self._progress:
            self.applied, self._read = _furthest(self.applied, offsets), _furthest(self._read, read)
            self._behind = {context: _furthest(self.applied, own) for context, own in behind.items()}
            self._crossed |= crossed
            while self._appended and self._reached(self._appended[0].offsets):
                self.backlog -= self._appended.popleft().rows
            self._progress.notify_all()

    def await_room(self, rows: int, timeout: float | None) -> None:
        """Wait until at most this many events written here have yet to reach the engine."""
        self._await(lambda: self.backlog <= rows, timeout, "too many labels are waiting to be applied")

    def await_acknowledged(self, timeout: float, context: str | None = None) -> None:
        """Wait until the engine has applied the writes that reads of a context, or of all, must see as of this call."""
        acknowledged, problem = self._acknowledged, "the latest labels have not been applied yet"
        self._await(lambda: self._reached(acknowledged, context), timeout, problem)

    def release(self) -> None:
        """Mark the engine as no longer served, and wake the waiting threads."""
        with self._progress:
            self.released.set()
            self._progress.notify_all()

    def _reached(self, offsets: Offsets, context: str | None = None) -> bool:
        applied = self.applied if context is None else self._behind.get(context, self._read)
        return all(applied[partition] >= offset for partition, offset in offsets.items())

    def _await(self, condition: Callable[[], bool], timeout: float | None, problem: str) -> None:
        with self._progress:
            if not self._progress.wait_for(lambda: self.released.is_set() or condition(), timeout):
                raise UnavailableError(f"{problem}; try again shortly")
        if self.released.is_set():
            raise UnavailableError("the daemon is loading its state again; try again shortly")


def _furthest(offsets: Offsets, others: Offsets) -> Offsets:
    return offsets | {partition: max(offset, offsets.get(partition, 0)) for partition, offset in others.items()}
