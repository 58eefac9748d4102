from dataclasses import replace

import numpy as np
import pytest

from streamctx import Aggregator
from streamctx.engine import Engine
from streamctx.evaluation import evaluate
from streamctx.simulation import Crowd, Design, Role
from tests.support.engines import feed, fitted, label, results, with_a_known_spammer

GRADES = ["poor", "fair", "good", "great"]


def test_declared_levels_keep_their_order_and_count_from_one():
    engine = fitted([label(1, who, "good") for who in "abc"], type="ordinal", classes=GRADES)
    posterior = engine.posteriors.get("c", "1")
    assert list(posterior.probabilities) == GRADES
    assert posterior.probabilities["fair"] > posterior.probabilities["poor"]
    assert posterior.mean == pytest.approx(np.dot(list(posterior.probabilities.values()), [1, 2, 3, 4]), abs=1e-5)


def test_undeclared_levels_are_in_the_order_of_their_numbers_however_they_are_spelled():
    given = [10, "2", -1, "2.50", "+2", 2.5, "1e1"]
    engine = fitted([label(1, who, level) for who, level in enumerate(given)], type="ordinal")
    posterior = engine.posteriors.get("c", "1")
    assert list(posterior.votes.items()) == [("-1", 1), ("2", 2), ("2.5", 2), ("10", 2)]
    assert 2 < posterior.mean < 10


@pytest.mark.parametrize(("classes", "cause"), [(None, "is not a number"), (GRADES, "not one of the declared")])
def test_an_unknown_level_is_rejected_alone(classes, cause):
    crowd = Aggregator(type="ordinal", classes=classes)
    [rejection] = crowd.update_many([label(1, "a", "superb"), label(1, "b", "good" if classes else 3)])
    assert (rejection.index, cause in rejection.reason) == (0, True)
    assert crowd.posterior(1, context="c").n_labels == 1


def test_a_pattern_that_only_names_levels_keeps_the_type():
    crowd = Aggregator(type="ordinal", contexts={"essay*": {"classes": GRADES}})
    crowd.update(1, "a", "great", context="essays")
    assert crowd.posterior(1, context="essays").mean > 3


@pytest.mark.parametrize("levels", [2, 101, 300])
def test_scales_of_any_length_have_a_mean(levels):
    engine = fitted([label(1, who, levels - 1) for who in "abc"], type="ordinal", classes=range(levels))
    assert engine.posteriors.get("c", "1").mean > 0.85 * (levels - 1)


def test_sparse_ratings_are_closer_and_better_calibrated_than_as_plain_classes():
    crowd = Crowd(Design(type="ordinal", classes=7, labels=3000, labels_per_item=3, annotators=200, inverters=0))
    engines = (fitted(crowd.messages(crowd.assignments), type=name) for name in ("ordinal", "categorical"))
    ordered, plain = (evaluate(results(engine).values(), crowd.gold()).scores["categorical"] for engine in engines)
    assert ordered["streamctx"].log_loss < plain["streamctx"].log_loss - 0.05
    assert ordered["streamctx"].mae < ordered["majority vote"].mae - 0.1


def test_cards_show_who_is_lenient_and_who_is_erratic():
    crowd = Crowd(Design(type="ordinal", classes=5, labels=6000, contexts=1, annotators=20, inverters=0, skew=0))
    engine = fitted(crowd.messages(crowd.assignments), type="ordinal")
    cards = sorted(engine.cards.annotators(context="c0"), key=lambda card: int(card.annotator[1:]))
    bias, noise = np.array([(card.bias, card.noise) for card in cards]).T
    honest = crowd.role == Role.HONEST
    assert np.corrcoef(bias[honest], crowd.task.leniency(np.flatnonzero(honest)))[0, 1] > 0.9
    assert noise[~honest].min() > noise[honest].max()


