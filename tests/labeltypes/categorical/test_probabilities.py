from dataclasses import replace

import pytest

from streamctx import Aggregator
from streamctx.evaluation import evaluate
from streamctx.simulation import Crowd, Design
from tests.support.engines import assert_sums_equal_a_recount, feed, fitted, gold, label, results, with_a_known_spammer

PETS = {"cat": 0.8, "dog": 0.2}


def predict(item, model, probabilities, **more):
    return label(item, model, probabilities, op="predict", **more)


def scores(messages, crowd, **settings):
    return evaluate(results(fitted(messages, **settings)).values(), crowd.gold()).scores["categorical"]["streamctx"]


def test_a_soft_label_votes_for_its_top_class_and_counts_by_how_sure_it_is():
    engine = fitted([label(1, "a", {"cat": 0.55, "dog": 0.45}), label(1, "b", {"Cat": 0.05, "dog": 0.95})])
    posterior = engine.posteriors.get("c", "1")
    assert (posterior.label, posterior.n_labels, sorted(posterior.votes.values())) == ("dog", 2, [1, 1])
    assert posterior.confidence > 0.75


def test_a_soft_label_does_not_outweigh_several_plain_ones():
    engine = fitted([*(label(1, who, "cat") for who in "abc"), label(1, "d", {"dog": 1})])
    assert engine.posteriors.get("c", "1").label == "cat"


def test_probabilities_beat_their_top_classes():
    design = Design(labels=3000, labels_per_item=3, classes=4, soft=1)
    soft, plain = Crowd(design), Crowd(replace(design, soft=0))
    with_soft, without = (scores(crowd.messages(crowd.assignments), crowd) for crowd in (soft, plain))
    assert with_soft.accuracy > without.accuracy + 0.02
    assert with_soft.log_loss < without.log_loss


def test_a_known_spammer_is_discounted_on_their_first_soft_label():
    engine = with_a_known_spammer()
    feed(engine, [label(1, "spammer", {"cat": 0.99, "dog": 0.01}), label(1, "newcomer", {"cat": 0.2, "dog": 0.8})])
    assert engine.posteriors.get("c", "1").label == "dog"


def test_a_known_spammers_lone_soft_label_says_little():
    sure = {"cat": 0.9, "dog": 0.1}
    found = results(feed(with_a_known_spammer(), [label(1, "spammer", sure), label(2, "newcomer", sure)]))
    assert found["c", "1"].confidence < 0.6 < 0.9 < found["c", "2"].confidence


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (label(1, "a", {"cat": 1.2, "dog": -0.2}), "gives 'dog' a negative probability"),
        (label(1, "a", {"cat": 80, "dog": 20}), "sum to 100, not 1"),
        (label(1, "a", {}), "sum to 0, not 1"),
        (label(1, "a", {"cat": float("nan"), "dog": 1}), "not a finite number"),
        (label(1, "a", {"cat": 0.5, "fox": 0.5}), "names 'fox', which is not one of the declared classes"),
        (label(1, "a", {"cat": "high"}), "an object of probabilities"),
        (label(1, "a", {" ": 1}), "blank name"),
        (label(1, "a", {str(n): 1 / 1001 for n in range(1001)}), "more than the limit of 1,000"),
        (label(1, "a", {"x" * 5000: 1}), "more than the limit of 4,096"),
        (label(1, "a", PETS, "size"), "is not a number"),
        (predict(1, "net", "cat"), "a prediction gives probabilities"),
        (gold(1, PETS), "gold is one known answer"),
    ],
)
def test_malformed_probabilities_are_rejected_alone(message, cause):
    crowd = Aggregator(classes=list(PETS), contexts={"size": {"type": "scalar"}})
    [rejection] = crowd.update_many([label(1, "b", {"cat": 0.33, "dog": 0.66}), message])
    assert rejection.index == 1
    assert cause in rejection.reason
    assert crowd.posterior(1, context="c").votes == {"dog": 1}


def test_a_prediction_is_a_posterior_but_no_vote_and_no_annotator():
    crowd = Aggregator()
    crowd.predict(1, "net", {"cat": 0.999, "dog": 0.001})
    posterior, [card] = crowd.posterior(1), crowd.contexts()
    assert posterior.probabilities == pytest.approx({"cat": 0.999, "dog": 0.001}, abs=1e-4)
    assert (posterior.n_labels, posterior.votes, posterior.status) == (0, {}, "open")
    assert (card.n_items, card.n_labels, card.n_ignored, card.n_annotators, card.n_predictions) == (1, 0, 0, 0, 1)
    crowd.update(1, "a", "cat")
    assert (crowd.posterior(1).status, crowd.contexts()[0].agreement) == ("open", None)
    crowd.update(1, "b", "cat")
    assert (crowd.posterior(1).status, crowd.posterior(1).votes) == ("settled", {"cat": 2})


