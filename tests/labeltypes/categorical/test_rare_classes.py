import pytest

from streamctx.labeltypes.categorical.classes import found_classes
from streamctx.labeltypes.categorical.constants import RARE
from streamctx.simulation import Crowd, Design
from tests.support.engines import assert_sums_equal_a_recount, feed, fitted, gold, label, results

TYPOS = [label(f"i{at}", "careless", f"typo{at}", "c0", id="typos", time=1) for at in range(19)]


def crowd_engine(labels=2000, annotators=50, classes=2, **settings):
    crowd = Crowd(Design(labels=labels, contexts=1, annotators=annotators, classes=classes, skew=0))
    engine = fitted(crowd.messages(crowd.assignments), **settings)
    engine.publisher.publish()
    return engine


def test_typos_cost_in_proportion_to_their_labels_and_retracting_them_leaves_nothing():
    engine = crowd_engine(labels=20_000, annotators=10_000)
    before, clean = engine.stats.engine().state_bytes, results(engine)
    assert feed(engine, TYPOS).stats.engine().state_bytes < 1.01 * before
    feed(engine, [{"op": "retract", "id": "typos"}])
    assert engine.stats.engine().state_bytes < 1.01 * before
    assert results(engine)["c0", "i0"].probabilities == pytest.approx(clean["c0", "i0"].probabilities, abs=2e-3)


@pytest.mark.parametrize(("classes", "model"), [(2, "robust"), (2, "paper"), (2, "vote"), (30, "robust")])
def test_a_typo_is_listed_with_its_own_item_alone(classes, model):
    engine = crowd_engine(classes=classes, model=model)
    published, *others = feed(engine, TYPOS[:1]).publisher.publish().updates
    assert len(others) < 5  # of 400; like any label, it can tip those that were on the edge of settling
    assert (published.item, published.n_labels, published.votes["typo0"]) == ("i0", 6, 1)
    assert 0 < published.probabilities["typo0"] < 0.2
    assert sum(published.probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert "typo0" not in engine.posteriors.get("c0", "i1").probabilities
    assert "typo0" in engine.contexts.class_names("c0")
    assert_sums_equal_a_recount(engine)


def test_a_rare_class_wins_where_annotators_agree_on_it_and_gold_still_overrules_it():
    engine = feed(crowd_engine(), [label("odd", annotator, "maybe", "c0") for annotator in ("a1", "a2", "a3")])
    posterior = engine.posteriors.get("c0", "odd")
    assert (posterior.label, posterior.status, posterior.votes) == ("maybe", "settled", {"maybe": 3})
    posterior = feed(engine, [gold("odd", "no", "c0")]).posteriors.get("c0", "odd")
    assert (posterior.probabilities, posterior.flags) == ({"no": 1, "yes": 0, "maybe": 0}, ("gold", "against_vote"))


def test_a_class_that_grows_joins_the_fit_and_leaves_it_when_it_shrinks():
    engine = crowd_engine()
    feed(engine, [label(f"new{at}", "a1", "maybe", "c0") for at in range(RARE.labels)])
    assert list(engine.posteriors.get("c0", "i1").probabilities) == ["maybe", "no", "yes"]
    feed(engine, [{"op": "retract", "context": "c0", "item": "new0"}])
    assert list(engine.posteriors.get("c0", "i1").probabilities) == ["no", "yes"]
    assert engine.posteriors.get("c0", "new1").label == "maybe"


def test_respelling_a_rare_class_publishes_its_items_again():
    engine = feed(crowd_engine(), [label("odd", "a1", "maybe", "c0")])
    engine.publisher.publish()
    feed(engine, [label("other", annotator, "Maybe", "c0") for annotator in ("a1", "a2")])
    assert {p.item: p.label for p in engine.publisher.publish().updates} == {"odd": "Maybe", "other": "Maybe"}


@pytest.mark.parametrize(
    ("labels", "of_gold", "rare"),
    [
        ({"a": 500, "b": 1}, (), []),
        ({"a": 500, "b": 400, "c": 9}, (), ["c"]),
        ({"a": 500, "b": 400, "c": 9}, ("C",), []),
        ({"a": 50, "b": 40, "c": 1}, (), []),
        ({"a": 500, "b": 400} | {f"tail{at}": 1 for at in range(60)}, (), []),
    ],
)
def test_which_classes_are_rare(labels, of_gold, rare):
    assert [name for _, name in found_classes(labels, of_gold)[0].rare] == rare
