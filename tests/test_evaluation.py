from math import log, sqrt

import pytest

from streamctx.core.messages import Posterior
from streamctx.evaluation import evaluate
from streamctx.labeltypes.categorical.metrics import class_scores
from streamctx.labeltypes.real.metrics import real_scores


def posterior(item, flags=(), **fields):
    return Posterior(context="c", item=item, n_labels=3, status="open", flags=flags, revision=1, time="", **fields)


def test_class_scores_match_a_calculation_by_hand():
    sure, torn = {"a": 0.9, "b": 0.1}, {"a": 0.5, "b": 0.5}
    scores = class_scores([(sure, "a"), (sure, "B"), (torn, "a"), ({"a": 1.0}, "unseen")])
    assert scores.accuracy == pytest.approx(1.5 / 4)
    assert scores.log_loss == pytest.approx(-(log(0.9) + log(0.1) + log(0.5) + log(1e-6)) / 4)
    assert scores.ece == pytest.approx((0.9 + 0.9 + 1 - 1) / 4)


def test_real_scores_count_every_number_alike():
    scores = real_scores([1.0, [2.0, 6.0]], [(1.0,), (5.0, 2.0)], [(1.0,), (2.0, 2.0)])
    assert (scores.rmse, scores.mae, scores.coverage) == pytest.approx((sqrt(25 / 3), 7 / 3, 2 / 3))


def test_the_vote_is_scored_on_the_same_items_and_pinned_ones_are_left_out():
    fields = {"label": "0", "probabilities": {"0": 0.8, "1": 0.2}, "votes": {"0": 1, "1": 2}}
    posteriors = [posterior("a", **fields), posterior("b", ("gold",), **fields), posterior("c", **fields)]
    result = evaluate(posteriors, {("c", "a"): 0.0, ("c", "b"): 0, ("c", "absent"): 1})
    assert {name: (s.n_items, s.accuracy) for name, s in result.scores["categorical"].items()} == {
        "streamctx": (1, 1),
        "majority vote": (1, 0),
    }
    assert (result.n_pinned, result.n_missing) == (1, 1)
