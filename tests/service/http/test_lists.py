"""Searching, ordering and paging, and the daemon's totals."""

from urllib.parse import urlencode

import pytest

from streamctx import Client
from streamctx.engine.cards.tallies import Tallies
from streamctx.simulation import Crowd, Design
from tests.support import wait_until
from tests.support.command import daemon_in, request
from tests.support.engines import fitted, gold, label

CROWD = Crowd(Design(labels=4000, contexts=12, annotators=40))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("lists"), max_annotators=5) as daemon:
        client = Client(daemon.url)
        client.send([*CROWD.messages(CROWD.assignments), {"op": "exclude", "annotator": "a30"}, gold("i0", "k0", "c0")])
        client.declare("c1", closed=True)
        wait_until(daemon.settled)
        yield daemon.url


def walk(url, route, **parameters):
    rows, cursor = [], {}
    while cursor is not None:
        page = request(url, f"/v1/{route}?{urlencode(parameters | cursor | {'limit': 7})}").json
        rows, cursor = rows + page[route], page["next"] and {"cursor": page["next"]}
    return rows


@pytest.mark.parametrize("within", [{}, {"context": "c0"}])
@pytest.mark.parametrize(
    ("order", "rank"),
    [
        ("labels", lambda card: -card["n_labels"]),
        ("flagged", lambda card: (not card["flags"], "excluded" in card["flags"], card["trust"])),
    ],
)
def test_annotators_come_in_order_and_each_once(url, within, order, rank):
    by_name = walk(url, "annotators", **within)
    expected = [card["annotator"] for card in sorted(by_name, key=rank)]
    assert [card["annotator"] for card in walk(url, "annotators", order=order, **within)] == expected


def test_the_flagged_are_counted_and_can_be_listed(url):
    flagged = [card["annotator"] for card in walk(url, "annotators") if card["flags"]]
    assert [card["annotator"] for card in walk(url, "annotators", flag="any")] == flagged
    status = request(url, "/v1/status").json
    assert status["n_flagged"] == len(flagged) > 2
    assert (status["n_contexts"], status["n_items"], status["can"]) == (12, len(walk(url, "posteriors")), "write")


def test_an_items_annotators_can_be_listed(url):
    who = {each["annotator"] for each in walk(url, "labels", context="c0", item="i0", excluded="true")}
    assert {card["annotator"] for card in walk(url, "annotators", context="c0", item="i0")} == who != set()


@pytest.mark.parametrize("order", ["labels", "open", "escalated"])
def test_contexts_come_in_order_and_each_once(url, order):
    by_name = walk(url, "contexts")
    expected = sorted(by_name, key=lambda card: -card["statuses"].get(order, card["n_labels"]))
    assert [card["context"] for card in walk(url, "contexts", order=order)] == [card["context"] for card in expected]


def test_items_come_by_doubt_and_each_once_and_closed_contexts_can_be_left_out(url):
    escalated = walk(url, "posteriors", status="escalated")
    found = walk(url, "posteriors", status="escalated", order="doubt", closed="false")
    assert sorted(each["item"] for each in found) == sorted(
        each["item"] for each in escalated if each["context"] != "c1"
    )
    confidence = [each["confidence"] for each in found]
    assert confidence == pytest.approx(sorted(confidence), abs=1e-4)


def test_labels_come_by_doubt_and_each_once(url):
    found, listed = walk(url, "labels", context="c0", order="doubt"), walk(url, "labels", context="c0")
    posteriors = {each["item"]: each for each in walk(url, "posteriors", context="c0")}
    assert [each["p_wrong"] for each in found] == sorted((each["p_wrong"] for each in found), reverse=True)
    for each in found:
        posterior = posteriors[each["item"]]
        assert each.pop("p_wrong") == pytest.approx(1 - posterior["probabilities"][each["label"]], abs=1e-6)
        assert each.pop("suggested") == posterior["label"]
    assert sorted(found, key=str) == sorted(listed, key=str)


def test_the_client_gives_one_annotators_likeliest_mistakes(url):
    issues = Client(url).label_issues(annotator="a1", limit=9)
    expected = walk(url, "labels", annotator="a1", order="doubt")[:9]
    assert [(each.item, each.p_wrong) for each in issues] == [(each["item"], each["p_wrong"]) for each in expected]
    assert [each.annotator for each in issues] == ["a1"] * 9


def test_search_ignores_case_and_takes_its_text_literally(url):
    assert [card["context"] for card in walk(url, "contexts", search="C1")] == ["c1", "c10", "c11"]
    assert [card["annotator"] for card in walk(url, "annotators", search="A39")] == ["a39"]
    assert {each["item"] for each in walk(url, "posteriors", search="I79")} == {"i79", *(f"i79{n}" for n in range(10))}
    assert walk(url, "annotators", search=".*") == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("annotators?item=i0", "needs `context`"),
        ("posteriors?order=doubt&item=i0", "takes no `item`"),
        ("posteriors?order=doubt&cursor=k8sAAAAAAAAAAKFhoA==", "not one that this route gave"),
        ("labels?order=doubt&op=gold", "takes no other `op`"),
        ("labels?order=doubt&cursor=k8sAAAAAAAAAAKFhoA==", "not one that this route gave"),
        ("status?context=c0", "no parameter `context`"),
    ],
)
def test_a_wrong_request_is_explained(url, path, cause):
    reply = request(url, f"/v1/{path}")
    assert (reply.status, cause in reply.json["error"]) == (400, True)


@pytest.mark.slow
def test_among_200_000_annotators_only_those_on_the_page_or_who_could_be_flagged_are_worked_out(monkeypatch):
    engine = fitted([*(label(who // 4, who, who % 3 % 2) for who in range(200_000)), gold(0, 0)])
    engine.stats.engine()
    worked_out, of_pairs = [], Tallies.of_pairs
    monkeypatch.setattr(
        Tallies, "of_pairs", lambda self, pairs, **how: worked_out.append(len(pairs)) or of_pairs(self, pairs, **how)
    )
    engine.stats.engine()
    for order in ("name", "trust", "labels", "flagged"):
        assert len(engine.cards.pages.annotators(50, order)) == 50
    assert engine.cards.pages.annotators(50, flag="any") == []
    assert 0 < max(worked_out) <= 50
