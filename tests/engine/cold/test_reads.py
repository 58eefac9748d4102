"""Cold items and annotators are found, ranked, handed out and audited like any other."""

from collections import Counter
from statistics import median

import msgspec
import pytest

from streamctx.config.model import ContextSettings
from streamctx.engine.cards.pages import annotator_rank
from streamctx.engine.cold import search
from streamctx.engine.label_issues import likeliest_mistakes
from streamctx.engine.state.listing import Listing
from streamctx.simulation import Crowd, Design
from tests.support.cold import ROOMY, cold_engine, evict, listed, paged
from tests.support.engines import compare, events, feed, gold, label

SETTINGS = {"contexts": {"size": ContextSettings(type="scalar")}}


@pytest.fixture
def engine(tmp_path):
    engine = cold_engine(tmp_path, ROOMY, partitions=2, **SETTINGS)
    engine.archive._bundle_bytes = 2**13
    for design in (
        Design(labels=1500, contexts=3),
        Design(labels=300, contexts=1, type="scalar", context_names=("size",)),
    ):
        feed(engine, (crowd := Crowd(design)).messages(crowd.assignments))
    described = [{"op": "item", "context": "c1", "item": f"i{n}", "text": f"Picture {n}"} for n in range(0, 400, 7)]
    return feed(engine, [*described, gold("i4", "yes", "c1"), {"op": "exclude", "annotator": "a3"}])


def all_by_doubt(engine, context):
    found, start = [], None
    while page := engine.posteriors.uncertain(41, context, start):
        found += page[:40]
        if len(page) <= 40:
            break
        start = page[40][:2]
    return found


def all_mistakes(engine, **wanted):
    found, start = [], None
    while len((page := likeliest_mistakes(engine, Listing(**wanted), 201, start)()).serial) > 200:
        found, start = found + page.messages()[:200], page.positions()[200]
    assert len(page.serial)
    return found + page.messages()


def all_cards(engine, order, **wanted):
    cards, after = [], None
    while page := engine.cards.pages.annotators(7, order, after=after, **wanted):
        cards += page
        after = annotator_rank(page[-1], order), page[-1].annotator, ""
    return cards


READS = {
    "posteriors": lambda engine: paged(engine, 37),
    "of a context": lambda engine: paged(engine, 37, context="c1"),
    "by status": lambda engine: paged(engine, 5, status="open"),
    "by flag": lambda engine: paged(engine, flag="gold"),
    "by search": lambda engine: paged(engine, 3, search="PICTURE 1"),
    "by doubt": lambda engine: all_by_doubt(engine, None),
    "by doubt in a context": lambda engine: all_by_doubt(engine, "c2"),
    "by score": lambda engine: engine.posteriors.ranking("size", cursor=10, limit=20),
    "labels": lambda engine: listed(engine, 101, excluded=True),
    "labels of an annotator": lambda engine: listed(engine, 4, annotator="a5"),
    "labels of an item": lambda engine: listed(engine, 2, item="i4"),
    "labels by search": lambda engine: listed(engine, 9, context="c1", search="picture 2"),
    "labels by doubt": all_mistakes,
    "labels of an annotator by doubt": lambda engine: all_mistakes(engine, annotator="a5"),
    "gold": lambda engine: listed(engine, op="gold"),
    "descriptions": lambda engine: listed(engine, 6, op="item"),
    "cards by name": lambda engine: all_cards(engine, "name"),
    "cards by trust": lambda engine: all_cards(engine, "trust", context="c0"),
    "cards by labels": lambda engine: all_cards(engine, "labels", search="1"),
    "flagged cards": lambda engine: all_cards(engine, "flagged", flag="any"),
    "cards of an annotator": lambda engine: engine.cards.annotators(annotator="a3", detail=True),
    "totals": lambda engine: ((stats := engine.stats.engine()).statuses, stats.flagged, engine.stats.counts()),
}


def test_every_read_gives_the_same_answer_and_wakes_nothing(engine, monkeypatch):
    monkeypatch.setattr(search, "MOST_BUNDLES", 0)
    engine.publisher.publish()
    engine.cards.annotators()
    expected = {name: read(engine) for name, read in READS.items()}
    assert all(expected.values())
    for share in (0.6, 1.0):
        evict(engine, share)
        for name, read in READS.items():
            assert read(engine) == expected[name], name
    assert engine.hot_set.waker.woken_items == 0


def test_a_listing_misses_and_repeats_nothing_while_its_items_move(engine):
    expected, found, cursor = [(p.context, p.item) for p in paged(engine)], [], 0
    while cursor is not None:
        page, cursor = engine.posteriors.page(cursor=cursor, limit=50)
        found += [(p.context, p.item) for p in page]
        for context, item in expected[len(found) - 5 : len(found) + 60 : 9]:
            assert evict(engine, 0.3).posteriors.get(context, item).item == item
    assert found == expected


