"""Each test shows a defect of kafka-python. When one fails, remove its workaround from `defects.py`, and the test."""

import selectors
import socket
import threading
import time
from contextlib import suppress

import pytest
from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from streamctx.backends.kafka.kafka_python import defects
from tests.faults.test_input import Latin1, send_batch
from tests.support import free_port, wait_until
from tests.support.cluster import silenced
from tests.support.topics import Topics


def test_a_look_up_creates_a_topic_although_told_not_to(broker, prefix):
    topics = Topics(broker.bootstrap, prefix)
    with topics.producer(allow_auto_create_topics=False, max_block_ms=10_000) as producer:
        assert producer.partitions_for(topics.name("unasked")) == {0}


def test_a_constructor_that_fails_leaves_its_thread_running():
    with pytest.raises(errors.KafkaTimeoutError):
        KafkaAdminClient(bootstrap_servers=f"127.0.0.1:{free_port()}", bootstrap_timeout_ms=100, client_id="leaked")
    assert any("leaked" in thread.name for thread in threading.enumerate())


def test_a_silent_server_uses_up_the_whole_time_limit(bootstrap):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = [f"127.0.0.1:{silent.getsockname()[1]}", bootstrap]

        def connect_often():  # it picks a server at random
            for _ in range(40):
                defects.connect(KafkaAdminClient, {"bootstrap_servers": servers, "bootstrap_timeout_ms": 2000}).close()

        with pytest.raises(errors.KafkaTimeoutError):
            connect_often()


def test_a_refused_login_is_reported_as_a_timeout(broker):
    config = {"bootstrap_servers": broker.address("SASL_PLAINTEXT"), "security_protocol": "SASL_PLAINTEXT"}
    config |= {"sasl_mechanism": "PLAIN", "sasl_plain_username": broker.username, "sasl_plain_password": "wrong"}
    with pytest.raises(errors.KafkaTimeoutError):
        defects.connect(KafkaAdminClient, config | {"bootstrap_timeout_ms": 1500})


def test_a_header_name_that_is_not_utf_8_spoils_a_poll(topics):
    topics.create("t")
    send_batch(topics, "t", 0, [({}, [(Latin1("clé"), b"")])])
    with KafkaConsumer(bootstrap_servers=topics.bootstrap, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(topics.name("t"), 0)])
        with pytest.raises(errors.CorruptRecordError):
            consumer.poll(10_000)


def test_a_producer_that_holds_a_record_cannot_be_closed_in_time(broker, prefix):
    topics = Topics(broker.bootstrap, prefix)
    topics.create("t")
    producer = topics.producer()
    producer.send(topics.name("t"), b"first").get(30)
    with silenced(broker):
        producer.send(topics.name("t"), b"second")
        with pytest.raises(errors.KafkaTimeoutError):
            producer.close(timeout=0.2)
    producer.close()


def test_a_join_that_ends_between_two_polls_is_begun_again(topics):
    class Listener(ConsumerRebalanceListener):
        assigned = False

        def on_partitions_revoked(self, revoked):
            pass

        def on_partitions_assigned(self, assigned):
            self.assigned = True

    topics.create("t")
    listener = Listener()
    with KafkaConsumer(bootstrap_servers=topics.bootstrap, group_id=topics.prefix) as consumer, topics.admin() as admin:
        consumer.subscribe([topics.name("t")], listener=listener)

        def is_stable():
            consumer.poll(0)
            time.sleep(0.2)
            with suppress(errors.KafkaError):
                return admin.describe_groups([topics.prefix])[topics.prefix]["group_state"] == "Stable"

        for _ in range(3):
            wait_until(is_stable)
        assert not listener.assigned


def is_held_up_by_an_answer_during_a_poll(topics, topic, options):
    running = threading.Event()

    class Events(list):
        """Stalls the I/O thread once it has seen an answer, as a busy interpreter does."""

        def __iter__(self):
            yield from super().__iter__()
            running.wait()

    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            return Events(super().select(timeout))

    topics.create(topic, partitions=2)
    busy, idle = (TopicPartition(topics.name(topic), partition) for partition in (0, 1))
    running.set()
    config = {"bootstrap_servers": topics.bootstrap, "selector": Selector, "fetch_max_wait_ms": 20_000}
    with KafkaConsumer(**config, **options) as consumer:
        consumer.assign([busy, idle])
        consumer.partitions_for_topic(busy.topic)
        for place in (busy, idle):
            consumer.seek(place, 0)
        topics.send(topic, [b"opens the session"], partition=0)
        wait_until(lambda: consumer.poll(100))
        consumer.poll(100)
        running.clear()
        topics.send(topic, [b"lands during the poll"], partition=0)
        threading.Timer(0.3, running.set).start()
        assert consumer.poll(5000)
        topics.send(topic, [b"next"], partition=0)
        return not consumer.poll(2000)


def test_an_answer_that_lands_during_a_poll_holds_the_next_record_up(topics):
    # On a busy machine, one attempt's answer may land before the poll.
    assert any(is_held_up_by_an_answer_during_a_poll(topics, f"t{attempt}", {}) for attempt in range(8))
    assert not is_held_up_by_an_answer_during_a_poll(topics, "whole", defects.WHOLE_FETCHES)
