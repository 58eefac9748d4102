"""Three real brokers on loopback, which keep three replicas of everything."""

import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.support import wait_until
from tests.support.broker import Broker

_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "broker.session.timeout.ms": 6000,
    "replica.lag.time.max.ms": 8000,
}


class Cluster:
    """`brokers` is by node id."""

    def __init__(self, directory: Path) -> None:
        self.brokers = {node: Broker(directory / f"broker-{node}") for node in (1, 2, 3)}
        voters = ",".join(f"{node}@{broker.controller}" for node, broker in self.brokers.items())
        for node, broker in self.brokers.items():
            broker.overrides |= _REPLICATED | {"node.id": node, "controller.quorum.voters": voters}
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers.values())

    def __enter__(self) -> Self:
        try:
            with ThreadPoolExecutor(len(self.brokers)) as pool:  # none is ready until most are
                list(pool.map(Broker.start, self.brokers.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers.values():
            broker.kill()

    def _partitions(self, topics: list[str] | None = None) -> list[dict]:
        with KafkaAdminClient(bootstrap_servers=self.bootstrap) as admin:
            return [partition for topic in admin.describe_topics(topics) for partition in topic["partitions"]]

    def leader(self, topic: str, partition: int) -> Broker:
        (node,) = (each["leader_id"] for each in self._partitions([topic]) if each["partition_index"] == partition)
        return self.brokers[node]

    def await_in_sync(self) -> None:
        def in_sync() -> bool:
            try:
                return all(len(partition["isr_nodes"]) == len(self.brokers) for partition in self._partitions())
            except KafkaError:
                return False

        wait_until(in_sync, "all replicas to be in sync", timeout=120)


@contextmanager
def silenced(broker: Broker) -> Iterator[None]:
    """Make a broker a black hole: its kernel accepts connections and bytes, and nothing answers."""
    broker.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.signal(signal.SIGCONT)
