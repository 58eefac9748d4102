"""What both clients must do alike, and how they get on with each other and with an old broker."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import TopicPartition

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka import client
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.protocols import LARGEST_RECORD, FetchOptions, OffsetGoneError
from streamctx.config.service import Settings
from tests.service.crowds import crowd, label, table
from tests.support import wait_until
from tests.support.broker import OldBroker
from tests.support.cluster import silenced
from tests.support.topics import Topics


def client_of(topics, kafka_client, **settings):
    return KafkaCluster(Settings(**topics.settings | {"kafka_client": kafka_client} | settings)).client


def test_each_thread_gets_the_offsets_of_its_own_records(topics, kafka_client):
    topics.create("t", partitions=3)
    large = [(0, b"large", bytes([n]) * (LARGEST_RECORD - 200), ()) for n in range(3)]
    writes = [large, *([(n % 3, b"%d" % turn, b"%d" % n, [("h", b"v")]) for n in range(500)] for turn in range(4))]
    with closing(client_of(topics, kafka_client).writer()) as writer, ThreadPoolExecutor(5) as pool:
        results = list(pool.map(lambda records: writer.write(topics.name("t"), records), writes))
    stored = {(each.partition, each.offset): (each.key, each.value, each.headers) for each in topics.records("t")}
    assert len(stored) == 2003
    for records, offsets in zip(writes, results, strict=True):
        for (partition, key, value, headers), offset in zip(records, offsets, strict=True):
            assert stored[partition, offset] == (key, value, list(headers))


def test_a_write_to_a_missing_topic_fails_and_creates_nothing(broker, prefix, kafka_client):
    topics = Topics(broker.bootstrap, prefix)
    with closing(client_of(topics, kafka_client, delivery_timeout=2).writer()) as writer:
        with pytest.raises(UnavailableError, match=f"cannot write to {topics.name('t')}"):
            writer.write(topics.name("t"), [(0, None, b"lost", ())])
        with topics.admin() as admin:
            assert topics.name("t") not in admin.list_topics()
        topics.create("t")
        assert writer.write(topics.name("t"), [(0, None, b"kept", ())]) == [0]


def test_closing_a_writer_fails_the_write_that_waits(broker, prefix, kafka_client):
    topics = Topics(broker.bootstrap, prefix)
    topics.create("t")
    writer = client_of(topics, kafka_client, delivery_timeout=600).writer()
    writer.write(topics.name("t"), [(0, None, b"first", ())])
    with ThreadPoolExecutor(1) as pool, silenced(broker):
        waiting = pool.submit(writer.write, topics.name("t"), [(0, None, b"second", ())])
        wait_until(waiting.running)
        writer.close()
        assert isinstance(waiting.exception(timeout=30), UnavailableError)


def test_a_consumer_passes_an_aborted_end_and_reports_a_deleted_start(topics, kafka_client):
    topics.create("t")
    place = TopicPartition(topics.name("t"), 0)
    topics.send("t", [b"kept"], key=b"k", headers=[("h", b"v")], timestamp_ms=4_000_000)
    with topics.producer(transactional_id=topics.prefix) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(place.topic, b"aborted").get(30)
        producer.abort_transaction()
    with closing(client_of(topics, kafka_client).consumer(FetchOptions(committed_only=True))) as consumer:
        consumer.assign({place: 0})
        found = []
        wait_until(lambda: found.extend(consumer.poll(0.1).get(place, ())) or consumer.position(place) == 3)
        assert [(r.offset, r.timestamp, r.key, r.value, r.headers) for r in found] == [
            (0, 4_000_000, b"k", b"kept", [("h", b"v")])
        ]
        topics.trim("t", 0, 1)
        assert (consumer.starts([place]), consumer.ends([place])) == ({place: 1}, {place: 3})
        consumer.assign({place: 0})
        with pytest.raises(OffsetGoneError):
            wait_until(lambda: consumer.poll(0.1))


@pytest.mark.parametrize(
    ("kafka_client", "properties"),
    [
        ("kafka-python", {"kafka_python_properties": {"compression_type": "gzip", "fetch_min_bytes": 1}}),
        ("confluent", {"confluent_properties": {"compression.type": "gzip", "fetch.min.bytes": 1}}),
    ],
)
def test_properties_reach_the_client(broker, prefix, kafka_client, properties):
    settings = Settings(bootstrap_servers=broker.bootstrap, prefix=prefix, kafka_client=kafka_client, **properties)
    client.send_messages(settings, [b" " * 500_000])
    assert 0 < sum(log.stat().st_size for log in broker.directory.glob(f"data/{prefix}.labels-*/*.log")) < 5000


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        ({"kafka_python_properties": {"linger.ms": 5}}, "did you mean linger_ms"),
        ({"kafka_python_properties": {"linger_ms": "5"}}, "must not be text"),
        ({"kafka_python_properties": {"compression_type": "zip"}}, "codec: zip"),
        ({"kafka_client": "confluent", "confluent_properties": {"lingr.ms": 5}}, "lingr.ms"),
    ],
)
def test_a_wrong_property_needs_an_operator(topics, properties, complaint):
    with pytest.raises(StartupError, match=complaint):
        KafkaCluster(Settings(bootstrap_servers=topics.bootstrap, **properties)).client.writer()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "streamctx.backends.kafka.confluent", None)
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(StartupError, match="`confluent` extra"):
        KafkaCluster(Settings(kafka_client="confluent"))
    with pytest.raises(StartupError, match="`kerberos` extra"):
        KafkaCluster(Settings(security_protocol="SASL_PLAINTEXT", sasl_mechanism="GSSAPI"))


def share_and_take_over(running, topics):
    """Run an instance on each client, and then leave everything to each in turn."""
    messages, settings = crowd(600), topics.settings | {"partitions": 2}
    first, second = (running(**settings | {"kafka_client": each}) for each in ("kafka-python", "confluent"))
    wait_until(lambda: len(first.owned) == len(second.owned) == 1 and first.peers() == [second.name], timeout=60)
    client.send_messages(Settings(**settings), [json.dumps(messages[:100]).encode()])
    for partition in (0, 1):
        topics.send("labels", messages[100 + partition : 400 : 2], partition=partition)
    first.post(messages[400:500])
    second.post(messages[500:])
    wait_until(lambda: first.table() | second.table() == table(messages))
    first.stop()
    wait_until(lambda: len(second.owned) == 2, timeout=60)
    assert second.table() == table(messages)
    second.compact()
    second.post([label("last")])
    second.await_settled(601).stop()
    third = running(**settings | {"kafka_client": "kafka-python"}).await_ready()
    assert third.table() == table([*messages, label("last")])
    assert sum(each["n_labels"] for each in topics.latest().values()) == 601


def test_instances_with_different_clients_share_a_prefix(running, topics):
    share_and_take_over(running, topics)


def test_both_clients_work_on_an_old_broker(private_broker, running, prefix):
    broker = private_broker(OldBroker)
    assert "Kafka version: 2.8.2" in broker.log.read_text()
    share_and_take_over(running, Topics(broker.bootstrap, prefix))
