"""The user's side of the topics: sending labels, following or dumping results, and working on the journal."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice, zip_longest
from operator import itemgetter
from typing import TypeVar

import msgspec
from kafka import TopicPartition

from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from streamctx.backends.contents import erasures_in, label_table
from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import cards, records, topics
from streamctx.backends.kafka.clients import Fetching
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.store import KafkaStore
from streamctx.backends.protocols import Delivery, Publication
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.messages import AnnotatorCard, Compacted, ContextCard, Posterior
from streamctx.store import erasures
from streamctx.store.erasures import Erasures, Subject
from streamctx.store.table import Labels

C = TypeVar("C", AnnotatorCard, ContextCard)

_ERASURE_POLL_SECONDS = 0.3
_FOLLOW_POLL_SECONDS = 0.5


def send_messages(settings: Settings, batches: Iterable[bytes]) -> None:
    """Write messages of under a megabyte each, in order, to one partition of the shared input topic."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).labels
    cluster.control.probe()
    with closing(cluster.control.admin()) as admin:
        if not topics.describe(admin, [topic]):
            topics.create(admin, settings, ["labels"], settings.partitions or topics.DEFAULT_PARTITIONS)
    partition = random.choice(_partitions(cluster, topic))
    with closing(cluster.client.writer(idempotent=True)) as writer:
        for batch in batches:
            writer.write(topic, [(partition, None, batch, ())])


def follow_posteriors(settings: Settings, from_start: bool) -> Iterator[Publication]:
    """Yield posteriors and tombstones as they are published, for ever."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).posteriors
    cluster.control.probe()
    places = [TopicPartition(topic, partition) for partition in _partitions(cluster, topic)]
    with closing(cluster.client.consumer(Fetching(skips_deleted=True))) as consumer:
        consumer.assign(consumer.starts(places) if from_start else consumer.ends(places))
        while True:
            for batch in consumer.poll(_FOLLOW_POLL_SECONDS).values():
                for record in batch:
                    if (known := records.identify(record)) and (found := records.publication(*known, record.value)):
                        yield found


def first_records(settings: Settings, topic: str, limit: int) -> list[Delivery]:
    """Return an input topic's earliest records, an equal share from each partition if it has that many."""
    cluster = KafkaCluster(settings)
    cluster.control.probe()
    if not (partitions := _partitions(cluster, topic, missing_ok=True)):
        raise StartupError(f"the topic {topic} does not exist")
    with closing(Reader(cluster, committed_only=True)) as reader:
        firsts = [
            [(partition, record) for record in islice(reader.read(topic, partition, extent.start, extent.stop), limit)]
            for partition, extent in reader.extents(topic, len(partitions)).items()
        ]
    in_turn = filter(None, chain.from_iterable(zip_longest(*firsts)))
    chosen = sorted(islice(in_turn, limit), key=itemgetter(0))
    context = settings.context_of(topic)
    return [Delivery(topic, partition, context, [record]) for partition, record in chosen]


def dump_posteriors(settings: Settings) -> Iterator[Posterior]:
    """Yield the highest revision of every item published so far, holding one partition in memory at a time."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).posteriors
    cluster.control.probe()
    partitions = _partitions(cluster, topic)
    with closing(Reader(cluster)) as reader:
        for partition in partitions:
            # The end is looked up late, since compaction drops a record once a later one has its key.
            start, end = reader.starts(topic, [partition])[partition], reader.ends(topic, [partition])[partition]
            latest: dict[tuple[str, str], tuple[int, bytes | None]] = {}
            for record in reader.read(topic, partition, start, end):
                if (known := records.identify(record)) and known[1] >= latest.get(known[0], (0, None))[0]:
                    latest[known[0]] = known[1], record.value
            for key, (revision, value) in latest.items():
                if isinstance(found := records.publication(key, revision, value), Posterior):
                    yield found


def dump_annotators(settings: Settings) -> Iterator[AnnotatorCard]:
    """Yield the latest of every scorecard."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).annotators
    cluster.control.probe()
    return _latest_cards(cluster, topic, _partitions(cluster, topic), AnnotatorCard)


def dump_contexts(settings: Settings) -> Iterator[ContextCard]:
    """Yield the latest card of every context; none if no daemon has run yet."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).contexts
    cluster.control.probe()
    return _latest_cards(cluster, topic, _partitions(cluster, topic, missing_ok=True), ContextCard)


def _latest_cards(cluster: KafkaCluster, topic: str, partitions: range, card: type[C]) -> Iterator[C]:
    with closing(Reader(cluster)) as reader:
        for partition in partitions:
            for value in filter(None, cards.latest(reader, topic, partition).values()):
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    yield (msgspec.json if value.startswith(b"{") else msgspec.msgpack).decode(value, type=card)


def read_journal(settings: Settings, contexts: Collection[str] | None = None) -> Labels:
    """Return the label table of the journal topic, or of some contexts, with no settings but those declared there."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        return label_table(store, ModelSettings(), contexts)


def erase(settings: Settings, subject: Subject, names: Sequence[str], on_recorded: Callable[[], None]) -> None:
    """Record erasures in the journal topic, and wait until the daemons have completed them."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        requested = time.time_ns() // 1000
        request = erasures.request(subject, names, requested)
        position = store.append(list(chunks.encode(request, store.partitions, requested)))[0]
        on_recorded()
        known = Erasures()
        while not all(known.is_complete(subject, name, requested) for name in names):
            time.sleep(_ERASURE_POLL_SECONDS)
            extent = store.extents()[0]
            known, position = erasures_in(store, range(max(position, extent.start), extent.stop), known), extent.stop


def compact_journal(settings: Settings) -> Compacted:
    """Drop superseded events from the journal topic, whether or not daemons are running."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        return compact(store)


def _partitions(cluster: KafkaCluster, topic: str, *, missing_ok: bool = False) -> range:
    with closing(cluster.control.admin()) as admin:
        found = topics.describe(admin, [topic])
    if topic not in found and missing_ok:
        return range(0)
    if topic not in found:
        raise StartupError(f"the topic {topic} does not exist; check the prefix, or start `streamctx run` first")
    return range(len(found[topic]["partitions"]))
