"""Keep the local cold store, and any copies in Kafka, in step with the snapshots that name their bundles."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.backends.errors import RevokedError, UnavailableError
from streamctx.backends.protocols import BundleCopies
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.catalogue import Entry
from streamctx.store.cold import Blob
from streamctx.store.errors import ColdStoreError, DamagedColdStoreError
from streamctx.store.formats import blob

Sizes = Mapping[int, int]
"""The size of each of some bundles, by name."""

_AT_ONCE = 64  # bundles that are stored, or deleted, in a transaction


def sizes_of(entries: Iterable[Entry]) -> Sizes:
    return {entry.name: entry.nbytes for entry in entries}


class ColdCache:
    """A bundle is copied before any snapshot names it, and deleted once none does and the engine has done with it."""

    def __init__(self, store: SqliteColdStore, copies: BundleCopies | None, released: threading.Event) -> None:
        self.store = store
        self.saved: dict[int, Sizes] = {}  # by partition, the bundles of its last snapshot
        self._copies, self._released = copies, released

    def needs_scan(self, partition: int, *, has_snapshot: bool) -> bool:
        """Tell whether a partition's copies must be read: for bundles that are missing here, or that nothing names."""
        if self._copies is None:
            return False
        return bool(self.store.missing(self.saved[partition])) if has_snapshot else self._copies.may_have_any(partition)

    def scan(self, partition: int, *, is_owner: bool = True) -> None:
        """Fetch the saved bundles that are missing here and, as their owner, delete all other copies. Thread-safe."""
        if self._copies is None:
            return
        saved = self.saved[partition]
        blobs: list[Blob] = []
        try:
            for data in self._copies.scan(
                partition, self.store.missing(saved), lambda name: name in saved or not is_owner
            ):
                if self._released.is_set():
                    raise RevokedError
                with suppress(DamagedColdStoreError):  # so it stays missing
                    blobs += [blob.of_data(data)] if data else []
                if len(blobs) >= _AT_ONCE:
                    self.store.put(blobs)
                    blobs = []
            if blobs:
                self.store.put(blobs)
        except ColdStoreError as error:
            raise UnavailableError(str(error)) from error

    def secure(self, partition: int, bundles: Sizes) -> None:
        """Make sure that some bundles outlast this process, before a snapshot names them."""
        new = [name for name in bundles if name not in self.saved[partition]]
        if self._copies is not None:
            self._copies.write(partition, ((name, self.store.get(name)) for name in new))
        if new:
            self.store.sync()

    def note_saved(self, partition: int, bundles: Sizes) -> None:
        """Record the bundles of a partition's snapshot, and delete the copies of its others."""
        if self._copies is not None:
            self._copies.delete(
                partition, {name: size for name, size in self.saved[partition].items() if name not in bundles}
            )
        self.saved[partition] = bundles

    def delete_unused(self, shared: SharedEngine) -> None:
        """Delete the local bundles that neither the engine nor a snapshot names. Raises `ColdStoreError`."""
        unused = list(self.store.names().difference(*self.saved.values()))
        with shared.locked() as engine:
            unused = [name for name in unused if name not in engine.archive.entries]
        for start in range(0, len(unused), _AT_ONCE):
            with shared.locked() as engine:  # which could otherwise write the same bundle again meanwhile
                self.store.delete(
                    [name for name in unused[start : start + _AT_ONCE] if name not in engine.archive.entries]
                )
        if unused:
            self.store.sync()
