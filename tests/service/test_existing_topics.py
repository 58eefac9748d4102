"""Topics that were there before the daemon: mapping them, trying that out, and a registry's outage."""

import json

from streamctx.config.inputs import InputMapping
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
        wait_until(lambda: daemon.log.count("the input waits in its topics") >= 2)
        assert daemon.post([VOTE | {"item": "over HTTP"}])
        assert daemon.metrics()["input_lag_records"] >= 20
        daemon.stop()
        daemon.start()
        registry.failure = None
        wait_until(lambda: len(topics.latest()) == 22)
    assert topics.records("rejected") == []
    assert registry.password not in daemon.log
