import pytest

from streamctx.core.messages import Tombstone
from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, label, results


def test_a_subscriber_ends_within_the_threshold_of_every_posterior():
    crowd, engine, heard = Crowd(Design(labels=4000)), fitted(), {}
    for rows in crowd.assignments.batches(40):
        engine.apply(crowd.events(rows))
        engine.sweep(500)
        for p in engine.publisher.publish(limit=30).updates:
            assert p.revision > getattr(heard.get((p.context, p.item)), "revision", 0)
            heard[p.context, p.item] = p
    engine.converge()
    heard |= {(p.context, p.item): p for p in engine.publisher.publish().updates}
    assert engine.publisher.unpublished == 0
    for key, p in results(engine).items():
        assert (heard[key].label, heard[key].votes, heard[key].status) == (p.label, p.votes, p.status)
        assert heard[key].confidence == pytest.approx(p.confidence, abs=0.022)


def test_drift_can_wait_while_new_votes_go_out():
    crowd = Crowd(Design(labels=500, annotators=10))
    engine = fitted(crowd.messages(crowd.assignments[:250]))
    engine.publisher.publish()
    rest = crowd.messages(crowd.assignments[250:])
    assert {p.item for p in feed(engine, rest).publisher.publish(revisions=False).updates} == {m.item for m in rest}
    assert engine.publisher.unpublished == len(engine.publisher.publish().updates) > 0


def test_a_quiet_context_is_published_before_a_flooded_one():
    engine = fitted([*(label(str(i), "p", "yes", "flood") for i in range(500)), label("x", "p", "yes", "quiet")])
    assert "quiet" in {p.context for p in engine.publisher.publish(limit=5).updates}


def test_an_emptied_item_gets_one_tombstone_and_can_return():
    engine = fitted([label("x", "p", "yes"), label("unseen", "p", None)])
    engine.publisher.publish()
    feed(engine, [{"op": "retract", "context": "c", "item": "x"}])
    assert engine.publisher.publish().updates == [Tombstone(context="c", item="x", revision=2)]
    assert engine.publisher.publish().updates == []
    assert [(p.label, p.revision) for p in feed(engine, [label("x", "p", "no")]).publisher.publish().updates] == [
        ("no", 3)
    ]


def test_revisions_carry_the_epoch_and_stay_exact_in_json():
    engine = fitted([label("x", "p", "yes")])
    engine.publisher.set_epoch(0, 2**53 - 2**40 - 1)
    assert engine.publisher.publish().updates[0].revision == 2**53 - 2**40
    with pytest.raises(ValueError, match="limit"):
        engine.publisher.set_epoch(0, 2**53 - 2**40)


def test_pages_cover_the_filtered_items_once():
    crowd = Crowd(Design(labels=2000))
    engine, cursor, seen = fitted(crowd.messages(crowd.assignments)), 0, []
    while cursor is not None:
        page, cursor = engine.posteriors.page(context="c1", status="open", cursor=cursor, limit=3)
        seen += [p.item for p in page]
    assert len(seen) > 3
    assert seen == [p.item for p in results(engine).values() if (p.context, p.status) == ("c1", "open")]
