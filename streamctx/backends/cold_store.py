"""The cold store: one SQLite file on local disk. It is only ever a cache of what the journal says."""

import itertools
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.store.cold import Blob
from streamctx.store.errors import ColdStoreError, DamagedColdStoreError
from streamctx.store.formats import blob

_FILE_NAME = "cold-{}.db"

_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 0;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -8192;
CREATE TABLE IF NOT EXISTS blobs (number INTEGER PRIMARY KEY, name INTEGER NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS keys (key INTEGER, number INTEGER, PRIMARY KEY (key, number)) WITHOUT ROWID;
"""
_FIND = """
SELECT wanted.value, blobs.name FROM json_each(:keys) AS wanted
CROSS JOIN keys ON keys.key BETWEEN wanted.value AND wanted.value + :last
CROSS JOIN blobs ON blobs.number = keys.number
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteColdStore:
    """A `ColdStore`. Threads may share one."""

    def __init__(self, directory: Path) -> None:
        """Use the first file in a directory that no other store has open. It is made when it is first written."""
        self.path = directory / _FILE_NAME.format(1)
        self._connection: sqlite3.Connection | None = None
        self._mutex = threading.Lock()

    def _connected(self) -> sqlite3.Connection:
        for number in itertools.count(1):
            if self._connection is not None:
                break
            self.path = self.path.with_name(_FILE_NAME.format(number))
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
            try:
                self._connection = connection.executescript(_SET_UP).connection
            except sqlite3.Error as error:
                connection.close()
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
        assert self._connection is not None
        return self._connection

    def wipe(self) -> None:
        """Delete everything, as after damage."""
        self.close()
        with self._errors():
            for path in self._files():
                path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        return [self.path.with_name(self.path.name + suffix) for suffix in ("", "-wal")]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE:
                raise DamagedColdStoreError(f"{self.path} is damaged: {error}") from error
            cause = "the disk is full" if code == sqlite3.SQLITE_FULL else error
            raise ColdStoreError(f"cannot use {self.path}: {cause}") from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._errors(), self._mutex, self._connected() as connection:
            yield connection

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Count any failure as damage: whoever was reading has to start again."""
        try:
            with self._transaction() as connection:
                yield connection
        except ColdStoreError as error:
            raise DamagedColdStoreError(str(error)) from error

    def put(self, blobs: Sequence[Blob]) -> None:
        with self._transaction() as connection:
            keys, numbers = [NO_ROWS], [NO_ROWS]
            for name, data, own_keys in blobs:
                cursor = connection.execute("INSERT OR IGNORE INTO blobs (name, data) VALUES (?, ?)", (name, data))
                if cursor.rowcount:
                    keys.append(own_keys)
                    numbers.append(np.full(len(own_keys), cursor.lastrowid))
            connection.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", _in_order(keys, numbers))

    def get(self, name: int) -> bytes:
        with self._reading() as connection:
            found = connection.execute("SELECT CAST(data AS BLOB) FROM blobs WHERE name = ?", (name,)).fetchone()
        if found is None:
            raise DamagedColdStoreError(f"{self.path} has lost a bundle")
        data: bytes = found[0]
        return data

    def find(self, keys: Ints, width: int = 1) -> list[tuple[int, int]]:
        with self._reading() as connection:
            return connection.execute(_FIND, {"keys": _as_json(np.unique(keys).tolist()), "last": width - 1}).fetchall()

    def names(self) -> set[int]:
        """Return the names of all blobs."""
        if not self.path.exists():
            return set()
        with self._reading() as connection:
            return {name for (name,) in connection.execute("SELECT name FROM blobs")}

    def missing(self, names: Collection[int]) -> set[int]:
        return set(names) - self.names() if names else set()

    def delete(self, names: Collection[int]) -> None:
        """Delete some blobs and their keys, and give their space back. Raises `ColdStoreError`."""
        with self._transaction() as connection:
            keys, numbers = [NO_ROWS], [NO_ROWS]
            query = "DELETE FROM blobs WHERE name IN (SELECT value FROM json_each(?)) RETURNING number, data"
            for number, data in connection.execute(query, (_as_json(list(names)),)):
                keys.append(blob.of_data(data).keys)
                numbers.append(np.full(len(keys[-1]), number))
            connection.executemany("DELETE FROM keys WHERE key = ? AND number = ?", _in_order(keys, numbers))
            connection.execute("PRAGMA incremental_vacuum").fetchall()

    def sync(self) -> None:
        """Make all that has been written durable, and leave no copy of what has been deleted in the log."""
        with self._errors(), self._mutex:
            self._connected().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def nbytes(self) -> int:
        """The size of the files."""
        size = 0
        for path in self._files():
            with suppress(OSError):
                size += path.stat().st_size
        return size

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
            self._connection = None


def _as_json(numbers: list[int]) -> str:
    return msgspec.json.encode(numbers).decode()


def _in_order(keys: list[Ints], numbers: list[Ints]) -> Iterator[tuple[int, int]]:
    """Yield each key with its blob's number, in the order of the index, which visits each of its pages once."""
    key, number = np.concatenate(keys), np.concatenate(numbers)
    order = key.argsort()
    return zip(key[order].tolist(), number[order].tolist(), strict=True)
