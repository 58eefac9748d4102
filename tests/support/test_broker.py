"""The test brokers do what the other tests rely on."""

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from tests.support import require_program, wait_until


def create_topic(address, topic):
    admin = KafkaAdminClient(bootstrap_servers=address)
    try:
        admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True)
    finally:
        admin.close()


def send(address, topic, value, **security):
    producer = KafkaProducer(bootstrap_servers=address, **security)
    try:
        producer.send(topic, value).get(timeout=30)
    finally:
        producer.close()


def receive(address, topic, count, group=None):
    consumer = KafkaConsumer(topic, bootstrap_servers=address, group_id=group, auto_offset_reset="earliest")
    values = []

    def enough():
        values.extend(record.value for record in consumer.poll(timeout_ms=2000).get(TopicPartition(topic, 0), []))
        return len(values) >= count

    try:
        wait_until(enough, f"{count} records")
    finally:
        consumer.close()
    return values


def test_a_record_reaches_a_consumer_group(bootstrap, prefix):
    create_topic(bootstrap, prefix)
    send(bootstrap, prefix, b"yes")
    assert receive(bootstrap, prefix, 1, group=prefix) == [b"yes"]


@pytest.mark.slow
def test_records_survive_a_restart_and_a_crash(private_broker):
    broker = private_broker()
    create_topic(broker.bootstrap, "labels")
    send(broker.bootstrap, "labels", b"before the restart")
    broker.restart()
    send(broker.bootstrap, "labels", b"before the crash")
    broker.kill()
    assert not broker.running
    broker.start()
    assert receive(broker.bootstrap, "labels", 2) == [b"before the restart", b"before the crash"]


def test_every_secure_listener_admits_the_test_user(private_broker):
    broker = private_broker(sasl=True, tls=True, settings={"ssl.client.auth": "required"})
    tls = {"ssl_cafile": str(broker.certificate)}
    user = {"sasl_plain_username": broker.username, "sasl_plain_password": broker.password}
    clients = [
        ("SSL", {**tls, "ssl_certfile": str(broker.certificate), "ssl_keyfile": str(broker.private_key)}),
        ("SASL_SSL", {**tls, **user, "sasl_mechanism": "SCRAM-SHA-512"}),
        *(("SASL_PLAINTEXT", {**user, "sasl_mechanism": mechanism}) for mechanism in broker.mechanisms),
    ]
    create_topic(broker.bootstrap, "labels")
    for protocol, security in clients:
        send(broker.address(protocol), "labels", b"yes", security_protocol=protocol, **security)
    assert len(receive(broker.bootstrap, "labels", len(clients))) == len(clients)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_skips_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.delenv("STREAMCTX_TEST_TIER")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(outcome, match="java is not on PATH: install Java 17"):
        require_program("java", install="Java 17")
