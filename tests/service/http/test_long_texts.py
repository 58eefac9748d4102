import threading

from streamctx.core.events import Events
from streamctx.service import text_queue
from tests.support.command import request


def test_a_read_waits_for_the_texts_of_its_own_context_and_no_other(serve, monkeypatch):
    take, may_go_on = text_queue.TextQueue.take, threading.Event()

    def take_unless_held(queue, *poll):
        return Events.empty() if queue and not may_go_on.wait(0.01) else take(queue, *poll)

    monkeypatch.setattr(text_queue, "SLICE_WORK", 1000)
    monkeypatch.setattr(text_queue.TextQueue, "take", take_unless_held)
    monkeypatch.setattr(text_queue.TextQueue, "is_full", property(bool))
    monkeypatch.setattr("streamctx.service.daemon._WRITES_SECONDS", 2.0)
    url = serve()
    request(url, "/v1/contexts?context=texts", {"type": "text"}, method="PUT")
    texts = [{"context": "texts", "item": item, "annotator": "a", "label": "word " * 100} for item in range(20)]
    request(url, "/v1/labels", [*texts, {"context": "other", "item": "i", "annotator": "a", "label": "x"}])
    assert request(url, "/v1/posteriors?context=other").json["posteriors"][0]["label"] == "x"
    assert request(url, "/v1/contexts?context=texts").status == 503
    may_go_on.set()
    assert request(url, "/v1/contexts?context=texts").json["contexts"][0]["n_labels"] == 20
