"""A broker that restarts, stays away, or forgets."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.trial import load
from tests.support import wait_until
from tests.support.topics import Topics


def test_a_restart_and_a_long_outage_of_the_broker_lose_nothing(
    daemon_process, private_broker, prefix, workload, verdict
):
    broker = private_broker()
    topics = Topics(broker.bootstrap, prefix)
    daemon = daemon_process(**topics.settings, snapshot_interval=1, delivery_timeout=4).start()
    parts = workload.slices(4)

    with load(topics, parts[0], 1):
        pass
    with load(topics, parts[1], 3):
        time.sleep(0.5)
        broker.restart()
    wait_until(daemon.ready, "the daemon to carry on", timeout=90)

    topics.send("labels", parts[2])
    broker.kill()
    assert not daemon.post(parts[3])
    wait_until(lambda: not daemon.ready(), "the daemon to report the outage", timeout=60)
    assert daemon.request("/healthz")[0] == 200
    status, body = daemon.request("/v1/labels", b'{"item": 1, "annotator": "a", "label": "yes"}')
    assert (status, b"cannot" in body) == (503, True)
    broker.start()
    wait_until(lambda: daemon.post(parts[3]), "the daemon to take labels again", timeout=90)

    assert "trying again in" in daemon.log
    verdict.on_kafka(topics, daemon)

    daemon.start()
    broker.kill()
    daemon.stop()


def test_writes_that_an_outage_cuts_short_are_told_its_cause(daemon_process, private_broker, prefix):
    broker = private_broker()
    daemon = daemon_process(**Topics(broker.bootstrap, prefix).settings, delivery_timeout=4).start()
    label = b'{"item": 1, "annotator": "a", "label": "yes"}'
    assert daemon.request("/v1/labels", label)[0] == 200
    writes = []

    def write_until_disconnected():
        writes.append(pool.submit(daemon.request, "/v1/labels", label))
        time.sleep(0.2)
        return "cannot reach Kafka" in daemon.log

    broker.kill()
    with ThreadPoolExecutor(30) as pool:
        wait_until(write_until_disconnected, "the daemon to drop its connections", timeout=90)

    answers = {write.result() for write in writes}
    assert [body for status, body in answers if status != 503 or b"cannot" not in body] == []


@pytest.mark.slow
def test_an_empty_disk_and_compacted_topics_are_enough(daemon_process, topics, workload, verdict):
    daemon = daemon_process(**topics.settings).start()
    for suffix in ("posteriors", "state", "trust"):
        topics.configure(suffix, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
    *early, late = workload.slices(3)
    for part in early:
        with load(topics, part, 1):
            pass
        wait_until(lambda: daemon.metrics()["labels_accepted_total"] >= len(part), timeout=90)  # noqa: B023
        daemon.stop()
        daemon.start()
    assert daemon.post(late)
    daemon.kill()
    topics.delete("labels")

    def has_gaps(suffix):
        return len(topics.records(suffix)) < topics.ends(suffix)

    wait_until(lambda: has_gaps("posteriors") and has_gaps("state"), "compaction", timeout=120)
    successor = daemon_process(**topics.settings).start()
    verdict.on_kafka(topics, successor)

    kept = [path.name for path in successor.directory.rglob("*") if path.is_file()]
    assert kept == (["cold-1.db"] if verdict.has_cold_items else [])
