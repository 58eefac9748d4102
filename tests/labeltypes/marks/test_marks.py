"""What spans and boxes do beyond the invariants of every type."""

import random
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from streamctx import Aggregator
from streamctx.core.limits import MAX_MARK_CLASS_BYTES, MAX_MARKS
from streamctx.evaluation import evaluate, given_labels
from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, gold, label, results, with_a_known_spammer

KAFKA_RECORD = 1_000_000


def span(start, end, name="PER"):
    return {"start": start, "end": end, "class": name}


def box(x, y=0, side=10, name="car"):
    return {"box": [x, y, x + side, y + side], "class": name}


def plain(marks):
    return [{key: value for key, value in mark.items() if key not in ("confidence", "n_labels")} for mark in marks]


def consensus(label_type, *labels, **settings):
    engine = fitted([label("i", number, marks) for number, marks in enumerate(labels)], type=label_type, **settings)
    return results(engine)["c", "i"]


@pytest.mark.parametrize(
    ("label_type", "marks", "reason"),
    [
        ("spans", [span(5, 2)], "from 5 to 2, which is reversed"),
        ("spans", [span(3, 3)], "from 3 to 3, which is empty"),
        ("spans", [span(-1, 3)], "whole numbers from 0"),
        ("spans", [span(0.5, 3)], "whole numbers from 0"),
        ("spans", [span(0, float("inf"))], "not finite"),
        ("spans", [span(0, 10**30)], "limit of 1,000,000,000,000"),
        ("spans", [box(0)], "no `start` or no `end`"),
        ("spans", '[{"start": "0", "end": 2}]', "not a number"),
        ("spans", '[{"start": 0, "end": 2, "class": ["a"]}]', "not text or a number"),
        ("spans", '[{"start": 0, "end"', "is not a list of spans"),
        ("spans", [span(0, 1, "x" * (MAX_MARK_CLASS_BYTES + 1))], "limit of 128"),
        ("spans", [span(0, 1, "\ud800")], "not valid Unicode"),
        ("spans", [span(at, at + 1) for at in range(MAX_MARKS + 1)], "3,001 marks, more than the limit of 3,000"),
        ("spans", [span(0, 1), 7], "is not a list of spans"),
        ("spans", "PER", "is not a list of spans"),
        ("boxes", [box(0, side=0)], "no area"),
        ("boxes", [box(9, side=-5)], "no area"),
        ("boxes", [box(0, side=1e-200)], "no area"),
        ("boxes", [box(float("nan"))], "not finite"),
        ("boxes", [{"box": [1, 2, 3]}], "four numbers"),
        ("boxes", [1, 2, 3, 4], "is not a list of boxes"),
        ("boxes", {"cat": 1.0}, "is not a list of boxes"),
        ("boxes", 4, "is not a list of boxes"),
        ("text", [span(0, 1)], 'type="spans" or type="boxes"'),
        ("vector", [box(0)], "is a list of marks"),
    ],
)
def test_a_bad_list_is_refused_with_its_fault(label_type, marks, reason):
    with pytest.raises(ValueError, match=reason):
        Aggregator(type=label_type).update("i", "ann", marks)


def test_an_empty_list_is_an_answer_and_null_is_a_skip():
    found = consensus("spans", [], [], None, "")
    assert (found.label, found.n_labels, found.status) == ([], 2, "settled")
    assert consensus("spans", []).confidence < found.confidence < 1


def test_a_label_is_stored_without_its_other_keys_its_repeats_or_its_order():
    crowd = Aggregator(type="spans")
    crowd.update("i", "ann", [span(7, 9) | {"text": "secret"}, {"start": 0.0, "end": 2, "label": " PER"}, span(7, 9)])
    assert [message.label for message in crowd.export() if message.op == "label"] == [[span(0, 2), span(7, 9)]]


def test_numpy_values_are_numbers():
    crowd = Aggregator(type="boxes")
    crowd.update("i", "ann", [{"box": np.array([0, 0, 10, 10], np.float32), "class": np.int64(3)}])
    assert plain(crowd.posterior("i").label) == [box(0, name="3")]


