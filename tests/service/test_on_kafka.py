"""One daemon on a real broker, seen through plain clients."""

import json
import time

import msgpack
import pytest

from streamctx.backends.kafka import client
from streamctx.config.service import Settings
from streamctx.core.events import partition_of
from tests.service.crowds import crowd, label, table
from tests.support import wait_until
from tests.support.panels import judges_with_copies


def votes(posteriors):
    return {key: each["n_labels"] for key, each in posteriors.items()}


def test_labels_on_any_input_topic_give_keyed_posteriors_and_cards(running, topics):
    topics.create("export")
    daemon = running(**topics.settings, topics=[topics.name("export")]).await_ready()
    topics.create("labels.joy", partitions=3)
    bare = {"item": "é", "annotator": "a", "label": "yes"}
    topics.send("labels", [label("é", context="fear"), bare])
    topics.send("labels.joy", [msgpack.packb([bare, bare | {"annotator": "b"}])])
    topics.send("export", [bare | {"annotator": "c"}])
    daemon.await_settled(5)

    expected = {("fear", "é"): 1, ("joy", "é"): 2, ("default", "é"): 1, (topics.name("export"), "é"): 1}
    wait_until(lambda: votes(topics.latest()) == expected)
    record = [each for each in topics.records("posteriors") if each.key == '["joy","é"]'.encode()][-1]
    assert dict(record.headers)["revision"] == b"%d" % json.loads(record.value)["revision"]
    assert record.partition == partition_of("joy", daemon.partitions)
    wait_until(lambda: topics.latest("contexts").get(("joy",), {}).get("n_labels") == 2)
    wait_until(lambda: topics.latest("annotators").get(("a",), {}).get("n_labels") == 3)
    assert topics.latest("annotators")["b", "joy"]["n_labels"] == 1

    topics.send("labels.joy", [{"op": "retract", "item": "é"}])
    wait_until(lambda: ("joy", "é") not in topics.latest())
    assert ("joy", "é") not in topics.latest(by_revision=True)


def test_a_rejection_has_its_reason_and_position_and_the_stream_goes_on(running, topics):
    daemon = running(**topics.settings, max_classes=2).await_ready()
    array = [label(1), {"item": 2}, label(3, answer="no"), label(4, answer="maybe")]
    topics.send("labels", [b"{", array, label(5, answer="perhaps"), label(6)], partition=3)
    daemon.await_settled(3)
    wait_until(lambda: daemon.status().rejected == 4)
    rejections = [json.loads(record.value) for record in topics.records("rejected")]
    reasons = {(each["offset"], each.get("index")): each["reason"] for each in rejections}
    assert reasons.keys() == {(0, None), (1, 1), (1, 3), (2, None)}
    assert "annotator" in reasons[1, 1]
    assert "limit of 2 classes" in reasons[1, 3] == reasons[2, None]
    assert {(each["source"], each["partition"]) for each in rejections} == {(topics.name("labels"), 3)}


def test_compressed_input_is_read_and_aborted_input_is_not(running, topics):
    daemon = running(**topics.settings).await_ready()
    with topics.producer(transactional_id=topics.prefix) as producer:
        producer.init_transactions()
        for item, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
            producer.begin_transaction()
            producer.send(topics.name("labels"), json.dumps(label(item)).encode(), partition=0).get(30)
            end()
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        with topics.producer(compression_type=codec) as producer:
            producer.send(topics.name("labels"), json.dumps([label(codec)] * 50).encode(), partition=1).get(30)
    assert {row[1] for row in daemon.await_settled(5).table()} == {"committed", *codecs}


def test_the_client_sends_before_any_daemon_then_follows_and_dumps(running, topics):
    settings = Settings(**topics.settings)
    client.send_messages(
        settings, [json.dumps([label(1), label(2)]).encode(), json.dumps(label(1, answer="no")).encode()]
    )
    daemon = running(**topics.settings, output_format="msgpack").await_ready().await_settled(2)
    daemon.post([{"op": "retract", "context": "c", "item": 2}])
    stream = client.follow_posteriors(settings, from_start=True)
    assert next(each for each in stream if hasattr(each, "deleted")).item == "2"
    stream.close()
    assert [(each.item, each.label) for each in client.dump_posteriors(settings)] == [("1", "no")]
    assert msgpack.unpackb(topics.records("posteriors")[0].value)["context"] == "c"


def test_a_clean_restart_reads_and_publishes_nothing_again_then_stays_quiet(running, topics):
    messages, settings = crowd(), topics.settings | {"snapshot_interval": 0.1}
    daemon = running(**settings).await_ready()
    topics.send("labels", messages)
    daemon.await_settled(len(messages)).stop()

    daemon = running(**settings).await_ready().await_settled(len(messages))
    time.sleep(2)
    written = [topics.ends(suffix) for suffix in ("posteriors", "annotators", "contexts", "state", "trust")]
    time.sleep(2.5)
    assert [topics.ends(s) for s in ("posteriors", "annotators", "contexts", "state", "trust")] == written
    assert daemon.status().published < len(daemon.posteriors()) / 100
    assert daemon.status().accepted == 0


