import random
from contextlib import closing

import pytest

from streamctx.backends.kafka.blobs import Blobs, KafkaSnapshots, KafkaTrust
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.topics import Topics
from streamctx.backends.protocols import Assignment, StoredSnapshot
from streamctx.config.service import Settings
from streamctx.core.events import SHARED


@pytest.fixture
def clients(topics):
    topics.create("state", partitions=2, configs={"cleanup.policy": "compact"})
    cluster = KafkaCluster(Settings(**topics.settings))
    with closing(Reader(cluster)) as reader, closing(cluster.client.writer()) as writer:
        yield reader, writer


@pytest.fixture
def blobs(topics, clients):
    """Make a fresh view of one topic, as another instance would have."""
    return lambda: Blobs(topics.name("state"), *clients)


@pytest.fixture
def snapshots(topics, clients):
    return lambda: KafkaSnapshots(Topics.under(topics.prefix), *clients, partitions=2, journal_id="one")


def test_the_last_whole_snapshot_outlives_claims_and_a_torn_successor(snapshots, topics):
    first, large = snapshots(), StoredSnapshot(random.Random(0).randbytes(9_000_000), 7, 11)
    assert first.load(1) is None
    first.save(1, StoredSnapshot(b"older", 1, 2))
    first.save(1, large)
    whole = {record.key for record in topics.records("state")[-11:-1]}
    assert b"1/0" not in whole
    topics.send("state", [b"torn"] * 9, key=b"1/0", partition=1)

    second = snapshots()
    assert second.load(1) == large
    second.claim(1)
    assert snapshots().load(1) == large


def test_epochs_rise_past_one_that_is_ahead_of_the_clock(snapshots):
    first, second, ahead = snapshots(), snapshots(), 2**52
    first.load(1)
    claimed = first.claim(1, above=ahead)
    second.load(1)
    assert ahead < claimed < second.claim(1)


def test_the_shared_snapshot_and_the_first_partitions_do_not_disturb_each_other(snapshots):
    stored, owner = {0: StoredSnapshot(b"own", 1, 2), SHARED: StoredSnapshot(b"ids", followed=(3, 4))}, snapshots()
    for partition, snapshot in stored.items():
        assert owner.load(partition) is None
        owner.save(partition, snapshot)
    assert {partition: snapshots().load(partition) for partition in stored} == stored


def test_trust_arrives_once_and_its_owner_overrules_a_former_one(blobs):
    owner, former, reader = (KafkaTrust(blobs(), 2) for _ in range(3))
    owning, reading = Assignment((0,), {1: "reader"}), Assignment((1,), {0: "owner"})
    assert owner.changed_sums(owning) == reader.changed_sums(reading) == {}
    owner.share({0: b"fresh"})
    assert (reader.changed_sums(reading), reader.changed_sums(reading)) == ({0: b"fresh"}, {})
    former.share({0: b"stale"})
    owner.changed_sums(owning)
    assert reader.changed_sums(reading) == {0: b"fresh"}