def test_a_mark_that_one_of_three_made_is_dropped_but_offered_for_review():
    found = consensus("spans", [span(0, 2)], [span(0, 2)], [span(0, 2), span(5, 6)])
    assert (plain(found.label), plain(found.dropped)) == ([span(0, 2)], [span(5, 6)])
    assert [mark["n_labels"] for mark in found.label + found.dropped] == [3, 1]
    assert 0.5 < found.confidence < found.label[0]["confidence"]


def test_nested_and_overlapping_spans_and_two_classes_on_one_range_all_stand():
    marks = [span(0, 8, "LOC"), span(0, 8, "ORG"), span(0, 20, "ORG"), span(15, 25)]
    assert plain(consensus("spans", marks, marks, marks[1:]).label) == marks


def test_a_range_and_a_class_are_each_decided_among_those_who_marked_it():
    found = consensus("spans", [span(0, 5)], [span(0, 4, "per")], [span(0, 5, "LOC")], [])
    assert (plain(found.label), found.dropped) == ([span(0, 5)], [])
    assert found.label[0]["confidence"] < consensus("spans", *[[span(0, 5)]] * 3, []).label[0]["confidence"]


def test_a_class_may_be_left_out_by_some_or_by_all():
    bare = {"start": 0, "end": 2}
    assert plain(consensus("spans", [bare], [bare]).label) == [bare]
    assert plain(consensus("spans", [bare], [bare], [span(0, 2)]).label) == [span(0, 2)]


def test_boxes_that_overlap_their_neighbours_stay_apart_when_someone_misses_one():
    row = [box(4 * place) for place in range(6)]
    found = consensus("boxes", row, row, row[::2], row[1::2])
    assert (plain(found.label), found.dropped) == (row, [])


