"""An erasure covers the input that was written before it, whatever its producers' clocks say."""

import time

import numpy as np
import pytest

from streamctx.backends.input_ends import ErasuresInInput
from streamctx.backends.protocols import Delivery
from streamctx.store.erasures import Erasures, request
from tests.ingest.topics.records import Record
from tests.service.crowds import label
from tests.support import wait_until
from tests.support.command import streamctx


def minutes_ahead(minutes):
    return round((time.time() + 60 * minutes) * 1000)


@pytest.mark.parametrize("asked_through", ["the daemon", "Kafka"])
def test_old_input_stays_erased_and_new_input_counts(running, topics, asked_through):
    topics.create("theirs")
    settings = topics.settings | {"topics": [topics.name("theirs")], "partitions": 2}
    daemon = running(**settings).await_ready()
    for topic in ("labels", "theirs"):
        topics.send(topic, [label(f"old {topic}", who) for who in ("gone", "kept")], timestamp_ms=minutes_ahead(2))
    daemon.await_settled(4).stop()
    daemon = running(**settings).await_ready()
    if asked_through == "Kafka":  # with none of the daemon's settings
        assert streamctx("erase", "--annotator", "gone", *topics.flags).returncode == 0
    else:
        requested = daemon.request_erasure("annotator", "gone")
        wait_until(lambda: daemon.erasures.is_complete("annotator", "gone", requested), timeout=60)
    topics.create("labels.later")
    for topic in ("labels", "theirs", "labels.later"):
        topics.send(topic, [label(f"new {topic}", "gone")], timestamp_ms=minutes_ahead(-4))
    table = daemon.await_settled(5).table()
    assert sorted(item for _, item, who, _ in table if who == "gone") == [
        "new labels",
        "new labels.later",
        "new theirs",
    ]

    daemon.stop()
    topics.forget_offsets()
    daemon = running(**settings).await_ready()
    wait_until(lambda: daemon.status().accepted >= 5 and not daemon.status().lag)
    assert daemon.await_settled().table() == table


def test_timestamps_decide_only_where_an_erasure_has_no_end_of_a_topic():
    erasures = Erasures().updated_by(request("annotator", "of format 2", 5000))
    erasures = erasures.updated_by(request("annotator", "later", 9000, '{"patterns": ["in*"], "topics": {"id": [2]}}'))
    records, sent = [Record(b"", offset=offset) for offset in range(3)], np.array([1000, 20_000, 7000])

    def known(topic, topic_id):
        return ErasuresInInput(erasures).known_to(Delivery(topic, 0, "c", records, topic_id=topic_id), sent).tolist()

    assert known("input", "id") == [4999, 8999, 9000]
    assert known("input", "created anew") == [4999, 9000, 9000]
    assert known("added to the settings since", "other") == [4999, 9000, 8999]
