"""The daemon on SQLite."""

import resource
import sqlite3
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamctx.backends import sqlite
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.core.messages import Tombstone
from streamctx.service import checkpoints, intake
from tests.service.crowds import crowd, label, table
from tests.support import wait_until


@pytest.fixture
def database(tmp_path):
    return tmp_path / "data" / sqlite.FILE_NAME


def execute(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.fixture
def stored(running):
    """The labels in the data directory of a daemon that has stopped."""
    daemon, messages = running().await_ready(), crowd()
    for start in range(0, len(messages), 500):
        daemon.post(messages[start : start + 500])
    daemon.await_settled().stop()
    return messages


def test_a_read_sees_every_write_acknowledged_before_it(running):
    daemon = running().await_ready()

    def write_and_read(item):
        daemon.post([label(item)])
        return daemon.read(lambda engine: engine.posteriors.get("c", str(item))).n_labels

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write_and_read, range(200))) == [1] * 200


def test_subscribers_get_growing_revisions_and_a_tombstone_until_they_leave(running):
    daemon, heard = running().await_ready(), []
    daemon.subscribe(lambda _: 1 / 0)
    unsubscribe = daemon.subscribe(lambda batch: heard.extend(batch.updates))
    for message in (label("i", "a"), label("i", "b"), {"op": "retract", "context": "c", "item": "i"}):
        daemon.post([message])
        daemon.read(lambda _: None)
        daemon.await_settled()
    wait_until(lambda: isinstance(heard[-1], Tombstone))
    assert [each.revision for each in heard] == sorted({each.revision for each in heard})
    assert {each.n_labels for each in heard[:-1]} == {1, 2}

    unsubscribe()
    daemon.post([label("other")])
    wait_until(lambda: daemon.status().published > len(heard))
    assert {each.item for each in heard} == {"i"}


def test_a_clean_restart_publishes_nothing_again(running, stored):
    daemon = running().await_ready().await_settled(len(stored))
    before = daemon.posteriors()
    assert daemon.status().published < len(before) / 100
    daemon.post([label("i0", "newcomer", context="c0")])
    wait_until(lambda: daemon.posteriors()["c0", "i0"].revision > before["c0", "i0"].revision)


def test_many_small_writes_bring_a_snapshot_forward(running, database, monkeypatch):
    monkeypatch.setattr(checkpoints, "REPLAY_RECORDS", 20)
    daemon = running(snapshot_interval=3600).await_ready()
    for item in range(30):
        daemon.post([label(item)])
    wait_until(lambda: daemon.metrics()["snapshot_seconds_count"])
    assert execute(database, "SELECT journal FROM snapshot")[0][0] >= 20


def test_a_damaged_snapshot_falls_back_to_the_journal(running, stored, database, caplog):
    execute(database, "UPDATE snapshot SET data = substr(data, 1, length(data) - 10)")
    daemon = running().await_ready()
    assert daemon.table() == table(stored)
    assert "snapshot of partition 0 is damaged" in caplog.text
    assert daemon.metrics()["errors_total:snapshot"] == 1


def test_other_model_settings_refit_and_publish_what_differs(running, stored):
    daemon = running(model="vote").await_ready().await_settled(len(stored))
    assert daemon.status().published > 0
    assert all(each.votes[each.label] == max(each.votes.values()) for each in daemon.posteriors().values())


def test_a_second_daemon_is_locked_out_until_the_first_stops(running, daemon_process, tmp_path):
    first = running().await_ready()
    second = daemon_process(data_dir=tmp_path / "data").launch()
    assert second.wait() == 1
    assert "is locked: another daemon" in second.log
    with pytest.raises(StartupError, match="locked"):
        running()
    first.stop()
    second.start()


def test_a_newer_database_is_refused_untouched(running, stored, database):
    execute(database, f"PRAGMA user_version = {sqlite.FORMAT + 1}")
    before = database.read_bytes()
    with pytest.raises(StartupError, match="newer"):
        running()
    assert database.read_bytes() == before


def test_a_newer_chunk_is_refused_untouched(running, stored, database):
    execute(database, "INSERT INTO journal (chunk) VALUES (?)", b"SCXJ" + struct.pack("<HI", 999, 0))
    before = database.read_bytes()
    daemon = running()
    assert "offset 4 of journal partition 0 has format 999, newer" in daemon.await_failure()
    daemon.stop()
    assert not daemon.healthy
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    ("statements", "complaint"),
    [
        (["DELETE FROM journal WHERE position = 1", "DELETE FROM snapshot"], "has lost records: 2 came for 1"),
        (["DELETE FROM journal WHERE position = 3"], "ends at offset 3, but its snapshot had reached 4"),
    ],
)
def test_a_journal_that_lost_records_is_not_passed_off_as_whole(running, stored, database, statements, complaint):
    for statement in statements:
        execute(database, statement)
    assert complaint in running().await_failure()


def test_a_file_that_is_no_database_is_named(running, database):
    database.parent.mkdir()
    database.write_text("context,item,annotator,label\n" * 100)
    with pytest.raises(StartupError, match=r"data directory .*not a database"):
        running()


def test_writes_are_refused_while_the_engine_is_far_behind(running, monkeypatch):
    monkeypatch.setattr(intake, "_BACKLOG", 100)
    monkeypatch.setattr(intake, "_SUBMIT_SECONDS", 0.1)
    daemon, stalled, resume = running().await_ready(), threading.Event(), threading.Event()
    daemon.subscribe(lambda _: (stalled.set(), resume.wait(30)))
    daemon.post([label("first")])
    assert stalled.wait(30)
    daemon.post([label(item) for item in range(101)])
    with pytest.raises(UnavailableError, match="too many labels are waiting"):
        daemon.post([label("refused")])
    resume.set()
    assert len(daemon.table()) == 102
    assert daemon.post([label("later")]) == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_full_disk_refuses_writes_clearly_and_damages_nothing(daemon_process, running, database):
    daemon = daemon_process(data_dir=database.parent, snapshot_interval=0.1).start()
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (300_000, hard))
    messages, acknowledged = crowd(30_000), 0
    while daemon.post(messages[acknowledged : acknowledged + 1000]):
        acknowledged += 1000
    status, body = daemon.request("/v1/labels", str(messages[-5000:]).replace("'", '"').encode())
    assert (status, b"full" in body) == (503, True)
    assert sum(each["n_labels"] for each in daemon.posteriors().values()) == acknowledged > 0

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert daemon.post([label("after")])
    daemon.kill()
    assert execute(database, "PRAGMA integrity_check") == [("ok",)]
    assert running().await_ready().table() == table([*messages[:acknowledged], label("after")])


def test_without_input_nothing_is_swept_published_or_saved(running, stored):
    daemon = running(snapshot_interval=0.1).await_ready().await_settled()
    time.sleep(1)
    before = daemon.metrics()
    time.sleep(1.5)
    for name in ("sweep_seconds_count", "posteriors_published_total", "snapshot_seconds_count"):
        assert daemon.metrics()[name] == before[name]
