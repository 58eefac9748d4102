import tracemalloc

import pytest

from streamctx.service.http.queries import Annotators, Contexts
from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, gold


def crowd_engine(**design):
    crowd = Crowd(Design(**design))
    return fitted(crowd.messages(crowd.assignments)), crowd


def all_pages(engine, query_type, **arguments):
    cards, cursor = [], None
    while True:
        query = query_type(limit=7, cursor=cursor, **arguments)
        page, cursor = query.page(query.run(None, engine))
        cards += page
        if cursor is None:
            return cards


@pytest.mark.parametrize("context", [None, "c1", "unknown"])
@pytest.mark.parametrize("flag", [None, "spam", "excluded"])
@pytest.mark.parametrize("order", ["name", "trust"])
def test_pages_of_annotators_add_up_to_all_of_their_cards(context, flag, order):
    engine, crowd = crowd_engine(labels=3000, contexts=2, annotators=40, skew=0)
    known = [gold(item, answer, where) for (where, item), answer in list(crowd.gold().items())[:30]]
    feed(engine, [*known, *({"op": "exclude", "annotator": f"a{at}"} for at in range(30, 39))])
    cards = [card for card in engine.cards.annotators(context=context) if flag is None or flag in card.flags]
    assert bool(cards) == (context != "unknown")
    expected = cards if order == "trust" else sorted(cards, key=lambda card: card.annotator)
    assert all_pages(engine, Annotators, context=context, flag=flag, order=order) == expected


def test_pages_of_contexts_add_up_to_all_of_their_cards():
    engine, _ = crowd_engine(labels=2000, contexts=30)
    cards = all_pages(engine, Contexts)
    assert [card.context for card in cards] == sorted(f"c{at}" for at in range(30))
    assert cards == engine.cards.contexts()


@pytest.mark.parametrize(
    ("query_type", "arguments"), [(Contexts, {}), (Annotators, {}), (Annotators, {"order": "trust"})]
)
def test_a_page_costs_in_proportion_to_the_page(query_type, arguments):
    engine, _ = crowd_engine(labels=50_000, contexts=5000, annotators=5000, skew=0)

    def peak_bytes(limit):
        tracemalloc.start()
        try:
            assert len(query_type(limit=limit, **arguments).run(None, engine)) >= limit
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(4000)  # the first reading also grades all labels
    assert peak_bytes(10) < peak_bytes(4000) / 10