def test_a_former_owners_late_posteriors_are_overruled(running, topics):
    daemon = running(**topics.settings).await_ready()
    daemon.post([label("real")])
    right = wait_until(topics.latest)["c", "real"]
    revision = right["revision"] + (5 << 32)
    for item in ("real", "never existed"):
        key, headers = json.dumps(["c", item], separators=",:").encode(), [("revision", b"%d" % revision)]
        stale = right | {"item": item, "n_labels": 9, "revision": revision}
        topics.send("posteriors", [stale], key=key, headers=headers, partition=partition_of("c", daemon.partitions))
    wait_until(lambda: votes(topics.latest()) == votes(topics.latest(by_revision=True)) == {("c", "real"): 1})


def test_a_deleted_output_topic_is_filled_again(running, topics):
    daemon = running(**topics.settings).await_ready()
    daemon.post(crowd(500))
    daemon.await_settled(500).stop()
    topics.delete("posteriors")
    running(**topics.settings).await_ready()
    wait_until(lambda: sum(votes(topics.latest()).values()) == 500)


@pytest.mark.parametrize("junk", [b"not a head", b'{"format": 1, "partitions": 8, "offsets": [0], "checksum": 1}'])
def test_a_damaged_snapshot_falls_back_to_the_journal(running, topics, junk, caplog):
    messages, daemon = crowd(500), running(**topics.settings).await_ready()
    daemon.post(messages)
    daemon.await_settled(500).stop()
    partition = partition_of("c0", daemon.partitions)
    topics.send("state", [junk], key=b"head", partition=partition)

    daemon = running(**topics.settings).await_ready()
    assert daemon.table() == table(messages)
    assert f"snapshot of partition {partition} is damaged" in caplog.text
    daemon.post([label("i0", "newcomer", context="c0")])
    wait_until(lambda: topics.latest(by_revision=True)["c0", "i0"]["n_labels"] == 6)


def test_a_strangers_record_in_the_journal_is_reported_and_skipped(running, topics, caplog):
    daemon = running(**topics.settings).await_ready()
    topics.send("journal", [label("misdirected")], partition=partition_of("c", daemon.partitions))
    daemon.post([label("i")])
    assert daemon.table() == table([label("i")])
    assert "is not a streamctx record" in caplog.text


def test_trust_learned_on_one_instance_changes_a_posterior_on_another(running, topics):
    one, other = running(**topics.settings), running(**topics.settings)
    wait_until(lambda: len(one.owned) == len(other.owned) == 4 and one.peers() == [other.name], timeout=60)
    here, there = (next(f"c{n}" for n in range(99) if each.owner(f"c{n}") is None) for each in (one, other))
    assert one.owner(there) == other.name

    truths = ["yes", "no"] * 100
    one.post([label(n, "local", truth, there) for n, truth in enumerate(truths[:10])])
    one.post([label("disputed", "careful", "yes", there), label("disputed", "contrary", "no", there)])

    def chance_of_yes():
        return topics.latest().get((there, "disputed"), {}).get("probabilities", {}).get("yes", 0)

    other.await_settled(12)
    assert 0.45 < wait_until(chance_of_yes) < 0.55
    for n, truth in enumerate(truths):
        good = [label(n, annotator, truth, here) for annotator in ("careful", "b", "c", "d")]
        other.post([*good, label(n, "contrary", truths[n - 1], here)])
    wait_until(lambda: chance_of_yes() > 0.62, "trust to cross", timeout=60)
    assert not other.read(lambda engine: engine.contexts.has(here))


def test_gold_given_to_one_instance_changes_a_label_on_another(running, topics):
    one, other = running(**topics.settings), running(**topics.settings)
    wait_until(lambda: len(one.owned) == len(other.owned) == 4 and one.peers() == [other.name], timeout=60)
    here, there = (next(f"c{n}" for n in range(99) if each.owner(f"c{n}") is None) for each in (one, other))
    panel = judges_with_copies(2, items=400, context=here)
    one.post(panel.labels())
    one.post([label("disputed", name, int(name.startswith("good")), there) for name in panel.said])

    def disputed():
        return topics.latest().get((there, "disputed"), {}).get("label")

    assert wait_until(disputed) == "0"
    one.post(panel.gold(range(150)))
    wait_until(lambda: disputed() == "1", "the gold to cross", timeout=60)


def test_more_instances_than_partitions_leaves_one_that_only_forwards(running, topics):
    daemons = [running(**topics.settings, partitions=1) for _ in range(2)]
    wait_until(
        lambda: all(each.ready for each in daemons) and sum(len(each.owned) for each in daemons) == 1, timeout=60
    )
    spare, owner = sorted(daemons, key=lambda each: len(each.owned))
    assert spare.owner("c") == owner.name
    spare.post([label("i")])
    owner.await_settled(1).stop()
    wait_until(lambda: spare.owned, timeout=60)
    assert spare.table() == table([label("i")])
