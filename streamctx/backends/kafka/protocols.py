"""What the back end needs of a client library: kafka-python or confluent-kafka."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from kafka import TopicPartition

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Message

LARGEST_RECORD = 1_000_000
"""The most bytes of key and value in a record, and in a batch: under what a broker takes by default."""

CONNECT_SECONDS = 5
"""How long one broker gets to answer a new connection."""

Record: TypeAlias = tuple[int, bytes | None, bytes | None, Sequence[tuple[str, bytes]]]
"""Partition, key, value and headers."""


class OffsetGoneError(UnavailableError):
    """A consumer's position is outside its partition."""


class UnreadableError(UnavailableError):
    """A poll failed on the records themselves, in an unknown partition. The consumer has lost its assignment."""


class FetchOptions(NamedTuple):
    """How a consumer reads."""

    partition_bytes: int = 2**20  # of one fetch
    total_bytes: int = 2**22
    waits: bool = True  # whether the broker holds a fetch until there are records
    committed_only: bool = False
    skips_deleted: bool = False  # or else raises `OffsetGoneError`
    expanded_bytes: int | None = None  # about the most that a poll returns, where records may be highly compressed


class Consumer(Protocol):
    """Reads partitions outside any group, from one thread at a time."""

    def assign(self, positions: Mapping[TopicPartition, int]) -> None:
        """Read these partitions and no others, from these offsets."""

    def poll(self, seconds: float) -> Mapping[TopicPartition, Sequence[Message]]:
        """Return about one fetch's records, as soon as there are any."""

    def position(self, tp: TopicPartition) -> int | None:
        """Return the offset after what has been returned or passed over, such as a transaction's markers."""

    def known_end(self, tp: TopicPartition) -> int | None:
        """Return the partition's end as the last fetch gave it."""

    def starts(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """Ask for the offsets of the first records."""

    def ends(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """Ask for the offsets just past the last records."""

    def close(self) -> None:
        """Disconnect, without waiting long for a broker that is gone."""


class Writer(Protocol):
    """Writes that return once every in-sync replica has them, so nothing piles up. Threads may share one."""

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        """Store each partition's records in order, and return their offsets.

        After an `UnavailableError`, any of them may have been written.
        """

    def close(self) -> None:
        """Disconnect. Writes that are waiting fail."""


class Client(Protocol):
    """Makes consumers and writers with one client library."""

    def consumer(self, options: FetchOptions) -> Consumer:
        """Connect a consumer."""

    def writer(self, *, idempotent: bool = False) -> Writer:
        """Connect a writer. Unless it is idempotent, a batch whose answer was lost may be stored twice."""


def topics_of(tps: Iterable[TopicPartition]) -> str:
    """Name the topics of some partitions, for a message."""
    return ", ".join(sorted({tp.topic for tp in tps}))
