"""A daemon that lacks memory or disk leaves its input in the topics, and rejects none of it."""

import json
import resource
import shutil

import pytest

from tests.faults.test_memory import await_labels
from tests.service.crowds import label
from tests.support import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("prlimit"), reason="the limits are set with Linux's prlimit")

LABELS = 100_000


def produce(topics):
    labels = [label(n // 5, f"a{n % 50}", context=f"c{n // 5 % 4}") for n in range(LABELS)]
    topics.send("labels", [labels[start : start + 500] for start in range(0, LABELS, 500)])


def test_with_a_full_disk_input_waits_and_everything_says_so(daemon_process, topics):
    daemon = daemon_process(**topics.settings, memory_limit="200MiB", partitions=2).start()
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (50_000, hard))
    produce(topics)
    wait_until(lambda: not daemon.ready(), "the disk to fill")
    produce(topics)
    wait_until(lambda: (now := daemon.metrics())["input_paused:disk"] and now["input_lag_records"] >= LABELS / 500)

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (hard, hard))
    await_labels(daemon, LABELS)
    assert (daemon.metrics()["input_paused:disk"], topics.records("rejected")) == (0, [])


def test_one_that_the_system_refuses_memory_ends_with_every_label_once_it_has_more(daemon_process, topics):
    daemon = daemon_process(**topics.settings, memory_limit="200MiB", partitions=2).start()
    topics.send("labels", [label(0, "a0", context="c0")])
    await_labels(daemon, 1)  # by then its threads have started; Python waits for ever on one that starves as it starts
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_DATA)
    resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (2**20, hard))
    produce(topics)
    wait_until(lambda: not daemon.is_running or daemon.request("/readyz", timeout=5)[0] != 200, "it to starve")
    daemon.kill()
    await_labels(daemon.start(), LABELS)
    assert topics.records("rejected") == []


@pytest.mark.parametrize(("client", "codec"), [("kafka-python", "zstd"), ("confluent", "gzip")])
def test_records_that_expand_a_thousandfold_are_read_a_few_at_a_time(daemon_process, topics, client, codec):
    topics.create("labels")
    with topics.producer(compression_type=codec, max_request_size=2**25) as producer:
        for item in range(120):
            producer.send(topics.name("labels"), json.dumps(label(item)).encode().ljust(10**7)).get(60)
    daemon = daemon_process(**topics.settings | {"kafka_client": client}, partitions=1)
    daemon.memory_cap = 10**9
    await_labels(daemon.start(), 120)


def test_lists_that_become_millions_of_labels_are_stored_a_piece_at_a_time(daemon_process):
    options, lists = [f"{n} ".ljust(100, "x") for n in range(200)], 24_000
    daemon = daemon_process()
    daemon.memory_cap = 10**9
    assert daemon.start().post([{"op": "context", "context": "q", "settings": {"options": options}}])
    messages = [{"item": n // 30, "annotator": n % 30, "label": [] if n % 30 else options[:1]} for n in range(lists)]
    status, receipt = daemon.request("/v1/labels?context=q", json.dumps(messages).encode())
    assert (status, json.loads(receipt)["accepted"]) == (200, lists)
    daemon.kill()
    daemon.launch()
    wait_until(lambda: daemon.ready() and daemon.metrics()["labels"] == 200 * lists, "every label", timeout=240)