def test_a_known_spammer_is_discounted_on_their_first_rating():
    engine = with_a_known_spammer(type="ordinal", classes=[1, 2, 3, 4, 5])
    feed(engine, [label(1, "spammer", 1), label(1, "newcomer", 5)])
    posterior = engine.posteriors.get("c", "1")
    assert posterior.probabilities["5"] > 1.5 * posterior.probabilities["1"]


@pytest.mark.parametrize("soft", [0, 1])
def test_a_weak_crowd_of_light_raters_ends_the_same_as_a_stream(soft):
    design = Design(type="ordinal", classes=6, labels=1600, labels_per_item=40, contexts=1, annotators=300, skew=0)
    crowd = Crowd(replace(design, spammers=0.8, soft=soft, window=1000))
    messages, engine = crowd.messages(crowd.assignments), fitted(type="ordinal", classes=crowd.class_names)
    for start in range(0, len(messages), 100):
        feed(engine, messages[start : start + 100], converge=False).sweep()
    engine.converge()
    streamed = results(engine)
    for key, posterior in results(fitted(messages, type="ordinal", classes=crowd.class_names)).items():
        assert streamed[key].probabilities == pytest.approx(posterior.probabilities, abs=0.005)


def ratings_of_five(items):
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, items)
    said = (truth + rng.normal(0, 0.6, (4, items))).round().clip(1, 5)
    return truth, [label(item, who, int(level)) for (who, item), level in np.ndenumerate(said)]


def means(engine):
    return {int(item): posterior.mean for (_, item), posterior in results(engine).items()}


@pytest.mark.parametrize("items", [15, 200])
@pytest.mark.parametrize("wild", [999, -99, 1e12])
def test_a_value_far_off_the_scale_moves_no_item_and_stands_only_where_it_is_alone(items, wild):
    _, labels = ratings_of_five(items)
    found = means(fitted([*labels, label(0, "slip", wild), label(items, "slip", wild)], type="ordinal"))
    assert found.pop(items) == pytest.approx(wild, rel=0.4)
    assert found == pytest.approx(means(fitted(labels, type="ordinal")), abs=0.001)


@pytest.mark.parametrize("items", [15, 200])
@pytest.mark.parametrize(("scale", "slack"), [(20, 0.001), (2, 0.2), (0.2, 0.1)])
def test_a_judge_on_another_scale_does_not_move_other_items(items, scale, slack):
    truth, labels = ratings_of_five(items)
    odd = [label(item, "odd", round(scale * int(truth[item]), 1)) for item in range(items // 2)]
    found, clean = means(fitted(labels + odd, type="ordinal")), means(fitted(labels, type="ordinal"))
    assert max(abs(found[item] - clean[item]) for item in range(items // 2, items)) < slack
    assert 1 <= min(found.values()) <= max(found.values()) <= 5


def test_a_far_level_joins_the_scale_while_a_second_annotator_gives_it_even_after_a_restart():
    _, labels = ratings_of_five(15)
    slip, second = label(0, 0, 10, sample="again"), label(0, "new", 10)
    engine = Engine((before := fitted([*labels, slip], type="ordinal")).settings, clock=lambda: 0.0)
    engine.snapshots.restore(before.snapshots.take([0]).values())
    assert "10" not in feed(engine, [label(1, 0, 2, sample="again")]).posteriors.get("c", "1").probabilities
    assert "10" in feed(engine, [second]).posteriors.get("c", "1").probabilities
    retraction = {"op": "retract", "context": "c", "item": 0, "annotator": "new"}
    assert "10" not in feed(engine, [retraction]).posteriors.get("c", "1").probabilities


def test_the_levels_that_only_a_harsh_judge_gives_are_on_the_scale():
    labels = [
        label(item, who, 7 + item % 4 - 5 * (who == "harsh")) for item in range(200) for who in ("harsh", "p", "q")
    ]
    assert len(fitted(labels, type="ordinal").posteriors.get("c", "0").probabilities) == 8
