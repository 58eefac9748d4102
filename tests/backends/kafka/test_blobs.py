import random
from contextlib import closing

import pytest

from streamctx.backends.kafka.blobs import Blobs, KafkaSnapshots, KafkaTrust
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.reader import Reader
from streamctx.backends.kafka.writer import Writer
from streamctx.backends.protocols import Assignment, StoredSnapshot
from streamctx.config.service import Settings


@pytest.fixture
def blobs(topics):
    """Make a fresh view of one topic, as another instance would have."""
    topics.create("blobs", partitions=2, configs={"cleanup.policy": "compact"})
    cluster = KafkaCluster(Settings(**topics.settings))
    with closing(Reader(cluster)) as reader, closing(Writer(cluster)) as writer:
        yield lambda: Blobs(topics.name("blobs"), reader, writer)


def test_the_last_whole_snapshot_outlives_claims_and_a_torn_successor(blobs, topics):
    first, large = KafkaSnapshots(blobs(), 2), StoredSnapshot(random.Random(0).randbytes(9_000_000), 7, 11)
    assert first.load(1) is None
    assert first.claim(1) == 1
    first.save(1, StoredSnapshot(b"older", 1, 2))
    first.save(1, large)
    whole = {record.key for record in topics.records("blobs")[-11:-1]}
    assert b"1/0" not in whole
    topics.send("blobs", [b"torn"] * 9, key=b"1/0", partition=1)

    second = KafkaSnapshots(blobs(), 2)
    assert second.load(1) == large
    assert (second.claim(1), second.claim(1, above=40)) == (2, 41)
    assert KafkaSnapshots(blobs(), 2).load(1) == large


def test_trust_arrives_once_and_its_owner_overrules_a_former_one(blobs):
    owner, former, reader = (KafkaTrust(blobs(), 2) for _ in range(3))
    owning, reading = Assignment((0,), {1: "reader"}), Assignment((1,), {0: "owner"})
    assert owner.news(owning) == reader.news(reading) == {}
    owner.share({0: b"fresh"})
    assert (reader.news(reading), reader.news(reading)) == ({0: b"fresh"}, {})
    former.share({0: b"stale"})
    owner.news(owning)
    assert reader.news(reading) == {0: b"fresh"}
