"""Engines with a cold store, and what users can see of them."""

import math
import weakref
from pathlib import Path

import msgspec
import numpy as np

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.config.model import ModelSettings
from streamctx.core.events import SHARED
from streamctx.core.messages import Tombstone
from streamctx.engine import Engine
from streamctx.engine.state.listing import Listing
from streamctx.store.cold import Holds
from tests.support.engines import assert_sums_equal_a_recount, feed, reports

NO_ROOM = 0
"""A size of hot set under which everything goes cold as soon as it has been applied."""
ROOMY = 2**30
"""A size under which nothing goes cold unless a test evicts it."""


_stores = weakref.WeakValueDictionary()


def cold_engine(directory, hot_bytes=NO_ROOM, partitions=1, clock=lambda: 0.0, **settings):
    store = _stores.setdefault(Path(directory), SqliteColdStore(Path(directory)))
    rng = np.random.default_rng(0)
    model = ModelSettings(**settings)
    return Engine(model, partitions=partitions, clock=clock, cold_store=store, hot_bytes=hot_bytes, rng=rng)


def restarted(engine, directory, **settings):
    """Return an engine on the same cold store, loaded from the snapshots of another."""
    partitions = engine.fit.graph.partitions
    new = cold_engine(directory, engine.hot_set.size, partitions, **settings)
    new.snapshots.restore(engine.snapshots.take([SHARED, *range(partitions)] if partitions > 1 else [0]).values())
    return new


def stream(engine, messages, batch):
    """Feed messages a batch at a time, and converge after each."""
    for start in range(0, len(messages), batch):
        feed(engine, messages[start : start + batch])
    return engine


def evict(engine, share=1.0):
    """Evict the quietest items that have a share of the labels in memory."""
    evictor = engine.hot_set.evictor
    evictor.evict(evictor.prepare(share), engine.exchange.active_elsewhere())
    assert share < 1 or engine.fit.graph.items.size == 0
    return engine


def wake_all(engine):
    """Bring everything back into memory, for good."""
    engine.hot_set.size = 2**40
    waker, archive = engine.hot_set.waker, engine.archive
    waker.chosen(archive.in_contexts(Holds.ITEMS, None), lambda stored: stored.is_cold, math.inf)
    for entry in archive.in_contexts(Holds.PAIRS, None):
        if entry.name in archive.entries:
            waker.annotators(archive.read(entry).bundle.name.values)
    return engine


def assert_nothing_is_left_of_the_cold(engine):
    """Wake everything, and check that every sum is that of what is in memory."""
    assert_sums_equal_a_recount(wake_all(engine))
    assert not any(values.any() for values in engine.fit.cold.columns().values())
    for block in (report.block for report in reports(engine)):
        alive = block.contexts.alive
        assert not block.pairs.cold_labels.any()
        assert not block.contexts.cold_items[alive].any()
        np.testing.assert_allclose(block.contexts.cold_gains[:, alive], 0, atol=1e-6)
        np.testing.assert_allclose(block.contexts.cold_totals[:, alive], 0, atol=1e-6)


def listed(engine, page_size=1000, **wanted):
    """Return a listing's messages as JSON, in order."""
    messages, cursor = [], 0
    while cursor is not None:
        page, cursor = Listing(**wanted).page(engine.labels, cursor, page_size, engine.archive)
        assert len(page) <= page_size
        messages += map(msgspec.json.encode, page)
    return messages


def paged(engine, page_size=1000, **wanted):
    """Return the wanted posteriors, in order."""
    posteriors, cursor = [], 0
    while cursor is not None:
        page, cursor = engine.posteriors.page(cursor=cursor, limit=page_size, **wanted)
        assert len(page) <= page_size
        posteriors += page
    return posteriors


class Subscriber:
    """Keeps each item's last posterior and decision, and checks that its revisions rise."""

    def __init__(self):
        self.posteriors, self.decisions, self._revisions = {}, {}, {}

    def hear(self, engine):
        updates, decisions, _ = engine.publisher.publish()
        for update in updates:
            key = update.context, update.item
            assert update.revision > self._revisions.get(key, 0)
            self._revisions[key] = update.revision
        for held, messages in ((self.posteriors, updates), (self.decisions, decisions)):
            for message in messages:
                held[message.context, message.item] = message
                if isinstance(message, Tombstone):
                    del held[message.context, message.item]
        return self
