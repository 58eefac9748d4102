"""What commands do on Kafka without a daemon: sending labels, reading results, and working on the journal."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, zip_longest
from operator import itemgetter
from typing import TypeVar

from kafka import TopicPartition

from streamctx.backends import chunks
from streamctx.backends.compaction import compact, read_erasures, read_labels
from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import records, topics
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.input_ends import find_input_ends
from streamctx.backends.kafka.journal import KafkaStore
from streamctx.backends.kafka.protocols import FetchOptions
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.protocols import Delivery, Message, Publication
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.messages import AnnotatorCard, Compacted, ContextCard, Posterior, Tombstone
from streamctx.store import erasures
from streamctx.store.erasures import Erasures, Subject
from streamctx.store.table import Labels

T = TypeVar("T")

_ERASURE_POLL_SECONDS = 0.3
_FOLLOW_POLL_SECONDS = 0.5


def send_messages(settings: Settings, batches: Iterable[bytes]) -> None:
    """Write messages of under a megabyte each, in order, to one partition of the shared input topic."""
    cluster = KafkaCluster(settings)
    topic = cluster.topics.labels
    if not (partitions := _partitions(cluster, topic, missing_ok=True)):
        with closing(cluster.control.admin()) as admin:
            topics.create(admin, settings, ["labels"], settings.partitions or topics.DEFAULT_PARTITIONS)
    partition = random.choice(partitions or _partitions(cluster, topic))
    with closing(cluster.client.writer(idempotent=True)) as writer:
        for batch in batches:
            writer.write(topic, [(partition, None, batch, ())])


def follow_posteriors(settings: Settings, from_start: bool) -> Iterator[Publication]:
    """Yield posteriors and tombstones as they are published, for ever."""
    cluster = KafkaCluster(settings)
    topic = cluster.topics.posteriors
    tps = [TopicPartition(topic, partition) for partition in _partitions(cluster, topic)]
    with closing(cluster.client.consumer(FetchOptions(skips_deleted=True))) as consumer:
        consumer.assign(consumer.starts(tps) if from_start else consumer.ends(tps))
        while True:
            for record in chain.from_iterable(consumer.poll(_FOLLOW_POLL_SECONDS).values()):
                if known := records.key_and_revision(record):
                    (context, item), revision = known
                    if record.value is None:
                        yield Tombstone(context=context, item=item, revision=revision)
                    yield from _decoded([record.value], Posterior)


def first_records(settings: Settings, topic: str, limit: int) -> list[Delivery]:
    """Return an input topic's earliest records, equally many from each partition if it has that many."""
    cluster = KafkaCluster(settings)
    if not (partitions := _partitions(cluster, topic, missing_ok=True)):
        raise StartupError(f"the topic {topic} does not exist")
    with closing(Reader(cluster, committed_only=True)) as reader:
        firsts = [[(p, record) for record in islice(reader.read_all(topic, p), limit)] for p in partitions]
    in_turn = filter(None, chain.from_iterable(zip_longest(*firsts)))
    chosen = sorted(islice(in_turn, limit), key=itemgetter(0))
    return [Delivery(topic, partition, settings.context_of(topic), [record]) for partition, record in chosen]


def dump_posteriors(settings: Settings) -> Iterator[Posterior]:
    """Yield the highest revision of every item published so far, holding one partition in memory at a time."""
    for partition in _read_partitions(settings, "posteriors"):
        latest: dict[tuple[str, str], tuple[int, bytes | None]] = {}
        for record in partition:
            if (known := records.key_and_revision(record)) and known[1] >= latest.get(known[0], (0, None))[0]:
                latest[known[0]] = known[1], record.value
        yield from _decoded((value for _, value in latest.values()), Posterior)


def dump_annotators(settings: Settings) -> Iterator[AnnotatorCard]:
    """Yield the latest version of every scorecard."""
    for partition in _read_partitions(settings, "annotators"):
        yield from _decoded(records.latest_cards(partition).values(), AnnotatorCard)


def dump_contexts(settings: Settings) -> Iterator[ContextCard]:
    """Yield the latest card of every context; none if no daemon has run yet."""
    for partition in _read_partitions(settings, "contexts", missing_ok=True):
        yield from _decoded(records.latest_cards(partition).values(), ContextCard)


def _read_partitions(settings: Settings, suffix: str, *, missing_ok: bool = False) -> Iterator[Iterator[Message]]:
    """Yield each partition's records. Its end is looked up late, as compaction may replace them by later ones."""
    cluster, topic = KafkaCluster(settings), f"{settings.prefix}.{suffix}"
    partitions = _partitions(cluster, topic, missing_ok=missing_ok)
    with closing(Reader(cluster)) as reader:
        yield from (reader.read_all(topic, partition) for partition in partitions)


def _decoded(values: Iterable[bytes | None], message: type[T]) -> Iterator[T]:
    return filter(None, (records.decode(value, message) for value in values if value))


def read_journal(settings: Settings, contexts: Collection[str] | None = None) -> Labels:
    """Return the label table of the journal topic, or of some contexts, with no settings but those declared there."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        return read_labels(store, ModelSettings(), contexts)


def erase(settings: Settings, subject: Subject, names: Sequence[str], on_recorded: Callable[[], None]) -> None:
    """Record erasures in the journal topic, and wait until the daemons have completed them."""
    with closing(KafkaStore(cluster := KafkaCluster(settings))) as store:
        input_ends, requested = find_input_ends(cluster), time.time_ns() // 1000
        request = erasures.request(subject, names, requested, input_ends)
        position = store.append(list(chunks.encode(request, store.partitions, requested)))[0]
        on_recorded()
        known = Erasures()
        while not all(known.is_complete(subject, name, requested) for name in names):
            time.sleep(_ERASURE_POLL_SECONDS)
            extent = store.extents()[0]
            known, position = read_erasures(store, range(max(position, extent.start), extent.stop), known), extent.stop


def compact_journal(settings: Settings) -> Compacted:
    """Drop superseded events from the journal topic, whether or not daemons are running."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        return compact(store)


def _partitions(cluster: KafkaCluster, topic: str, *, missing_ok: bool = False) -> range:
    if topic in (found := cluster.describe([topic])):
        return range(len(found[topic]["partitions"]))
    if missing_ok:
        return range(0)
    raise StartupError(f"the topic {topic} does not exist; check the prefix, or start `streamctx run` first")
