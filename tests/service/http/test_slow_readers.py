import asyncio
import http.client
import json
import socket
from contextlib import ExitStack, closing

import pytest

from streamctx.api.client import Client
from streamctx.backends.errors import UnavailableError
from streamctx.service.http import outbox
from tests.support import wait_until
from tests.support.command import request

ROOM = 160 * 2**20 // 16
ITEMS = 300
NEXT = "/v1/next?annotator=a&limit=10000"


@pytest.fixture
def url(serve):
    url = serve(memory_limit="160MiB")
    items = [{"op": "item", "item": item, "text": f"{item:010}" * 1000} for item in range(ITEMS)]
    assert request(url, "/v1/labels", items).json["accepted"] == ITEMS
    return url


def unread(url, stack):
    """Ask for a large answer, and read only its headers."""
    connection = stack.enter_context(closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)))
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
    connection.sock.connect((connection.host, connection.port))
    connection.request("GET", NEXT)
    return stack.enter_context(connection.getresponse())


def test_a_page_of_long_rows_is_cut_short_and_the_next_has_the_rest(url):
    names, cursor = [], ""
    while cursor is not None:
        page = request(url, f"/v1/labels?op=item&limit=10000{cursor and '&cursor=' + cursor}").json
        assert 100 < len(page["labels"]) < ITEMS / 2 or page["next"] is None
        names += [message["item"] for message in page["labels"]]
        cursor = page["next"]
    assert sorted(map(int, names)) == list(range(ITEMS))
    assert 100 < len(request(url, NEXT).json["items"]) < ITEMS / 2


def test_only_the_items_that_fit_in_the_answer_are_leased(url):
    Client(url).declare("default", min_annotators=1, max_annotators=1)
    given = [request(url, "/v1/assignments", {"annotator": name, "limit": 10_000}).json["items"] for name in "abc"]
    assert all(given)
    assert sorted(int(each["item"]) for some in given for each in some) == list(range(ITEMS))


def test_slow_readers_hold_a_bounded_number_of_bytes_and_get_their_whole_answers(url, monkeypatch):
    monkeypatch.setattr(outbox, "STALL_SECONDS", float("inf"))
    with ExitStack() as stack:
        responses = [unread(url, stack) for _ in range(16)]
        assert {response.status for response in responses} == {200, 503}
        answered = [response for response in responses if response.status == 200]
        assert sum(response.length for response in answered) <= ROOM
        assert request(url, "/v1/next?annotator=a&limit=1").status == 200
        assert request(url, "/v1/labels", {"item": "new", "annotator": "a", "label": "x"}).status == 200
        assert all(json.load(response)["items"] for response in answered)
        wait_until(lambda: request(url, NEXT).status == 200)


def test_stalled_readers_make_way_and_see_that_their_answers_are_incomplete(url, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "STALL_SECONDS", 0)
    with ExitStack() as stack:
        responses = [unread(url, stack) for _ in range(16)]
        assert {response.status for response in responses} == {200}
        whole = []
        for response in responses:
            try:
                whole.append(response.read())
            except (http.client.IncompleteRead, ConnectionResetError):
                continue
    assert 0 < sum(map(len, whole)) <= ROOM
    assert all(json.loads(body)["items"] for body in whole)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_an_answer_that_cannot_be_refused_displaces_large_ones_but_no_event_stream():
    async def scenario():
        box, dropped, never = outbox.Outbox(2**20, clock=lambda: 0.0), [], asyncio.Event()

        async def begin(name, size, **more):
            message = {"type": "http.response.body", "body": bytes(size), **more}
            task = asyncio.create_task(box.send(message, lambda _: never.wait(), lambda: dropped.append(name)))
            await asyncio.sleep(0)
            return task

        tasks = [await begin("stream", 100_000, more_body=True), await begin("page", 500_000)]
        with pytest.raises(UnavailableError, match="memory_limit"):
            box.check_room(500_000)
        tasks += [await begin("receipt", 2_000_000), await begin("probe", 20)]
        assert (dropped, box.size) == (["page"], 2_100_020)
        never.set()
        await asyncio.gather(*tasks)
        assert box.size == 0

    asyncio.run(scenario())
