import pytest

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.events import Events
from streamctx.engine import Engine
from streamctx.ingest.decode import Decoder
from streamctx.service import text_queue
from streamctx.service.text_queue import TextQueue

SETTINGS = ModelSettings(contexts={"text-*": ContextSettings(type="text")})


@pytest.fixture(autouse=True)
def _small_slices(monkeypatch):
    monkeypatch.setattr(text_queue, "SLICE_WORK", 2000)


def labels(context, items):
    return [
        {"context": context, "item": item, "annotator": who, "label": f"{who} said {item} " + "word " * 60}
        for who in "abc"
        for item in range(items)
    ]


def events_of(messages):
    decoder = Decoder(SETTINGS)
    decoder.add_messages(messages, source="http", received=1, offset=0)
    events, rejected = decoder.take()
    assert not rejected
    return events


def drain(queue):
    while queue:
        yield queue.take(Events.empty(), queue.read, SETTINGS)


def test_slices_are_bounded_keep_items_whole_and_give_the_same_table():
    polled, queue = events_of(labels("text-a", 20) + labels("text-b", 9)), TextQueue({0: 0})
    slices = [queue.take(polled, {0: 1}, SETTINGS), *drain(queue)]
    assert max(map(len, slices)) <= 9
    items = [key for each in slices for key in set(zip(each.context.tolist(), each.item.tolist(), strict=True))]
    assert len(items) == len(set(items)) == 29
    sliced, whole = Engine(SETTINGS), Engine(SETTINGS)
    for each in slices:
        sliced.apply(each)
    whole.apply(polled)
    assert sliced.standing() == whole.standing()


def test_other_labels_and_a_little_text_do_not_wait():
    queue = TextQueue({0: 0})
    first = queue.take(events_of(labels("text-a", 20) + labels("plain", 20) + labels("text-b", 1)), {0: 1}, SETTINGS)
    assert [first.context.tolist().count(context) for context in ("plain", "text-b")] == [60, 3]
    second = queue.take(events_of(labels("text-c", 1)), {0: 2}, SETTINGS)
    assert set(second.context.tolist()) == {"text-a", "text-c"}
    assert queue.behind() == {"text-a": {0: 0}}


def test_offsets_never_pass_an_event_that_waits():
    queue, offsets = TextQueue({0: 5}), {0: 6}
    queue.take(events_of(labels("text-a", 10)), offsets, SETTINGS)
    offsets[0] = 7  # a reader changes its own in place
    queue.take(events_of(labels("text-b", 10) + labels("text-a", 10)), offsets, SETTINGS)
    assert (queue.applied, queue.read, queue.behind()) == ({0: 5}, {0: 7}, {"text-a": {0: 5}, "text-b": {0: 6}})
    reached = [queue.applied[0] for _ in drain(queue)]
    assert reached == sorted(reached)
    assert (set(reached[:-1]), reached[-1], queue.behind()) == ({5, 6}, 7, {})
