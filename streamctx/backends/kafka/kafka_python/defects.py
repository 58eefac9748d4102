"""Every workaround for a defect of kafka-python, through names that it exports.

`tests/backends/kafka/test_defects.py` shows each defect, and so fails once its workaround can go.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from kafka import KafkaConsumer, KafkaProducer, errors
from kafka.net import KafkaConnectionManager, KafkaNetClient, NetworkSelector

from streamctx.backends.kafka.protocols import CONNECT_SECONDS, UnreadableError

T = TypeVar("T")

_LOGIN_ATTEMPTS = 3

WHOLE_FETCHES = {"enable_incremental_fetch_sessions": False}
"""A consumer leaves out of a fetch the partitions whose answers are unread. If those are the busy ones, the broker
holds that fetch for `fetch_max_wait_ms`, and they wait behind it. Without sessions, an answer covers every partition.
"""


def connect(kind: Callable[..., T], config: Mapping[str, Any]) -> T:
    """Make a client, around two defects.

    `allow_auto_create_topics` is ignored, so a look-up could create a deleted journal with the broker's retention.
    And a constructor that fails leaves its I/O thread running.
    """
    networks: list[KafkaNetClient] = []

    def network(**configs: Any) -> KafkaNetClient:
        selector = NetworkSelector(**configs)
        manager = KafkaConnectionManager(selector, **configs)
        manager.cluster.config["allow_auto_create_topics"] = False
        networks.append(KafkaNetClient(selector, manager, **configs))
        return networks[-1]

    try:
        return kind(**config, kafka_client=network)
    except BaseException:
        for each in networks:
            each.close()
        raise


def first_to_answer(servers: Sequence[str], connect_to: Callable[[str], T], on_silence: Callable[[str], None]) -> T:
    """Try each server in turn. Given them all, a client spends its whole time limit on one that is silent."""
    *earlier, last = servers
    for server in earlier:
        try:
            return connect_to(server)
        except errors.KafkaTimeoutError:
            on_silence(server)
    return connect_to(last)


def log_in(config: Mapping[str, Any]) -> None:
    """Log in once, and raise the cause of a failure. A client reports a refused login as a timeout."""
    for _ in range(_LOGIN_ATTEMPTS):
        if _try_login(config):
            return
    # A refusal is lost when it is read together with the hang-up that follows it.
    raise errors.SaslAuthenticationFailedError("the broker ends each login; check the credentials")


def _try_login(config: Mapping[str, Any]) -> bool:
    selector = NetworkSelector(**config)
    manager = KafkaConnectionManager(selector, **config)
    connection = manager.get_connection(manager.cluster.bootstrap_brokers()[0].node_id, CONNECT_SECONDS * 1000)
    try:
        manager.run(manager.wait_for, connection.init_future, CONNECT_SECONDS * 1000)
    except errors.KafkaConnectionError:
        if connection.broker_version is None:
            raise
        return False
    finally:
        manager.close()
        selector.close()
    return True


@contextmanager
def dropping_unreadable(consumer: KafkaConsumer) -> Iterator[None]:
    """Raise `UnreadableError` if a poll cannot parse a batch, such as one with a header key that is not UTF-8.

    The consumer names neither partition nor offset, and stays stuck there until it has polled with no assignment.
    """
    try:
        yield
    except (errors.CorruptRecordError, RuntimeError) as error:
        is_empty_marker = isinstance(error.__context__, StopIteration)
        if not (isinstance(error, errors.CorruptRecordError) or is_empty_marker):
            raise
        consumer.assign([])
        consumer.poll(0)
        raise UnreadableError(str(error)) from error


def close_producer(producer: KafkaProducer) -> None:
    """Close a producer in the background. While it holds a record, a `close` with a time limit fails."""

    def close() -> None:
        with suppress(errors.KafkaError, RuntimeError):
            producer.close()

    closing = threading.Thread(target=close, name="streamctx-close", daemon=True)
    closing.start()
    closing.join(0.5)
