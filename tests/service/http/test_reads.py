from urllib.parse import urlencode

import pytest
from anyio import to_thread

from streamctx.api.client import Client
from streamctx.service.http.cluster import Cluster
from streamctx.simulation import Crowd, Design
from tests.support import wait_until
from tests.support.command import daemon_in, request

CROWD = Crowd(Design(labels=600, contexts=3, annotators=12, spammers=0, inverters=0))
ODD = "a/b?c&d=é %"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("reads")) as daemon:
        client = Client(daemon.url)
        client.send(CROWD.messages(CROWD.assignments))
        client.send({"context": "c0", "item": "i0", "op": "gold", "label": "yes"})
        client.send([{"context": ODD, "item": ODD, "annotator": name, "label": "x"} for name in (ODD, "gone")])
        client.send({"op": "exclude", "annotator": "gone"})
        wait_until(lambda: all(card.converged for card in client.contexts()))
        yield daemon.url


def walk(url, route, **query):
    rows = []
    while True:
        page = request(url, f"/v1/{route}?{urlencode(query)}").json
        assert len(page[route]) <= query.get("limit", 1000)
        rows += page[route]
        if page["next"] is None:
            return rows
        query["cursor"] = page["next"]


def test_pages_hold_every_row_once(url):
    posteriors = walk(url, "posteriors", limit=7)
    assert sorted((p["context"], p["item"]) for p in posteriors) == sorted([*CROWD.gold(), (ODD, ODD)])
    assert [card["context"] for card in walk(url, "contexts", limit=1)] == [ODD, "c0", "c1", "c2"]
    names = [card["annotator"] for card in walk(url, "annotators", limit=5)]
    assert names == sorted([ODD, "gone", *(f"a{j}" for j in range(12))])


def test_posteriors_are_filtered(url):
    everything = walk(url, "posteriors")
    for query in ({"context": "c1"}, {"status": "settled"}, {"item": "i4"}, {"context": ODD, "item": ODD}):
        expected = [p["item"] for p in everything if query.items() <= p.items()]
        assert 0 < len(expected) < len(everything)
        assert [p["item"] for p in walk(url, "posteriors", limit=9, **query)] == expected
    assert [p["item"] for p in walk(url, "posteriors", flag="gold")] == ["i0"]
    assert walk(url, "posteriors", context="none") == walk(url, "contexts", context="none") == []


def test_a_filter_is_trimmed_and_normalised_like_an_id(url):
    assert len(walk(url, "posteriors", item=" " + ODD.replace("é", "e\u0301"))) == 1


def test_scorecards_are_filtered_and_ranked(url):
    trust = [card["trust"] for card in walk(url, "annotators", order="trust", limit=4)]
    assert trust == sorted(trust, reverse=True)
    assert len(trust) == 14
    assert [card["context"] for card in walk(url, "annotators", annotator="a1", limit=2)] == [None, "c0", "c1", "c2"]
    assert {card["context"] for card in walk(url, "annotators", context="c2")} == {"c2"}
    assert [card["annotator"] for card in walk(url, "annotators", flag="excluded")] == ["gone"]


def test_next_offers_open_items_that_the_annotator_has_not_labelled(url):
    done = {message.item for message in CROWD.messages(CROWD.assignments) if message.annotator == "a1"}
    still_open = {posterior["item"] for posterior in walk(url, "posteriors", status="open")}
    offered = request(url, "/v1/next?annotator=a1&limit=3").json["items"]
    assert len(offered) == 3
    assert {item["item"] for item in offered} <= still_open - done


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/v1/posteriors?contxt=c0", 400, "did you mean context?"),
        ("/v1/posteriors?context=", 400, "`context` is blank"),
        ("/v1/posteriors?context=a&context=b", 400, "given twice"),
        ("/v1/posteriors?limit=0", 400, "limit"),
        ("/v1/posteriors?limit=10001", 400, "10000"),
        ("/v1/posteriors?status=done", 400, "status"),
        ("/v1/posteriors?cursor=-1", 400, "cursor"),
        ("/v1/posteriors?cursor=0123456789abcdef.0.5", 409, "start again"),
        ("/v1/annotators?cursor=%C3%A9", 400, "cursor"),
        ("/v1/contexts?cursor=AAAA", 400, "cursor"),
        ("/v1/next", 400, "annotator"),
        ("/v1/events?item=i0", 400, "no parameter `item`"),
        ("/v1/assignments", 405, "Not Allowed"),
        ("/v1/nothing", 404, "Not Found"),
    ],
)
def test_a_wrong_request_is_explained(url, path, status, message):
    reply = request(url, path)
    assert reply.status == status
    assert message in reply.json["error"]


def test_probes_and_metrics_answer(url):
    assert request(url, "/healthz").status == request(url, "/readyz").status == 200
    metrics = request(url, "/metrics")
    assert metrics.headers["Content-Type"].startswith("text/plain")
    assert "# TYPE streamctx_" in metrics.text


def test_a_first_page_outlasts_an_erasure_that_comes_while_it_is_read(serve, monkeypatch):
    client = Client(url := serve())
    client.send([{"item": "i", "annotator": name, "label": "x"} for name in ("kept", "erased")])
    ask_all, waiting = Cluster.ask_all, ["erased"]

    async def ask_all_and_then_erase(*arguments):
        answers = await ask_all(*arguments)
        if waiting:
            await to_thread.run_sync(client.erase_annotator, waiting.pop())
        return answers

    monkeypatch.setattr(Cluster, "ask_all", ask_all_and_then_erase)
    page = request(url, "/v1/posteriors")
    assert (page.status, waiting) == (200, [])
    assert [posterior["n_labels"] for posterior in page.json["posteriors"]] == [1]
