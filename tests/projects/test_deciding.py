"""Results that are frozen, and the topic of decisions."""

import json
from itertools import islice

import pytest

from streamctx import Aggregator, Client
from streamctx.engine import Engine
from tests.projects.support import results, votes
from tests.support import wait_until
from tests.support.command import streamctx
from tests.support.engines import compare, feed, fitted, gold, label
from tests.support.engines import results as results_of

CROWD = {"ann": 0.9, "bob": 0.9, "cleo": 0.7}
UPHEAVAL = votes("d", {"ann": 0.1, "bob": 0.5, "cleo": 0.9, "dan": 0.9, "eve": 0.9}, items=300)
"""Shows that two of the crowd cannot be trusted."""
MORE = votes("c", {"ann": 0.1, "bob": 0.5, "cleo": 0.9, "dan": 0.9, "eve": 0.9}, items=300, first=1000)
CLOSE = {"op": "context", "context": "c", "closed": True}


def of_c(posteriors, status=None):
    return {key: each for key, each in results(posteriors).items() if key[0] == "c" and status in (None, each.status)}


@pytest.mark.parametrize("final", [False, True])
def test_only_where_it_is_final_does_a_settled_item_stay_as_it_is(final):
    crowd = Aggregator(final=final)
    crowd.update_many(votes("c", CROWD))
    settled = of_c(crowd.posteriors(), "settled")
    assert len(settled) > 20
    crowd.update_many(MORE)
    now = of_c(crowd.posteriors())
    assert all(now[key] == each for key, each in settled.items()) == final
    assert any(now[key].status == "open" for key in settled) != final


def test_a_final_item_moves_on_its_own_label_or_gold_but_not_on_a_skip_or_a_repeat():
    crowd = Aggregator(final=True)
    crowd.update_many([*votes("c", CROWD), *(label(item, who, "yes") for item in "wxyz" for who in CROWD)])
    before = of_c(crowd.posteriors())
    crowd.update_many(
        [*MORE, label("w", "dan", None), label("x", "ann", "yes"), label("y", "dan", "no"), gold("z", "no")]
    )
    now = of_c(crowd.posteriors())
    assert [now["c", item] == before["c", item] for item in "wxyz"] == [True, True, False, False]
    assert (now["c", "y"].n_labels, now["c", "z"].label, now["c", "z"].status) == (4, "no", "settled")


def test_an_item_is_not_shown_as_settled_before_it_is_frozen():
    engine = feed(fitted(final=True), votes("c", CROWD), converge=False)
    while not engine.converged:
        engine.sweep()
    assert {each.status for each in engine.publisher.publish().updates} == {"open"}
    engine.apply(engine.publisher.freeze_events())
    assert {each.status for each in engine.publisher.publish().updates} == {"settled"}


def test_an_item_that_a_label_frees_is_neither_shown_as_settled_nor_assigned_until_it_is_frozen_again():
    engine = fitted([*votes("c", CROWD), *(label("x", who, "yes") for who in CROWD)], final=True)
    assert engine.posteriors.get("c", "x").status == "settled"
    feed(engine, [label("x", "dan", "yes")], converge=False)
    assert engine.posteriors.get("c", "x").status == "open"
    offered = {offer.item for offer in engine.assigner.suggest("eve", limit=1000)}
    assert offered
    assert "x" not in offered
    engine.converge()
    assert engine.posteriors.get("c", "x").status == "settled"


def test_a_freed_item_reopens_only_past_the_wider_limit():
    messages = [*votes("c", CROWD), *(label("x", who, "yes") for who in CROWD)]
    dissent = [label("x", "dan", "no")]
    limit = 1 - (1 - fitted(messages + dissent).posteriors.get("c", "x").confidence) / 1.1
    engine = feed(fitted(messages, final=True, confidence=limit), dissent, converge=False)
    assert engine.posteriors.get("c", "x").status == "open"
    engine.converge()
    posterior = engine.posteriors.get("c", "x")
    assert (posterior.status, posterior.n_labels, posterior.confidence < limit) == ("settled", 4, True)


@pytest.mark.parametrize(
    ("settings", "messages"),
    [
        ({}, votes("c", CROWD)),
        ({"type": "scalar"}, [label(i, who, i + len(who) * (i % 3) / 4) for i in range(20) for who in CROWD]),
        ({"type": "text"}, [label(i, who, f"word {i} {len(who)}") for i in range(20) for who in CROWD]),
        ({"type": "pairwise"}, [compare(i, i + 1, who, i + len(who) % 2) for i in range(20) for who in CROWD]),
    ],
)
def test_nothing_moves_a_closed_context_until_it_is_reopened(settings, messages):
    engine = fitted(
        [{"op": "context", "context": "c", "settings": settings}, *(m | {"id": "all"} for m in messages), CLOSE]
    )
    before, ranking = of_c(engine.publisher.publish().updates), engine.posteriors.ranking("c")[0]
    for news in (UPHEAVAL, [{"op": "exclude", "annotator": "ann"}], [CLOSE], [{"op": "retract", "id": "all"}]):
        assert not [each for each in feed(engine, news).publisher.publish().updates if each.context == "c"]
        assert of_c(results_of(engine).values()) == before
        assert engine.posteriors.ranking("c")[0] == ranking
    restored = Engine(fitted().settings)
    restored.snapshots.restore(engine.snapshots.take([0]).values())
    assert of_c(results_of(restored).values()) == before
    assert not restored.publisher.publish().updates
    assert sum(restored.cards.contexts("c")[0].statuses.values()) == len(before)
    gone = feed(restored, [CLOSE | {"closed": False}]).publisher.publish().updates
    assert {each.item for each in gone if each.context == "c" and each.deleted} == {item for _, item in before}


