"""What the daemon needs of a back end.

Any method may raise `UnavailableError` or `StartupError`. `Journal.append` and `Output.reject` may be called from
any thread, an `InputSource` from one of its own, and the rest from the daemon's loop.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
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


class Report(NamedTuple):
    """A record of the crossing log: what a partition's owner found in the journal from `start` up to `stop`."""

    partition: int
    start: int
    stop: int
    crossed: int  # the offset after the last record with a crossing event
    chunks: list[bytes]  # of all the crossing events there
    dated_until: int  # the latest time of an event that was dated in the future
    events: int  # in the whole partition
    waste: int  # about how many of those a compaction would drop


class Assignment(NamedTuple):
    """The partitions owned here, and the URL of the owner of each of the others; blank for one on its way."""

    owned: tuple[int, ...]
    elsewhere: dict[int, str]


class StoredSnapshot(NamedTuple):
    """One partition's state after the journal up to `journal`, and the posteriors up to `output`.

    It has seen each journal partition's crossing events up to its offset in `followed`. The `SHARED` snapshot also
    says, in `crossed`, where the last of those ended: another that has followed so far lacks none that this one has.
    """

    data: bytes
    journal: int = 0
    output: int = 0
    followed: tuple[int, ...] = ()
    crossed: tuple[int, ...] = ()
    tally: bytes = b""  # a `WasteTally` of the journal partition


class ForeignPosteriors(NamedTuple):
    """The (context, item) keys that another owner published in a partition, and the highest revision it used."""

    partition: int
    keys: list[tuple[str, str]]
    revision: int


class Delivery(NamedTuple):
    """Consecutive records of one input partition. `context` is for the events that name none."""

    topic: str
    partition: int
    context: str
    messages: Sequence[Message]
    unreadable: range = range(0)  # offsets just before `messages` that the client could not parse
    cause: str = ""  # why it could not
    topic_id: str = ""  # which changes if the topic is created anew


def value_sizes(messages: Sequence[Message]) -> list[int]:
    """Return the bytes of each record's value."""
    return [len(message.value or b"") for message in messages]


class PartitionedLog(Protocol):
    """What both an owner and a compaction do with the journal."""

    partitions: int

    def extents(self) -> dict[int, range]:
        """Return the offsets that each partition covers."""

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        """Store each (partition, chunk) durably, and return the offsets just past them."""

    def read(self, partition: int, extent: range) -> Iterator[JournalRecords]:
        """Yield the records that remain in an extent, a bounded number at a time."""


class JournalStore(PartitionedLog, Protocol):
    """Access to the journal from outside the group of its owners, as for a compaction."""

    directory: Path
    """Where temporary files may go."""

    def delete_reports(self) -> None:
        """Empty the crossing log."""

    def delete_before(self, offsets: Offsets) -> None:
        """Delete the records before these offsets."""

    def close(self) -> None:
        """Close the connections that were opened for this store."""


