"""Whatever goes cold, and whenever, the label table and all counts are those of an engine that keeps everything."""

from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamctx.config.model import ContextSettings
from tests.store.test_table import CONTEXTS, annotators, event, items, scrambled, thorough
from tests.support.cold import (
    NO_ROOM,
    Subscriber,
    assert_nothing_is_left_of_the_cold,
    cold_engine,
    evict,
    listed,
    paged,
    restarted,
)
from tests.support.engines import compare, feed, fitted

WITH_SIDES = CONTEXTS | {"sides": ContextSettings(type="pairwise"), "b": ContextSettings(repeats="first")}


@st.composite
def other_event(draw):
    left, right = draw(st.permutations("xyz"))[:2]
    choices = [
        *[compare(left, right, draw(annotators), left, "sides")] * 3,
        {"op": "retract", "context": "sides", "item": left},
        {"op": "item", "context": "a", "item": draw(items), "text": draw(st.sampled_from(["one", "two"]))},
    ]
    return draw(st.sampled_from(choices)) | {"time": 1_700_000_000 + draw(st.integers(0, 5))}


def seen(engine):
    listings = [sorted(listed(engine, 3, op=op, excluded=too)) for op in ("label", "gold", "item") for too in (0, 1)]
    posteriors = {(p.context, p.item): (p.votes, p.n_labels, "gold" in p.flags) for p in paged(engine, 2)}
    contexts = [
        (c.context, c.n_labels, c.n_skips, c.n_ignored, c.n_gold, c.n_items, c.n_annotators, c.n_unlabelled)
        for c in engine.cards.contexts()
    ]
    cards = {
        (card.annotator, card.context): (card.n_labels, card.n_skips, card.n_gold, "excluded" in card.flags)
        for context in (None, *CONTEXTS, "a", "b", "sides")
        for card in engine.cards.pages.annotators(100, context=context)
    }
    return listings, posteriors, contexts, cards, engine.stats.counts()


@pytest.mark.slow
@pytest.mark.parametrize(("partitions", "settings"), [(1, {}), (3, {}), (1, {"model": "paper", "share_trust": False})])
@thorough
@given(messages=st.lists(event() | other_event(), min_size=8, max_size=40), data=st.data())
def test_going_cold_and_restarting_change_nothing(partitions, settings, messages, data):
    settings, subscriber = settings | {"contexts": WITH_SIDES}, Subscriber()
    with TemporaryDirectory() as directory:
        engine = cold_engine(directory, data.draw(st.sampled_from([NO_ROOM, 2**30])), partitions, **settings)
        in_memory = fitted(**settings)
        for batch in scrambled(data, messages):
            feed(engine, batch, converge=data.draw(st.booleans()))
            feed(in_memory, batch, converge=False)
            if data.draw(st.booleans()):
                evict(engine, 0.5)
            if data.draw(st.booleans()):
                subscriber.hear(engine)
            if data.draw(st.integers(0, 3)) == 0:
                engine = restarted(engine, directory, **settings)
        engine.converge()
        assert seen(engine) == seen(in_memory)
        assert seen(evict(engine)) == seen(in_memory)
        heard = {key: (p.votes, p.n_labels, p.status) for key, p in subscriber.hear(engine).posteriors.items()}
        assert heard == {(p.context, p.item): (p.votes, p.n_labels, p.status) for p in paged(engine)}
        assert_nothing_is_left_of_the_cold(engine)
