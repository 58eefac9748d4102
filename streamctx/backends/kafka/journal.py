"""The journal and crossing topics: for an instance that owns some partitions, and for a compaction, which owns none."""

import logging
from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from kafka import TopicPartition

from streamctx.backends.errors import RevokedError, StartupError
from streamctx.backends.kafka import topics
from streamctx.backends.kafka.blobs import recorded_partitions
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.kafka_python.connector import attempt
from streamctx.backends.kafka.membership import Membership
from streamctx.backends.kafka.protocols import FetchOptions, OffsetGoneError, Writer
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.protocols import Assignment, JournalRecords, Message, Offsets, Report

log = logging.getLogger(__name__)

_BYTES_AT_ONCE = 2**21
_REPORT = msgspec.msgpack.Decoder(Report)


def _records(partition: int, records: Sequence[Message], end: int) -> JournalRecords:
    offsets = [record.offset for record in records]
    return JournalRecords(partition, offsets, [record.value or b"" for record in records], end)


def _reports(partition: int, records: Sequence[Message]) -> list[Report]:
    """Decode a partition's reports, passing over anything else. The journal has whatever that may have held."""
    reports = []
    for record in records:
        with suppress(msgspec.DecodeError):
            reports.append(_REPORT.decode(record.value or b""))
    return [report for report in reports if report.partition == partition]


class _JournalTopic:
    """What an owner and a compaction both do with the topic."""

    partitions: int
    _topic: str
    _reader: Reader
    _writer: Writer

    def extents(self) -> dict[int, range]:
        return self._reader.extents(self._topic, range(self.partitions))

    def append(self, chunks: Sequence[tuple[int, bytes]]) -> Offsets:
        offsets = self._writer.write(self._topic, ((partition, None, data, ()) for partition, data in chunks))
        return {partition: offset + 1 for (partition, _), offset in zip(chunks, offsets, strict=True)}

    def read(self, partition: int, extent: range) -> Iterator[JournalRecords]:
        batch, size = [], 0
        for record in self._reader.read(self._topic, partition, extent.start, extent.stop):
            batch.append(record)
            if (size := size + len(record.value or b"")) >= _BYTES_AT_ONCE:
                yield _records(partition, batch, record.offset + 1)
                batch, size = [], 0
        yield _records(partition, batch, extent.stop)


class KafkaJournal(_JournalTopic):
    """A `Journal`."""

    def __init__(self, cluster: KafkaCluster, partitions: int, url: str, reader: Reader, writer: Writer) -> None:
        self.partitions = partitions
        self._topic, self._crossing = cluster.topics.journal, cluster.topics.crossing
        self._reader, self._writer = reader, writer
        self._next: Offsets = {}
        self._next_report: Offsets = {}
        with ExitStack() as stack:
            self._consumer = stack.enter_context(closing(cluster.client.consumer(FetchOptions())))
            self._membership = stack.enter_context(closing(Membership(cluster, self._topic, partitions, url)))
            self._open = stack.pop_all()

    def join(self) -> bool:
        return self._membership.join()

    @property
    def assignment(self) -> Assignment:
        return self._membership.assignment

    def revoked(self) -> tuple[Set[int], bool]:
        return self._membership.revoked()

    def let_go(self, partitions: Set[int]) -> None:
        self._membership.let_go(partitions)

    def seek(self, offsets: Offsets) -> None:
        self._next = dict(offsets)
        positions = {TopicPartition(self._topic, partition): at for partition, at in offsets.items()}
        positions |= {TopicPartition(self._crossing, partition): at for partition, at in self._next_report.items()}
        self._consumer.assign(positions)

    def listen(self, partitions: Collection[int]) -> None:
        self._next_report = self._reader.ends(self._crossing, partitions) if partitions else {}

    def report(self, reports: Sequence[Report]) -> None:
        records = ((report.partition, None, msgspec.msgpack.encode(report), ()) for report in reports)
        self._writer.write(self._crossing, records)

    def poll(self, timeout: float) -> list[JournalRecords | Report]:
        try:
            batches = self._consumer.poll(timeout)
        except OffsetGoneError:
            self._skip_deleted_reports()
            return []
        found, reports = [], []
        for tp, records in batches.items():
            if tp.topic == self._topic:
                found.append(_records(tp.partition, records, records[-1].offset + 1))
                self._next[tp.partition] = found[-1].end
            else:
                reports += _reports(tp.partition, records)
                self._next_report[tp.partition] = records[-1].offset + 1
        return [*(found or self._past_markers()), *reports]

    def _skip_deleted_reports(self) -> None:
        """Go on from the end of the crossing log; or raise `RevokedError`, if it is the journal that has changed."""
        extents = self.extents()
        if any(not extents[p].start <= offset <= extents[p].stop for p, offset in self._next.items()):
            log.info("a compaction has overtaken this instance, which loads its partitions again")
            raise RevokedError from None
        self.listen(list(self._next_report))
        self.seek(self._next)

    def _past_markers(self) -> list[JournalRecords]:
        """Return an empty batch for each partition whose position has moved past transaction markers alone."""
        found = []
        for partition in self._lags():
            position = self._consumer.position(TopicPartition(self._topic, partition))
            if position is not None and position > self._next[partition]:
                self._next[partition] = position
                found.append(JournalRecords(partition, [], [], position))
        return found

    def _lags(self) -> dict[int, int]:
        ends = {p: self._consumer.known_end(TopicPartition(self._topic, p)) or 0 for p in self._next}
        return {p: end - self._next[p] for p, end in ends.items() if end > self._next[p]}

    def is_still_owner(self, patience: float = 0) -> bool:
        return self._membership.is_certain(patience)

    def lag(self) -> int:
        return sum(self._lags().values())

    def close(self) -> None:
        """Leave the group."""
        self._open.close()


class KafkaStore(_JournalTopic):
    """A `JournalStore`."""

    def __init__(self, cluster: KafkaCluster) -> None:
        names = cluster.topics
        self._cluster, self._topic = cluster, names.journal
        self.directory = Path(cluster.settings.data_dir)
        found = cluster.describe([names.journal, names.state])
        if names.journal not in found:
            raise StartupError(f"the topic {names.journal} does not exist; check the prefix")
        with ExitStack() as stack:
            self._reader = stack.enter_context(closing(Reader(cluster, strict=True)))
            self._writer = stack.enter_context(closing(cluster.client.writer()))
            recorded = recorded_partitions(names, found, self._reader, self._writer)
            self.partitions = topics.partitions_in_use(cluster.settings, found, recorded)
            self._open = stack.pop_all()

    def delete_before(self, offsets: Offsets) -> None:
        self._delete(self._topic, offsets)

    def delete_reports(self) -> None:
        topic = self._cluster.topics.crossing
        self._delete(topic, self._reader.ends(topic, range(self.partitions)))

    def _delete(self, topic: str, offsets: Offsets) -> None:
        tps = {TopicPartition(topic, partition): offset for partition, offset in offsets.items()}
        with closing(self._cluster.control.admin()) as admin, attempt(f"delete the old records of {topic}"):
            admin.delete_records(tps)

    def close(self) -> None:
        self._open.close()
