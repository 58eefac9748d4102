import threading
from contextlib import closing, suppress

import pytest

from streamctx import Aggregator, Client, DaemonError, Tombstone
from streamctx.backends import chunks, sqlite
from streamctx.backends.compaction import compact
from streamctx.service import erasure
from streamctx.store import erasures
from streamctx.store.erasures import Erasures
from tests.projects.support import are_close, await_instances, bytes_in, compacted_bytes, results, table, votes
from tests.support import wait_until
from tests.support.command import request, streamctx
from tests.support.engines import events, gold, label

NAME = "Zelda Fitzgerald"
OTHERS = {"ann": 0.9, "bob": 0.8, "cleo": 0.7}
MESSAGES = [
    *votes("c", OTHERS | {NAME: 0.95}),
    *votes("d", OTHERS | {NAME: 0.95}, seed=1),
    label("hers alone", NAME, "yes"),
    label("i0", NAME, "no", id="an id"),
    {"op": "retract", "context": "c", "item": "i1", "annotator": NAME},
    {"op": "exclude", "context": "elsewhere", "annotator": NAME},
    {"op": "item", "context": "d", "item": "unlabelled"},
]
KEPT = [message for message in MESSAGES if message.get("annotator") != NAME]


def aggregated(messages):
    crowd = Aggregator()
    assert not crowd.update_many(messages)
    return crowd


def assert_same_as_a_run_of(messages, client):
    expected = aggregated(messages)
    assert table(client.labels()) == table(expected.labels())
    wait_until(lambda: are_close(results(client.posteriors()), results(expected.posteriors())), "the same results")


def test_an_aggregator_forgets_a_person_and_a_context(tmp_path):
    crowd = aggregated(MESSAGES)
    crowd.declare("d", confidence=0.99)
    crowd.assign(NAME)
    crowd.erase_annotator(NAME)
    crowd.delete_context("d")
    crowd.save(tmp_path / "saved")
    assert NAME.encode() not in bytes_in(tmp_path)
    assert are_close(
        results(crowd.posteriors()), results(aggregated(m for m in KEPT if m["context"] == "c").posteriors())
    )
    assert [card.context for card in crowd.contexts()] == ["c"]


def test_no_byte_of_the_name_stays_in_the_data_directory(daemon_process):
    daemon = daemon_process().start()
    client = Client(daemon.url)
    client.send(MESSAGES)
    assert client.assign(NAME)
    daemon.stop()  # so that a snapshot has the name too
    daemon.start()
    assert NAME.encode() in bytes_in(daemon.directory)

    with client.subscribe() as updates:
        assert client.erase_annotator(NAME) == 120
        assert NAME.encode() not in bytes_in(daemon.directory)
        assert next(update for update in updates if isinstance(update, Tombstone)).item == "hers alone"
        client.send(label("later", "ann", "yes"))
        assert any(update.item == "later" for update in updates)
    assert_same_as_a_run_of([*KEPT, label("later", "ann", "yes")], client)
    assert {card.annotator for card in client.annotators()} == OTHERS.keys()
    daemon.stop()
    assert NAME.encode() not in bytes_in(daemon.directory)
    assert NAME not in daemon.log


def test_a_reason_for_a_rejection_that_quotes_the_name_is_forgotten(daemon_process):
    client = Client(url := daemon_process().start().url)
    assert client.send([*MESSAGES, {"op": "context", "context": "c", "settings": {NAME: 1}}]).rejected
    assert NAME in request(url, "/v1/status").text
    client.erase_annotator(NAME)
    assert request(url, "/v1/status").json["rejections"] == []


