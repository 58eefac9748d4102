"""Every stored data directory and set of Kafka records opens, with its snapshots or from its journal alone."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from streamctx.backends import sqlite
from tests.backends.stored import HERE, OVERRULED, RECORDS, SETTINGS, TABLE
from tests.support import wait_until
from tests.support.engines import label

pytestmark = [
    pytest.mark.parametrize("stored", sorted(path.parent for path in HERE.glob(f"*/{RECORDS}")), ids=lambda p: p.name),
    pytest.mark.parametrize("snapshots", [True, False], ids=["snapshots", "journal"]),
]


def assert_whole(daemon):
    assert daemon.await_ready().table() == TABLE
    assert daemon.posteriors()["fear", "7"].flags.count("gold") == 1
    assert daemon.metrics()["errors_total:snapshot"] == 0
    assert daemon.post(OVERRULED) == []
    assert daemon.table() == TABLE


def assert_ids_keep_their_reach(daemon, stored):
    """The stored `a-1` is ann's label in `joy`, and `a-2` was retracted. Ids of formats 1 and 2 reach every context."""
    if stored.name not in ("format-1", "format-2"):
        assert daemon.post([label("i", "ann", "no", "new", id="a-1"), label("j", "ann", "no", "new", id="a-2")]) == []
        assert daemon.table() == TABLE | {("new", "i", "ann", "no")}
        return
    older = label("i", "ann", "no", "new", id="a-1", time="2026-01-05T09:00:00Z")
    assert daemon.post([older, label("j", "ann", "no", "new", id="a-2")]) == []
    assert daemon.table() == TABLE
    assert daemon.post([label("i", "ann", "no", "new", id="a-1", id_scope="form")]) == []
    assert daemon.table() == TABLE - {("joy", "é", "ann", "Yes")} | {("new", "i", "ann", "no")}


def highest_revision(stored):
    records = map(json.loads, (stored / RECORDS).read_text().splitlines())
    return max(json.loads(bytes.fromhex(value))["revision"] for suffix, *_, value in records if suffix == "posteriors")


def test_a_stored_data_directory_opens(running, tmp_path, stored, snapshots):
    copy = shutil.copy(stored / sqlite.FILE_NAME, tmp_path)
    if not snapshots:
        with closing(sqlite3.connect(copy)) as connection, connection:
            assert connection.execute("DELETE FROM snapshot").rowcount
    assert_whole(daemon := running(**SETTINGS, data_dir=str(tmp_path)))
    assert daemon.posteriors()["joy", "é"].revision > highest_revision(stored)
    assert_ids_keep_their_reach(daemon, stored)


def test_stored_kafka_records_open(running, topics, stored, snapshots):
    topics.create("journal", partitions=2, configs={"retention.ms": "-1"})
    topics.create("state", "trust", "posteriors", partitions=2, configs={"cleanup.policy": "compact"})
    with topics.producer() as producer:
        for suffix, partition, key, headers, value in map(json.loads, (stored / RECORDS).read_text().splitlines()):
            if snapshots or suffix != "state":
                key_data, data = (None if text is None else bytes.fromhex(text) for text in (key, value))
                if suffix == "state" and data and b'"journal_id"' in data:  # as if this were still the same journal
                    data = json.dumps(json.loads(data) | {"journal_id": ""}).encode()
                header_data = [(name, bytes.fromhex(text)) for name, text in headers.items()]
                producer.send(topics.name(suffix), data, key_data, header_data, partition).get(30)
    assert_whole(daemon := running(**SETTINGS, **topics.settings))
    wait_until(lambda: topics.latest(by_revision=True).keys() == {row[:2] for row in TABLE})
    wait_until(lambda: topics.latest()["joy", "é"]["revision"] > highest_revision(stored))
    assert_ids_keep_their_reach(daemon, stored)
