"""The journal's size, its compaction, and its backup and restore."""

import shutil
import sqlite3
import uuid
from contextlib import closing

import pytest

from streamctx.backends import sqlite
from streamctx.core.events import partition_of
from tests.faults.trial import load
from tests.service.crowds import crowd, label, table
from tests.support import wait_until
from tests.support.command import streamctx
from tests.support.daemons import await_shares
from tests.support.topics import Topics


def journal_bytes(topics):
    return sum(len(record.value) for record in topics.records("journal"))


def test_ids_cost_the_journal_little_however_many_partitions_it_has(running, topics):
    daemon = running(**topics.settings, partitions=64).await_ready()
    messages = [message | {"id": str(uuid.uuid4())} for message in crowd(2000, contexts=200)]
    for start in range(0, len(messages), 100):
        daemon.post(messages[start : start + 100])
    assert journal_bytes(topics) <= 120 * len(messages)


def test_an_id_reaches_labels_that_another_instance_holds_and_still_does_after_a_restart(running, topics):
    settings = topics.settings | {"partitions": 2}
    here, there = ({partition_of(name, 2): name for name in "abcdef"}[partition] for partition in (0, 1))
    daemons = [running(**settings) for _ in range(2)]
    wait_until(lambda: all(len(each.owned) == 1 and each.peers() for each in daemons), timeout=60)
    first, second = sorted(daemons, key=lambda each: min(each.owned))
    names = ("moved", "retracted", "excluded", "kept")
    old = [label(name, name, context=there, id=name, id_scope="form", time=10) for name in names]
    first.post(old)
    second.await_settled(4)
    news = [{"op": "retract", "id": "retracted"}, {"op": "exclude", "annotator": "excluded"}]
    first.post([label("moved", context=here, id="moved", id_scope="form", time=20), *news])
    second.await_settled(1).stop()
    first.stop()

    successor = running(**settings).await_ready()
    successor.post([message | {"item": "late"} for message in old[:3]])
    assert {row[:2] for row in successor.table()} == {(here, "moved"), (there, "kept")}


def corrections(rounds):
    return [
        [
            label(str(item), answer=f"v{(item + turn) % 3}", context=f"c{item % 5}", id=f"{turn}-{item}")
            for item in range(200)
        ]
        for turn in range(rounds)
    ]


def database_bytes(directory):
    return sum(file.stat().st_size for file in directory.iterdir() if not file.name.startswith("cold-"))


def test_a_running_daemons_data_directory_shrinks_to_what_stands(daemon_process, running, tmp_path):
    directory, rounds = tmp_path / "data", corrections(100)
    daemon = daemon_process(data_dir=directory, snapshot_interval=3600).start()
    assert all(map(daemon.post, rounds))
    before = database_bytes(directory)
    assert "--url" in streamctx("compact", "--data-dir", directory).stderr
    assert "from 20,000 events to 200" in streamctx("compact", "--url", daemon.url).stderr
    assert database_bytes(directory) < before / 10
    assert daemon.post([label("after")])
    daemon.kill()

    assert "from 201 events to 201" in streamctx("compact", "--data-dir", directory).stderr
    assert running().await_ready().table() == table([*rounds[-1], label("after")])


@pytest.mark.slow
def test_compaction_under_load_and_behind_a_stalled_owner_loses_nothing(daemon_process, topics, workload, verdict):
    stalled, other = (daemon_process(**topics.settings, snapshot_interval=1).launch() for _ in range(2))
    await_shares(stalled, other)
    parts = workload.slices(3)
    with load(topics, parts[0], 1):
        pass
    with stalled.paused():
        await_shares(other)
        with load(topics, parts[1], 3):
            assert streamctx("compact", *topics.flags).returncode == 0
    with load(topics, parts[2], 3):
        assert streamctx("compact", "--url", other.url).returncode == 0
    await_shares(stalled, other)
    verdict.on_kafka(topics, stalled, other)

    assert all(topics.starts("journal").values())
    topics.delete("state")
    verdict.table(**topics.settings)


def test_a_head_that_was_deleted_by_anything_but_compaction_is_reported(running, topics):
    daemon = running(**topics.settings, partitions=1).await_ready()
    daemon.post([label(1)])
    daemon.compact()
    daemon.post([label(2)])
    daemon.stop()
    topics.delete("state")
    topics.trim("journal", 0, 2)
    assert "has lost its records before offset 2" in running(**topics.settings).await_failure()
    assert "has lost its records before offset 2" in streamctx("compact", *topics.flags).stderr


