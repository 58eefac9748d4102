"""Find how far the input topics go, for an erasure to record."""

from contextlib import closing, suppress

import msgspec
from kafka import KafkaAdminClient, TopicPartition, errors

from streamctx.backends.input_ends import InputEnds
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python.connector import attempt
from streamctx.backends.kafka.protocols import FetchOptions
from streamctx.backends.kafka.topics import describe, id_of
from streamctx.config.service import Settings


def ingest_group(settings: Settings) -> str:
    """Return the name of the group that keeps the input's offsets."""
    return f"{settings.prefix}.ingest"


def find_input_ends(cluster: KafkaCluster) -> str:
    """Return `InputEnds` as JSON, for the topics that these settings name and any others that daemons have read."""
    settings, labels = cluster.settings, cluster.topics.labels
    with closing(cluster.control.admin()) as admin:
        found, read = describe(admin), _topics_read(admin, ingest_group(settings))
    partitions = {
        id_of(topic) or name: [TopicPartition(name, partition) for partition in range(len(topic["partitions"]))]
        for name, topic in found.items()
        if settings.is_input(name) or name in read
    }
    with closing(cluster.client.consumer(FetchOptions())) as consumer:
        ends = consumer.ends([tp for tps in partitions.values() for tp in tps]) if partitions else {}
    patterns = sorted({labels, f"{labels}.*", *settings.topics, *settings.inputs})
    topics = {topic: [ends[tp] for tp in tps] for topic, tps in partitions.items()}
    return msgspec.json.encode(InputEnds(patterns, topics)).decode()


def _topics_read(admin: KafkaAdminClient, group: str) -> set[str]:
    """Ask the daemons' group, since a command may have been given none of their settings."""
    with attempt("find the input topics"), suppress(errors.GroupAuthorizationFailedError):
        return {tp.topic for tp in admin.list_group_offsets(group)[group]}
    return set()