def test_on_kafka_the_name_leaves_every_topic_and_input_read_again_does_not_bring_it_back(daemon_process, topics):
    daemons = [daemon_process(**topics.settings, partitions=2, snapshot_interval=0.2).start() for _ in range(2)]
    await_instances([daemon.url for daemon in daemons])
    topics.send("labels", MESSAGES)
    stores = ("state", "trust", "annotators")
    wait_until(lambda: all(NAME.encode() in compacted_bytes(topics, suffix) for suffix in stores), timeout=60)
    wait_until(lambda: ("c", "hers alone") in topics.latest())

    done = streamctx("erase", "--annotator", NAME, *topics.flags)
    assert done.returncode == 0, done.stderr
    assert not any(NAME.encode() in record.value for record in topics.records("journal"))
    assert not any(NAME.encode() in compacted_bytes(topics, suffix) for suffix in stores)
    assert_same_as_a_run_of(KEPT, Client(daemons[0].url))
    wait_until(lambda: ("c", "hers alone") not in topics.latest())
    wait_until(lambda: {key[0] for key in topics.latest("annotators")} == OTHERS.keys())

    for daemon in daemons:
        daemon.stop()
    topics.forget_offsets()
    topics.send("labels", [label("new", NAME, "no")])
    successor = daemons[0].start()
    wait_until(lambda: successor.metrics()["labels_accepted_total"] == len(KEPT) + 1, "the input to be read again")
    wait_until(lambda: ("c", "new") in topics.latest())
    assert table(Client(successor.url).labels(annotator=NAME)) == [("c", "new", NAME, "no")]


def test_a_deleted_context_leaves_no_card_or_posterior_on_its_topics(serve, topics):
    client = Client(serve(**topics.settings, partitions=2))
    client.send([*votes("c", OTHERS), *votes("secret", {"ann": 0.9, "temp": 0.9})])
    client.declare("secret", min_annotators=1)
    wait_until(lambda: ("temp",) in topics.latest("annotators") and ("secret", "i0") in topics.latest("decisions"))
    assert any(b"secret" in record.value for record in topics.records("crossing"))
    assert client.delete_context("secret") == 120
    stores = ("posteriors", "decisions", "annotators", "contexts", "state", "trust")
    wait_until(lambda: not any(b"secret" in compacted_bytes(topics, suffix) for suffix in stores))
    assert not any(b"secret" in record.value for log in ("journal", "crossing") for record in topics.records(log))
    assert {key[0] for key in topics.latest("annotators")} == OTHERS.keys()
    assert [card.context for card in client.contexts()] == ["c"]


def test_a_deleted_context_starts_afresh_even_with_labels_from_long_ago(clients):
    first, second = clients
    old = [message | {"time": "2020-01-01"} for message in votes("c", OTHERS)]
    first.declare("c", classes=["no", "yes"])
    first.send([*old, *votes("d", OTHERS)])
    second.delete_context("c")
    assert first.context("c") is None
    assert second.send([*old[:6], label("i0", "dan", "maybe")]).accepted == 7
    wait_until(lambda: len(list(first.labels(context="c"))) == 7)
    first.compact()
    assert_same_as_a_run_of([*old[:6], label("i0", "dan", "maybe"), *votes("d", OTHERS)], first)


def test_a_name_that_is_used_again_outlasts_a_start_with_no_snapshot(running, tmp_path):
    daemon = running().await_ready()
    daemon.post(MESSAGES)
    requested = daemon.request_erasure("annotator", NAME)
    wait_until(lambda: daemon.erasures.is_complete("annotator", NAME, requested))
    daemon.post([label("new", NAME, "no", time=5)])
    expected = daemon.table()
    daemon.stop()
    with closing(sqlite.SqliteBackend(tmp_path / "data")) as backend:
        backend.snapshots.discard(0)
    assert running().await_ready().table() == expected
    assert [row for row in expected if NAME in row] == [("c", "new", NAME, "no")]


class Killed(Exception):
    pass