def revisions(daemon):
    return {key: posterior.revision for key, posterior in daemon.await_settled().posteriors().items()}


@pytest.mark.parametrize("online", [True, False])
def test_a_restored_data_directory_outranks_all_that_subscribers_have_seen(running, tmp_path, online):
    database, backup, messages = tmp_path / "data" / sqlite.FILE_NAME, tmp_path / "backup.db", crowd(500)
    daemon = running().await_ready()
    daemon.post(messages)
    daemon.await_settled(500).stop()
    if not online:
        shutil.copy(database, backup)
    daemon = running().await_ready()
    if online:
        with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(backup)) as copy:
            source.backup(copy)
    for turn in range(3):
        daemon.post([message | {"annotator": f"later-{turn}"} for message in messages])
        daemon.table()
        seen = revisions(daemon)
    daemon.stop()

    shutil.rmtree(database.parent)
    database.parent.mkdir()
    shutil.copy(backup, database)
    daemon = running().await_ready()
    assert daemon.table() == table(messages)
    assert all(revision > seen[key] for key, revision in revisions(daemon).items())


@pytest.fixture
def original(running, topics):
    """The label table of a stopped daemon whose journal was compacted, and the revisions that it published."""
    messages = [message | {"id": n} for n, message in enumerate(crowd(600))]
    daemon = running(**topics.settings, partitions=2).await_ready()
    for start in range(0, 500, 50):
        daemon.post(messages[start : start + 50])
    daemon.compact()
    daemon.post([*messages[500:], {"op": "retract", "id": 0}])
    seen = revisions(daemon.await_settled(599))
    daemon.stop()
    return table(messages[1:]), seen


@pytest.fixture
def elsewhere(topics):
    """Another prefix, with the topics that a restore fills."""
    other = Topics(topics.bootstrap, f"{topics.prefix}.restored")
    other.create("journal", partitions=2, configs={"retention.ms": "-1"})
    other.create("state", partitions=2, configs={"cleanup.policy": "compact"})
    return other


@pytest.mark.parametrize("suffixes", [["journal"], ["journal", "state"]])
def test_a_copy_made_with_transactions_restores_with_rising_revisions(running, topics, original, elsewhere, suffixes):
    with elsewhere.producer(transactional_id=elsewhere.prefix) as producer:
        producer.init_transactions()
        for suffix in suffixes:
            for record in topics.records(suffix):
                producer.begin_transaction()
                producer.send(elsewhere.name(suffix), record.value, record.key, partition=record.partition)
                producer.commit_transaction()
    labels, seen = original
    daemon = running(**elsewhere.settings).await_ready().await_settled()
    assert daemon.table() == labels
    wait_until(lambda: elsewhere.latest().keys() == seen.keys())
    assert all(posterior["revision"] > seen[key] for key, posterior in elsewhere.latest().items())


def test_the_manuals_restore_also_recovers_the_input_that_came_after_the_backup(running, topics, original):
    backup, later = topics.records("journal"), [label(f"later-{n}") for n in range(5)]
    daemon = running(**topics.settings).await_ready()
    topics.send("labels", later)
    seen = revisions(daemon.await_settled(604))
    daemon.stop()

    topics.delete("journal", "state")
    topics.create("journal", partitions=2, configs={"retention.ms": "-1"})
    for record in backup:
        topics.send("journal", [record.value], partition=record.partition)
    topics.forget_offsets()
    assert running(**topics.settings).await_ready().await_settled(604).table() == original[0] | table(later)
    wait_until(lambda: all(posterior["revision"] > seen[key] for key, posterior in topics.latest().items()))


def test_snapshots_of_the_journal_that_a_restore_replaced_are_not_used(running, topics, original):
    labels, records = original[0], topics.records("journal")
    topics.delete("journal")
    assert "records are lost" in running(**topics.settings, partitions=2).await_failure()
    for record in records:
        topics.send("journal", [record.value], partition=record.partition)
    assert running(**topics.settings).await_ready().table() == labels


def test_a_copy_that_scattered_the_partitions_is_named_and_compaction_mends_it(running, topics, original, elsewhere):
    for turn, record in enumerate(topics.records("journal")):
        elsewhere.send("journal", [record.value], partition=turn // 2 % 2)
    assert "without keeping each record's partition" in running(**elsewhere.settings).await_failure()
    assert streamctx("compact", *elsewhere.flags).returncode == 0
    assert running(**elsewhere.settings).await_ready().table() == original[0]
