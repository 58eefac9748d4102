import threading

import msgpack
import pytest

from streamctx.api.client import Client
from streamctx.backends.errors import UnavailableError
from streamctx.core.limits import MAX_MESSAGE_BYTES
from streamctx.service.daemon import Daemon
from streamctx.service.http import routes, writes
from tests.support import wait_until
from tests.support.command import request

WEBHOOK = "/v1/webhooks/label-studio"


def label(annotator="a", **fields):
    return {"item": "i", "annotator": annotator, "label": "yes"} | fields


def annotation(choice, *, action="ANNOTATION_CREATED", updated="2026-01-05T09:30:00Z", kind="choices"):
    result = [{"from_name": "mood", "to_name": "text", "type": kind, "value": {kind: [choice]}}]
    body = {"id": 11, "task": 7, "completed_by": 3, "was_cancelled": False, "updated_at": updated, "result": result}
    return {"action": action, "annotation": body, "project": {"id": 1, "token": "project-secret"}}


def votes(url):
    return [posterior.votes for posterior in Client(url).posteriors()]


@pytest.fixture
def stalled():
    """A daemon whose journal takes nothing until `mended` is set."""

    class Stalled(Daemon):
        mended, entered = threading.Event(), threading.Event()
        hangs = False

        def submit(self, *arguments):
            self.entered.set()
            if not self.mended.wait(30 if self.hangs else 0):
                raise UnavailableError("the journal is away")
            return super().submit(*arguments)

    yield Stalled
    Stalled.mended.set()


def test_labels_are_read_back_as_soon_as_they_are_acknowledged(serve):
    url = serve()
    assert request(url, "/v1/labels?context=mood", label()).json == {"accepted": 1, "rejected": [], "outranked": 0}
    assert request(url, "/v1/labels", msgpack.packb([label("b", context="mood")])).json["accepted"] == 1
    (posterior,) = request(url, "/v1/posteriors").json["posteriors"]
    assert (posterior["context"], posterior["label"], posterior["n_labels"]) == ("mood", "yes", 2)


def test_the_later_of_two_untimed_requests_wins(serve):
    url = serve()
    for answer in ("b", "c", "a"):
        request(url, "/v1/labels", label(label=answer))
    assert votes(url) == [{"a": 1}]


def test_a_bad_label_rejects_only_itself(serve):
    reply = request(serve(), "/v1/labels", [label(), {"item": "i", "label": "yes"}, label("b")])
    assert (reply.status, reply.json["accepted"]) == (200, 2)
    (rejection,) = reply.json["rejected"]
    assert rejection["index"] == 1
    assert "annotator" in rejection["reason"]


def test_a_body_with_nothing_acceptable_is_an_error(serve):
    url = serve()
    for body in (b"", b"{", b"\xff\xfe", b"[" * 100_000, [{}]):
        reply = request(url, "/v1/labels", body)
        assert (reply.status, reply.json["accepted"], len(reply.json["rejected"])) == (422, 0, 1)
    assert request(url, "/v1/labels", []).status == 200
    assert request(url, "/v1/labels", b"x", {"Content-Encoding": "gzip"}).status == 415


def test_a_body_over_the_limit_is_refused_by_its_length_or_as_it_arrives(serve, monkeypatch):
    url = serve()
    declared = request(url, "/v1/labels", b"", {"Content-Length": str(MAX_MESSAGE_BYTES + 1)})
    assert declared.status == 413
    assert str(MAX_MESSAGE_BYTES) in declared.json["error"]
    monkeypatch.setattr(routes, "MAX_MESSAGE_BYTES", 1000)
    assert request(url, WEBHOOK, iter([b" " * 600] * 2)).status == 413


def test_an_outage_is_a_503_that_says_why(serve, stalled):
    reply = request(serve(stalled), "/v1/labels", label())
    assert (reply.status, reply.headers["Retry-After"], reply.json) == (503, "1", {"error": "the journal is away"})


def test_waiting_writes_are_bounded_and_do_not_block_reads(serve, stalled, monkeypatch):
    monkeypatch.setattr(writes, "MAX_WRITES", 1)
    stalled.hangs = True
    url = serve(stalled)
    first = threading.Thread(target=request, args=(url, "/v1/labels", label()))
    first.start()
    assert stalled.entered.wait(30)
    assert "limit of 1 writes" in request(url, "/v1/labels", label("b")).json["error"]
    assert votes(url) == []
    stalled.mended.set()
    first.join()
    assert votes(url) == [{"yes": 1}]


def test_the_webhook_follows_creation_edit_and_deletion(serve, monkeypatch):
    monkeypatch.setattr(writes, "WEBHOOK_DEADLINE", 30)
    url = serve()
    assert request(url, WEBHOOK, annotation("glad")).json["accepted"] == 1
    assert votes(url) == [{"glad": 1}]
    request(url, WEBHOOK, annotation("sad", action="ANNOTATION_UPDATED", updated="2026-01-05T09:31:00Z"))
    assert votes(url) == [{"sad": 1}]
    request(url, WEBHOOK, {"action": "ANNOTATIONS_DELETED", "annotations": [{"id": 11}], "project": {"id": 1}})
    assert votes(url) == []


@pytest.mark.parametrize("hangs", [False, True])
def test_the_webhook_answers_without_the_journal_and_delivers_later(serve, stalled, hangs):
    stalled.hangs = hangs
    url = serve(stalled)
    reply = request(url, WEBHOOK, annotation("glad"))
    assert (reply.status, reply.json["pending"]) == (202, 1)
    stalled.mended.set()
    assert wait_until(lambda: votes(url)) == [{"glad": 1}]


def test_held_webhook_events_are_bounded(serve, stalled, monkeypatch):
    monkeypatch.setattr(writes, "MAX_HELD_EVENTS", 1)
    monkeypatch.setattr(writes, "WEBHOOK_DEADLINE", 0)
    url = serve(stalled)
    assert [request(url, WEBHOOK, annotation("glad")).status for _ in range(2)] == [202, 503]


def test_the_webhook_names_what_it_cannot_use_and_never_repeats_its_payload(serve, caplog):
    url = serve()
    unsupported = request(url, WEBHOOK, annotation("box", kind="rectanglelabels"))
    broken = request(url, WEBHOOK, annotation("glad") | {"annotation": "project-secret"})
    assert "rectanglelabels" in " ".join(unsupported.json["unsupported"])
    assert broken.status == 400
    assert "project-secret" not in unsupported.text + broken.text + caplog.text