@pytest.mark.parametrize(
    "undo",
    [
        predict(1, "net", None),
        {"op": "retract", "context": "c", "item": 1, "annotator": "net"},
        {"op": "retract", "context": "c", "item": 1},
        {"op": "retract", "id": "run-1"},
        {"op": "exclude", "annotator": "net"},
    ],
)
def test_a_prediction_can_be_taken_back_and_leaves_a_tombstone(undo):
    engine = fitted([predict(1, "net", PETS, id="run-1")])
    assert [posterior.label for posterior in engine.publisher.publish().updates] == ["cat"]
    assert [tombstone.deleted for tombstone in feed(engine, [undo]).publisher.publish().updates] == [True]


def test_the_items_that_a_model_doubts_are_offered_first():
    engine = fitted([predict(f"at-{p}", "net", {"cat": p, "dog": 1 - p}) for p in (0.99, 0.5, 0.8)])
    assert [offer.item for offer in engine.assigner.suggest("new")] == ["at-0.5", "at-0.8", "at-0.99"]


def test_a_good_model_helps_and_a_useless_one_does_no_harm():
    crowd = Crowd(Design(labels=2000, labels_per_item=2, classes=3, contexts=1, models=1))
    labels, good = crowd.messages(crowd.assignments), crowd.predictions()
    useless = Crowd(replace(crowd.design, seed=1)).predictions()
    alone, helped, misled = (scores([*labels, *more], crowd) for more in ([], good, useless))
    assert helped.accuracy > alone.accuracy + 0.05
    assert helped.log_loss < alone.log_loss - 0.1
    assert misled.log_loss < alone.log_loss + 0.02


def test_several_useless_models_do_not_discredit_the_annotators():
    crowd = Crowd(Design(labels=1200, labels_per_item=1, classes=3, contexts=1, annotators=50, models=5))
    labels, useless = crowd.messages(crowd.assignments), Crowd(replace(crowd.design, seed=1)).predictions()
    assert scores([*labels, *useless], crowd).log_loss < scores(labels, crowd).log_loss + 0.04


def test_gold_alone_shows_that_a_model_is_wrong():
    predictions = [predict(item, "net", {"cat": 0.95, "dog": 0.05}) for item in range(61)]
    engine = fitted([*predictions, *(gold(item, "cat" if item % 2 else "dog") for item in range(60))])
    assert engine.posteriors.get("c", "60").confidence < 0.7


@pytest.mark.parametrize("settings", [{}, {"model": "vote"}, {"model": "paper"}, {"groups": {"g": ["a1*", "m*"]}}])
def test_a_context_can_mix_every_form_with_typos_and_gold_and_then_lose_its_probabilities(settings):
    crowd = Crowd(Design(labels=600, contexts=1, classes=3, models=2))
    plain = [*crowd.messages(crowd.assignments), label("i1", "typist", "k11", "c0"), gold("i2", "k0", "c0")]
    engine = fitted([*plain, *crowd.predictions(), label("i1", "soft", {"k0": 0.9, "k1": 0.1}, "c0")], **settings)
    assert sum(engine.posteriors.get("c0", "i1").votes.values()) == 7
    assert all(sum(p.probabilities.values()) == pytest.approx(1, abs=1e-4) for p in results(engine).values())
    assert engine.cards.annotators(annotator="m0")[0].n_labels == 120
    assert_sums_equal_a_recount(engine)
    feed(engine, [{"op": "exclude", "annotator": name} for name in ("m0", "m1", "soft")])
    expected = results(fitted(plain, **settings))
    assert [p.confidence for p in results(engine).values()] == pytest.approx(
        [p.confidence for p in expected.values()], abs=0.03
    )


def test_among_very_many_classes_a_soft_label_is_its_top_class_and_a_prediction_is_refused():
    crowd = Aggregator(classes=range(200))
    crowd.update(1, "a", {7: 0.9, 8: 0.1})
    assert crowd.posterior(1).votes == {"7": 1}
    with pytest.raises(ValueError, match="more classes than the limit of 101"):
        crowd.predict(1, "net", {7: 0.9, 8: 0.1})
