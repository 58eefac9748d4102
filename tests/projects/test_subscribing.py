"""A subscriber to one status hears when an item leaves it."""

import queue
import threading

import pytest

from streamctx import Client, Tombstone
from streamctx.cli.over_kafka import OverKafka
from streamctx.config.service import Settings
from tests.support import wait_until
from tests.support.engines import gold, label

RULES = {"classes": ["no", "yes"], "min_annotators": 3}


def next_of(updates):
    """Return the next update, or fail if none comes."""
    found = queue.Queue()
    threading.Thread(target=lambda: found.put(next(updates, None)), daemon=True).start()
    try:
        return found.get(timeout=20)
    except queue.Empty:
        pytest.fail("the subscriber heard nothing")


@pytest.mark.parametrize("context", ["c", "d"])
def test_an_item_that_stops_being_settled_gets_a_tombstone(clients, context):
    first, second = clients
    first.declare(context, **RULES)
    first.send([label("i", "ann", "yes", context), gold("i", "yes", context)])
    wait_until(lambda: (found := second.posterior(context, "i")) and found.revision, "its publication")
    with second.subscribe(status="settled") as updates:
        first.send([label("never settled", "ann", "no", context), gold("i", None, context)])
        while not isinstance(update := next_of(updates), Tombstone):
            assert (update.item, update.status) == ("i", "settled")
        assert (update.item, update.revision) == ("i", pytest.approx(second.posterior(context, "i").revision, abs=5))
        first.send([label("never settled", "bob", "no", context), gold("last", "no", context)])
        assert next_of(updates).item == "last"


def test_watching_through_kafka_gives_the_same_tombstone(topics, serve):
    client = Client(serve(**topics.settings, **RULES))
    updates = OverKafka(Settings(**topics.settings)).subscribe(context=None, status="settled", from_start=True)
    client.send([label("open", "ann", "no"), label("i", "ann", "yes"), gold("i", "yes")])
    assert next_of(updates).item == "i"
    client.send(gold("i", None))
    while not isinstance(update := next_of(updates), Tombstone):
        assert update.status == "settled"
    assert update.item == "i"
    updates.close()


def test_an_item_that_an_erasure_reopens_gets_a_tombstone(serve):
    client = Client(serve(**RULES, confidence=0.6))
    client.send([label("i", annotator, "yes") for annotator in ("ann", "bob", "cleo")])
    with client.subscribe(status="settled", from_start=True) as updates:
        assert next_of(updates).status == "settled"
        client.erase_annotator("cleo")
        while not isinstance(update := next_of(updates), Tombstone):
            assert update.status == "settled"
    assert client.posterior("c", update.item).status == "open"
