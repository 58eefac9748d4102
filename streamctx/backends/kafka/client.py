"""The user's side of the topics: sending labels, following or dumping posteriors, and compacting the journal."""

import random
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from kafka import TopicPartition
from kafka.errors import KafkaError

from streamctx.backends.compaction import compact
from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import records, topics
from streamctx.backends.kafka.connection import KafkaCluster, attempt, close_consumer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.store import KafkaStore
from streamctx.backends.protocols import Publication
from streamctx.config.service import Settings
from streamctx.messages import Compacted, Posterior


def send_messages(settings: Settings, batches: Iterable[bytes]) -> None:
    """Write messages of under a megabyte each, in order, to one partition of the shared input topic."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).labels
    cluster.probe()
    with closing(cluster.admin()) as admin:
        if not topics.describe(admin, [topic]):
            topics.create(admin, settings, {topic: (settings.partitions or topics.DEFAULT_PARTITIONS, {})})
    partition = random.choice(_partitions(cluster, topic))
    producer = cluster.producer()
    try:
        for batch in batches:
            with attempt(f"write to {topic}"):
                producer.send(topic, batch, partition=partition).get(cluster.timeout_ms / 1000 + 1)
    finally:
        with suppress(KafkaError):
            producer.close(timeout=1)


def follow_posteriors(settings: Settings, from_start: bool) -> Iterator[Publication]:
    """Yield posteriors and tombstones as they are published, for ever."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).posteriors
    cluster.probe()
    places = [TopicPartition(topic, partition) for partition in _partitions(cluster, topic)]
    consumer = cluster.consumer()
    try:
        with attempt(f"read {topic}"):
            consumer.assign(places)
            for place, offset in (consumer.beginning_offsets if from_start else consumer.end_offsets)(places).items():
                consumer.seek(place, offset)
            while True:
                for batch in consumer.poll(500).values():
                    for record in batch:
                        if (known := records.identify(record)) and (found := records.publication(*known, record.value)):
                            yield found
    finally:
        close_consumer(consumer)


def dump_posteriors(settings: Settings) -> Iterator[Posterior]:
    """Yield the highest revision of every item published so far, holding one partition in memory at a time."""
    cluster, topic = KafkaCluster(settings), topics.Topics.under(settings.prefix).posteriors
    cluster.probe()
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


def compact_journal(settings: Settings) -> Compacted:
    """Drop superseded events from the journal topic, whether or not daemons are running."""
    with closing(KafkaStore(KafkaCluster(settings))) as store:
        return compact(store)


def _partitions(cluster: KafkaCluster, topic: str) -> range:
    with closing(cluster.admin()) as admin:
        found = topics.describe(admin, [topic])
    if topic not in found:
        raise StartupError(f"the topic {topic} does not exist; check the prefix, or start `streamctx run` first")
    return range(len(found[topic]["partitions"]))
