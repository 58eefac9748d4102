"""The catalogue of the cold bundles that are in use, and which of their nodes have been woken since.

Blobs never change, and each snapshot has its partition's entries. So the store needs no rollback after a crash: it
has only to keep the blobs that the last snapshots name.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, pieces
from streamctx.store.bundle import Bundle
from streamctx.store.catalogue import EVERYTHING, Entry, Selector
from streamctx.store.cold import OVERALL, RESULTS, ColdStore, Holds, context_keys, marks_of_ids
from streamctx.store.errors import DamagedColdStoreError
from streamctx.store.formats import blob
from streamctx.store.item_parts import LEASES

_SMALLEST_BUNDLE, _LARGEST_BUNDLE = 2**14, 2**18  # bytes, before compression. Waking one node reads all of its bundle.
_SMALLEST_IN_MODELS = 2**20  # bytes, to which the items of a bundle may be limited
_ENTRY_BYTES = 350
_MOST_SELECTORS = 8  # of a bundle, past which all of it is revised


class Stored(NamedTuple):
    """A bundle that has been read, and which of its nodes are still cold."""

    entry: Entry
    bundle: Bundle
    is_cold: Bools

    def marked(self, marks: int) -> Bools:
        """Tell which nodes are cold and have any of some marks."""
        is_marked: Bools = self.bundle[RESULTS].numbers("marks") & marks != 0
        return self.is_cold & is_marked

    def names(self, nodes: Ints) -> list[tuple[str, str]]:
        """Return the context and the name of some nodes."""
        return list(zip(self.bundle.context.take(nodes).tolist(), self.bundle.name.take(nodes).tolist(), strict=True))


Addition: TypeAlias = tuple[int, Holds, Bundle]
"""A partition, and a bundle of its nodes."""
InModels: TypeAlias = Callable[[Bundle], Floats]


class Archive:
    """Writes, finds and reads cold bundles. With no store, it stays empty."""

    def __init__(
        self, store: ColdStore | None, hot_bytes: int | None = None, in_models: InModels | None = None
    ) -> None:
        """Make bundles small enough for many to fit in `hot_bytes`, with their items `in_models`."""
        self.entries: dict[int, Entry] = {}  # by name, the oldest first
        self.due: dict[int, Entry] = {}  # those that have items to revise
        self.unsent: dict[int, Entry] = {}  # those that hold unsent messages
        self.gaps: dict[int, range] = {}  # serials that some bundles are known not to have
        self.marks = 0  # that any node has had
        self.changes = 0  # to the entries, ever
        self._sparse: set[int] = set()  # those of which most has been woken
        self._store = store
        self._bundle_bytes = min(max((hot_bytes or 0) // 64, _SMALLEST_BUNDLE), _LARGEST_BUNDLE)
        self._in_models, self._most_in_models = in_models, max((hot_bytes or 0) // 32, _SMALLEST_IN_MODELS)

    def __bool__(self) -> bool:
        return bool(self.entries)

    def add(self, additions: Iterable[Addition]) -> list[Stored]:
        """Cut bundles to size and store them all; or raise `ColdStoreError`, and store none."""
        assert self._store is not None
        added, blobs = [], []
        for partition, holds, whole in additions:
            in_models = self.bytes_in_models(holds, whole) * self._bundle_bytes / self._most_in_models
            sizes = np.maximum(whole.bytes_by_node(), in_models).astype(np.int64)
            for nodes in pieces(np.arange(len(whole)), sizes, self._bundle_bytes):
                blobs.append(sealed := blob.seal(holds, bundle := whole.take(nodes)))
                entry = Entry(sealed.name, partition, holds, len(nodes), len(sealed.data))
                added.append(Stored(entry, bundle, np.ones(len(nodes), bool)))
        self._store.put(blobs)
        for stored in added:
            _summarise(stored)
            self._enter(stored.entry)
        return added

    def bytes_in_models(self, holds: Holds, bundle: Bundle) -> Floats:
        """Return the most memory that each node of a bundle could take in the models, beyond its own rows."""
        if self._in_models is None or holds != Holds.ITEMS or not len(bundle):
            return np.zeros(len(bundle))
        return self._in_models(bundle)

    def _enter(self, entry: Entry) -> None:
        self.changes += 1
        self.entries[entry.name] = entry
        self.marks |= entry.marks
        if entry.due:
            self.due[entry.name] = entry
        if entry.holds in (Holds.UNSENT_POSTERIORS, Holds.UNSENT_CARDS):
            self.unsent[entry.name] = entry
        if 2 * int.from_bytes(entry.woken).bit_count() > entry.size:
            self._sparse.add(entry.name)

    def drop(self, entry: Entry) -> None:
        """Stop using a bundle."""
        self.changes += 1
        for entries in (self.entries, self.due, self.unsent):
            entries.pop(entry.name, None)
        self.gaps.pop(entry.name, None)
        self._sparse.discard(entry.name)

    def find(self, holds: Holds | None, keys: Ints, width: int = 1) -> list[Entry]:
        """Return the bundles of one kind, or of any, that may have a node with any of some keys."""
        return list({entry.name: entry for _, entry in self.find_each(holds, keys, width)}.values())

    def find_each(self, holds: Holds | None, keys: Ints, width: int = 1) -> list[tuple[int, Entry]]:
        """Return a key and a bundle wherever that may have a node with that key."""
        if not (self._store and self.entries and len(keys)):
            return []
        found = ((key, self.entries.get(name)) for key, name in self._store.find(keys, width))
        return [(key, entry) for key, entry in found if entry and holds in (None, entry.holds)]

    def in_contexts(self, holds: Holds, contexts: Collection[str] | None, marks: int = 0) -> list[Entry]:
        """Return the bundles that may have a node in some contexts, or in any, with any of some marks."""
        entries = self.entries.values() if contexts is None else self.find(holds, context_keys(contexts))
        return [entry for entry in entries if entry.holds == holds and (not marks or entry.marks & marks)]

    def in_use(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield each of some bundles that is still in use when its turn comes."""
        return (entry for entry in entries if self.entries.get(entry.name) is entry)

    def read(self, entry: Entry) -> Stored:
        """Read a bundle, or raise `DamagedColdStoreError`."""
        assert self._store is not None
        _, bundle = blob.unseal(self._store.get(entry.name))
        is_woken = np.unpackbits(np.frombuffer(entry.woken, np.uint8), count=entry.size) if entry.woken else 0
        return Stored(entry, bundle, np.ones(entry.size, bool) & (is_woken == 0))

    def remove(self, stored: Stored, nodes: Ints) -> None:
        """Note that some nodes of a bundle are no longer cold."""
        stored.is_cold[nodes] = False
        if not stored.is_cold.any():
            self.drop(stored.entry)
            return
        stored.entry.woken = np.packbits(~stored.is_cold).tobytes()
        _summarise(stored)
        self._enter(stored.entry)

    def mark_due(self, entry: Entry, selector: Selector) -> None:
        """Note that some of a bundle's items wait to be revised."""
        if selector not in entry.due and EVERYTHING not in entry.due:
            entry.due = (*entry.due, selector) if len(entry.due) < _MOST_SELECTORS else (EVERYTHING,)
        self.due[entry.name] = entry

    def mark_revised(self, entry: Entry) -> None:
        entry.due = ()
        self.due.pop(entry.name, None)

    def sparse(self) -> list[Entry]:
        """Return the bundles of which most has been woken."""
        return [self.entries[name] for name in self._sparse]

    def rewrite(self, entry: Entry) -> None:
        """Replace a bundle by one that has nothing of its woken nodes. Raises `ColdStoreError`."""
        stored = self.read(entry)
        added = self.add([(entry.partition, entry.holds, stored.bundle.take(np.flatnonzero(stored.is_cold)))])
        if entry.name not in [new.entry.name for new in added]:
            self.drop(entry)
        for new, _, _ in added:
            new.due, new.is_unpublished = entry.due, entry.is_unpublished
            self._enter(new)

    def of_partition(self, partition: int) -> Iterator[Entry]:
        return (entry for entry in self.entries.values() if entry.partition == partition)

    def restore(self, entries: Sequence[Entry]) -> None:
        """Use the bundles that a snapshot names, or raise `DamagedColdStoreError` if any is not in the store."""
        if entries and (self._store is None or self._store.missing([entry.name for entry in entries])):
            raise DamagedColdStoreError("the cold store lacks bundles that a snapshot names")
        for entry in entries:
            self._enter(entry)

    @property
    def nbytes(self) -> int:
        return _ENTRY_BYTES * len(self.entries)


def _summarise(stored: Stored) -> None:
    entry, bundle, is_cold = stored
    results = bundle[RESULTS]
    marks = np.append(results.numbers("marks")[results.segments.spread(is_cold)], bundle[OVERALL].numbers("marks"))
    entry.marks = int(np.bitwise_or.reduce(marks) | marks_of_ids(entry.holds, bundle))
    if entry.holds == Holds.ITEMS:
        serials = bundle.nodes.numbers("serial")[is_cold]
        entry.first, entry.last = int(serials.min()), int(serials.max())
        entry.leased_until = int(bundle[LEASES].numbers("end").max(initial=0))
        entry.doubt = float(results.numbers("doubt", float)[is_cold].max())
        entry.score = float(np.nan_to_num(results.numbers("score", float)[is_cold], nan=-np.inf).max())
