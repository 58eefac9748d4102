import json
import time

import pytest

from streamctx import Aggregator, Client, DaemonError
from streamctx.config.model import ContextSettings
from streamctx.core.events import Events
from streamctx.engine import Engine
from streamctx.service.assignment_loop import AssignmentLoop
from tests.projects.support import are_close, results, table, votes
from tests.support import wait_until
from tests.support.command import request, streamctx
from tests.support.engines import assert_sums_equal_a_recount, compare, events, feed, fitted, label
from tests.support.engines import results as results_of

CROWD = {"ann": 0.9, "bob": 0.8, "cleo": 0.7}


def declare(context="c", **settings):
    return {"op": "context", "context": context, "settings": settings}


def test_a_declaration_holds_at_once_on_every_instance(clients):
    first, second = clients
    for context in "cd":
        card = first.declare(context, type="scalar", stddev=0.5)
        assert (card.type, card.settings, card.closed, card.n_items) == (
            "scalar",
            {"type": "scalar", "stddev": 0.5},
            False,
            0,
        )
        receipt = second.send([label("i", "ann", 2.5, context), label("i", "bob", "cat", context)])
        assert (receipt.accepted, [each.index for each in receipt.rejected]) == (1, [1])
    assert second.declare("c", stddev=None, max_annotators=4).settings == {"type": "scalar", "max_annotators": 4}
    assert [card.context for card in first.contexts()] == ["c", "d"]


def test_it_beats_the_file_and_outlasts_compaction_and_a_start_with_no_snapshot(running, topics):
    settings = topics.settings | {"partitions": 2, "classes": ["a", "b"], "confidence": 0.7}
    daemon = running(**settings).await_ready()
    assert not daemon.post([declare(classes=["x", "y"]), declare("empty"), label("i", "ann", "x")])
    daemon.post([declare(confidence=0.9), declare(confidence=None)])
    daemon.compact()
    daemon.stop()
    topics.delete("state")
    cards = running(**settings).await_ready().read(lambda engine: engine.cards.contexts())
    assert [(card.context, card.n_labels, card.settings) for card in cards] == [
        ("c", 1, {"classes": ["x", "y"], "confidence": 0.7}),
        ("empty", 0, {"classes": ["a", "b"], "confidence": 0.7}),
    ]


def test_an_instance_with_no_partition_knows_the_declarations_too(running, topics):
    daemons = [running(**topics.settings, partitions=1) for _ in range(2)]
    wait_until(lambda: all(each.ready for each in daemons) and any(each.peers() for each in daemons), timeout=60)
    standby, owner = sorted(daemons, key=lambda each: len(each.owned))
    owner.post([declare(type="scalar")])
    wait_until(lambda: standby.current_settings().for_context("c").type == "scalar")


def test_a_declaration_on_the_input_topic_bears_on_the_labels_behind_it(running, topics):
    daemon = running(**topics.settings).await_ready()
    closing = {"op": "context", "context": "c", "closed": True}
    messages = [declare(type="pairwise"), compare("a", "b", "ann", "a"), closing, compare("a", "b", "bob", "a")]
    topics.send("labels", messages, partition=0)
    [refusal] = wait_until(lambda: topics.records("rejected"))
    assert json.loads(refusal.value)["reason"] == "the context is closed"
    assert {each.n_labels for each in daemon.await_settled(1).posteriors().values()} == {1}


@pytest.mark.parametrize(
    "change", [{"type": "scalar"}, {"type": "ordinal"}, {"type": "text"}, {"type": "pairwise"}, {"classes": [1, 2]}]
)
def test_labels_are_read_again_under_new_settings_and_under_the_old_ones_after_that(change):
    messages = [label(item, who, (item + (who == "cleo")) % 3 + 1) for item in range(30) for who in CROWD]
    engine = feed(fitted([*messages, *votes("d", CROWD)]), [declare(**change)])
    expected = fitted([], contexts={"c": ContextSettings(**change)})
    expected.apply(events([*messages, *votes("d", CROWD)]))
    expected.converge()
    assert engine.standing() == expected.standing()
    assert engine.cards.contexts("c")[0].n_ignored == expected.cards.contexts("c")[0].n_ignored
    for key, posterior in results_of(expected).items():
        assert results_of(engine)[key].label == pytest.approx(posterior.label, abs=0.02)
    assert_sums_equal_a_recount(engine)
    feed(engine, [declare(**dict.fromkeys(change))])
    assert are_close(results_of(engine), results_of(fitted([*messages, *votes("d", CROWD)])))


