"""Writing to Kafka a batch at a time.

`KafkaProducer` spends most of its time on each record's own future, lock and checks, and cannot be closed while it
holds a record. The daemon always has whole batches, so it sends them on kafka-python's connections itself. A batch
whose answer was lost is sent again and may be stored twice, which is harmless on all of the daemon's topics.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from kafka import TopicPartition, errors
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from streamctx.backends.errors import UnavailableError
from streamctx.backends.kafka.connection import LARGEST_RECORD, Connections, KafkaCluster, attempt
from streamctx.retry import Backoff, Retry

Record: TypeAlias = tuple[int, bytes | None, bytes | None, Sequence[tuple[str, bytes]]]
"""Partition, key, value and headers."""

_ALL_REPLICAS = -1
_BACKOFF = Backoff(first=0.1, longest=0.1)


class _RecordBatch(NamedTuple):
    data: bytes
    rows: list[int]  # the places of its records in the write


class Writer:
    """Writes that return once every in-sync replica has them, so nothing piles up here. Threads may share one."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._connections = cluster.connections()
        self._closed = threading.Event()

    def prepare(self, *topics: str) -> None:
        """Start looking the topics up, so that the first write need not wait for that."""
        self._connections.cluster.set_topics(topics)

    def write(self, topic: str, records: Iterable[Record]) -> list[int]:
        """Return the records' offsets. After an `UnavailableError`, any of them may have been written."""
        waiting = _batches(records)
        offsets = [0] * sum(len(batch.rows) for batches in waiting.values() for batch in batches)
        timeout = self._cluster.timeout_ms / 1000
        retry = Retry(_BACKOFF, on=errors.RetriableError, give_up_after=timeout, sleep=self._pause)

        def send_waiting() -> None:
            while waiting:
                firsts = {partition: batches[0].data for partition, batches in waiting.items()}
                left_ms = 1000 * max(_BACKOFF.first, retry.seconds_left)
                stored, failure = self._connections.run(_produce, self._connections, topic, firsts, left_ms)
                for partition, first in stored.items():
                    for offset, row in enumerate(waiting[partition].popleft().rows, first):
                        offsets[row] = offset
                    if not waiting[partition]:
                        del waiting[partition]
                if failure is not None:
                    raise failure
                retry.reset()

        with attempt(f"write to {topic}"):
            retry.call(send_waiting)
        return offsets

    def _pause(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise UnavailableError("the connection to Kafka is closed")

    def close(self) -> None:
        """Disconnect. Writes that are waiting fail."""
        self._closed.set()
        self._connections.shut_down()


def _batches(records: Iterable[Record]) -> dict[int, deque[_RecordBatch]]:
    """Encode each partition's records, in order, as batches that a broker will take."""
    shares: dict[int, list[tuple[int, Record]]] = defaultdict(list)
    for numbered in enumerate(records):
        shares[numbered[1][0]].append(numbered)
    now, batches = time.time_ns() // 1_000_000, {}
    for partition, share in shares.items():
        batches[partition], done = deque[_RecordBatch](), 0
        while done < len(share):
            builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, LARGEST_RECORD)
            rows: list[int] = []
            for row, (_, key, value, headers) in share[done:]:
                if builder.append(len(rows), now, key, value, headers) is None:
                    break
                rows.append(row)
            batches[partition].append(_RecordBatch(bytes(builder.build()), rows))
            done += len(rows)
    return batches


async def _produce(
    connections: Connections, topic: str, batches: dict[int, bytes], timeout_ms: float
) -> tuple[dict[int, int], Exception | None]:
    """Send a batch to each partition's leader, once. Return the first offsets of those stored, and any failure."""
    metadata, topic_data = connections.cluster, ProduceRequest.TopicProduceData
    metadata.add_topic(topic)
    failure: Exception | None = None
    by_leader: dict[int, list[Any]] = defaultdict(list)
    for partition, data in batches.items():
        if (leader := metadata.leader_for_partition(TopicPartition(topic, partition))) not in (None, -1):
            by_leader[leader].append(topic_data.PartitionProduceData(index=partition, records=data))
        elif topic in metadata.unauthorized_topics:
            failure = errors.TopicAuthorizationFailedError(topic)
        else:
            failure = errors.LeaderNotAvailableError(f"partition {partition} has no leader, or does not exist")
    answers = []
    for leader, shares in by_leader.items():
        request = ProduceRequest(
            acks=_ALL_REPLICAS,
            timeout_ms=connections.config["request_timeout_ms"],
            topic_data=[topic_data(name=topic, partition_data=shares)],
            min_version=3,  # the first with this batch format
            max_version=9,  # as kafka-python's producer
        )
        answers.append(connections.send(request, node_id=leader))
    stored = {}
    for answer in answers:
        try:
            results = (await connections.wait_for(answer, timeout_ms)).responses[0].partition_responses
        except errors.KafkaError as error:
            failure = error
            continue
        for result in results:
            if result.error_code:
                failure = errors.for_code(result.error_code)(result.error_message)
            else:
                stored[result.index] = result.base_offset
    if failure is not None:
        metadata.request_update()
    return stored, failure
