"""The engine behind its lock, and the journal offsets that it has applied."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Assignment, Backend, Offsets
from streamctx.engine import Engine


class _Write(NamedTuple):
    offsets: Offsets
    rows: int
    reserved: int


class Horizon(NamedTuple):
    """How far another instance must have got to have seen what this one has."""

    written: Offsets  # in a partition that it owns
    crossed: Offsets  # in any partition


class SharedEngine:
    """The state of one back end's assignment of partitions. Use `engine` only inside `locked`."""

    def __init__(self, engine: Engine, backend: Backend, assignment: Assignment, applied: Offsets) -> None:
        self.engine, self.applied = engine, applied
        self.backend, self.assignment = backend, assignment
        assert engine.fit.memory is not None
        self.memory = engine.fit.memory
        self.released = threading.Event()
        self.has_failed = False  # if so, the engine gives no true results. Read it inside `locked`.
        self._lock, self._next_in_line = threading.Lock(), threading.Lock()
        self._progress = threading.Condition()
        self._appended: deque[_Write] = deque()  # by this instance, and not yet applied
        self._backlog = 0  # the events in `_appended`
        self._reserved = 0  # the memory for `_appended`, and for writes under way
        self._acknowledged: Offsets = {}  # the offsets that reads must wait for
        self._written, self._crossed = dict(applied), dict.fromkeys(applied, 0)

    @contextmanager
    def locked(self) -> Iterator[Engine]:
        """Lock the engine. The lock is fair: a waiting thread gets it before the one that just released it."""
        with self._next_in_line:
            self._lock.acquire()
        try:
            yield self.engine
        finally:
            self._lock.release()

    def mark_failed(self) -> None:
        """Wait for any read that holds the engine, and warn off those that are about to lock it."""
        with self.locked():
            self.has_failed = True

    def room(self) -> int:
        """Return the memory that is left for labels, beyond those on their way to the engine."""
        with self._progress:
            return max(self.memory.least_room - self._reserved, 0)

    def reserve(self, size: int) -> int:
        """Take memory for a write, until it is applied; or give it back, with a negative size. Return the size."""
        with self._progress:
            self._reserved += size
        return size

    def note_appended(self, offsets: Offsets, rows: int, *, reserved: int = 0, reads_wait: bool) -> None:
        """Record a write to the journal. With `reads_wait`, `await_acknowledged` waits until it is applied."""
        here = {partition: offset for partition, offset in offsets.items() if partition in self.applied}
        with self._progress:
            if self._reached(here):
                self._reserved -= reserved
            else:
                self._appended.append(_Write(here, rows, reserved))
                self._backlog += rows
                if reads_wait:
                    self._acknowledged |= {p: max(offset, self._acknowledged.get(p, 0)) for p, offset in here.items()}

    def note_written(self, offsets: Offsets) -> None:
        """Record the offsets just past any write of this instance."""
        with self._progress:
            self._written |= {partition: max(offset, self._written[partition]) for partition, offset in offsets.items()}

    def horizon(self) -> Horizon:
        """Return the ends of all that this instance has written, and of the crossing events that it has applied."""
        with self._progress:
            return Horizon(dict(self._written), dict(self._crossed))

    def note_applied(self, offsets: Offsets, crossed: Offsets) -> None:
        """Record that the engine has taken the journal up to these offsets, and where its last crossing events end."""
        with self._progress:
            self.applied |= offsets
            self._crossed |= crossed
            while self._appended and self._reached(self._appended[0].offsets):
                write = self._appended.popleft()
                self._backlog -= write.rows
                self._reserved -= write.reserved
            self._progress.notify_all()

    def await_room(self, rows: int, timeout: float | None) -> None:
        """Wait until at most this many events written here have yet to reach the engine."""
        self._await(lambda: self._backlog <= rows, timeout, "too many labels are waiting to be applied")

    def await_acknowledged(self, timeout: float) -> None:
        """Wait until the engine has applied the writes that reads must see, as of this call."""
        with self._progress:
            acknowledged = dict(self._acknowledged)
        self._await(lambda: self._reached(acknowledged), timeout, "the latest labels have not been applied yet")

    def release(self) -> None:
        """Mark the assignment as ended, and wake the waiting threads."""
        with self._progress:
            self.released.set()
            self._progress.notify_all()

    def _reached(self, offsets: Offsets) -> bool:
        return all(self.applied[partition] >= offset for partition, offset in offsets.items())

    def _await(self, condition: Callable[[], bool], timeout: float | None, problem: str) -> None:
        with self._progress:
            if not self._progress.wait_for(lambda: self.released.is_set() or condition(), timeout):
                raise UnavailableError(f"{problem}; try again shortly")
        if self.released.is_set():
            raise UnavailableError("the partitions are changing hands; try again shortly")
