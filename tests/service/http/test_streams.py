import asyncio
import http.client
import json
from contextlib import closing, suppress

from streamctx.api.client import Client, DaemonError
from streamctx.messages import Tombstone
from streamctx.service.http import streams
from tests.support import wait_until
from tests.support.command import request


def test_a_plain_reader_sees_posteriors_and_tombstones_of_its_context(serve):
    url = serve()
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", "/v1/events?context=mine")
        response = connection.getresponse()
        assert response.headers["Content-Type"].startswith("text/event-stream")
        lines = (line.decode().rstrip("\n") for line in response if not line.startswith((b":", b"\n")))
        assert [next(lines), next(lines)] == ["event: ready", "data: {}"]
        for context in ("other", "mine"):
            request(url, "/v1/labels", {"context": context, "item": "a\n\ndata: b", "annotator": "a", "label": "x"})
        assert next(lines) == "event: posterior"
        posterior = json.loads(next(lines).removeprefix("data: "))
        assert (posterior["context"], posterior["item"]) == ("mine", "a\n\ndata: b")
        request(url, "/v1/labels", {"op": "retract", "context": "mine", "item": "a\n\ndata: b"})
        assert "event: tombstone" in lines
        assert json.loads(next(lines).removeprefix("data: "))["revision"] > posterior["revision"]


def test_streams_are_bounded_and_a_closed_one_frees_its_place(serve, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAMS", 1)
    client = Client(url := serve(), retry_for=0)

    def subscribes():
        with suppress(DaemonError), client.subscribe():
            return True

    with client.subscribe():
        assert "limit of 1 event streams" in request(url, "/v1/events").json["error"]
    wait_until(subscribes)


def test_a_slow_reader_gets_the_latest_of_each_item_until_it_is_too_far_behind(monkeypatch):
    monkeypatch.setattr(streams, "MAX_BACKLOG", 3)

    async def scenario():
        mailbox = streams._Mailbox(None)
        for revision in range(10):
            mailbox.put([Tombstone(context="c", item="i", revision=revision)])
        assert [update.revision for update in await mailbox.take(0)] == [9]
        assert mailbox.ending is None
        for item in "abcdef":
            mailbox.put([Tombstone(context="c", item=item, revision=1)])
        assert "limit of 3 items" in mailbox.ending
        assert await mailbox.take(0) == []

    asyncio.run(scenario())
