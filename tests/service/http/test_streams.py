import asyncio
import http.client
import json
import tracemalloc
from contextlib import closing, suppress

from streamctx.api.client import Client, DaemonError
from streamctx.core.messages import Tombstone
from streamctx.service.http import mailboxes, streams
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


def tombstones(items, context="c", revision=1):
    return [Tombstone(context=context, item=str(item), revision=revision) for item in items]


def test_a_slow_reader_gets_the_latest_of_each_item_until_it_is_too_far_behind(monkeypatch):
    monkeypatch.setattr(mailboxes, "MAX_BACKLOG", 3)

    async def scenario():
        boxes = mailboxes.Mailboxes(2**20)
        mailbox = boxes.add(None)
        for revision in range(10):
            boxes.put(tombstones("i", revision=revision), [mailbox])
        assert await boxes.take(mailbox, 0) == mailboxes.frame("tombstone", *tombstones("i", revision=9))
        assert mailbox.ending is None
        boxes.put(tombstones("abcdef"), [mailbox])
        assert "limit of 3 items" in mailbox.ending
        assert (await boxes.take(mailbox, 0), boxes.size) == (b"", 0)

    asyncio.run(scenario())


def test_stalled_readers_share_one_bound_and_do_not_cost_a_prompt_one_its_stream():
    async def scenario():
        boxes, heard = mailboxes.Mailboxes(2_000_000), 0
        stalled, prompt = [boxes.add(context) for context in (None, "c0", "c1", "c2") * 5], boxes.add(None)
        tracemalloc.start()
        for start in range(0, 30_000, 100):
            boxes.put(tombstones(range(start, start + 100), f"c{start % 3}"), boxes.open)
            heard += (await boxes.take(prompt, 0)).count(b"event: ")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 1.25 * boxes.limit
        assert all("furthest behind" in mailbox.ending for mailbox in stalled)
        assert (heard, prompt.ending, boxes.size) == (30_000, None, 0)

    asyncio.run(scenario())
