"""Every route and every `op`, with every kind of token."""

import http.client
from contextlib import closing
from typing import get_args

import pytest

from streamctx import Client
from streamctx.config.service import Settings
from streamctx.core.messages import Op
from streamctx.service.daemon import Daemon
from streamctx.service.http.app import App
from tests.people.support import TOKENS, call
from tests.service.http.test_writes import WEBHOOK, annotation
from tests.support.command import daemon_in
from tests.support.systems import CONTRAST, Systems

KINDS = ("token", "read_token", "label_token", "annotator", "reviewer", "revoked", "none")
ANYONE, MAIN = set(KINDS), {"token"}
READERS, LABELLERS = MAIN | {"read_token"}, MAIN | {"label_token", "annotator"}
REVIEWERS = READERS | {"reviewer"}
HERE = {"context": "ours"}

# By method and path: who may call it, its query and its body.
ROUTES = {
    ("POST", "/v1/labels"): (LABELLERS | {"reviewer"}, HERE, []),
    ("POST", WEBHOOK): (MAIN, {}, annotation("glad")),
    ("GET", "/v1/labels"): (REVIEWERS, HERE, None),
    ("GET", "/v1/posteriors"): (REVIEWERS, HERE, None),
    ("GET", "/v1/annotators"): (REVIEWERS, HERE, None),
    ("DELETE", "/v1/annotators"): (MAIN, {"annotator": "nobody"}, None),
    ("GET", "/v1/contexts"): (REVIEWERS, HERE, None),
    ("PUT", "/v1/contexts"): (MAIN, HERE, {"min_annotators": 2}),
    ("DELETE", "/v1/contexts"): (MAIN, {"context": "ours-gone"}, None),
    ("GET", "/v1/next"): (LABELLERS | READERS, HERE | {"annotator": "ann"}, None),
    ("POST", "/v1/assignments"): (LABELLERS, {}, HERE | {"annotator": "ann"}),
    ("GET", "/v1/audit"): (REVIEWERS, HERE, None),
    ("GET", "/v1/rates"): (REVIEWERS, HERE | {"by": "system"}, None),
    ("GET", "/v1/difference"): (REVIEWERS, HERE | CONTRAST | {"label": "pass"}, None),
    ("POST", "/v1/reservations"): (MAIN | {"reviewer"}, {}, HERE | {"item": "i", "holder": "tab"}),
    ("PUT", "/v1/gold"): (MAIN | {"reviewer"}, {}, HERE | {"item": "i", "label": None, "seen": None}),
    ("GET", "/v1/history"): (REVIEWERS, HERE, None),
    ("GET", "/v1/work"): (READERS, HERE, None),
    ("POST", "/v1/tokens"): (MAIN, {}, {"annotator": "new"}),
    ("GET", "/v1/tokens"): (READERS, {}, None),
    ("DELETE", "/v1/tokens"): (MAIN, {"annotator": "new"}, None),
    ("GET", "/v1/events"): (READERS, HERE, None),
    ("GET", "/v1/status"): (REVIEWERS, {}, None),
    ("GET", "/v1/settings"): (READERS, {}, None),
    ("POST", "/v1/compact"): (MAIN, {}, None),
    ("GET", "/metrics"): (READERS, {}, None),
    ("GET", "/healthz"): (ANYONE, {}, None),
    ("GET", "/readyz"): (ANYONE, {}, None),
    ("GET", "/openapi.json"): (ANYONE, {}, None),
    ("GET", "/"): (ANYONE, {}, None),
    ("POST", "/internal/query"): (MAIN, {}, {"type": "Ping"}),
    ("GET", "/internal/events"): (READERS, {}, None),
}

