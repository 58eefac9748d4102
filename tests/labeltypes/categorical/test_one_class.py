"""Sources that vote one class or abstain."""

import numpy as np
import pytest

from tests.support.engines import fitted, label, results
from tests.support.panels import Panel


def add_rule(panel, name, answer, coverage, precision):
    """Add a rule that fires on about this share of the items, and is right about so often."""
    share = np.mean(panel.truth == answer)
    chance = coverage * np.where(panel.truth == answer, precision / share, (1 - precision) / (1 - share))
    panel.said[name] = np.where(panel.rng.random(len(chance)) < chance, answer, -1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rules", [(4, 4), (6, 2), (3, 3, 3, 3)], ids=str)
def test_rules_alone_keep_up_with_the_vote_and_do_not_collapse(rules, seed):
    panel = Panel(2000, seed=seed, balance=np.full(len(rules), 1 / len(rules)))
    for answer, count in enumerate(rules):
        for number in range(count):
            add_rule(panel, f"rule-{answer}-{number}", answer, panel.rng.uniform(0.05, 0.2), 0.85)
    engine = fitted(panel.labels())
    assert panel.accuracy(engine) > panel.vote_accuracy() - 0.02
    assert engine.stats.collapses() == []


def test_items_that_only_spam_rules_fired_on_are_spam():
    labels = [label(f"ok-{item}", rule, "ok") for item in range(40) for rule in ("short", "known-sender")]
    labels += [label(f"spam-{item}", rule, "spam") for item in range(12) for rule in ("link", "shouting")]
    assert all(p.item.startswith(p.label) for p in results(fitted(labels)).values())


def test_people_show_up_a_rule_that_fires_at_random():
    panel = Panel(2000).add("p", 0.85).add("q", 0.85)
    add_rule(panel, "good", 1, 0.2, 0.95)
    add_rule(panel, "random", 0, 0.2, 0.5)
    tie = [label(item, *said) for item in ("good", "random") for said in (("p", 0), ("q", 1))]
    engine = fitted([*panel.labels(), *tie, label("good", "good", 1), label("random", "random", 0)])
    assert engine.posteriors.get("c", "good").probabilities["1"] > 0.65
    assert engine.posteriors.get("c", "random").probabilities["0"] == pytest.approx(0.5, abs=0.1)


def test_someone_who_gives_one_class_to_everything_moves_nothing():
    panel = Panel(500).add("p", 0.8).add("q", 0.8).add("r", 0.8)
    before = panel.answers(fitted(panel.labels()))
    panel.said["constant"] = np.ones(500, int)
    assert np.mean(panel.answers(fitted(panel.labels())) == before) > 0.99
