"""Whatever rule hands out labels or picks gold, the default model stays near the vote or ahead of it."""

import numpy as np
import pytest

from tests.support.engines import feed, fitted, gold, label, results
from tests.support.panels import Panel

ITEMS, ANNOTATORS = 1500, 12
FAR_BEHIND = 0.03

pytestmark = pytest.mark.parametrize("seed", range(3))
balances = pytest.mark.parametrize("balance", [(0.5, 0.5), (0.9, 0.1), (0.6, 0.3, 0.1)], ids=str)


def three_each(answers):
    return 3


def recheck_positives(answers):
    return 3 if answers[0] == 1 else 1


def recheck_negatives(answers):
    return 3 if answers[0] == 0 else 1


def second_opinion_on_positives(answers):
    return 2 if answers[0] == 1 else 1


def stop_at_agreement(answers):
    return 2 if answers[0] == answers[1] else 5


def operation(rule, balance, seed):
    """Give each item to annotators in a random order, and keep as many of their answers as the rule says."""
    panel = Panel(ITEMS, seed=seed, balance=balance)
    for number in range(ANNOTATORS):
        panel.add(f"a{number}", panel.rng.uniform(0.7, 0.92))
    answers = list(panel.said.values())
    for item in range(ITEMS):
        order = panel.rng.permutation(ANNOTATORS)
        for annotator in order[rule([answers[annotator][item] for annotator in order]) :]:
            answers[annotator][item] = -1
    return panel


@balances
@pytest.mark.parametrize(
    "rule", [three_each, recheck_positives, recheck_negatives, second_opinion_on_positives, stop_at_agreement]
)
def test_no_rule_for_more_labels_puts_it_far_behind_the_vote(rule, balance, seed):
    panel = operation(rule, balance, seed)
    assert panel.accuracy(fitted(panel.labels())) > panel.vote_accuracy() - FAR_BEHIND


@balances
def test_stopping_when_settled_keeps_up_with_the_vote_of_the_same_labels(balance, seed):
    panel, engine = operation(lambda answers: 7, balance, seed), fitted()
    offered, panel.said = panel.said, {name: np.full(ITEMS, -1) for name in panel.said}
    queues = [panel.rng.permutation([name for name in offered if offered[name][i] >= 0]) for i in range(ITEMS)]
    wanted = range(ITEMS)
    for turn in range(7):
        for item in wanted:
            panel.said[queues[item][turn]][item] = offered[queues[item][turn]][item]
        feed(engine, [label(str(i), str(queues[i][turn]), int(offered[queues[i][turn]][i])) for i in wanted])
        wanted = [int(p.item) for p in results(engine).values() if p.status == "open"]
    assert len(panel.labels()) < 0.7 * 7 * ITEMS
    assert panel.accuracy(engine) > panel.vote_accuracy() - FAR_BEHIND


def only_positives(panel):
    return np.flatnonzero(panel.truth == 1)[:100]


def only_negatives(panel):
    return np.flatnonzero(panel.truth == 0)[:100]


def balanced_test_set(panel):
    return np.concatenate([np.flatnonzero(panel.truth == name)[:40] for name in range(panel.classes)])


def contested(panel):
    votes = panel.votes()
    return np.argsort(votes.max(axis=0) / votes.sum(axis=0), kind="stable")[:100]


def flagged_by_the_crowd(panel):
    return np.flatnonzero(panel.votes().argmax(axis=0) == 1)[:100]


def only_corrections(panel):
    return np.flatnonzero(panel.answers(fitted(panel.labels())) != panel.truth)[:100]


@balances
@pytest.mark.parametrize("rule", [three_each, recheck_positives])
@pytest.mark.parametrize(
    "pick", [only_positives, only_negatives, balanced_test_set, contested, flagged_by_the_crowd, only_corrections]
)
def test_no_way_of_picking_gold_puts_it_far_behind_the_vote(pick, rule, balance, seed):
    panel = operation(rule, balance, seed)
    known = pick(panel)
    engine = fitted([*panel.labels(), *panel.gold(known)])
    assert panel.accuracy(engine, leaving_out=known) > panel.vote_accuracy(leaving_out=known) - FAR_BEHIND


@balances
@pytest.mark.parametrize("rule", [lambda answers: 1, three_each, recheck_positives], ids=["one", "three", "recheck"])
@pytest.mark.parametrize("most", [2, 100])
@pytest.mark.slow
def test_gold_that_agrees_with_the_annotators_flips_nothing(most, rule, balance, seed):
    panel = operation(rule, balance, seed)
    engine = fitted(panel.labels())
    before, votes = panel.answers(engine), panel.votes()
    unanimous = np.flatnonzero((votes[1] == votes.sum(axis=0)) & (before == 1))[:most]
    feed(engine, [gold(str(item), 1) for item in unanimous])
    clear = np.array([engine.posteriors.get("c", str(item)).confidence > 0.505 for item in range(ITEMS)])
    assert len(unanimous) >= 2
    np.testing.assert_array_equal(panel.answers(engine)[clear], before[clear])