ABOUT = HERE | {"item": "i", "annotator": "ann"}
OPS = {
    "label": (LABELLERS, ABOUT | {"label": "pass"}),
    "retract": (MAIN, ABOUT),
    "gold": (MAIN | {"reviewer"}, HERE | {"item": "known", "label": "pass"}),
    "exclude": (MAIN, HERE | {"annotator": "bob"}),
    "include": (MAIN, HERE | {"annotator": "bob"}),
    "predict": (MAIN, ABOUT | {"label": {"pass": 1.0}}),
    "item": (MAIN, HERE | {"item": "i", "text": "A text"}),
    "context": (MAIN, HERE | {"settings": {"min_annotators": 2}}),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A daemon's address, and a token of each kind. The personal ones are for `ours*`."""
    with daemon_in(tmp_path_factory.mktemp("access"), **TOKENS) as daemon:
        lead = Client(daemon.url, token=TOKENS["token"])
        for context in ("ours", "theirs"):
            assert not lead.send(Systems(10, context=context).messages).rejected
        lead.send([{"op": "exclude", "annotator": "far away"}, {"item": "no label"}])
        people = {"annotator": ("ann", "annotator"), "reviewer": ("rev", "reviewer"), "revoked": ("left", "reviewer")}
        tokens = {
            kind: lead.issue_token(name, role=role, contexts=["ours*"]).token for kind, (name, role) in people.items()
        }
        lead.revoke_tokens("left")
        yield daemon.url, TOKENS | tokens | {"none": None}


def status(url, token, method, path, query, body):
    if not path.endswith("/events"):
        return call(url, token, method, path, query, body).status
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
        return connection.getresponse().status


def expected(allowed):
    return {kind: 200 if kind in allowed else 401 if kind in ("revoked", "none") else 403 for kind in KINDS}


def test_the_tables_have_every_route_and_op(tmp_path):
    settings = Settings(data_dir=str(tmp_path))
    routes = App(Daemon(settings), settings).routes
    assert {(route.method, route.path) for route in routes if not route.path.startswith("/page/")} == ROUTES.keys()
    assert set(get_args(Op)) == OPS.keys()


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_a_route_takes_only_its_tokens(site, method, path):
    (url, tokens), (allowed, query, body) = site, ROUTES[method, path]
    found = {kind: status(url, tokens[kind], method, path, query, body) for kind in KINDS}
    assert {kind: 200 if code == 202 else code for kind, code in found.items()} == expected(allowed)


@pytest.mark.parametrize("op", OPS)
def test_an_op_takes_only_its_tokens_and_a_personal_one_only_in_its_contexts(site, op):
    (url, tokens), (allowed, message) = site, OPS[op]

    def post(kind, **changes):
        return call(url, tokens[kind], "POST", "/v1/labels", body=[message | {"op": op} | changes])

    assert {kind: post(kind).status for kind in KINDS} == expected(allowed)
    assert all(post(kind).json["accepted"] == 1 for kind in allowed)
    for kind in ("annotator", "reviewer"):
        assert [post(kind, context=other).status for other in ("theirs", None, " ", 7)] == [403] * 4


@pytest.mark.parametrize(
    ("method", "path"), [key for key, (_, query, body) in ROUTES.items() if "context" in {*query, *(body or ())}]
)
def test_a_personal_token_reaches_no_other_context(site, method, path):
    (url, tokens), (_, query, body) = site, ROUTES[method, path]
    body = [OPS["label"][1] | {"context": None}] if body == [] else body
    for kind in ("annotator", "reviewer"):
        elsewhere = (each | {"context": "theirs"} if "context" in (each or ()) else each for each in (query, body))
        assert status(url, tokens[kind], method, path, *elsewhere) == 403
        if method == "GET" and not path.endswith("/events"):
            reply = call(url, tokens[kind], method, path, {name: query[name] for name in query.keys() - {"context"}})
            assert "theirs" not in reply.text
            assert reply.status != 200 or path in ("/v1/contexts", "/v1/next")


def test_a_reviewer_is_told_nothing_of_other_contexts_or_of_rulings_beyond_theirs(site):
    url, tokens = site
    reviewer = Client(url, token=tokens["reviewer"])
    assert {card.context for card in reviewer.contexts()} == {"ours"}
    assert "far away" not in repr([*reviewer.labels(context="ours", op="exclude"), *reviewer.history(context="ours")])
    totals = call(url, tokens["reviewer"], "GET", "/v1/status").json
    assert (totals["can"], totals["n_labels"], totals["n_annotators"], totals["rejections"]) == ("review", 0, 0, [])
