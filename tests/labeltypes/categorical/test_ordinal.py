from dataclasses import replace

import numpy as np
import pytest

from streamctx import Aggregator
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
