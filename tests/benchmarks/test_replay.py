from dataclasses import replace

import numpy as np
import pytest

from benchmarks.cases import simulated
from benchmarks.fitting import scores_of
from benchmarks.replay import Rule, replay
from streamctx.simulation import Crowd, Design

CASE = simulated(Crowd(Design(labels=300, labels_per_item=6, contexts=1, annotators=10)))


def outcome(rule, case=CASE):
    return replay(case, rule, np.random.default_rng(0))


def test_a_rule_that_never_settles_buys_everything_and_ends_at_the_full_fit():
    found = outcome(Rule(confidence=1))
    assert (found.saved, found.settled) == (0, 0)
    assert found.accuracy == pytest.approx(scores_of(CASE).accuracy, abs=0.02)


@pytest.mark.parametrize("rule", [Rule(0.1, min_annotators=3), Rule(1, max_annotators=3)])
def test_no_label_is_bought_for_a_settled_or_escalated_item(rule):
    assert outcome(rule).bought == 3 * len(CASE.gold)


def test_gold_has_no_say_in_what_is_bought():
    flipped = replace(CASE, gold={key: "no" if truth == "yes" else "yes" for key, truth in CASE.gold.items()})
    honest, wrong = outcome(Rule()), outcome(Rule(), flipped)
    assert honest.bought == wrong.bought
    assert honest.accuracy == pytest.approx(1 - wrong.accuracy)