def test_an_audit_draws_evenly_from_the_cold_and_the_hot(engine):
    eligible = {p.item for p in paged(engine, context="c1") if "gold" not in p.flags}
    feed(evict(engine), [label(item, "late", "yes", "c1") for item in sorted(eligible)[:30]], False)
    hot = eligible & set(engine.fit.graph.items.names_at(engine.fit.items_in(engine.fit.graph.contexts.named("c1"))))
    assert 10 < len(hot) < len(eligible) - 10
    everything = engine.assigner.audit("c1", 1000)
    assert sorted(each.item for each in everything) == sorted(eligible)
    assert {each.text for each in everything if each.item == "i7"} <= {"Picture 7"}
    drawn = Counter(each.item in hot for _ in range(100) for each in engine.assigner.audit("c1", 10))
    assert drawn[True] / 1000 == pytest.approx(len(hot) / len(eligible), abs=0.06)


def test_all_cold_work_is_handed_out_once_and_in_order(tmp_path):
    engine = cold_engine(tmp_path, clock=lambda: 1000.0, max_annotators=1)
    feed(engine, [{"op": "item", "context": "c", "item": f"i{n}", "text": "x" * 200} for n in range(300)])
    given = []
    while items := [each.item for each in engine.assigner.assign("ann", limit=25, seconds=60)[0]]:
        assert engine.fit.graph.items.size == 0
        assert [each.item for each in engine.assigner.assign("ann", limit=25, seconds=60)[0]] == items
        assert not set(items) & {each.item for each in engine.assigner.assign("bob", limit=3, seconds=60)[0]}
        given += items
        feed(engine, [label(item, "ann", "yes") for item in items])
    assert given[:25] == [f"i{n}" for n in range(25)]
    assert len(given) == len(set(given)) == 297


def test_the_least_certain_cold_item_is_suggested_before_surer_ones_in_memory(tmp_path):
    engine = cold_engine(tmp_path, ROOMY, min_annotators=5)
    feed(engine, [label("split", "p", "yes"), label("split", "q", "no")])
    feed(evict(engine), [label(n, name, ("yes", "no")[n % 2]) for n in range(30) for name in "pq"])
    assert engine.assigner.suggest("new", limit=1)[0].item == "split"
    assert "split" not in [each.item for each in evict(engine).assigner.suggest("p")]


def test_a_cold_comparison_is_not_asked_again(tmp_path):
    engine = cold_engine(tmp_path, ROOMY, type="pairwise")
    evict(feed(engine, [compare("a", "b", "ann", "a"), compare("b", "c", "ann", "b")]))
    assert [{each.left, each.right} for each in engine.assigner.suggest("ann")] == [{"a", "c"}]


def test_any_number_of_leases_stay_within_the_hot_set(tmp_path):
    engine = cold_engine(tmp_path, 2**18, clock=lambda: 1000.0)
    feed(engine, [{"op": "item", "context": "c", "item": f"i{n}"} for n in range(400)])
    for annotator in range(60):
        assert len(engine.assigner.assign(f"a{annotator}", limit=50, seconds=600)[0]) == 50
        assert engine.hot_set.nbytes <= 2**18


def test_an_outranked_label_is_known_for_one_after_its_item_has_gone_cold(tmp_path):
    engine = feed(cold_engine(tmp_path), [label("x", "p", "yes", time=20)])
    late = events([label("x", "p", "no", time=10), label("x", "q", "no", time=10)])
    engine.apply(late)
    assert engine.outranked(late).tolist() == [True, False]
    assert [msgspec.json.decode(each)["label"] for each in listed(engine)] == ["yes", "no"]


def test_a_listing_reads_each_bundle_a_few_times_though_each_has_an_old_item(tmp_path, monkeypatch):
    engine, bundles = cold_engine(tmp_path, ROOMY), 70
    evict(feed(engine, [label(f"old {n}", "a", "yes") for n in range(bundles)]))
    for n in range(bundles):
        items = [f"old {n}", *(f"{n}-{new}" for new in range(10))]
        evict(feed(engine, [label(item, who, "yes") for item in items for who in "bcdef"]))
    reads, read = Counter(), engine.archive.read
    monkeypatch.setattr(engine.archive, "read", lambda entry: reads.update([entry.name]) or read(entry))
    assert len(listed(engine, 50)) == bundles * 56
    assert median(reads.values()) <= 10  # the first is large, since a small context wakes all its items to restart
