"""A write that is accepted, but loses to a standing event, says so."""

import time

import pytest

from streamctx import Aggregator, Client
from tests.projects.support import table
from tests.support import wait_until
from tests.support.command import streamctx
from tests.support.engines import gold, label


def retract(**fields):
    return {"op": "retract", "context": "c", **fields}


def ruling(op, **fields):
    return {"op": op, "annotator": "ann", **fields}


LOSSES = {
    "older": (label("i", "ann", "no", time=20), label("i", "ann", "yes", time=10)),
    "backfill": (label("i", "ann", "no"), label("i", "ann", "yes", backfill=True)),
    "to a clock ahead": (label("i", "ann", "no", time=time.time() + 240), label("i", "ann", "yes")),
    "gold": (gold("i", "no"), gold("i", "yes", backfill=True)),
    "skip": (label("i", "ann", "no", time=20), label("i", "ann", None, time=10)),
    "retracted id": (retract(id=7), label("i", "ann", "yes", id=7)),
    "newer id": (label("j", "ann", "no", id=7, time=20), label("i", "ann", "yes", id=7, time=10)),
    "retracted item": (retract(item="i", time=20), label("i", "ann", "yes", time=10)),
    "retracted samples": (retract(item="i", annotator="ann", time=20), label("i", "ann", "yes", sample=1, time=10)),
    "retraction": (label("i", "ann", "no", sample=1, time=20), retract(item="i", annotator="ann", time=10)),
    "item's retraction": (label("i", "ann", "no", time=20), retract(item="i", time=10)),
    "exclusion": (ruling("include", time=20), ruling("exclude", time=10)),
    "description": tuple({"op": "item", "item": "i", "text": str(when), "time": when} for when in (20, 10)),
}


@pytest.mark.parametrize("case", LOSSES)
def test_a_write_that_loses_is_counted(project, case):
    winner, loser = LOSSES[case]
    if case == "to a clock ahead":
        winner = winner | {"time": time.time() + 240}
    assert project.write(winner) == 0
    assert project.write(loser, label("other", "bob", "yes")) == 1
    assert project.write(winner) == 0


def test_a_later_label_loses_where_the_first_counts(project):
    project.write({"op": "context", "context": "c", "settings": {"repeats": "first"}})
    assert project.write(label("i", "ann", "no"), label("i", "ann", "yes")) == 1


def test_a_write_that_agrees_or_that_its_sender_corrects_is_not_outranked(project):
    assert project.write(label("i", "ann", "no"), label("i", "ann", "yes"), label("n", "ann", 1)) == 0
    assert project.write(label("i", "ann", "Yes", time=1), label("n", "ann", "1.0", time=1)) == 0
    assert project.write(label("j", "ann", "no", id=1), retract(id=1), ruling("exclude"), label("k", "ann", "no")) == 0
    assert project.write(label("m", "bob", "no", time=20), label("m", "bob", "yes", time=10)) == 1


def test_a_receipt_places_what_was_outranked_on_any_instance(clients):
    first, second = clients
    first.declare("q", options=["a", "b"])
    first.send([label("i", "ann", "no", "c"), label("i", "ann", "no", "d"), label("i", "ann", ["a"], "q")])
    late = [
        label("i", "ann", answer, context, time=1) for context, answer in (("c", "yes"), ("d", "yes"), ("q", ["b"]))
    ]
    receipt = second.send([{"item": "bad"}, late[0], label("j", "ann", "no"), *late[1:]])
    assert (receipt.accepted, receipt.outranked, receipt.outranked_at) == (4, 3, [1, 3, 4])


@pytest.fixture(params=["http", "kafka"])
def daemon(request):
    """A client of a daemon, and the flags by which a command reaches it."""
    if request.param == "http":
        url = request.getfixturevalue("serve")()
        return Client(url), ["--url", url]
    topics = request.getfixturevalue("topics")
    url = request.getfixturevalue("serve")(**topics.settings)
    return Client(url), ["--bootstrap-servers", topics.settings["bootstrap_servers"], "--prefix", topics.prefix]


def test_send_fails_over_live_gold_until_it_may_overwrite(daemon, tmp_path):
    client, flags = daemon
    client.send([gold("a", "no", "default"), gold("b", "no", "default")])
    (file := tmp_path / "corrected.csv").write_text("item,label\na,yes\nb,no\n")
    refused = streamctx("send", "--gold", file, *flags)
    assert refused.returncode == 1
    assert "1 of them changed nothing" in refused.stderr
    assert "--overwrite" in refused.stderr
    assert client.posterior("default", "a").label == "no"

    assert streamctx("send", "--gold", file, "--overwrite", *flags).returncode == 0
    wait_until(lambda: client.posterior("default", "a").label == "yes", "the file to win")
    assert streamctx("send", "--gold", file, *flags).returncode == 0


def test_a_file_that_corrects_itself_can_be_sent_twice(daemon, tmp_path):
    client, flags = daemon
    rows = ["a,ann,no,1700000000", *(f"{item},ann,yes,1700000001" for item in "abcde")]
    (file := tmp_path / "labels.csv").write_text("\n".join(["item,annotator,label,time", *reversed(rows)]))
    for _ in range(2):
        assert streamctx("send", file, *flags).returncode == 0
        wait_until(lambda: [each.label for each in client.labels()] == ["yes"] * 5, "the labels")


def test_overwriting_beats_a_first_label_and_a_retracted_id_and_keeps_a_form_whole(tmp_path):
    crowd = Aggregator(contexts={"first": {"repeats": "first"}})
    crowd.update("i", "ann", "no", context="first")
    crowd.update("i", "ann", "no", context="c")
    crowd.retract(id="gone")
    rows = ["first,i,ann,yes,,", "c,i,ann,yes,f1,form", "d,i,ann,yes,f1,form", "e,i,ann,yes,gone,"]
    (file := tmp_path / "labels.csv").write_text("\n".join(["context,item,annotator,label,id,id_scope", *rows]))
    assert crowd.update_from(file) == ["3 rows lost to later or live events; overwrite=True makes them win"]
    assert crowd.update_from(file, overwrite=True) == []
    assert table(crowd.labels()) == [(context, "i", "ann", "yes") for context in ("c", "d", "e", "first")]
    crowd.retract(id="f1", id_scope="form")
    assert [row[0] for row in table(crowd.labels())] == ["e", "first"]


@pytest.mark.parametrize("winner", [retract(id=7), label("i", "ann", "no")], ids=["retracted id", "clock ahead"])
def test_what_a_snapshot_holds_outranks_after_a_restart(daemon_process, winner):
    daemon = daemon_process().start()
    assert daemon.post([winner | {"time": time.time() + 240}])
    daemon.stop()
    assert Client(daemon.start().url).send(label("i", "ann", "yes", id=7)).outranked == 1
