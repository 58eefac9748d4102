import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamctx import Client
from streamctx.core.events import Events
from streamctx.core.limits import MAX_CHANGES
from streamctx.engine.history import newest_changes
from streamctx.engine.state.listing import Listing
from streamctx.store import erasures
from streamctx.store.history import changes_of
from tests.people.support import TOKENS, call
from tests.projects.support import bytes_in
from tests.support import wait_until
from tests.support.cold import cold_engine, evict, restarted
from tests.support.engines import compare, events, gold, label


def brief(changes):
    return [(each.by, each.op, each.item or each.annotator or each.settings) for each in changes]


def make_changes(lead, url):
    """Return the history that follows, the newest first."""
    lead.declare("c", classes=["no", "yes"])
    lead.send([label("i", "bob", "no"), gold("i", "no", sampled=True)])
    Client(url, token=lead.issue_token("reviewer-rae", role="reviewer").token).send([gold("i", "yes", time=1)])
    lead.send([gold("j", "yes", "d")])
    lead.send([{"op": "exclude", "annotator": "bob"}])
    lead.send([{"op": "include", "annotator": "bob", "context": "c"}, {"op": "context", "context": "c"}])
    return [
        *(("token", op, "bob") for op in ("include", "exclude")),
        ("token", "gold", "j"),
        ("reviewer-rae", "gold", "i"),
        ("token", "gold", "i"),
        ("token", "context", {"classes": ["no", "yes"]}),
    ]


def test_history_names_authors_is_filtered_and_paged_and_is_erased_with_a_person_or_context(lead, urls):
    whole, other = make_changes(lead, urls[1]), Client(urls[1], token=TOKENS["token"])
    wait_until(lambda: brief(other.history()) == whole)
    assert [(each.label, each.sampled) for each in other.history(context="c", item="i")] == [
        ("yes", False),
        ("no", True),
    ]
    assert brief(other.history(annotator="bob")) == whole[:2]
    assert brief(other.history(annotator="reviewer-rae")) == whole[3:4]
    assert brief(other.history(context="d")) == whole[2:3]
    paged, query = [], {"limit": 2}
    for _ in range(3):
        page = call(urls[1], TOKENS["token"], "GET", "/v1/history", query).json
        paged, query = paged + page["changes"], query | {"cursor": page["next"]}
    assert ([each["op"] for each in paged], query["cursor"]) == ([op for _, op, _ in whole], None)

    lead.compact()
    lead.erase_annotator("reviewer-rae")
    assert brief(other.history()) == whole[:3] + whole[4:]
    assert [each.label for each in other.labels(context="c", op="gold")] == ["yes"]
    lead.erase_annotator("bob")
    lead.delete_context("c")
    assert brief(other.history()) == whole[2:3]


@pytest.mark.parametrize("is_killed", [False, True])
def test_history_outlasts_compaction_and_a_restart_but_not_an_erasure(daemon_process, is_killed):
    daemon = daemon_process(**TOKENS).start()
    whole = make_changes(lead := Client(daemon.url, token=TOKENS["token"]), daemon.url)
    lead.compact()
    daemon.kill() if is_killed else daemon.stop()
    lead = Client(daemon.start().url, token=TOKENS["token"])
    assert brief(lead.history()) == whole
    lead.erase_annotator("reviewer-rae")
    daemon.kill()
    assert brief(Client(daemon.start().url, token=TOKENS["token"]).history()) == whole[:3] + whole[4:]
    assert b"reviewer-rae" not in bytes_in(daemon.directory)


def test_gold_of_any_shape_comes_back_as_it_was_sent_and_without_a_token_has_no_author(serve):
    client = Client(serve())
    marks = [{"start": 1, "end": 2}]
    for kind in ("vector", "spans", "pairwise"):
        client.declare(kind, type=kind)
    comparison = compare("a", "b", None, "b", "pairwise", op="gold")
    assert not client.send(
        [gold("v", [1, 2.5], "vector"), gold("s", marks, "spans"), comparison, gold("i", None)]
    ).rejected
    given = [(each.by, each.label) for each in client.history() if each.op == "gold"]
    assert given == [(None, None), (None, "b"), (None, marks), (None, [1, 2.5])]


def changes_in(engine, **wanted):
    return [change for _, change in newest_changes(engine, Listing(op="gold", **wanted), 1000, None)()]


def signed(messages, by):
    batch = events(messages)
    return Events.concat([batch, changes_of(batch, by)])


def test_changes_come_in_any_order_and_again_and_the_latest_are_listed(tmp_path):
    batches = [signed([gold("i", str(number), time=1e9 + number)], "ann") for number in range(MAX_CHANGES + 5)] * 2
    random.Random(0).shuffle(batches)
    engine = cold_engine(tmp_path)
    for batch in batches:
        engine.apply(batch)
    assert [int(each.label) for each in changes_in(engine)] == list(range(MAX_CHANGES + 4, 4, -1))


@pytest.mark.parametrize("share_cold", [0, 0.5])
def test_pages_of_any_size_give_the_same_history(tmp_path, share_cold):
    engine, rng = cold_engine(tmp_path), random.Random(1)
    for number in range(30):
        dating = rng.choice([{}, {"time": 1e9 - number % 3}, {"time": 1e9 + number, "backfill": True}])
        engine.apply(signed([gold(f"i{rng.randrange(25)}", str(number), **dating) for _ in range(3)], "ann"))
    engine.converge()
    if share_cold:
        evict(engine, share_cold)
    whole, paged = newest_changes(engine, Listing(op="gold"), 1000, None)(), []
    while page := newest_changes(engine, Listing(op="gold"), 4, paged[-1][0] if paged else None)():
        paged += page
    assert len(whole) > 80
    assert paged == whole


def test_history_goes_cold_with_its_items_and_is_erased_there(tmp_path):
    engine = cold_engine(tmp_path)
    for by in ("ann", "bob"):
        engine.apply(signed([gold(f"i{number}", by) for number in range(20)], by))
    engine.converge()
    evict(engine)
    engine = restarted(engine, tmp_path)
    assert engine.fit.graph.items.size == 0
    assert len(changes_in(engine)) == 40
    assert [each.by for each in changes_in(engine, context="c", item="i3")] == ["bob", "ann"]
    engine.apply(signed([gold("i3", "cy")], "cy"))
    engine.apply(erasures.request("annotator", "ann", 1))
    list(engine.erasing.steps())
    assert [each.by for each in changes_in(engine)] == ["cy"] + ["bob"] * 20


def test_of_writes_that_saw_the_same_gold_only_one_is_stored(lead, urls):
    def give(number):
        body = {"context": "c", "item": "i", "label": f"answer {number}", "seen": None}
        return call(urls[number % 2], TOKENS["token"], "PUT", "/v1/gold", body=body)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(give, range(8)))
    assert sorted(reply.status for reply in replies) == [200] + [409] * 7
    [change] = lead.history()
    assert [reply.json for reply in replies if reply.status == 200] == [{"time": change.time}]
