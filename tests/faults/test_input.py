"""Input that the client cannot parse, that is dated in the future, or whose offsets the broker has forgotten."""

import json
import time

import pytest

from tests.service.crowds import label
from tests.support import wait_until

_MINUTE = 60_000
KAFKA_PYTHON = {"kafka_client": "kafka-python"}


class Latin1(str):
    """A header key as a producer in another language may write it."""

    def encode(self, *_):
        return super().encode("latin-1")


def send_batch(topics, suffix, partition, records):
    """Write (value, headers) as one batch."""
    with topics.producer(linger_ms=5000) as producer:
        for value, headers in records:
            producer.send(topics.name(suffix), json.dumps(value).encode(), b"key", headers, partition)
        producer.flush()


def test_records_that_cannot_be_parsed_are_rejected_by_place_and_the_rest_is_read(running, topics):
    daemon = running(**topics.settings | KAFKA_PYTHON, partitions=2).await_ready()
    send_batch(topics, "labels", 1, [(label(0), []), (label(1), [(Latin1("clé"), b"")]), (label(2), [])])
    topics.send("labels", [label("after")], partition=1)
    topics.send("labels", [label("beside")], partition=0)

    wait_until(lambda: {row[1] for row in daemon.table()} == {"0", "after", "beside"})
    (rejection,) = (json.loads(record.value) for record in wait_until(lambda: topics.records("rejected")))
    assert f"offsets 1 to 2 of {topics.name('labels')} partition 1" in rejection["reason"]
    assert (rejection["source"], rejection["partition"], rejection["offset"]) == (topics.name("labels"), 1, 1)
    topics.send("labels", [label("later")], partition=1)
    daemon.await_settled(4)


def test_unreadable_batches_in_every_partition_hold_up_none(running, topics):
    topics.create("labels", partitions=3)
    for turn in range(3):
        for partition in range(3):
            bad = label("bad"), [(Latin1("clé"), b"")]
            send_batch(topics, "labels", partition, [(label(f"{turn}-{partition}"), []), bad] if turn else [bad])
    daemon = running(**topics.settings | KAFKA_PYTHON, partitions=1).await_ready()
    wait_until(lambda: len(topics.records("rejected")) == 9, timeout=60)
    daemon.await_settled(6)


def test_a_strangers_unreadable_record_among_the_posteriors_is_passed_over(running, topics, caplog):
    daemon = running(**topics.settings | KAFKA_PYTHON, partitions=1).await_ready()
    send_batch(topics, "posteriors", 0, [({}, [(Latin1("clé"), b"")])])
    wait_until(lambda: "skipped offsets 0 to 0" in caplog.text)
    daemon.post([label("i")])
    assert daemon.await_settled(1).metrics()["takeovers_total"] == 1


def test_confluent_reads_a_record_whose_header_name_is_not_utf_8(daemon_process, topics):
    inputs = json.dumps({topics.name("labels"): {}})  # so that every record's headers are looked at, some twice
    daemon = daemon_process(**topics.settings | {"kafka_client": "confluent"}, partitions=1, inputs=inputs).start()
    sound, unsound = [("name", b"")], [(Latin1("clé"), b"")]
    send_batch(topics, "labels", 0, [*[(label(0), sound)] * 100, (label(1), unsound), ({"item": 2}, unsound)])
    (record,) = wait_until(lambda: daemon.ready() and topics.records("rejected"))
    assert json.loads(record.value).items() >= {"offset": 101, "key": "key"}.items()
    wait_until(lambda: len(topics.latest()) == 2)


@pytest.mark.parametrize("ahead", [30 * _MINUTE, 5 * _MINUTE + 6000], ids=["still ahead", "no longer ahead"])
@pytest.mark.parametrize("future", ["stamp", "time"])
def test_reading_a_label_from_the_future_again_does_not_undo_its_correction(running, topics, future, ahead):
    daemon, now = running(**topics.settings, partitions=1).await_ready(), time.time_ns() // 10**6
    topics.send("labels", [label("i", answer="first")])
    if future == "stamp":
        topics.send("labels", [label("i", answer="wrong")], timestamp_ms=now + ahead)
    else:
        topics.send("labels", [label("i", answer="wrong", time=now + ahead)])
    wait_until(lambda: daemon.table() == {("c", "i", "a", "wrong")})
    daemon.post([label("i", answer="corrected")])
    assert daemon.table() == {("c", "i", "a", "corrected")}
    daemon.stop()

    topics.forget_offsets()
    wait_until(lambda: time.time() * 1000 > now + 6000)
    daemon = running(**topics.settings).await_ready()
    wait_until(lambda: daemon.status().accepted == 2)
    daemon.post([label("barrier")])
    assert ("c", "i", "a", "corrected") in daemon.table()


@pytest.mark.parametrize("unread", [0, 2])
def test_forgotten_offsets_raise_the_alarm_only_for_input_that_was_never_read(running, topics, unread):
    daemon = running(**topics.settings, partitions=1).await_ready()
    topics.send("labels", map(label, range(5)))
    daemon.await_settled(5).stop()
    topics.send("labels", map(label, range(5, 8)))
    topics.trim("labels", 0, 5 + unread)
    topics.forget_offsets()

    daemon = running(**topics.settings).await_ready().await_settled(8 - unread)
    assert daemon.metrics()["input_expired_records_total"] == unread