def test_a_closed_context_refuses_all_that_names_it():
    crowd = Aggregator()
    crowd.update_many(votes("c", CROWD))
    crowd.declare("c", closed=True)
    with pytest.raises(ValueError, match="the context is closed"):
        crowd.update("i0", "dan", "yes", context="c")
    others = [gold("i0", "no"), {"op": "retract", "item": "i0"}, {"op": "item", "item": "new"}]
    assert {each.reason for each in crowd.update_many(others, context="c")} == {"the context is closed"}
    assert crowd.contexts()[0].closed
    assert not crowd.assign("dan")


def test_erasure_moves_only_those_closed_results_that_the_person_had_a_part_in():
    crowd = Aggregator()
    crowd.update_many([*votes("c", CROWD), *votes("c", {"dan": 0.9}, items=10), label("alone", "dan", "no"), CLOSE])
    before = of_c(crowd.posteriors())
    crowd.erase_annotator("dan")
    now = of_c(crowd.posteriors())
    assert {item for _, item in before if now.get(("c", item)) != before["c", item]} == {
        "alone",
        *(f"i{n}" for n in range(10)),
    }
    crowd.update_many(UPHEAVAL)
    assert of_c(crowd.posteriors()) == now


def test_frozen_results_outlast_compaction_the_loss_of_every_snapshot_and_another_model(running, topics):
    daemon = running(**topics.settings, partitions=2).await_ready()
    final = [message | {"context": "final"} for message in votes("c", CROWD)]
    daemon.post([*votes("c", CROWD), CLOSE, {"op": "context", "context": "final", "settings": {"final": True}}, *final])
    before = results(daemon.await_settled().posteriors().values())
    frozen = {key: each for key, each in before.items() if key[0] == "c" or each.status == "settled"}
    assert len(frozen) > 80
    daemon.post(UPHEAVAL)
    daemon.compact()
    daemon.stop()
    topics.delete("state")
    after = results(running(**topics.settings, model="vote").await_ready().await_settled().posteriors().values())
    assert {key: after[key] for key in frozen} == frozen


def test_the_decisions_topic_hears_of_each_decision_once_and_of_each_reopening(running, topics):
    daemon = running(**topics.settings, model="vote", max_annotators=4, confidence=0.75).await_ready()

    def heard(*messages):
        before = len(topics.records("decisions"))
        daemon.post(messages)
        daemon.await_settled()
        wait_until(lambda: topics.latest().get(("c", "i"), {}).get("revision") == revision())
        values = [record.value and json.loads(record.value) for record in topics.records("decisions")[before:]]
        return [value and (value["status"], value["label"]) for value in values]

    def revision():
        return getattr(daemon.posteriors().get(("c", "i")), "revision", None)

    assert heard(label("i", "ann", "yes"), label("other", "ann", "no")) == []
    assert heard(label("i", "bob", "yes")) == [("settled", "yes")]
    assert heard(label("i", "cleo", "yes")) == []
    assert heard(label("i", "cleo", "no"), label("i", "ann", "no"), label("i", "bob", "no")) == [("settled", "no")]
    assert heard(label("i", "bob", "yes")) == [None]
    assert heard(label("i", "dan", "yes"))[0][0] == "escalated"
    assert heard({"op": "retract", "context": "c", "item": "i"}) == [None]


def test_the_next_owner_announces_the_decisions_that_a_crash_kept_back(daemon_process, topics):
    daemon = daemon_process(**topics.settings, snapshot_interval=1000).start()
    Client(daemon.url).send(votes("c", CROWD))
    wait_until(lambda: daemon.settled() and topics.latest("decisions"))
    daemon.kill()
    topics.delete("decisions")
    settled = {("c", each.item) for each in Client(daemon.start().url).posteriors(status="settled")}
    wait_until(lambda: topics.latest("decisions").keys() == settled)


def test_streams_and_exports_filter_by_status(clients):
    first, second = clients
    with second.subscribe(status="settled") as updates:
        first.send([label("open", "ann", "no"), label("open", "ann", "no", "d")])
        first.send([gold("known", "yes"), gold("known", "yes", "d")])
        assert {(each.context, each.item) for each in islice(updates, 2)} == {("c", "known"), ("d", "known")}
    with first.subscribe(status="open", from_start=True) as updates:
        assert {each.item for each in islice(updates, 2)} == {"open"}


def test_export_filters_by_status_over_http_and_on_kafka(serve, topics):
    url = serve(**topics.settings)
    Client(url).send([label("open", "ann", "no"), gold("known", "yes")])
    wait_until(lambda: len(topics.latest()) == 2)
    for flags in (("--url", url), topics.flags):
        lines = streamctx("export", "--status", "settled", *flags).stdout.splitlines()
        assert [json.loads(line)["item"] for line in lines] == ["known"]
