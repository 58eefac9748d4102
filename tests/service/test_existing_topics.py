"""Topics that were there before the daemon: mapping them, trying that out, and a registry's outage."""

import json
import time

from streamctx.config.inputs import InputMapping
from streamctx.ingest.topics import sequence
from tests.ingest.topics.test_mapping import ROW, change, with_schema
from tests.ingest.topics.test_registry import VOTE, avro
from tests.support import wait_until
from tests.support.command import streamctx
from tests.support.stand_ins import SchemaRegistry


def rejections(topics, count):
    wait_until(lambda: topics.ends("rejected") >= count)
    return [json.loads(record.value) for record in topics.records("rejected")]


def test_a_mapping_is_tried_out_and_then_run(daemon_process, topics, tmp_path):
    topics.create("db.votes", partitions=2)
    name, headers, other = topics.name("db.votes"), [("project", b"pets")], ROW | {"id": 8, "user": "bob"}
    changes = [change("r", after=ROW), change("c", after=other), change("d", before={"id": 7})]
    topics.send("db.votes", [*map(with_schema, changes), None], key=b"k", headers=headers, partition=0)
    topics.send("db.votes", [change("c", after={"id": 9})], key=b"9", headers=headers, partition=1)
    (config := tmp_path / "streamctx.toml").write_text(f"""
        [inputs."{topics.prefix}.*"]  # which the daemon's own topics match too
        item = "task"
        annotator = "user"
        label = "answer"
        id = "id"
        context = "header:project"
    """)

    tried = streamctx("preview", name, "--config", config, "--limit", 3, *topics.flags)
    lines = list(map(json.loads, tried.stdout.splitlines()))
    assert [(line["partition"], line["offset"]) for line in lines] == [(0, 0), (0, 1), (1, 0)], tried.stderr
    del lines[0]["event"]["time"]
    assert lines[0]["event"] == VOTE | {"context": "pets", "id": f"{name}:7", "id_scope": name}
    assert (tried.returncode, "3 records" in tried.stderr) == (1, True)
    with topics.admin() as admin:
        assert [topic for topic in admin.list_topics() if topic.startswith(topics.prefix)] == [name]
        assert not admin.list_group_offsets(topics.name("ingest"))[topics.name("ingest")]

    daemon = daemon_process(**topics.settings, config=config, partitions=1).start()
    wait_until(lambda: daemon.metrics()["labels_accepted_total"] == 3)
    wait_until(lambda: topics.latest().get(("pets", "t1"), {}).get("n_labels") == 1)
    assert rejections(topics, 1) == [lines[2]["rejected"]]
    assert (lines[2]["rejected"]["key"], lines[2]["rejected"]["headers"]) == ("9", {"project": "pets"})


def test_trying_a_missing_topic_is_an_error(topics):
    tried = streamctx("preview", topics.name("absent"), *topics.flags)
    assert (tried.returncode, tried.stderr) == (1, f"streamctx: the topic {topics.name('absent')} does not exist\n")


def test_each_topic_has_a_context_of_its_own_unless_its_labels_or_its_table_name_one(running, topics):
    suffixes = ("a", "b", "named", "mapped", "pooled")
    topics.create(*suffixes)
    a, b, named, mapped, pooled = map(topics.name, suffixes)
    for suffix in suffixes:
        topics.send(suffix, [VOTE | ({"context": "c"} if suffix == "named" else {})])
    inputs = {mapped: InputMapping(), pooled: InputMapping(context="constant:default")}
    daemon = running(**topics.settings, topics=[a, b, named], inputs=inputs, partitions=1).await_ready()
    wait_until(lambda: daemon.status().accepted == len(suffixes))
    wait_until(lambda: {row[0] for row in daemon.table()} == {a, b, "c", mapped, "default"})


def test_a_refusal_for_a_limit_keeps_the_key_and_headers_too(running, topics):
    running(**topics.settings, max_classes=1, partitions=1).await_ready()
    topics.send("labels", [b"{", VOTE, [VOTE, VOTE | {"label": "no"}]], key=b"k", headers=[("h", b"v")])
    assert [(each["offset"], each.get("index"), each["key"], each["headers"]) for each in rejections(topics, 2)] == [
        (0, None, "k", {"h": "v"}),
        (2, 1, "k", {"h": "v"}),
    ]


def test_a_registrys_outage_holds_input_back_and_rejects_nothing(daemon_process, topics):
    with SchemaRegistry() as registry:
        values = [avro(registry, VOTE | {"item": str(item)}) for item in range(20)]
        registry.failure = 503, {}
        daemon = daemon_process(**topics.settings, schema_registry_url=registry.url, partitions=1).start()
        topics.send("labels", [VOTE, *values])
        wait_until(lambda: daemon.metrics()["input_paused:registry"])
        assert daemon.post([VOTE | {"item": "over HTTP"}])
        wait_until(lambda: daemon.metrics()["input_lag_records"] >= 20)
        daemon.stop()
        daemon.start()
        registry.failure = None
        wait_until(lambda: len(topics.latest()) == 22)
    assert topics.records("rejected") == []
    assert registry.password not in daemon.log


def test_a_schema_that_cannot_be_fetched_pauses_only_the_partition_that_needs_it(running, topics, kafka_client):
    with SchemaRegistry() as registry:
        waiting, other = avro(registry, VOTE | {"item": "waits"}), avro(registry, VOTE | {"more": ""}, field="key")
        registry.failures["/schemas/ids/1"] = 500, {"error_code": 50001, "message": "Error in the backend data store"}
        topics.create("labels", partitions=2)
        settings = topics.settings | {"kafka_client": kafka_client, "partitions": 1}
        daemon = running(**settings, schema_registry_url=registry.url).await_ready()
        topics.send("labels", [VOTE | {"item": "before"}, waiting, VOTE | {"item": "after"}], partition=0)
        wait_until(lambda: daemon.metrics()["input_paused:registry"])
        topics.send("labels", [other], partition=1)
        wait_until(lambda: {row[1] for row in daemon.table()} == {"before", "t1"} and daemon.status().lag == 2)
        registry.failures.clear()
        daemon.await_settled(4)
    assert (daemon.status()[:2], daemon.metrics()["input_paused:registry"]) == ((4, 0), 0)


def test_a_tombstone_that_a_restart_parts_from_its_deletion_spares_the_next_row(running, topics, monkeypatch):
    def send(op, position, **sides):
        source = {"lsn": position, "ts_ms": committed}
        topics.send("votes", [op and sides | {"op": op, "source": source}], key=b'{"id": 7}')

    monkeypatch.setattr(sequence, "_KEYS_KEPT", 0)  # as if many other rows lay between
    topics.create("votes")
    committed, inputs = round(time.time() * 1000) - 60_000, {topics.name("votes"): InputMapping(id="id")}
    send("c", 1, after=VOTE | {"id": 7})
    send("d", 2, before={"id": 7})
    daemon = running(**topics.settings, inputs=inputs, partitions=1).await_ready()
    wait_until(lambda: daemon.status().accepted == 2)
    daemon.await_settled(0).stop()
    send(None, 2)
    send("c", 3, after=VOTE | {"id": 7, "label": "no"})
    daemon = running(**topics.settings, inputs=inputs).await_ready()
    assert [row[3] for row in daemon.await_settled(1).table()] == ["no"]
