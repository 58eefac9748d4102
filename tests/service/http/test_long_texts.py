import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamctx.core.events import Events
from streamctx.service import text_queue
from tests.support import wait_until
from tests.support.command import request

TEXTS = [{"context": "texts", "item": item, "annotator": "a", "label": "word " * 100} for item in range(20)]


@pytest.fixture
def may_go_on(monkeypatch):
    """Hold all but the first slice of texts in their queue, until this event is set."""
    take, may_go_on = text_queue.TextQueue.take, threading.Event()

    def take_unless_held(queue, *poll):
        return Events.empty() if queue and not may_go_on.wait(0.01) else take(queue, *poll)

    monkeypatch.setattr(text_queue, "SLICE_WORK", 1000)
    monkeypatch.setattr(text_queue.TextQueue, "take", take_unless_held)
    monkeypatch.setattr(text_queue.TextQueue, "is_full", property(bool))
    monkeypatch.setattr("streamctx.service.daemon._WRITES_SECONDS", 2.0)
    yield may_go_on
    may_go_on.set()


@pytest.fixture
def url(serve, may_go_on):
    request(url := serve(), "/v1/contexts?context=texts", {"type": "text"}, method="PUT")
    return url


def texts_shown(url):
    return request(url, "/v1/contexts?context=texts").json["contexts"][0]["n_labels"]


def test_the_sender_of_long_texts_waits_for_them_and_readers_do_not(url, may_go_on):
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(request, url, "/v1/labels", TEXTS)
        assert wait_until(lambda: texts_shown(url)) < 20
        assert not sending.done()
        may_go_on.set()
        assert sending.result().json["accepted"] == texts_shown(url) == 20


def test_once_it_is_answered_a_read_waits_for_the_texts_of_its_own_context_and_no_other(url, may_go_on, monkeypatch):
    monkeypatch.setattr("streamctx.service.intake._TEXT_SECONDS", 0.1)
    request(url, "/v1/labels", [*TEXTS, {"context": "other", "item": "i", "annotator": "a", "label": "x"}])
    assert request(url, "/v1/posteriors?context=other").json["posteriors"][0]["label"] == "x"
    assert request(url, "/v1/contexts?context=texts").status == 503
    may_go_on.set()
    assert texts_shown(url) == 20
