"""Three instances on three brokers, under load throughout."""

import time

import pytest

from tests.faults.trial import in_background, load
from tests.support import require_program, wait_until
from tests.support.cluster import Cluster, silenced
from tests.support.command import streamctx
from tests.support.daemons import await_shares
from tests.support.topics import Topics


@pytest.fixture
def cluster(tmp_path):
    require_program("java", install="Java 17 or newer")
    with Cluster(tmp_path) as cluster:
        yield cluster


def post_to_any(daemons, messages, rng):
    for start in range(0, len(messages), 500):
        batch = messages[start : start + 500]
        wait_until(lambda: rng.choice(daemons).post(batch), "an instance to take labels", timeout=180)  # noqa: B023
        time.sleep(0.5)


@pytest.mark.timeout(1800)
def test_three_instances_on_three_brokers_lose_nothing(cluster, daemon_process, prefix, workload, rng, verdict):
    topics = Topics(cluster.bootstrap, prefix)
    topics.settings |= {"session_timeout": 10, "delivery_timeout": 10}
    daemons = [daemon_process(**topics.settings, snapshot_interval=2).launch() for _ in range(3)]
    await_shares(*daemons)

    def rolling_restart():
        for broker in cluster.brokers.values():
            broker.restart()
            cluster.await_in_sync()

    def killed_leader():
        leader = cluster.leader(topics.name("journal"), rng.randrange(8))
        leader.kill()
        time.sleep(rng.uniform(8, 15))
        leader.start()

    def black_hole():
        with silenced(rng.choice(list(cluster.brokers.values()))):
            newcomer = rng.choice(daemons)
            newcomer.kill()
            newcomer.start()
            wait_until(lambda: streamctx("export", *topics.flags).returncode == 0, "an export", timeout=120)

    def compaction():
        stalled = rng.choice(daemons)
        with stalled.paused():
            await_shares(*(each for each in daemons if each is not stalled))
            assert streamctx("compact", *topics.flags).returncode == 0
        assert streamctx("compact", *topics.flags).returncode == 0

    faults = rng.sample([rolling_restart, killed_leader, black_hole, compaction], 4)
    for fault, part in zip(faults, workload.slices(len(faults)), strict=True):
        with load(topics, part[::2], 15), in_background(lambda part=part: post_to_any(daemons, part[1::2], rng)):
            time.sleep(rng.uniform(2, 5))
            fault()
        cluster.await_in_sync()
        await_shares(*daemons)
    assert all(topics.starts("journal").values())
    verdict.on_kafka(topics, *daemons)
