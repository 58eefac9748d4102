"""What the daemon needs of a back end.

Any method may raise `UnavailableError` or `StartupError`. `Journal.append` and `Output.reject` may be called from
any thread, an `InputSource` from one of its own, and the rest from the daemon's loop.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from streamctx.core.messages import AnnotatorCard, ContextCard, Posterior, Rejection, Tombstone
from streamctx.ingest.topics.record import Message as Message
from streamctx.store.erasures import Erasures

Publication: TypeAlias = Posterior | Tombstone
Card: TypeAlias = AnnotatorCard | ContextCard
Offsets: TypeAlias = dict[int, int]
"""For each partition, the offset of the next record."""


class JournalRecords(NamedTuple):
    """Records of one journal partition, in order. Offsets can have gaps, where a transaction's markers lie."""

    partition: int
    offsets: list[int]
    values: list[bytes]
    end: int  # the offset from which to go on


class Assignment(NamedTuple):
    """The partitions held here, and the URL of the instance that holds each of the others."""

    owned: tuple[int, ...]
    elsewhere: dict[int, str]


class StoredSnapshot(NamedTuple):
    """One partition's state after the journal up to `journal`, and the posteriors up to `output`.

    That of `SHARED` follows every partition, and has an offset for each in `followed`.
    """

    data: bytes
    journal: int = 0
    output: int = 0
    followed: tuple[int, ...] = ()


class ForeignPosteriors(NamedTuple):
    """Items of one partition that another owner published, and the highest revision that it used."""

    partition: int
    keys: list[tuple[str, str]]
    revision: int


class Delivery(NamedTuple):
    """Consecutive records of one input partition. `context` is for the events that name none."""

    topic: str
    partition: int
    context: str
    messages: Sequence[Message]
    unreadable: range = range(0)  # the offsets just before them that could not be parsed
    cause: str = ""  # of that


class JournalStore(Protocol):
    """The journal as a compaction needs it, with no share in its ownership."""

    @property
    def partitions(self) -> int: ...

    def extents(self) -> dict[int, range]:
        """Return the offsets that each partition spans."""

    def read(self, partition: int, extent: range) -> Iterator[JournalRecords]:
        """Yield the records that remain in an extent, a bounded number at a time."""

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        """See `Journal`."""

    def delete_before(self, offsets: Offsets) -> None:
        """Delete the records before these offsets."""

    def close(self) -> None:
        """Let go of what was opened for it."""


class Journal(Protocol):
    """The durable log of events, and the sharing of its partitions between instances.

    Every instance reads all partitions, for the events that bear on every context.
    """

    partitions: int

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        """Store each chunk in its partition. Return once all are durable, with the offsets just past them."""

    def join(self, release: Callable[[bool], None]) -> Assignment | None:
        """Wait briefly for a share of the partitions.

        `release` is called during the `poll` that ends the share, with whether there is still time to hand over.
        """

    def extents(self) -> dict[int, range]:
        """Return the offsets that each partition spans."""

    def seek(self, offsets: Offsets) -> None:
        """Start reading at these offsets."""

    def poll(self, timeout: float) -> list[JournalRecords]:
        """Return a bounded number of further records.

        Raises `RevokedError` once the share has ended, or a compaction has deleted what was to be read next.
        """

    def is_still_owner(self, patience: float = 0) -> bool:
        """Tell whether it is certain that no other instance has taken over the share.

        Any thread may ask, and may wait up to `patience` seconds for that certainty.
        """

    def lag(self) -> int:
        """Count the records known to be waiting."""


class Snapshots(Protocol):
    """Each partition's newest snapshot and its ownership epoch; with several, also a snapshot of `SHARED`."""

    def load(self, partition: int) -> StoredSnapshot | None:
        """Return the snapshot, if there is one. Raises `DamagedSnapshotError` if it cannot be put together."""

    def save(self, partition: int, snapshot: StoredSnapshot) -> None:
        """Replace the snapshot, wholly or not at all."""

    def discard(self, partition: int) -> None:
        """Delete the snapshot, and whatever is left of earlier ones. Call `load` first."""

    def claim(self, partition: int, above: int = 0) -> int:
        """Record and return an epoch higher than the stored one and than `above`. Call `load` first."""


class Output(Protocol):
    """Where results go."""

    is_retained: bool
    """Whether it keeps what was published, so that `foreign_posteriors` finds whatever a snapshot does not know of."""

    def resume(self, offsets: Offsets) -> list[int]:
        """Take over from snapshots that cover the posteriors up to here; return the partitions that lost theirs."""

    def publish(
        self, publications: Sequence[Publication], cards: Sequence[Card], decisions: Sequence[Publication]
    ) -> None:
        """Return once all are acknowledged."""

    def erase_cards(self, partitions: Collection[int], erasures: Erasures) -> None:
        """Tombstone the cards in some partitions that are about what has been erased."""

    def foreign_posteriors(self) -> list[ForeignPosteriors]:
        """Return some of what other owners have published on the owned partitions. Cheap when there is none."""

    def position(self, partition: int) -> int:
        """Return the offset before which every posterior was published here or returned by `foreign_posteriors`."""

    def reject(self, rejections: Sequence[Rejection]) -> None:
        """Report refused messages."""


class TrustChannel(Protocol):
    """The exchange of per-annotator sums between instances."""

    def share(self, sums: Mapping[int, bytes]) -> None:
        """Replace the sums of owned partitions."""

    def discard(self, partition: int) -> None:
        """Delete an owned partition's sums, and whatever is left of earlier ones."""

    def rewind(self) -> None:
        """Start afresh, for a new engine."""

    def news(self, assignment: Assignment) -> dict[int, bytes]:
        """Return the sums of other partitions that have changed since the last call, or `rewind`."""


class InputSource(Protocol):
    """This instance's share of the input topics."""

    lag: int
    """The records known to be waiting."""

    def poll(self) -> list[Delivery]:
        """Wait briefly for a bounded number of records."""

    def note_misdated(self, topic: str, partition: int, offset: int) -> None:
        """Remember a record, now in the journal, that had no timestamp or one in the future."""

    def misdated_before(self, topic: str, partition: int) -> int:
        """Return the offset after the last such record of a partition that is being read again; otherwise 0."""

    def acknowledge(self) -> None:
        """Note that all returned so far is in the journal, and need not be read again."""

    def close(self) -> None:
        """Store what was acknowledged, if possible, and disconnect. A later `poll` starts again from there."""


class Backend(Protocol):
    """One connection to where everything is kept."""

    @property
    def journal(self) -> Journal: ...
    @property
    def snapshots(self) -> Snapshots: ...
    @property
    def output(self) -> Output: ...
    @property
    def trust(self) -> TrustChannel | None: ...

    def source(self, assignment: Assignment, on_expired: Callable[[int], None]) -> InputSource | None:
        """Return the input that goes with a share; `on_expired` gets the number of records that expired unread."""

    def store(self) -> JournalStore:
        """Open the journal for a compaction, which may run in another thread."""

    def close(self) -> None:
        """Disconnect, and fail any write that is still waiting."""
