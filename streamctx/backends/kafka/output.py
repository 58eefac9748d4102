"""The output topics, and the watch for another owner's posteriors on them.

A partition has one writer at a time. So any offset that this owner was not given belongs to a predecessor that
published after its last snapshot, to one that stalled and woke up, or to a write that was stored twice. The items
there must be published again.
"""

import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, partial

from streamctx.backends.kafka import cards as card_topics
from streamctx.backends.kafka import records
from streamctx.backends.kafka.clients import LARGEST_RECORD, Record, Writer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.topics import Topics
from streamctx.backends.protocols import Card, ForeignPosteriors, Offsets, Publication
from streamctx.core.events import partition_of
from streamctx.core.messages import ContextCard, Rejection, Tombstone, record_key
from streamctx.engine.publish.publication_table import EPOCH_LIMIT
from streamctx.store.erasures import Erasures

_LARGEST_VALUE = LARGEST_RECORD - 60_000  # the rest is for a key of the two longest names
_HIGHEST_OVERRULED = EPOCH_LIMIT - 2**48  # a stranger's revision above this would leave no room for later owners
_WATCH_SECONDS = 2.0
_STRAYS_A_CALL = 20_000
_REJECTIONS_A_WRITE = 5000


class KafkaOutput:
    """An `Output`. Rejections go through `intake`, the writer that other threads share."""

    is_retained = True

    def __init__(
        self, topics: Topics, partitions: int, encoding: str, reader: Reader, writer: Writer, intake: Writer
    ) -> None:
        self._topics, self._reader, self._writer, self._intake = topics, reader, writer, intake
        self._encode = records.ENCODERS[encoding]
        self._encode_within_limit = partial(records.encode_within, _LARGEST_VALUE, self._encode)
        self._partitions = partitions
        self._home = lru_cache(2**16)(lambda name: partition_of(name, partitions))
        self._expected: Offsets = {}
        self._gaps: dict[int, deque[tuple[int, int]]] = {}
        self._watched = 0.0

    def resume(self, offsets: Offsets) -> list[int]:
        topic = self._topics.posteriors
        starts, ends = self._reader.starts(topic, offsets), self._reader.ends(topic, offsets)
        lost = [
            partition for partition, offset in offsets.items() if not starts[partition] <= offset <= ends[partition]
        ]
        self._expected = offsets | {partition: starts[partition] for partition in lost}
        self._gaps = {partition: deque() for partition in offsets}
        self._note_ends(ends)
        return lost

    def publish(
        self, publications: Sequence[Publication], cards: Sequence[Card], decisions: Sequence[Publication]
    ) -> None:
        """Write posteriors before decisions, so that the next owner finds every item whose decision is in doubt."""
        encode, home, expected = self._encode_within_limit, self._home, self._expected
        for partition, offset in self._write(self._topics.posteriors, self._records(publications)):
            if offset > expected[partition]:
                self._gaps[partition].append((expected[partition], offset))
            expected[partition] = offset + 1
        self._write(self._topics.decisions, self._records(decisions))
        contexts: list[Record] = []
        annotators: list[Record] = []
        for card in cards:
            if isinstance(card, ContextCard):
                contexts.append((home(card.context), record_key(card.context), encode(card), ()))
            else:
                names = (card.annotator,) if card.context is None else (card.annotator, card.context)
                annotators.append((home(names[-1]), record_key(*names), encode(card), ()))
        self._write(self._topics.contexts, contexts)
        self._write(self._topics.annotators, annotators)

    def _records(self, publications: Sequence[Publication]) -> list[Record]:
        encode, home = self._encode_within_limit, self._home
        return [
            (
                home(message.context),
                record_key(message.context, message.item),
                None if isinstance(message, Tombstone) else encode(message),
                ((records.REVISION, b"%d" % message.revision),),
            )
            for message in publications
        ]

    def erase_cards(self, partitions: Collection[int], erasures: Erasures) -> None:
        reader, contexts, annotators = self._reader, self._topics.contexts, self._topics.annotators
        self._tombstone(contexts, card_topics.erased_contexts(reader, contexts, partitions, erasures))
        self._tombstone(
            annotators, card_topics.erased_annotators(reader, annotators, self._partitions, partitions, erasures)
        )

    def _tombstone(self, topic: str, keys: Iterable[card_topics.Key]) -> None:
        self._write(topic, [(self._home(names[-1]), record_key(*names), None, ()) for names in keys])

    def _write(self, topic: str, batch: list[Record]) -> list[tuple[int, int]]:
        """Return the partition and offset of each record."""
        if not batch:
            return []
        return list(zip([record[0] for record in batch], self._writer.write(topic, batch), strict=True))

    def foreign_posteriors(self) -> list[ForeignPosteriors]:
        topic = self._topics.posteriors
        if time.monotonic() - self._watched >= _WATCH_SECONDS:
            self._note_ends(self._reader.ends(topic, self._expected))
        for partition, gaps in self._gaps.items():
            if not gaps:
                continue
            start, end = gaps[0]
            keys: dict[tuple[str, str], None] = {}
            highest, reached = 0, end
            for count, record in enumerate(self._reader.read(topic, partition, start, end)):
                if count == _STRAYS_A_CALL:
                    reached = record.offset
                    break
                if (known := records.identify(record)) and self._home(known[0][0]) == partition:
                    keys[known[0]] = None
                    if known[1] < _HIGHEST_OVERRULED:
                        highest = max(highest, known[1])
            gaps.popleft()
            if reached < end:
                gaps.appendleft((reached, end))
            return [ForeignPosteriors(partition, list(keys), highest)]
        return []

    def _note_ends(self, ends: Offsets) -> None:
        self._watched = time.monotonic()
        for partition, end in ends.items():
            if end > self._expected[partition]:
                self._gaps[partition].append((self._expected[partition], end))
                self._expected[partition] = end

    def position(self, partition: int) -> int:
        gaps = self._gaps[partition]
        return gaps[0][0] if gaps else self._expected[partition]

    def reject(self, rejections: Sequence[Rejection]) -> None:
        for start in range(0, len(rejections), _REJECTIONS_A_WRITE):
            batch = rejections[start : start + _REJECTIONS_A_WRITE]
            self._intake.write(self._topics.rejected, ((0, None, self._encode(each), ()) for each in batch))