class Journal(PartitionedLog, Protocol):
    """The durable log of events, the crossing log that is derived from it, and the sharing of partitions."""

    def join(self) -> bool:
        """Wait briefly for a first assignment of partitions, and tell whether there is one."""

    @property
    def assignment(self) -> Assignment:
        """The latest assignment. Any thread may ask."""

    def revoked(self) -> tuple[Set[int], bool]:
        """Return the partitions that have been taken away, and whether their next owner waits for `let_go`."""

    def let_go(self, partitions: Set[int]) -> None:
        """Say that nothing more will be written for some revoked partitions."""

    def seek(self, offsets: Offsets) -> None:
        """Read these partitions and no others, from these offsets."""

    def listen(self, partitions: Collection[int]) -> None:
        """Hear the reports that are sent of these partitions from now on, and of no others. Call `seek` next."""

    def report(self, reports: Sequence[Report]) -> None:
        """Send reports of owned partitions."""

    def poll(self, timeout: float) -> Sequence[JournalRecords | Report]:
        """Return a bounded number of further records, and then reports. Reports can be lost.

        Raises `RevokedError` if a compaction has deleted what was to be read next.
        """

    def is_still_owner(self, patience: float = 0) -> bool:
        """Tell whether it is certain that no other instance has taken over the owned partitions.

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


class BundleCopies(Protocol):
    """Copies of the cold bundles of each partition and of `SHARED`, from which a new owner fills its cold store."""

    def may_have_any(self, partition: int) -> bool:
        """Tell whether a partition may have any."""

    def write(self, partition: int, bundles: Iterable[tuple[int, bytes]]) -> None:
        """Store bundles durably, given the name and the data of each."""

    def delete(self, partition: int, sizes: Mapping[int, int]) -> None:
        """Delete bundles, given the size of each by name."""

    def scan(self, partition: int, wanted: Collection[int], kept: Callable[[int], bool]) -> Iterator[bytes | None]:
        """Yield the data of the `wanted` bundles, and now and then `None`. Then delete all others that are not `kept`.

        Any thread may.
        """


class Output(Protocol):
    """Where results go."""

    is_retained: bool
    """Whether published results are kept, so that `foreign_posteriors` finds any that a snapshot lacks."""

    def resume(self, offsets: Offsets) -> list[int]:
        """Continue after the offsets that the snapshots cover. Return the partitions that no longer hold those."""

    def forget(self, partitions: Collection[int]) -> None:
        """Stop watching partitions that have gone to another owner."""

    def publish(
        self, publications: Sequence[Publication], cards: Sequence[Card], decisions: Sequence[Publication]
    ) -> None:
        """Write posteriors, cards and decisions, and return once all are acknowledged."""

    def erase_cards(self, partitions: Collection[int], erasures: Erasures) -> None:
        """Write tombstones for the cards of erased annotators and contexts in some partitions. Any thread may."""

    def foreign_posteriors(self) -> list[ForeignPosteriors]:
        """Return some of what other owners have published on the owned partitions. Cheap when there is none."""

    def position(self, partition: int) -> int:
        """Return the offset before which every posterior is this owner's, or was returned by `foreign_posteriors`."""

    def reject(self, rejections: Sequence[Rejection]) -> None:
        """Report refused messages."""


class TrustChannel(Protocol):
    """The exchange of per-annotator sums between instances."""

    def share(self, sums: Mapping[int, bytes]) -> None:
        """Publish the sums of owned partitions, replacing their earlier ones."""

    def discard(self, partition: int) -> None:
        """Delete an owned partition's sums, and whatever is left of earlier ones."""

    def rewind(self) -> None:
        """Forget which sums were sent and received, for a new engine."""

    def changed_sums(self, assignment: Assignment) -> dict[int, bytes]:
        """Return the sums of other partitions that have changed since the last call, or `rewind`."""


class InputSource(Protocol):
    """The input topics' partitions that this instance reads."""

    @property
    def lag(self) -> int:
        """The records known to be waiting."""

    @property
    def has_backlog(self) -> bool:
        """Whether any of them are in partitions that are not paused."""

    def poll(self) -> list[Delivery]:
        """Wait briefly for records of a bounded number and size."""

    def measure_lag(self) -> None:
        """Bring `lag` up to date, without reading."""

    def pause(self, topic: str, partition: int, offset: int) -> None:
        """Take back what was polled of a partition from an offset on, and deliver it again after a moment."""

    def note_misdated(self, topic: str, partition: int, offset: int) -> None:
        """Remember a record, now in the journal, that had no timestamp or one in the future."""

    def misdated_before(self, topic: str, partition: int) -> int:
        """For a partition being read again, return the offset after its last misdated record; otherwise 0."""

    def acknowledge(self, reread: Mapping[tuple[str, int], int]) -> None:
        """Mark all that was polled as journaled. A successor is to start some partitions at earlier offsets even so."""

    def close(self) -> None:
        """Commit the acknowledged offsets if possible, and disconnect. A later `poll` resumes from them."""


class Backend(Protocol):
    """A connection to the journal, the snapshots, the output and the input."""

    @property
    def journal(self) -> Journal: ...
    @property
    def snapshots(self) -> Snapshots: ...
    @property
    def output(self) -> Output: ...
    @property
    def bundles(self) -> BundleCopies | None: ...

    @property
    def trust(self) -> TrustChannel | None: ...

    def source(self, assignment: Assignment, on_expired: Callable[[int], None]) -> InputSource | None:
        """Return an assignment's input. `on_expired` gets the number of records that expired unread."""

    def input_ends(self) -> str:
        """Return how far the input topics go now, for an erasure to record. Any thread may call this."""

    def store(self) -> JournalStore:
        """Open the journal for a compaction, which may run in another thread."""

    def close(self) -> None:
        """Disconnect, and fail any write that is still waiting."""
