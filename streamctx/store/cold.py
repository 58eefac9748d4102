"""What the engine needs of a cold store, and the keys under which bundles are found there."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum, IntFlag, auto
from hashlib import blake2b
from typing import NamedTuple, Protocol

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.composites import MARK, split_composite
from streamctx.core.id_keys import EVERYWHERE
from streamctx.store.bundle import Bundle
from streamctx.store.erasures import key_of
from streamctx.store.history import authors_in
from streamctx.store.item_parts import HISTORY, LABELS, LEASES


class Blob(NamedTuple):
    """A sealed bundle, which never changes. Its name is a hash of its data."""

    name: int
    data: bytes
    keys: Ints


class ColdStore(Protocol):
    """Blobs by name, and an index of their keys. It may hold blobs that are no longer in use."""

    def put(self, blobs: Sequence[Blob]) -> None:
        """Store all of some blobs, or raise `ColdStoreError` and store none."""

    def get(self, name: int) -> bytes:
        """Return a blob's data, or raise `DamagedColdStoreError`."""

    def find(self, keys: Ints, width: int = 1) -> list[tuple[int, int]]:
        """Return a key and a blob's name wherever the blob has one of the `width` keys from that key on."""

    def missing(self, names: Collection[int]) -> set[int]:
        """Return those of some names that no blob has."""


class Holds(IntEnum):
    """What the nodes of a bundle are. The numbers are stored."""

    ITEMS = 0
    PAIRS = 1
    IDS = 2
    UNSENT_POSTERIORS = 3
    UNSENT_CARDS = 4


class Mark(IntFlag):
    """What is true of a cold node, for counts and searches that do not wake it. The numbers are stored."""

    OPEN = auto()  # these three are the statuses of items that have a posterior
    SETTLED = auto()
    ESCALATED = auto()
    HAS_GOLD = auto()
    SAMPLED = auto()  # its gold is
    UNLABELLED = auto()  # it is described, and has no posterior
    UNFROZEN = auto()  # it waits to be frozen
    UNFITTED = auto()  # its model had no room for it
    AUDITABLE = auto()
    DESCRIBED = auto()
    GOLD = auto()  # these two are the flags of its posterior
    AGAINST_VOTE = auto()
    SPAM = auto()  # these five are the flags of an annotator's card
    INVERTED = auto()
    DUPLICATE = auto()
    DRIFTED = auto()
    EXCLUDED = auto()
    FLAGGED = auto()  # the card has any flag
    HAS_ID = auto()
    HAS_UNSCOPED_ID = auto()


WITH_POSTERIOR = Mark.OPEN | Mark.SETTLED | Mark.ESCALATED

RESULTS, MESSAGES, OVERALL = "results", "messages", "overall"
"""The parts that say what was last known of cold nodes: their `marks` and numbers to rank them by, their messages in
JSON, and all of those for an annotator's overall card, which one of their pairs has."""

OUTCOMES = "outcomes"
"""The part that has what rates and differences by tag need of cold items."""

_SCOPE_BITS = 16
ID_WIDTH = 2**_SCOPE_BITS
"""The keys of one id in all scopes lie within this many of each other."""


class Role(IntEnum):
    """What an annotator has in a bundle. It is added to their key."""

    PAIRS = 0  # or unsent cards
    LABELS = 1
    LEASES = 2
    AUTHOR = 3  # of a change. The blank name stands for anybody.


def item_keys(items: Iterable[tuple[str, str]]) -> Ints:
    """Return the key of each (context, item)."""
    digests = [blake2b(f"{context}\0{item}".encode(), digest_size=8).digest() for context, item in items]
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def part_keys(parts: Iterable[tuple[str, str]]) -> Ints:
    """Return the key under which the composites of each (context, item) are found."""
    return item_keys(parts) + 1


def context_keys(names: Iterable[str]) -> Ints:
    """Return the key of each context. It is also that of its erasure, and of its ids' scope."""
    return np.array([key_of("context", name) for name in names], np.int64)


def annotator_keys(names: Iterable[str], role: Role) -> Ints:
    """Return the key of each annotator in a role."""
    return np.array([key_of("annotator", name) for name in names], np.int64) + role


def id_keys(keys: Ints, scopes: Ints | int) -> Ints:
    """Return the key of each id in its scope."""
    in_scope: Ints = keys >> _SCOPE_BITS << _SCOPE_BITS | (scopes & (ID_WIDTH - 1))
    return in_scope


def parts_of(items: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the (context, item) of the parts of those of some items that are composites."""
    return {(context, part) for context, item in items if item[0] == MARK for part in split_composite(item)[:2]}


def ids_in(holds: Holds, bundle: Bundle) -> tuple[Ints, Ints]:
    """Return the key and the scope of the id of each of a bundle's labels, or of each node that is an id."""
    part = bundle.nodes if holds == Holds.IDS else bundle[LABELS]
    return part.numbers("id_key"), part.numbers("id_scope")


def marks_of_ids(holds: Holds, bundle: Bundle) -> int:
    """Return the marks that tell of the ids in a bundle."""
    keys, scopes = ids_in(holds, bundle)
    return Mark.HAS_ID * bool(keys.any()) | Mark.HAS_UNSCOPED_ID * bool(keys[scopes == EVERYWHERE].any())


def keys_of(holds: Holds, bundle: Bundle) -> Ints:
    """Return all the keys under which a bundle is found."""
    ids, scopes = ids_in(holds, bundle)
    keys = [NO_ROWS, context_keys(filter(None, set(bundle.context.values))), id_keys(ids, scopes)[ids != 0]]
    if holds == Holds.ITEMS:
        items = list(bundle.names())
        keys += [item_keys(items), part_keys(parts_of(items))]
        for part, name, role in ((bundle[LABELS], "annotator", Role.LABELS), (bundle[LEASES], "holder", Role.LEASES)):
            keys.append(annotator_keys(set(part[name].values) if len(part) else (), role))
        if len(history := bundle[HISTORY]):
            keys.append(annotator_keys({"", *authors_in(history["note"].values)}, Role.AUTHOR))
    elif holds == Holds.IDS:
        keys.append(scopes[scopes != EVERYWHERE])
    elif holds != Holds.UNSENT_POSTERIORS:
        keys.append(annotator_keys(set(bundle.name.values), Role.PAIRS))
    return np.unique(np.concatenate(keys))
