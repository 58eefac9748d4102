"""Instances that come, go and stall."""

import signal
import time

import pytest

from tests.faults.trial import EACH_HOT_SET, load
from tests.support import wait_until
from tests.support.daemons import await_shares

_LONGER_THAN_AN_EXCHANGE = 3.0


@EACH_HOT_SET
def test_scaling_to_three_and_back_loses_nothing(daemon_process, topics, workload, verdict):
    first, second, third = (daemon_process(**topics.settings, snapshot_interval=1) for _ in range(3))
    parts = workload.slices(5)
    first.start()
    with load(topics, parts[0], 1):
        pass
    with load(topics, parts[1], 4):
        second.launch()
        third.launch()
    await_shares(first, second, third)
    with load(topics, parts[2], 2):
        pass
    wait_until(lambda: all(daemon.metrics()["posteriors_published_total"] for daemon in (second, third)))
    with load(topics, parts[3], 2):
        first.stop()
    await_shares(second, third)
    with load(topics, parts[4], 3):
        time.sleep(0.5)
        third.kill()
    await_shares(second)
    verdict.on_kafka(topics, second)


@pytest.mark.slow
def test_three_instances_agree_with_one_and_go_quiet(daemon_process, topics, workload, verdict):
    daemons = [daemon_process(**topics.settings).launch() for _ in range(3)]
    await_shares(*daemons)
    over_http, over_kafka = workload.messages[::2], workload.messages[1::2]
    with load(topics, over_kafka, 2):
        for number, start in enumerate(range(0, len(over_http), 500)):
            wait_until(lambda: daemons[number % 3].post(over_http[start : start + 500]))  # noqa: B023

    def quiet():
        before = topics.ends("trust"), topics.ends("posteriors")
        time.sleep(_LONGER_THAN_AN_EXCHANGE)
        return (topics.ends("trust"), topics.ends("posteriors")) == before

    wait_until(quiet, "the exchange of trust to end", timeout=240)
    verdict.on_kafka(topics, *daemons)


@EACH_HOT_SET
def test_a_stalled_owner_leaves_no_stale_posterior(daemon_process, topics, workload, scale, rng, verdict):
    daemons = [daemon_process(**topics.settings, snapshot_interval=1).launch() for _ in range(2)]
    parts = iter(workload.slices(2 * scale.pauses))
    for _ in range(scale.pauses):
        await_shares(*daemons)
        stalled, other = rng.sample(daemons, 2)
        with load(topics, next(parts), 1):
            time.sleep(rng.uniform(0.3, 0.9))
            stalled.signal(signal.SIGSTOP)
        await_shares(other)
        with load(topics, next(parts), 1):
            pass
        wait_until(other.settled, "the successor to settle", timeout=90)
        stalled.signal(signal.SIGCONT)
    await_shares(*daemons)
    verdict.on_kafka(topics, *daemons)
