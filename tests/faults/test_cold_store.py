"""A hot set so small that most items are cold, with crashes, and a cold store that is lost or damaged."""

import signal
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest

from tests.faults.trial import SMALL_HOT_SET
from tests.support import wait_until

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def hot_bytes():
    return SMALL_HOT_SET


@pytest.fixture
def small_daemon(daemon_process):
    return partial(daemon_process, snapshot_interval=0.5)


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def where(request, tmp_path):
    """The settings of a back end."""
    on_kafka = request.getfixturevalue("topics").settings if request.param == "kafka" else {}
    return on_kafka | {"data_dir": str(tmp_path / "stored")}


def post(daemon, messages):
    for start in range(0, len(messages), 1000):
        wait_until(lambda: daemon.post(messages[start : start + 1000]), "labels to be taken", timeout=90)  # noqa: B023


def judge(daemon, verdict, where):
    verdict.await_right([daemon], daemon.posteriors)
    metrics = daemon.metrics()
    assert metrics["cold_items"] > 0.5 * len(verdict.undisturbed)
    daemon.kill()
    verdict.table(**where)


def test_crashes_in_the_middle_of_evictions_lose_nothing(small_daemon, where, workload, rng, verdict):
    daemon = small_daemon(**where)
    methods = ["put", "sync", "delete", "put"]
    for method, part in zip(methods, workload.slices(len(methods)), strict=True):
        daemon.crash = f"{method}:{rng.randint(1, 3)}"
        daemon.launch()
        while daemon.is_running:  # repeats are harmless, and wake what has gone cold
            daemon.post(part[(start := rng.randrange(len(part))) : start + 500])
            time.sleep(0.05)
        assert daemon.wait() == -signal.SIGKILL, daemon.log[-3000:]
        daemon.crash = None
        post(daemon.start(), part)
        daemon.kill()
    judge(daemon.start(), verdict, where)
    assert "damaged" not in daemon.log


def delete(path, rng):
    path.unlink()


def cut_short(path, rng):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite(path, rng):
    path.write_bytes(rng.randbytes(path.stat().st_size))


def flip_bits_in_bundles(path, rng):
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, data in connection.execute("SELECT name, data FROM blobs").fetchall()[::2]:
            connection.execute("UPDATE blobs SET data = ? WHERE name = ?", (data[:-1] + bytes([data[-1] ^ 1]), name))


def test_a_cold_store_that_is_lost_or_damaged_is_rebuilt(small_daemon, where, tmp_path, workload, rng, verdict):
    daemon, harms = small_daemon(**where), [delete, cut_short, overwrite, flip_bits_in_bundles]
    for harm, part in zip(harms, workload.slices(len(harms)), strict=True):
        post(daemon.start(), part)
        wait_until(lambda: daemon.metrics().get("cold_items"), "items to go cold", timeout=60)
        daemon.stop()
        harm(tmp_path / "stored" / "cold-1.db", rng)
    judge(daemon.start(), verdict, where)


def test_an_instance_with_an_empty_disk_fetches_cold_items_and_does_not_replay(small_daemon, topics, workload, verdict):
    first, second = (small_daemon(**topics.settings) for _ in range(2))
    post(first.start(), workload.messages)
    verdict.await_right([first], first.posteriors)
    cold = first.metrics()["cold_items"]
    first.stop()
    metrics = second.start().metrics()
    assert metrics["items_evicted_total"] < cold / 2 < metrics["cold_items"]
    verdict.on_kafka(topics, second)
