"""The parts of the Kafka back end, put together."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from streamctx.backends.kafka import topics
from streamctx.backends.kafka.blobs import Blobs, KafkaSnapshots, KafkaTrust, recorded_partitions
from streamctx.backends.kafka.bundles import KafkaBundles
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.input_ends import find_input_ends
from streamctx.backends.kafka.journal import KafkaJournal, KafkaStore
from streamctx.backends.kafka.output import KafkaOutput
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.source import KafkaSource
from streamctx.backends.protocols import Assignment
from streamctx.config.service import Settings


class KafkaBackend:
    """A `Backend` on the topics of a prefix, which it creates and checks. Others reach this instance at `url`."""

    def __init__(self, settings: Settings, url: str) -> None:
        self._cluster = cluster = KafkaCluster(settings)
        names = cluster.topics
        cluster.control.probe()
        with closing(cluster.control.admin()) as admin:
            found = topics.prepare(admin, settings)
        with ExitStack() as stack:
            reader = stack.enter_context(closing(Reader(cluster)))
            writer = stack.enter_context(closing(cluster.client.writer()))
            intake = stack.enter_context(closing(cluster.client.writer()))
            partitions = topics.partitions_in_use(settings, found, recorded_partitions(names, found, reader, writer))
            self.journal = KafkaJournal(cluster, partitions, url, reader, intake)
            stack.callback(self.journal.close)
            self.snapshots = KafkaSnapshots(names, reader, writer, partitions, topics.id_of(found[names.journal]))
            self.output = KafkaOutput(cluster, partitions, reader, writer, intake)
            self.bundles = KafkaBundles(cluster, reader, writer)
            self.trust = KafkaTrust(Blobs(names.trust, reader, writer), partitions)
            self._open = stack.pop_all()

    def source(self, assignment: Assignment, on_expired: Callable[[int], None]) -> KafkaSource:
        return KafkaSource(self._cluster, self.journal.partitions, assignment.owned, on_expired)

    def input_ends(self) -> str:
        return find_input_ends(self._cluster)

    def store(self) -> KafkaStore:
        return KafkaStore(self._cluster)

    def close(self) -> None:
        self._open.close()
