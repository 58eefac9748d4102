"""The embedded back end: one partition, in one SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from streamctx.backends import epochs
from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import (
    Assignment,
    Card,
    ForeignPosteriors,
    JournalRecords,
    JournalStore,
    Offsets,
    Publication,
    Report,
    StoredSnapshot,
)
from streamctx.core.messages import Rejection
from streamctx.store.erasures import Erasures
from streamctx.store.errors import DamagedSnapshotError

FORMAT = 3
"""The version of the tables, kept as SQLite's `user_version`. Format 1 differs only in what the epoch means."""

FILE_NAME = "streamctx.db"

_SCHEMA = f"""
BEGIN;
CREATE TABLE journal (position INTEGER PRIMARY KEY, chunk BLOB NOT NULL);
CREATE TABLE snapshot (part INTEGER PRIMARY KEY, journal INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE owner (epoch INTEGER NOT NULL);
INSERT INTO owner VALUES (0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ADDED_IN_FORMAT_3 = """
CREATE TABLE IF NOT EXISTS journal_start (position INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS tally (data BLOB NOT NULL);
"""
_INCREMENTAL = 2  # as a value of `auto_vacuum`
_STEP_BYTES = 2**22  # that one transaction deletes, or gives back to the file system, while writes wait
_STEP_ROWS = 20_000
_PAUSE_SECONDS = 0.002  # between those transactions, in which a waiting thread takes the connection
_ROW_OVERHEAD = 39  # a page's size less this is the longest chunk that stays within it; see SQLite's file format
_FILLED_PAGES = 8  # SQLite moves rows among three neighbouring pages
_PART_BYTES = 2**24
_POLL_BYTES = 2**21


class LockedError(StartupError):
    """Another process has the data directory."""


class _Database:
    """The connection, which threads take turns with, and the lock on its directory."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self._mutex = threading.Lock()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                stack.callback(_lock_directory(directory).close)
                self._connection = sqlite3.connect(self.path, check_same_thread=False)
                stack.callback(self._connection.close)
                self._prepare()
                self._open = stack.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise StartupError(f"cannot use the data directory {directory}: {_cause(error)}") from error

    def _prepare(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise StartupError(
                f"{self.path} has format {version}, newer than the {FORMAT} that this release reads; upgrade streamctx"
            )
        self._connection.execute("PRAGMA secure_delete = ON")
        if version == 0:  # before anything is written
            self._connection.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute("PRAGMA synchronous = FULL")
        self._connection.execute(f"PRAGMA journal_size_limit = {_PART_BYTES}")
        if version == 0:
            self._connection.executescript(_SCHEMA)
        self._connection.executescript(_ADDED_IN_FORMAT_3)
        with suppress(UnavailableError):  # such as for a full disk; the next compaction tries again
            self._convert()

    def _convert(self) -> None:
        """Rebuild a file of format 1 or 2, whose free pages cannot be given back a few at a time, nor were wiped."""
        with self.transaction() as connection:
            if connection.execute("PRAGMA auto_vacuum").fetchone()[0] != _INCREMENTAL:
                connection.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
                connection.execute("VACUUM")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> None:
        """Give the free pages back to the file system, in short steps, and empty the write-ahead log."""
        self._convert()
        while True:
            with self.transaction() as connection:
                if not connection.execute("PRAGMA freelist_count").fetchone()[0]:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    return
                (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
                connection.executescript(f"PRAGMA incremental_vacuum({_STEP_BYTES // page_bytes})")
            time.sleep(_PAUSE_SECONDS)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit what the block does, or none of it."""
        try:
            with self._mutex, self._connection:
                yield self._connection
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise UnavailableError(f"cannot use {self.path}: {_cause(error)}") from error
        except sqlite3.DatabaseError as error:
            raise StartupError(f"{self.path} is damaged ({error}); restore it from a backup") from error

    def close(self) -> None:
        with self._mutex:
            self._open.close()


def _lock_directory(directory: Path) -> sqlite3.Connection:
    """Hold an empty database open for writing: a lock that works on every system, and ends with the process."""
    lock = sqlite3.connect(directory / "lock", timeout=0, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise LockedError(f"the data directory {directory} is locked: another daemon is using it") from None
        raise
    return lock


def _cause(error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_FULL":
        return "the disk is full"
    return f"{error}; the disk may be full" if name.startswith("SQLITE_IOERR") else str(error)


class _SqliteJournal:
    """A `Journal`, and its `JournalStore`."""

    partitions = 1

    def __init__(self, database: _Database) -> None:
        self._database = database
        self.directory = database.path.parent
        self._grown = threading.Event()
        self._next = 0
        self.assignment = Assignment((0,), {})
        with database.transaction() as connection:
            (first,) = connection.execute("SELECT min(position) FROM journal").fetchone()
            (last,) = connection.execute("SELECT max(position) FROM journal").fetchone()
            (start,) = connection.execute("SELECT max(position) FROM journal_start").fetchone()
        self._start: int = max(first or 0, start or 0)
        self._end: int = 0 if last is None else last + 1

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        with self._database.transaction() as connection:
            rows = [(position, data) for position, (_, data) in enumerate(chunks, self._end)]
            connection.executemany("INSERT OR REPLACE INTO journal VALUES (?, ?)", rows)
            connection.commit()
            self._end = end = self._end + len(rows)
        self._grown.set()
        return {0: end}

    def join(self) -> bool:
        return True

    def revoked(self) -> tuple[Set[int], bool]:
        return frozenset(), False

    def let_go(self, partitions: Set[int]) -> None:
        pass

    def extents(self) -> dict[int, range]:
        return {0: range(self._start, self._end)}

    def seek(self, offsets: Offsets) -> None:
        self._next = offsets[0]

    def listen(self, partitions: Collection[int]) -> None:
        """Hear nothing, since there is no other instance."""

    def report(self, reports: Sequence[Report]) -> None:
        """Tell nobody."""

    def delete_reports(self) -> None:
        """Delete nothing, since none are stored."""

    def poll(self, timeout: float) -> list[JournalRecords]:
        self._grown.clear()
        if not self.lag():
            self._grown.wait(timeout)
        if not self.lag():
            return []
        records = self._first_records(range(self._next, self._end))
        self._next = records.end
        return [records]

    def read(self, partition: int, extent: range) -> Iterator[JournalRecords]:
        while extent:
            records = self._first_records(extent)
            yield records
            extent = range(records.end, extent.stop)

    def _first_records(self, extent: range) -> JournalRecords:
        query = "SELECT position, CAST(chunk AS BLOB) FROM journal WHERE position >= ? ORDER BY position"
        values, size = [], 0
        with self._database.transaction() as connection, closing(connection.execute(query, (extent.start,))) as rows:
            if extent.start < self._start:
                raise RevokedError
            for expected, (position, data) in zip(extent, rows, strict=False):
                if position != expected:
                    raise StartupError(f"journal partition 0 has lost records: {position} came for {expected}")
                values.append(data)
                if (size := size + len(data)) >= _POLL_BYTES:
                    break
        if not values:
            raise StartupError(f"journal partition 0 has lost its records from offset {extent.start} on")
        return JournalRecords(0, list(extent[: len(values)]), values, extent.start + len(values))

    def is_still_owner(self, patience: float = 0) -> bool:
        return True

    def lag(self) -> int:
        return max(0, self._end - self._next)

    def delete_before(self, offsets: Offsets) -> None:
        """Move the start at once, and then remove the rows before it in short steps, which a crash may interrupt."""
        with self._database.transaction() as connection:
            start = max(self._start, offsets[0])
            connection.execute("DELETE FROM journal_start")
            connection.execute("INSERT INTO journal_start VALUES (?)", (start,))
            connection.commit()
            self._start = start
        while self._delete_some(start):
            time.sleep(_PAUSE_SECONDS)
        self._overwrite_first_pages()
        self._database.shrink()

    def _delete_some(self, stop: int) -> bool:
        """Delete a few megabytes of the rows before a position, and tell whether there were any."""
        query = "SELECT position, length(chunk) FROM journal WHERE position < ? ORDER BY position LIMIT ?"
        last, size = None, 0
        with self._database.transaction() as connection:
            with closing(connection.execute(query, (stop, _STEP_ROWS))) as rows:
                for position, length in rows:
                    last, size = position, size + length
                    if size >= _STEP_BYTES:
                        break
            connection.execute("DELETE FROM journal WHERE position <= ?", (last,))
        return last is not None

    def _overwrite_first_pages(self) -> None:
        """Fill the table's first pages with zeros for a moment.

        Deleting moves rows between those pages, and `secure_delete` does not wipe the copies that this leaves behind.
        """
        with self._database.transaction() as connection:
            (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
            fillers = [(position, page_bytes - _ROW_OVERHEAD) for position in range(-_FILLED_PAGES, 0)]
            connection.executemany("INSERT INTO journal VALUES (?, zeroblob(?))", fillers)
            connection.execute("DELETE FROM journal WHERE position < 0")

    def close(self) -> None:
        """Leave the file open: it is the back end's."""


class _SqliteSnapshots:
    def __init__(self, database: _Database) -> None:
        self._database = database

    def load(self, partition: int) -> StoredSnapshot | None:
        try:
            with self._database.transaction() as connection:
                parts = connection.execute("SELECT journal, CAST(data AS BLOB) FROM snapshot ORDER BY part").fetchall()
                (tally,) = connection.execute("SELECT CAST(max(data) AS BLOB) FROM tally").fetchone()
        except StartupError as error:
            raise DamagedSnapshotError(str(error.__cause__)) from error
        return StoredSnapshot(b"".join(data for _, data in parts), parts[0][0], tally=tally or b"") if parts else None

    def save(self, partition: int, snapshot: StoredSnapshot) -> None:
        data = memoryview(snapshot.data)
        starts = enumerate(range(0, len(data), _PART_BYTES))
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM snapshot")
            parts = ((part, snapshot.journal, data[start : start + _PART_BYTES]) for part, start in starts)
            connection.executemany("INSERT INTO snapshot VALUES (?, ?, ?)", parts)
            connection.execute("DELETE FROM tally")
            connection.execute("INSERT INTO tally VALUES (?)", (snapshot.tally,))

    def discard(self, partition: int) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM snapshot")

    def claim(self, partition: int, above: int = 0) -> int:
        with self._database.transaction() as connection:
            (stored,) = connection.execute("SELECT epoch FROM owner").fetchone()
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            epoch = epochs.next_epoch(max(above, epochs.from_format_1(stored) if version == 1 else stored))
            connection.execute("UPDATE owner SET epoch = ?", (epoch,))
            connection.execute(f"PRAGMA user_version = {FORMAT}")
        return epoch


class _NoOutput:
    """An `Output` that only counts. Results are read from the engine, and rejections are in HTTP receipts."""

    is_retained = False

    def __init__(self) -> None:
        self._published = 0

    def resume(self, offsets: Offsets) -> list[int]:
        self._published = offsets[0]
        return []

    def publish(
        self, publications: Sequence[Publication], cards: Sequence[Card], decisions: Sequence[Publication]
    ) -> None:
        self._published += len(publications)

    def forget(self, partitions: Collection[int]) -> None:
        pass

    def erase_cards(self, partitions: Collection[int], erasures: Erasures) -> None:
        pass

    def reject(self, rejections: Sequence[Rejection]) -> None:
        pass

    def foreign_posteriors(self) -> list[ForeignPosteriors]:
        return []

    def position(self, partition: int) -> int:
        return self._published


class SqliteBackend:
    """A `Backend` in a directory, which it creates and locks."""

    trust = bundles = None

    def __init__(self, directory: Path) -> None:
        self._database = _Database(directory)
        try:
            self.journal = _SqliteJournal(self._database)
        except (UnavailableError, StartupError) as error:
            self._database.close()
            raise StartupError(str(error)) from error
        self.snapshots = _SqliteSnapshots(self._database)
        self.output = _NoOutput()

    def source(self, assignment: Assignment, on_expired: Callable[[int], None]) -> None:
        """Return no input source: labels arrive by HTTP alone."""

    def input_ends(self) -> str:
        return ""

    def store(self) -> JournalStore:
        return self.journal

    def close(self) -> None:
        self._database.close()