@pytest.mark.parametrize("step", range(5))
def test_after_a_kill_at_any_write_the_next_start_completes_it_and_nobody_else_has_lost_a_label(
    step, running, tmp_path, monkeypatch
):
    daemon = running().await_ready()
    daemon.post(MESSAGES)
    expected = {row for row in daemon.table() if NAME not in row}
    daemon.stop()
    with closing(sqlite.SqliteBackend(tmp_path / "data")) as backend, suppress(Killed):
        store, writes = backend.store(), iter(range(step + 1))

        def fatal(write):
            return lambda *arguments: write(*arguments) if next(writes, None) is not None else _kill()

        store.append, store.delete_before = fatal(store.append), fatal(store.delete_before)
        store.append(list(chunks.encode(erasures.request("annotator", NAME, 1), 1, 1)))
        compact(store)
        compact(store)

    successor = running().await_ready()
    assert successor.table() == expected
    wait_until(lambda: successor.erasures.is_complete("annotator", NAME, 1))
    assert NAME.encode() not in bytes_in(tmp_path / "data")


def _kill():
    raise Killed


def test_a_copy_that_a_stalled_compaction_writes_afterwards_does_not_count(running, tmp_path):
    daemon = running().await_ready()
    requested = daemon.request_erasure("annotator", NAME)
    wait_until(lambda: daemon.erasures.is_complete("annotator", NAME, requested))
    daemon.stop()
    with closing(sqlite.SqliteBackend(tmp_path / "data")) as backend:
        backend.store().append(list(chunks.encode(events(MESSAGES), 1, requested + 1)))
    assert {row[2] for row in running().await_ready().table()} == OTHERS.keys()


def test_an_erasure_from_a_slow_clock_still_ranks_after_the_earlier_ones():
    known = Erasures().updated_by(erasures.request("annotator", "a", 100))
    late = erasures.request("annotator", "b", 50)
    assert known.updated_by(late).updated_by(late).of("annotator", "b").time == 101


def test_two_erasures_at_once_and_the_labels_sent_meanwhile_all_hold(clients):
    first, second = clients
    first.send([*MESSAGES, *votes("c", {"dan": 0.6})])
    wait_until(lambda: len(second.annotators()) == 5)
    threads = [threading.Thread(target=c.erase_annotator, args=[name]) for c, name in ((first, NAME), (second, "dan"))]
    for thread in threads:
        thread.start()
    sent = []
    while any(thread.is_alive() for thread in threads):
        sent.append(label(f"new{len(sent)}", "ann", "yes", "cd"[len(sent) % 2]))
        assert second.send(sent[-1]).accepted == 1
    wait_until(lambda: table(first.labels()) == table(aggregated([*KEPT, *sent]).labels()))


def test_a_compaction_that_cannot_run_is_reported_and_tried_again(serve, monkeypatch):
    def refuse(store):
        raise erasure.StartupError("this user may not delete records")

    client = Client(serve())
    client.send(MESSAGES)
    with monkeypatch.context() as patch:
        patch.setattr(erasure, "compact", refuse)
        with pytest.raises(DaemonError, match=r"recorded and will go on.*may not delete"):
            client.erase_annotator(NAME)
    assert not list(client.labels(annotator=NAME))
    assert client.erase_annotator(NAME) == 0


@pytest.mark.parametrize("name", ["", " ", None, float("nan")])
@pytest.mark.parametrize("verb", ["erase_annotator", "delete_context", "assign"])
def test_a_blank_name_is_refused_since_it_would_stand_for_gold_or_for_every_context(verb, name):
    crowd = aggregated([*MESSAGES, gold("i0", "no"), {"op": "exclude", "annotator": "bob"}])
    before = list(crowd.export())
    with pytest.raises(ValueError, match="is blank"):
        getattr(crowd, verb)(name)
    assert list(crowd.export()) == before


@pytest.mark.parametrize("arguments", [("erase", "--annotator", " "), ("context", " ", "--delete")])
def test_so_it_is_by_the_commands_and_over_http(serve, arguments):
    url = serve()
    assert streamctx(*arguments, "--url", url).returncode == 2
    with pytest.raises(DaemonError, match="is blank"):
        (Client(url).erase_annotator if arguments[0] == "erase" else Client(url).delete_context)(" ")
