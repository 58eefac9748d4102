"""The output topics, and the watch for another owner's posteriors on them.

A partition has one writer at a time. So any offset that this owner did not write belongs to a predecessor that
published after its last snapshot, to one that stalled and woke up, or to a write that was stored twice. The items
there must be published again.
"""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial

from streamctx.backends.kafka import records
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.protocols import LARGEST_RECORD, Record, Writer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.protocols import Card, ForeignPosteriors, Offsets, Publication
from streamctx.core.events import partition_of
from streamctx.core.messages import ContextCard, Rejection, Tombstone, record_key
from streamctx.engine.status.publication_table import EPOCH_LIMIT
from streamctx.store.erasures import Erasures

_LARGEST_VALUE = LARGEST_RECORD - 60_000  # the rest is for a key of the two longest names
_HIGHEST_OVERRULED = EPOCH_LIMIT - 2**48  # a foreign revision above this would leave no room for later owners
_WATCH_SECONDS = 2.0
_FOREIGN_PER_CALL = 20_000
_REJECTIONS_PER_WRITE = 5000


class KafkaOutput:
    """An `Output`. Rejections go through `intake`, the writer that other threads share."""

    is_retained = True

    def __init__(self, cluster: KafkaCluster, partitions: int, reader: Reader, writer: Writer, intake: Writer) -> None:
        self._cluster, self._topics, self._partitions = cluster, cluster.topics, partitions
        self._reader, self._writer, self._intake = reader, writer, intake
        self._encode = records.ENCODERS[cluster.settings.output_format]
        self._encode_within_limit = partial(records.encode_within, _LARGEST_VALUE, self._encode)
        self._partition_of = lru_cache(2**16)(lambda name: partition_of(name, partitions))
        self._expected: Offsets = {}  # where the next posterior lands if nobody else writes
        self._gaps: dict[int, deque[tuple[int, int]]] = {}  # (start, end) of offsets that others wrote
        self._watched = 0.0

    def resume(self, offsets: Offsets) -> list[int]:
        extents = self._reader.extents(self._topics.posteriors, offsets) if offsets else {}
        lost = [partition for partition, held in extents.items() if not held.start <= offsets[partition] <= held.stop]
        self._expected |= offsets | {partition: extents[partition].start for partition in lost}
        self._gaps |= {partition: deque() for partition in offsets}
        self._note_ends({partition: held.stop for partition, held in extents.items()})
        return lost

    def forget(self, partitions: Collection[int]) -> None:
        for partition in partitions:
            self._expected.pop(partition, None)
            self._gaps.pop(partition, None)

    def publish(
        self, publications: Sequence[Publication], cards: Sequence[Card], decisions: Sequence[Publication]
    ) -> None:
        """Write posteriors before decisions, so that the next owner finds every item whose decision is in doubt."""
        encode, partition_for, expected = self._encode_within_limit, self._partition_of, self._expected
        posteriors = self._records(publications)
        offsets = self._writer.write(self._topics.posteriors, posteriors)
        for (partition, _, _, _), offset in zip(posteriors, offsets, strict=True):
            if offset > expected[partition]:
                self._gaps[partition].append((expected[partition], offset))
            expected[partition] = offset + 1
        self._writer.write(self._topics.decisions, self._records(decisions))
        contexts: list[Record] = []
        annotators: list[Record] = []
        for card in cards:
            if isinstance(card, ContextCard):
                contexts.append((partition_for(card.context), record_key(card.context), encode(card), ()))
            else:
                names = (card.annotator,) if card.context is None else (card.annotator, card.context)
                annotators.append((partition_for(names[-1]), record_key(*names), encode(card), ()))
        self._writer.write(self._topics.contexts, contexts)
        self._writer.write(self._topics.annotators, annotators)

    def _records(self, publications: Sequence[Publication]) -> list[Record]:
        encode, partition_for = self._encode_within_limit, self._partition_of
        return [
            (
                partition_for(message.context),
                record_key(message.context, message.item),
                None if isinstance(message, Tombstone) else encode(message),
                ((records.REVISION, b"%d" % message.revision),),
            )
            for message in publications
        ]

    def erase_cards(self, partitions: Collection[int], erasures: Erasures) -> None:
        with closing(Reader(self._cluster)) as reader:
            self._tombstone(self._topics.contexts, self._erased_contexts(reader, partitions, erasures))
            self._tombstone(self._topics.annotators, self._erased_annotators(reader, partitions, erasures))

    def _erased_contexts(self, reader: Reader, owned: Collection[int], erasures: Erasures) -> Iterator[tuple[str, ...]]:
        for partition in owned:
            cards = records.latest_cards(reader.read_all(self._topics.contexts, partition))
            yield from (key for key, value in cards.items() if value and erasures.includes_any("context", key[:1]))

    def _erased_annotators(
        self, reader: Reader, owned: Collection[int], erasures: Erasures
    ) -> Iterator[tuple[str, ...]]:
        """Yield the keys of erased scorecards, and of the overall cards of annotators whose contexts are all erased."""
        keys = []
        has_a_context: dict[str, bool] = {}  # by annotator, for those who have ever had one
        for partition in range(self._partitions):
            for key, value in records.latest_cards(reader.read_all(self._topics.annotators, partition)).items():
                if len(key) == 2:
                    is_live = value is not None and not erasures.includes_any("context", key[1:])
                    has_a_context[key[0]] = has_a_context.get(key[0], False) or is_live
                if key and value is not None and partition in owned:
                    keys.append(key)
        for key in keys:
            is_erased = erasures.includes_any("annotator", key[:1]) or erasures.includes_any("context", key[1:])
            if is_erased or not has_a_context.get(key[0], True):
                yield key

    def _tombstone(self, topic: str, keys: Iterable[tuple[str, ...]]) -> None:
        self._writer.write(topic, [(self._partition_of(names[-1]), record_key(*names), None, ()) for names in keys])

    def foreign_posteriors(self) -> list[ForeignPosteriors]:
        topic = self._topics.posteriors
        if self._expected and time.monotonic() - self._watched >= _WATCH_SECONDS:
            self._note_ends(self._reader.ends(topic, self._expected))
        for partition, gaps in self._gaps.items():
            if not gaps:
                continue
            start, end = gaps[0]
            keys: dict[tuple[str, str], None] = {}
            highest, reached = 0, end
            for count, record in enumerate(self._reader.read(topic, partition, start, end)):
                if count == _FOREIGN_PER_CALL:
                    reached = record.offset
                    break
                if (known := records.key_and_revision(record)) and self._partition_of(known[0][0]) == partition:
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
        for start in range(0, len(rejections), _REJECTIONS_PER_WRITE):
            batch = rejections[start : start + _REJECTIONS_PER_WRITE]
            self._intake.write(self._topics.rejected, ((0, None, self._encode(each), ()) for each in batch))