def test_a_rider_is_not_merged_with_the_bicycle():
    rider, bicycle = box(0, name="rider"), box(0, y=5, name="bicycle")
    found = consensus("boxes", [rider], [bicycle], [rider], [bicycle])
    assert sorted(mark["class"] for mark in found.label + found.dropped) == ["bicycle", "rider"]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_boxes_does_not_matter(scale):
    labels = [[box(100 + shift, side=30), box(300, 5 * shift, side=20)] for shift in range(3)]
    scaled = [[mark | {"box": [corner * scale for corner in mark["box"]]} for mark in marks] for marks in labels]
    for found, expected in zip(consensus("boxes", *scaled).label, consensus("boxes", *labels).label, strict=True):
        assert np.divide(found["box"], scale) == pytest.approx(expected["box"], abs=0.02)
        assert found["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)


def test_a_large_crowd_on_one_thing_makes_one_candidate():
    shift = random.Random(0).gauss
    [mark] = consensus("boxes", *([box(shift(0, 1), shift(0, 1), side=30)] for _ in range(300))).label
    assert mark["n_labels"] == 300


def test_gold_is_published_as_it_was_given_and_scores_the_annotators():
    answer = [{"box": [0.123456789, 0, 10, 10], "class": "Car"}, box(50, name="bus")]
    labels = [label("i", "ann", [box(1), box(90)]), label("i", "bob", [box(1), box(90)])]
    engine = fitted([*labels, gold("i", answer)], type="boxes")
    found = results(engine)["c", "i"]
    assert (plain(found.label), found.confidence, found.flags) == (answer, 1, ("gold", "against_vote"))
    assert [(mark["confidence"], mark["n_labels"]) for mark in found.label + found.dropped] == [(1, 2), (1, 0), (0, 2)]
    card = engine.cards.annotators(context="c")[0]
    assert (card.gold_accuracy.mean, card.precision.mean, card.recall.mean) == pytest.approx((0.5, 0.5, 0.5))


def test_gold_may_say_that_there_is_nothing_and_needs_no_label():
    engine = fitted([label("i", "ann", [span(0, 1)]), gold("i", []), gold("j", [span(2, 3)])], type="spans")
    assert {key[1]: plain(found.label) for key, found in results(engine).items()} == {"i": [], "j": [span(2, 3)]}


def test_a_known_spammer_counts_for_little_on_their_first_label():
    engine = with_a_known_spammer(type="spans")
    answers = {"careful": [span(0, 2)], "spammer": [span(5, 7)]}
    found = results(feed(engine, [label("i", name, marks) for name, marks in answers.items()]))["c", "i"]
    assert (plain(found.label), plain(found.dropped)) == ([span(0, 2)], [span(5, 7)])
    assert len(consensus("spans", *answers.values()).label) == 2


def test_cards_tell_who_misses_things_from_who_invents_them():
    things, draw = [span(10 * place, 10 * place + 3) for place in range(6)], random.Random(0).sample
    labels = []
    for item in range(40):
        answers = dict.fromkeys(("ann", "bob"), things)
        answers |= {"misses": draw(things, 2), "invents": things + [span(100 + at, 101 + at) for at in range(6)]}
        labels += (label(item, name, marks) for name, marks in answers.items())
    cards = {card.annotator: card for card in fitted(labels, type="spans").cards.annotators(context="c")}
    for name, expected in {"ann": (1, 1), "misses": (1, 1 / 3), "invents": (0.5, 1)}.items():
        shares = cards[name].precision, cards[name].recall
        assert [share.mean for share in shares] == pytest.approx(expected, abs=0.03)
        assert all(share.low < share.mean <= share.high for share in shares)


def test_a_recall_is_less_certain_where_fewer_could_have_shown_what_was_missed():
    things = [span(10 * place, 10 * place + 3) for place in range(6)]

    def width(others):
        answers = {f"other{number}": things for number in range(others)} | {"misses": things[:4]}
        labels = [label(item, name, marks) for item in range(40) for name, marks in answers.items()]
        [card] = fitted(labels, type="spans").cards.annotators(context="c", annotator="misses")
        return card.recall.high - card.recall.low

    assert width(2) > 1.2 * width(9)


def test_labels_that_nothing_checks_give_no_precision_or_recall():
    [card] = fitted([label("i", "ann", [span(0, 1)])], type="spans").cards.annotators(context="c")
    assert (card.precision, card.recall) == (None, None)


def test_the_plain_vote_keeps_what_most_marked():
    found = consensus("spans", [span(0, 1), span(3, 4)], [span(0, 1), span(3, 4)], [span(0, 1)], [], model="vote")
    assert [(mark["start"], mark["confidence"]) for mark in found.label + found.dropped] == [(0, 0.75), (3, 0.5)]
    assert len(found.label) == 1


def test_an_item_in_dispute_is_suggested_before_one_that_is_not():
    crowd = Aggregator(type="spans", min_annotators=3)
    for item, second in (("agreed", [span(0, 2)]), ("disputed", [span(7, 9)])):
        crowd.update(item, "ann", [span(0, 2)])
        crowd.update(item, "bob", second)
    assert [each.item for each in crowd.suggest("cleo")] == ["disputed", "agreed"]


def test_labels_of_another_type_are_ignored_once_a_context_is_declared_anew():
    crowd = Aggregator(type="spans")
    crowd.update("i", "ann", [span(0, 2)])
    for label_type in ("boxes", "categorical", "text"):
        crowd.declare("default", type=label_type)
        assert (crowd.posterior("i"), crowd.contexts()[0].n_ignored) == (None, 1)
    crowd.declare("default", type="spans")
    assert plain(crowd.posterior("i").label) == [span(0, 2)]


def test_the_largest_posterior_fits_a_kafka_record():
    name, step = "x" * MAX_MARK_CLASS_BYTES, 1e8 / 7
    labels = [[box(at * step, first * 1e11 / 3, step / 3, name) for at in range(MAX_MARKS)] for first in (1, 1, 2, 2)]
    for found in (consensus("boxes", *labels), results(fitted([gold("i", labels[0])], type="boxes"))["c", "i"]):
        assert len(found.label) == MAX_MARKS
        assert len(msgspec.json.encode(found)) < KAFKA_RECORD


@pytest.mark.parametrize("label_type", ["spans", "boxes"])
def test_it_beats_the_vote_on_a_simulated_crowd_and_flags_its_spammers(label_type):
    crowd = Crowd(replace(Design(labels=1500, contexts=1, annotators=12, skew=0, inverters=0), type=label_type))
    engine = fitted(crowd.messages(crowd.assignments), type=label_type)
    scores = evaluate(results(engine).values(), crowd.gold(), given_labels(engine)).scores["marks"]
    assert scores["streamctx"].f1 > scores["majority vote"].f1 + 0.05
    flagged = {card.annotator for card in engine.cards.annotators() if "spam" in card.flags}
    assert flagged == {f"a{number}" for number in np.flatnonzero(crowd.role)} != set()