def test_new_rules_change_statuses_and_nothing_else():
    engine = fitted(votes("c", CROWD))
    before = {each.item: each for each in engine.publisher.publish().updates}
    changed = feed(engine, [declare(min_annotators=4)]).publisher.publish().updates
    assert {each.item for each in changed} == {item for item, each in before.items() if each.status == "settled"}
    assert all((each.status, each.confidence) == ("open", before[each.item].confidence) for each in changed)


def test_a_snapshot_keeps_the_declarations_and_the_fit_under_them():
    engine = fitted(
        [declare(type="scalar", stddev=0.4), *(label(i, who, i + len(who) / 9) for i in range(9) for who in CROWD)]
    )
    engine.publisher.publish()
    restored = Engine(fitted().settings, clock=lambda: 0.0)
    restored.snapshots.restore(engine.snapshots.take([0]).values())
    assert results_of(restored) == results_of(engine)
    assert not restored.publisher.publish().updates


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_of_two_contradictions_that_were_accepted_at_once_the_later_wins(order):
    both = [events([declare(min_annotators=5, confidence=0.9)]), events([declare(max_annotators=3)])]
    engine = fitted()
    engine.apply(Events.concat(both[at] for at in order))
    assert engine.cards.contexts()[0].settings == {"max_annotators": 3, "confidence": 0.9}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"confidense": 0.9}, "did you mean confidence"),
        ({"model": "vote"}, "not a setting of a context"),
        ({"confidence": 2}, "at most 1"),
        ({"confidence": "high"}, "Expected `float"),
        ({"type": "scalar"}, "`classes` cannot be declared with type scalar"),
        ({"max_annotators": 2}, "larger than `max_annotators`"),
        ({"max_annotators": 10**30}, "max_annotators"),
        ({"gold_share": 1.5}, "from 0 to 1"),
        ({"classes": [str(number) for number in range(10_001)]}, "limit of 10,000"),
        ({"classes": [{"a": 1}]}, "an object of settings"),
        ({"closed": "yes"}, "true or false"),
        ([1], "Expected `object`"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_cause_and_changes_nothing(serve, body, cause):
    url = serve(min_annotators=3)
    before = Client(url).declare("c", classes=["a", "b"]).settings
    reply = request(url, "/v1/contexts?context=c", body, method="PUT")
    assert (reply.status, cause in reply.json["error"]) == (400, True), reply.text
    assert Client(url).context("c").settings == before


@pytest.mark.parametrize("lag", [0, 0.2])
def test_declarations_count_toward_the_limit_on_contexts(serve, monkeypatch, lag):
    def late_step(loop):
        time.sleep(lag)
        step(loop)

    step = AssignmentLoop.step
    monkeypatch.setattr(AssignmentLoop, "step", late_step)
    client = Client(serve(max_contexts=1))
    client.declare("c", confidence=0.9)
    client.send(label("i", "ann", "yes"))
    with pytest.raises(DaemonError, match="max_contexts"):
        client.declare("d", confidence=0.9)


def test_a_saved_aggregator_keeps_its_declarations(tmp_path):
    crowd = Aggregator()
    crowd.declare("price", type="scalar")
    crowd.save(tmp_path / "saved")
    crowd = Aggregator.load(tmp_path / "saved")
    crowd.update("flat", "ann", 2.5, context="price")
    assert crowd.posterior("flat", context="price").label == 2.5


@pytest.fixture(params=["http", "kafka"])
def reached(request):
    """A client of a daemon, and the flags by which a command reaches it."""
    topics = request.getfixturevalue("topics") if request.param == "kafka" else None
    url = request.getfixturevalue("serve")(**topics.settings if topics else {})
    return Client(url), topics.flags if topics else ("--url", url)


def test_send_declares_what_is_undeclared_and_refuses_a_conflict(reached, tmp_path):
    client, flags = reached
    (file := tmp_path / "prices.csv").write_text("item,annotator,label\nflat,ann,10\nflat,bob,12\n")
    assert streamctx("send", file, "--context", "price", "--type", "scalar", *flags).returncode == 0
    assert wait_until(lambda: client.posterior("price", "flat")).label == pytest.approx(11)
    wait_until(lambda: '"scalar"' in streamctx("context", "price", *flags).stdout)

    file.write_text("item,annotator,label\nhouse,ann,10\n")
    for conflict in (("--type", "ordinal"), ("--classes", "10,12")):
        refused = streamctx("send", file, "--context", "price", *conflict, *flags)
        assert (refused.returncode, "is declared with `type` 'scalar'" in refused.stderr) == (1, True)
    file.write_text("item,annotator,label\nshed,ann,0.5\n")
    assert streamctx("send", file, "--context", "price", *flags).returncode == 0  # the daemon's type serves
    wait_until(lambda: client.posterior("price", "shed"))
    assert client.posterior("price", "house") is None


def test_send_does_not_override_the_daemons_own_file(serve, tmp_path):
    url = serve(classes=["no", "yes"])
    (file := tmp_path / "labels.csv").write_text("item,annotator,label\ni,ann,yes\n")
    refused = streamctx("send", file, "--classes", "yes,maybe", "--url", url)
    assert (refused.returncode, "no label was sent" in refused.stderr) == (1, True)
    assert streamctx("send", file, "--classes", "yes,no", "--url", url).returncode == 0


def test_send_takes_gold_and_items_alone_or_beside_labels(serve, tmp_path):
    url = serve()
    (labels := tmp_path / "labels.csv").write_text("item,annotator,label\ni1,ann,yes\n")
    (gold := tmp_path / "gold.csv").write_text("item,label\ni1,no\n")
    (items := tmp_path / "items.csv").write_text('id,text,link\ni1,"Hello, you",https://example.org/1\ni2,,\n')
    for context, arguments in {
        "a": (labels, "--gold", gold, "--items", items),
        "b": ("--gold", gold, "--sampled"),
        "c": (gold, "--gold"),
        "d": (items, "--items"),
    }.items():
        done = streamctx("send", "--context", context, "--url", url, *arguments)
        assert done.returncode == 0, done.stderr
    client = Client(url)
    assert table(client.labels()) == [("a", "i1", "ann", "yes")]
    assert [(each.context, each.sampled) for each in client.labels(op="gold")] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]
    described = [(each.item, each.text, each.url) for each in client.labels(op="item", context="d")]
    assert described == [("i1", "Hello, you", "https://example.org/1"), ("i2", None, None)]


def test_the_command_changes_closes_and_deletes_a_context(reached):
    client, flags = reached

    def card(*arguments):
        done = streamctx("context", "c", *arguments, *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert "there is no context 'c'" in streamctx("context", "c", *flags).stderr
    expected = {"classes": ["no", "yes"], "class_confidence": {"yes": 0.95}, "final": True}
    assert card("--classes", "no,yes", "--final", "--class-confidence", '{"yes": 0.95}')["settings"] == expected
    assert "cannot be declared" in streamctx("context", "c", "--type", "text", *flags).stderr
    client.send(votes("c", CROWD))
    assert card("--close")["closed"]
    before = results(client.posteriors())
    assert "open it again" in streamctx("context", "c", "--confidence", "0.5", *flags).stderr
    assert results(client.posteriors()) == before
    assert "final" not in card("--reopen", "--unset", "final")["settings"]
    assert card("--unset", "class_confidence")["settings"] == {"classes": ["no", "yes"]}
    assert streamctx("context", "c", "--delete", *flags).returncode == 0
    assert client.contexts() == []
