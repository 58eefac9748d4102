"""Messages that were yet to be sent when their nodes left memory. They wait in the cold store, and go out first."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
import numpy as np

from streamctx.core.columns.grouping import by_number
from streamctx.core.events import Column, partition_of
from streamctx.core.messages import AnnotatorCard, Departure, Posterior, Status, Tombstone, tombstone_of
from streamctx.store.archive import Addition, Archive, Stored
from streamctx.store.bundle import Bundle
from streamctx.store.cold import Holds


class Unsent(msgspec.Struct, array_like=True, gc=False):
    """One update of an item, with what follows from it."""

    posterior: Posterior | None
    tombstone: Tombstone | None
    is_new_decision: bool
    has_new_status: bool = False
    former_status: Status | None = None

    @property
    def update(self) -> Posterior | Tombstone:
        update = self.posterior or self.tombstone
        assert update is not None
        return update

    @property
    def decision(self) -> Posterior | Tombstone:
        return self.posterior if self.posterior and self.posterior.status != "open" else tombstone_of(self.update)

    @property
    def departure(self) -> Departure:
        assert self.posterior is not None
        return Departure(self.posterior, self.former_status)


_DECODE_UPDATE = msgspec.json.Decoder(Unsent).decode
_DECODE_CARD = msgspec.json.Decoder(AnnotatorCard).decode


def of_updates(updates: Sequence[Unsent], partitions: int) -> Iterator[Addition]:
    """Yield the bundles that hold some updates."""
    blank, homes = [""] * len(updates), [each.update.context for each in updates]
    return _bundles(Holds.UNSENT_POSTERIORS, updates, Column.of(homes), (blank, blank), partitions)


def of_cards(cards: Sequence[AnnotatorCard], partitions: int) -> Iterator[Addition]:
    """Yield the bundles that hold some cards, each in the partition whose owner publishes it."""
    contexts, annotators = [card.context or "" for card in cards], [card.annotator for card in cards]
    homes = Column.of([card.context or card.annotator for card in cards])
    return _bundles(Holds.UNSENT_CARDS, cards, homes, (contexts, annotators), partitions)


def _bundles(
    holds: Holds,
    messages: Sequence[msgspec.Struct],
    homes: Column[str],
    names: tuple[list[str], list[str]],
    partitions: int,
) -> Iterator[Addition]:
    """Yield messages by the partition of each one's home. An erasure drops those that have its subject's name."""
    encoded = Column(list(map(msgspec.json.encode, messages)), np.arange(len(messages), dtype=np.int32))
    bundle = Bundle.of(Column.of(names[0]), Column.of(names[1]), {"message": encoded}, {})
    for partition, at in by_number(homes.numbers(lambda home: partition_of(home, partitions))):
        yield partition, holds, bundle.take(at)


def take_updates(archive: Archive, limit: int | None) -> list[Unsent]:
    """Remove and return the oldest updates: at least `limit`, or all that there are."""
    return [_DECODE_UPDATE(message) for message in _take(archive, Holds.UNSENT_POSTERIORS, limit, None)]


def take_cards(archive: Archive, limit: int, owned: Collection[int]) -> list[AnnotatorCard]:
    """Remove the oldest cards, and return those of `owned` partitions: at least `limit`, or all that there are."""
    return [_DECODE_CARD(message) for message in _take(archive, Holds.UNSENT_CARDS, limit, owned)]


def _take(archive: Archive, holds: Holds, limit: int | None, owned: Collection[int] | None) -> list[bytes]:
    messages: list[bytes] = []
    for entry in [entry for entry in archive.unsent.values() if entry.holds == holds]:
        if limit is not None and len(messages) >= limit:
            break
        if owned is None or entry.partition in owned:
            messages += _messages(archive.read(entry))
        archive.drop(entry)
    return messages


def _messages(stored: Stored) -> list[bytes]:
    messages: list[bytes] = stored.bundle.nodes["message"].take(stored.is_cold).tolist()
    return messages
