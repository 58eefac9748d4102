"""What is wrong with a topic is reported by name."""

import pytest
from kafka import TopicPartition

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import client
from streamctx.config.service import Settings
from streamctx.core.events import partition_of
from tests.service.crowds import crowd, label, table
from tests.support import wait_until


@pytest.mark.parametrize(
    ("suffix", "partitions", "configs", "complaint"),
    [
        ("journal", 8, {"retention.ms": "1000"}, "has retention.ms=1000, but needs -1"),
        ("posteriors", 8, {"cleanup.policy": "delete"}, "has cleanup.policy=delete, but needs compact"),
        ("state", 8, {"cleanup.policy": "compact", "max.message.bytes": "9999"}, "has max.message.bytes=9999"),
        ("crossing", 8, {"cleanup.policy": "compact"}, "has cleanup.policy=compact, but needs delete"),
        ("trust", 3, {"cleanup.policy": "compact"}, "has a partition count of 3, but the journal needs 8"),
    ],
)
def test_a_wrongly_configured_topic_is_refused(running, topics, suffix, partitions, configs, complaint):
    topics.create(suffix, partitions=partitions, configs=configs)
    assert f"{topics.name(suffix)} {complaint}" in running(**topics.settings).await_failure()


def test_added_partitions_are_refused_until_the_old_count_is_confirmed(running, topics):
    messages, daemon = crowd(200), running(**topics.settings, partitions=2).await_ready()
    daemon.post(messages)
    daemon.stop()
    assert "was fixed at 2" in running(**topics.settings, partitions=1).await_failure()
    with topics.admin() as admin:
        admin.create_partitions({topics.name("journal"): 3})
        wait_until(lambda: len(admin.describe_topics([topics.name("journal")])[0]["partitions"]) == 3)
    assert f"{topics.name('journal')} has a partition count of 3" in running(**topics.settings).await_failure()
    assert running(**topics.settings, partitions=2).await_ready().table() == table(messages)


def test_input_that_expired_unread_is_reported_and_the_rest_is_read(running, topics, caplog):
    topics.create("labels")
    topics.send("labels", [label(0), label(1)])
    running(**topics.settings).await_ready().await_settled(2).stop()
    topics.send("labels", [label(item) for item in range(2, 8)])
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.name("labels"), 0): 5})

    daemon = running(**topics.settings).await_ready().await_settled(5)
    assert f"expired unread: {topics.name('labels')} partition 0 lost offsets 2 to 4" in caplog.text
    assert daemon.metrics()["input_expired_records_total"] == 3


def test_an_input_topic_made_anew_is_read_from_its_start(running, topics):
    topics.create("labels.c")
    topics.send("labels.c", [label(0), label(1)])
    daemon = running(**topics.settings).await_ready().await_settled(2)
    topics.delete("labels.c")
    topics.create("labels.c")
    topics.send("labels.c", [label(item) for item in range(2, 7)])
    daemon.await_settled(7)


def test_a_journal_whose_start_is_gone_is_refused_without_a_snapshot(running, topics):
    daemon = running(**topics.settings).await_ready()
    daemon.post([label(0)])
    daemon.await_settled(1).stop()
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.name("journal"), partition_of("c", 8)): 1})
    topics.delete("state")
    assert "has lost its records before offset 1" in running(**topics.settings).await_failure()


def test_a_newer_state_topic_is_refused_untouched(running, topics):
    running(**topics.settings).await_ready().stop()
    topics.send("state", [{"format": 99}], key=b"head", partition=5)
    topics.send("labels", [label(0)])
    before = len(topics.records("state"))
    assert f"{topics.name('state')} partition 5 has format 99, newer" in running(**topics.settings).await_failure()
    assert (len(topics.records("state")), topics.records("journal")) == (before, [])


def test_dumping_a_mistyped_prefix_is_an_error_and_not_an_empty_result(topics):
    with pytest.raises(StartupError, match=f"{topics.name('posteriors')} does not exist"):
        list(client.dump_posteriors(Settings(**topics.settings)))
