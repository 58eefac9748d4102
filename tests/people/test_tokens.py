import json
import time

import pytest

from streamctx import Client, DaemonError
from streamctx.cli import main
from tests.people.support import TOKENS, call, items, status_of
from tests.projects.support import bytes_in
from tests.support import wait_until
from tests.support.engines import gold, label


def test_an_annotators_token_is_one_name_in_its_own_contexts_on_every_instance(lead, urls):
    lead.declare("d", classes=["secret", "other"])
    lead.declare("c2", options=["red", "blue"])
    lead.send([*items(2), *items(2, "c2"), *items(2, "d"), label("i0", "bob", "no", id="bob's")])
    token = lead.issue_token("ann", contexts=["c", "c?"]).token
    ann = Client(urls[1], token=token)
    offers = call(urls[1], token, "POST", "/v1/assignments", body={}).json["items"]
    assert {each["context"] for each in offers} == {"c", "c2"}
    assert ann.send([{"context": "c", "item": "i0", "label": "yes"}, label("i0", "ann", ["red"], "c2")]).accepted == 2
    wait_until(lambda: len(list(lead.labels(annotator="ann"))) == 3)

    assert status_of(ann.assign, "bob") == status_of(ann.suggest, "bob") == 403
    assert status_of(ann.send, [label("i1", "ann", "yes"), label("i1", "bob", "yes")]) == 403
    assert status_of(ann.send, [label("i1", "ann", "yes", id="bob's")]) == 403
    assert "secret" not in call(urls[1], token, "POST", "/v1/labels", body=label("i0", "ann", "no", "d")).text
    assert [each.item for each in lead.labels(context="c")] == ["i0", "i0"]


def test_a_reviewers_gold_cannot_take_a_labels_id(lead, urls):
    lead.send([label("i", "bob", "no", id="x")])
    reviewer = Client(urls[1], token=lead.issue_token("rev", role="reviewer").token)
    assert status_of(reviewer.send, [gold("i", "yes", id="x")]) == 403
    assert len(list(reviewer.labels())) == 1


def test_a_token_ends_everywhere_when_it_is_revoked_expires_or_its_holder_is_erased(lead, urls):
    lives = {"revoked": None, "erased": None, "kept": None, "brief": 4}
    tokens = {name: lead.issue_token(name, expires=life).token for name, life in lives.items()}

    def working():
        statuses = {name: {call(url, tokens[name], "GET", "/v1/next").status for url in urls} for name in tokens}
        return {name for name in tokens if statuses[name] != {401}}

    assert {"revoked", "erased", "kept"} <= working()
    assert lead.revoke_tokens("revoked") == 1
    assert "revoked" not in working()
    lead.erase_annotator("erased")
    wait_until(lambda: working() == {"kept"})
    assert [grant.annotator for grant in Client(urls[1], token=TOKENS["token"]).tokens()] == ["kept"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_tokens_and_revocations_outlast_compaction_and_a_restart_and_no_secret_is_stored(daemon_process, is_killed):
    daemon = daemon_process(**TOKENS).start()
    lead = Client(daemon.url, token=TOKENS["token"])
    kept, revoked = (lead.issue_token(name).token for name in ("ann", "bob"))
    lead.revoke_tokens("bob")
    lead.compact()
    daemon.kill() if is_killed else daemon.stop()
    daemon.start()
    assert [call(daemon.url, token, "GET", "/v1/next").status for token in (kept, revoked)] == [200, 401]
    assert kept.encode() not in bytes_in(daemon.directory)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"annotator": " "}, "blank"),
        ({"annotator": "token"}, "main token"),
        ({"role": "admin"}, "role"),
        ({"contexts": []}, "contexts"),
        ({"expires": "2020-01-01"}, "in the future"),
        ({"expires": 0}, "in the future"),
        ({"expires": time.time() + 400 * 86_400}, "366 days"),
        ({"expires": "soon"}, "expires"),
    ],
)
def test_a_token_that_makes_no_sense_is_refused(serve, request_, cause):
    reply = call(serve(**TOKENS), TOKENS["token"], "POST", "/v1/tokens", body={"annotator": "ann"} | request_)
    assert (reply.status, cause in reply.json["error"]) == (400, True)


def test_a_daemon_that_anyone_may_use_makes_no_token(serve):
    with pytest.raises(DaemonError, match="set a `token` first"):
        Client(serve()).issue_token("ann")


def test_the_command_makes_lists_and_revokes(serve, capsys):
    url = serve(**TOKENS)

    def run(*arguments):
        return main(["token", *arguments, "--url", url, "--token", TOKENS["token"]]), capsys.readouterr().out.strip()

    code, token = run("rev", "--role", "reviewer", "--contexts", "a*,b", "--days", "2")
    assert (code, Client(url, token=token).contexts()) == (0, [])
    listed = json.loads(run("--list")[1])
    assert listed | {"expires": ""} == {"annotator": "rev", "role": "reviewer", "contexts": ["a*", "b"], "expires": ""}
    assert [run("rev", "--revoke")[0], run("rev", "--revoke")[0], run()[0], run("--list")] == [0, 1, 2, (0, "")]
