"""Faults that users have reported against other tools, under the default model."""

import random
import tracemalloc
from itertools import permutations

import pytest

from streamctx.api.aggregator import Aggregator

CLOSE = 0.01


def background():
    """Return an aggregator in which five annotators of mixed quality have labelled thirty items."""
    crowd, rng = Aggregator(tolerance=1e-5), random.Random(0)
    for item in range(30):
        for annotator, accuracy in enumerate((0.95, 0.9, 0.85, 0.8, 0.7)):
            crowd.update(item, f"w{annotator}", ("no", "yes")[(item + (rng.random() > accuracy)) % 2])
    return crowd


def assert_same_state(crowd, clean):
    got, want = ({p.item: p for p in aggregator.posteriors()} for aggregator in (crowd, clean))
    assert {item: p.votes for item, p in got.items()} == {item: p.votes for item, p in want.items()}
    for item, posterior in want.items():
        assert got[item].probabilities == pytest.approx(posterior.probabilities, abs=CLOSE)
    trust = [{card.annotator: card.trust for card in aggregator.annotators()} for aggregator in (crowd, clean)]
    assert trust[0] == pytest.approx(trust[1], abs=CLOSE)


def test_labelling_an_item_again_leaves_one_vote_the_latest():
    crowd, clean = background(), background()
    for label in ("yes", "yes", "no"):
        crowd.update("x", "w0", label)
        crowd.posteriors()
    clean.update("x", "w0", "no")
    assert crowd.posterior("x").n_labels == 1
    assert_same_state(crowd, clean)


def test_a_backfill_that_overlaps_the_stream_and_is_imported_twice_counts_once(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("item,annotator,label\nx,w0,yes\nx,w1,yes\ny,w0,no\n")
    crowd, clean = background(), background()
    crowd.update("x", "w0", "yes")
    crowd.update_from(path)
    crowd.update("x", "w1", "no")
    crowd.update_from(path)
    for label in (("x", "w0", "yes"), ("x", "w1", "no"), ("y", "w0", "no")):
        clean.update(*label)
    assert_same_state(crowd, clean)


def test_an_old_label_resent_after_its_correction_changes_nothing():
    crowd = Aggregator()
    for label, time in (("yes", "2020-01-01"), ("no", "2020-01-02"), ("yes", "2020-01-01")):
        crowd.update("x", "w", label, time=time)
    assert crowd.posterior("x").votes == {"no": 1}


@pytest.mark.parametrize("delete_first", [False, True])
def test_a_delete_by_id_removes_the_label_and_its_effect_whenever_it_comes(delete_first):
    crowd = background()
    labels = [{"item": n, "annotator": "w0", "label": ("yes", "no")[n % 2], "id": f"a{n}"} for n in range(30, 50)]
    others = [
        {"item": n, "annotator": f"w{w}", "label": ("no", "yes")[n % 2]} for n in range(30, 50) for w in (1, 2, 3)
    ]
    deletes = [{"op": "retract", "id": label["id"]} for label in labels]
    for messages in (others, deletes, labels) if delete_first else (others, labels, deletes):
        crowd.update_many(messages)
        crowd.posteriors()
    clean = background()
    clean.update_many(others)
    assert_same_state(crowd, clean)


@pytest.mark.parametrize("skip", [None, float("nan"), "NaN", "", "  "])
def test_a_skip_is_counted_and_replaces_a_vote_but_is_no_class(skip):
    crowd = Aggregator()
    for annotator, label in (("a", "yes"), ("b", "no"), ("b", skip)):
        crowd.update("x", annotator, label)
    assert (crowd.posterior("x").votes, list(crowd.posterior("x").probabilities)) == ({"yes": 1}, ["yes"])
    assert crowd.contexts()[0].n_skips == 1


@pytest.mark.parametrize("spellings", [(1, "1", 1.0), ("Yes", " yes", "YES")])
def test_spellings_of_one_class_are_one_class_whatever_their_order(spellings):
    votes = []
    for order in permutations(spellings):
        crowd = Aggregator()
        for annotator, label in enumerate(order):
            crowd.update("x", annotator, label)
        votes.append(crowd.posterior("x").votes)
    assert list(votes[0].values()) == [3]
    assert all(other == votes[0] for other in votes)


def test_a_late_rare_class_leaves_no_probability_at_0_or_1():
    crowd = background()
    crowd.posteriors()
    crowd.update("x", "newcomer", "maybe")
    for posterior in crowd.posteriors():
        assert set(posterior.probabilities) == ({"maybe", "no", "yes"} if posterior.item == "x" else {"no", "yes"})
        assert all(0 < probability < 1 for probability in posterior.probabilities.values())


@pytest.mark.parametrize("name", ["\x00", "maybe\x00"])
def test_a_rare_class_may_end_in_a_nul(name):
    crowd = background()
    crowd.update("x", "newcomer", name)
    assert crowd.posterior("x").votes == {name: 1}


def test_an_even_split_is_even_and_its_label_does_not_depend_on_order():
    labels = set()
    for order in permutations((("a", "yes"), ("b", "no"))):
        crowd = Aggregator()
        for annotator, label in order:
            crowd.update("x", annotator, label)
            posterior = crowd.posterior("x")
        assert posterior.probabilities["yes"] == pytest.approx(posterior.probabilities["no"], abs=CLOSE)
        labels.add(posterior.label)
    assert len(labels) == 1


def test_a_unanimous_vote_is_followed_or_flagged():
    crowd = background()
    for item in range(30):
        for liar in ("l1", "l2"):
            crowd.update(item, liar, ("yes", "no")[item % 2])
    for item, annotators in (("honest", ("w0", "w1")), ("lied", ("l1", "l2"))):
        for annotator in annotators:
            crowd.update(item, annotator, "yes")
    assert (crowd.posterior("honest").label, crowd.posterior("honest").flags) == ("yes", ())
    lied = crowd.posterior("lied")
    assert (lied.label != "yes") == ("against_vote" in lied.flags)


@pytest.mark.parametrize("classes", [None, ["no", "yes"]])
def test_the_first_label_of_a_deployment_gets_a_moderate_provisional_answer(classes):
    crowd = Aggregator(classes=classes)
    crowd.update("x", "w", "yes")
    posterior = crowd.posterior("x")
    assert (posterior.label, posterior.status) == ("yes", "open")
    assert 0.5 < posterior.confidence < 0.9


def test_memory_for_many_classes_is_far_below_their_square():
    classes, annotators = 1500, 30
    labels = [
        {"item": item, "annotator": (item + seat) % annotators, "label": f"class{(item + (seat == 2)) % classes}"}
        for item in range(classes)
        for seat in range(3)
    ]
    crowd = Aggregator()
    tracemalloc.start()
    try:
        crowd.update_many(labels)
        posterior = crowd.posterior(7)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert posterior.label == "class7"
    assert peak < 8 * classes**2
