"""The journal topic from outside the group of instances."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from kafka import TopicPartition

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import topics
from streamctx.backends.kafka.blobs import recorded_partitions
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.journal import append_chunks
from streamctx.backends.kafka.kafka_python.errors import attempt
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.protocols import JournalRecords, Offsets

_BYTES_AT_ONCE = 2**21


class KafkaStore:
    """A `JournalStore`."""

    def __init__(self, cluster: KafkaCluster) -> None:
        names = topics.Topics.under(cluster.settings.prefix)
        self._cluster, self._topic = cluster, names.journal
        cluster.control.probe()
        with closing(cluster.control.admin()) as admin:
            found = topics.describe(admin, [names.journal, names.state])
        if names.journal not in found:
            raise StartupError(f"the topic {names.journal} does not exist; check the prefix")
        with ExitStack() as stack:
            self._reader = stack.enter_context(closing(Reader(cluster, strict=True)))
            self._writer = stack.enter_context(closing(cluster.client.writer()))
            recorded = recorded_partitions(names, found, self._reader, self._writer)
            self.partitions = topics.partitions_in_use(cluster.settings, found, recorded)
            self._open = stack.pop_all()

    def extents(self) -> dict[int, range]:
        return self._reader.extents(self._topic, self.partitions)

    def read(self, partition: int, extent: range) -> Iterator[JournalRecords]:
        offsets, values, size = [], [], 0
        for record in self._reader.read(self._topic, partition, extent.start, extent.stop):
            offsets.append(record.offset)
            values.append(record.value or b"")
            if (size := size + len(values[-1])) >= _BYTES_AT_ONCE:
                yield JournalRecords(partition, offsets, values, record.offset + 1)
                offsets, values, size = [], [], 0
        yield JournalRecords(partition, offsets, values, extent.stop)

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        return append_chunks(self._writer, self._topic, chunks)

    def delete_before(self, offsets: Offsets) -> None:
        places = {TopicPartition(self._topic, partition): offset for partition, offset in offsets.items()}
        with closing(self._cluster.control.admin()) as admin, attempt(f"delete the old records of {self._topic}"):
            admin.delete_records(places)

    def close(self) -> None:
        self._open.close()
