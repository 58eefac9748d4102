"""A user's view of a prefix's topics, through plain kafka-python clients."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import CoordinatorLoadInProgressError, CoordinatorNotAvailableError, KafkaError, NotCoordinatorError

from tests.support import wait_until

Key = tuple[str, str]

CLIENT = os.environ.get("STREAMCTX_TEST_CLIENT") or "kafka-python"
"""The `kafka_client` of the daemons and commands under test."""


def await_group_coordinator(bootstrap: str) -> None:
    """Wait until a broker answers about groups. A new one creates its offsets topic only when it is first asked."""
    with KafkaAdminClient(bootstrap_servers=bootstrap) as admin:

        def answers() -> bool:
            try:
                admin.list_group_offsets("streamctx-tests")
            except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
                return False
            return True

        wait_until(answers, "the group coordinator", timeout=60)


class Topics:
    """Topics are named by what follows the prefix. Clients connect for each call, so a broker may restart between."""

    def __init__(self, bootstrap: str, prefix: str) -> None:
        self.bootstrap, self.prefix = bootstrap, prefix
        self.settings = {"bootstrap_servers": bootstrap, "prefix": prefix, "session_timeout": 3, "kafka_client": CLIENT}
        """What a daemon needs to use these topics, and to take over from a dead one soon."""
        self.flags = ("--bootstrap-servers", bootstrap, "--prefix", prefix, "--kafka-client", CLIENT)

    def name(self, suffix: str) -> str:
        return f"{self.prefix}.{suffix}"

    def admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(bootstrap_servers=self.bootstrap)

    def producer(self, **options: Any) -> KafkaProducer:
        return KafkaProducer(bootstrap_servers=self.bootstrap, metrics_enabled=False, **{"linger_ms": 5} | options)

    def create(self, *suffixes: str, partitions: int = 1, configs: Mapping[str, str] | None = None) -> None:
        shape = {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}
        with self.admin() as admin:
            admin.create_topics({self.name(suffix): shape for suffix in suffixes}, wait_for_metadata=True)

    def configure(self, suffix: str, configs: Mapping[str, str]) -> None:
        with self.admin() as admin:
            admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, self.name(suffix), dict(configs))])

    def delete(self, *suffixes: str) -> None:
        """Delete these topics or, given none, all under the prefix."""
        with self.admin() as admin:
            names = set(map(self.name, suffixes)) or {t for t in admin.list_topics() if t.startswith(self.name(""))}
            if names:
                admin.delete_topics(list(names))
                wait_until(lambda: not names & set(admin.list_topics()), "the topics to go")

    def clean_up(self) -> None:
        with suppress(KafkaError):
            self.delete()

    def send(self, suffix: str, values: Iterable[Any], **options: Any) -> None:
        """Write one record for each value: bytes and `None` as they are, anything else as JSON."""
        encoded = (value if isinstance(value, bytes | None) else json.dumps(value).encode() for value in values)
        with self.producer() as producer:
            futures = [producer.send(self.name(suffix), value, **options) for value in encoded]
            for future in futures:
                future.get(60)

    def records(self, suffix: str) -> list[ConsumerRecord]:
        """Return all that a topic holds now, each partition's records in order."""
        topic, found = self.name(suffix), []
        options = {"fetch_max_wait_ms": 10, "max_poll_records": 100_000, "auto_offset_reset": "earliest"}
        with KafkaConsumer(bootstrap_servers=self.bootstrap, metrics_enabled=False, **options) as consumer:
            places = [TopicPartition(topic, partition) for partition in consumer.partitions_for_topic(topic)]
            if not places:
                return []
            consumer.assign(places)
            ends = consumer.end_offsets(places)
            while any(consumer.position(place) < end for place, end in ends.items()):
                for batch in consumer.poll(100).values():
                    found += batch
        return found

    def ends(self, suffix: str) -> int:
        """Count the records ever written to a topic."""
        with KafkaConsumer(bootstrap_servers=self.bootstrap, metrics_enabled=False) as consumer:
            places = [TopicPartition(self.name(suffix), p) for p in consumer.partitions_for_topic(self.name(suffix))]
            return sum(consumer.end_offsets(places).values())

    def starts(self, suffix: str) -> dict[int, int]:
        """Return the first offset of each partition."""
        with KafkaConsumer(bootstrap_servers=self.bootstrap, metrics_enabled=False) as consumer:
            places = [TopicPartition(self.name(suffix), p) for p in consumer.partitions_for_topic(self.name(suffix))]
            return {place.partition: offset for place, offset in consumer.beginning_offsets(places).items()}

    def trim(self, suffix: str, partition: int, offset: int) -> None:
        """Delete a partition's records before an offset, as retention does."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(self.name(suffix), partition): offset})

    def forget_offsets(self) -> None:
        """Delete the daemon's input offsets, as the broker does after a week."""
        with self.admin() as admin:
            admin.delete_groups([self.name("ingest")])

    def latest(self, suffix: str = "posteriors", *, by_revision: bool = False) -> dict[Key, dict[str, Any]]:
        """Return the last value of each key, or that with the highest revision. Tombstones remove a key."""
        records = self.records(suffix)
        if by_revision:
            records.sort(key=lambda record: int(dict(record.headers)["revision"]))
        values = {record.key: record.value for record in records}
        return {tuple(json.loads(key)): json.loads(value) for key, value in values.items() if value is not None}
