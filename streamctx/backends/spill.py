"""Bring together the records that share a key, in bounded memory, by way of a temporary file."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from streamctx.backends.errors import UnavailableError
from streamctx.core.columns.arrays import Array, Ints

RECORDS_IN_MEMORY = 200_000
"""About the most records that are held at once. Sorting them takes some five times their own size."""

_BUCKETS = 256  # one for each value of a byte of the key
_KEY_BYTES = 8


class Spill:
    """Takes structured arrays with a 64-bit field `key`. Its file has no name, so it goes with the process.

    `reduce` shrinks any batch of records to those that matter, so that one key's records cannot fill memory.
    """

    def __init__(self, directory: Path, dtype: np.dtype[np.void], reduce: Callable[[Array], Array], byte: int = 0):
        self._directory, self._dtype, self._reduce, self._byte = directory, dtype, reduce, byte
        self._held: list[Array] = []
        self._count = 0  # of the records held
        self._file: IO[bytes] | None = None
        self._runs: list[Ints] = []  # for each write, the place in the file of each bucket's first record, and the end
        self._open = ExitStack()

    def add(self, records: Array) -> None:
        """Take records. Raises `UnavailableError` if the disk does not."""
        self._held.append(records)
        self._count += len(records)
        if self._count >= RECORDS_IN_MEMORY:
            self._write()

    def _take_held(self) -> Array:
        records = np.concatenate([np.empty(0, self._dtype), *self._held])
        self._held, self._count = [], 0
        return self._reduce(records)

    def _write(self) -> None:
        records = self._take_held()
        bucket = (records["key"] >> (8 * self._byte)).astype(np.uint8)
        first = self._runs[-1][-1] if self._runs else 0
        self._runs.append(np.cumsum([first, *np.bincount(bucket, minlength=_BUCKETS)]))
        with self._using_disk():
            if self._file is None:
                self._directory.mkdir(parents=True, exist_ok=True)
                self._file = self._open.enter_context(tempfile.TemporaryFile(dir=self._directory))  # noqa: SIM115
            self._file.write(records.take(np.argsort(bucket, kind="stable")).tobytes())

    def groups(self) -> Iterator[Array]:
        """Yield all records, reduced, with those of one key in the same array."""
        if self._file is not None:
            self._write()
        if self._file is None:
            yield self._take_held()
            return
        for bucket in range(_BUCKETS):
            pieces = (self._read(self._file, run[bucket], run[bucket + 1]) for run in self._runs)
            size = sum(run[bucket + 1] - run[bucket] for run in self._runs)
            if size < RECORDS_IN_MEMORY or self._byte == _KEY_BYTES - 1:
                yield self._reduce(np.frombuffer(b"".join(pieces), self._dtype))
                continue
            with closing(Spill(self._directory, self._dtype, self._reduce, self._byte + 1)) as finer:
                for piece in pieces:
                    finer.add(np.frombuffer(piece, self._dtype))
                yield from finer.groups()

    def _read(self, file: IO[bytes], start: int, stop: int) -> bytes:
        with self._using_disk():
            file.seek(start * self._dtype.itemsize)
            return file.read((stop - start) * self._dtype.itemsize)

    @contextmanager
    def _using_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"cannot use a temporary file in {self._directory}: {error.strerror}") from error

    def close(self) -> None:
        """Give the disk back."""
        with suppress(OSError):  # closing writes what is buffered, which nothing will read
            self._open.close()
