import numpy as np
import pytest

from streamctx.simulation import Crowd, Design
from tests.labeltypes.categorical import oracles
from tests.support.engines import accuracy, feed, fitted, label, results


@pytest.mark.parametrize("classes", [2, 4])
def test_the_engine_agrees_with_the_plain_equations(classes):
    crowd = Crowd(Design(labels=298, contexts=2, annotators=8, classes=classes))
    labels = [m for at, m in enumerate(crowd.messages(crowd.assignments)) if at < 250 or at % 5 == 0]  # some are lone
    expected = oracles.robust(labels, crowd.class_names, sweeps=400)
    for key, posterior in results(fitted(labels, classes=crowd.class_names, tolerance=1e-8)).items():
        np.testing.assert_allclose(list(posterior.probabilities.values()), expected[key], atol=1e-4)


def history(classes):
    """Four good annotators and a spammer, in five contexts."""
    rng = np.random.default_rng(0)
    for item in range(400):
        truth, context = rng.integers(len(classes)), f"old{item % 5}"
        for annotator, skill in (("good", 0.9), ("b", 0.8), ("c", 0.8), ("d", 0.8), ("spammer", 0)):
            answer = truth if rng.random() < skill else rng.integers(len(classes))
            yield label(str(item), annotator, classes[answer], context)


@pytest.mark.parametrize("classes", [["no", "yes"], ["x", "y", "z"], [f"k{k}" for k in range(40)]])
def test_a_known_spammer_is_discounted_on_their_first_label_in_a_context_with_other_classes(classes):
    first = [label("1", who, "cat", f"new-{who}") for who in ("spammer", "stranger", "good")]
    engine = feed(
        fitted(history(classes)), [*first, label("1", "spammer", "cat", "duel"), label("1", "good", "dog", "duel")]
    )
    spammer, stranger, good = (engine.posteriors.get(m["context"], "1").confidence for m in first)
    assert spammer + 0.05 < stranger < good - 0.03
    assert engine.posteriors.get("duel", "1").probabilities["dog"] > 0.6


def test_without_sharing_a_known_spammer_starts_afresh():
    engine = fitted(history(["no", "yes"]), share_trust=False)
    feed(engine, [label("1", who, "cat", f"new-{who}") for who in ("spammer", "stranger")])
    assert engine.posteriors.get("new-spammer", "1").confidence == engine.posteriors.get("new-stranger", "1").confidence


@pytest.mark.parametrize("classes", [2, 10, 100, 1000])
def test_it_beats_the_vote_with_any_number_of_classes(classes):
    crowd = Crowd(Design(labels=9000, labels_per_item=3, classes=classes))
    labels, truth = crowd.messages(crowd.assignments), crowd.gold()
    engine = fitted(labels)
    assert accuracy(engine, truth) > accuracy(fitted(labels, model="vote"), truth) + 0.01
    posteriors = results(engine).values()
    assert all(sum(p.probabilities.values()) + (p.other or 0) == pytest.approx(1, abs=1e-4) for p in posteriors)
    assert all(0 < p.confidence == p.probabilities[p.label] < 1 for p in posteriors)
    # Three labels cannot show that errors are independent, so the prior keeps the model on the cautious side.
    assert -0.15 < np.mean([p.confidence for p in posteriors]) - accuracy(engine, truth) < 0.03


def test_memory_does_not_grow_with_the_square_of_the_classes():
    def state_bytes(classes):
        crowd = Crowd(Design(labels=10_000, classes=classes, contexts=1))
        return fitted(crowd.messages(crowd.assignments)).stats.engine().state_bytes

    assert state_bytes(2000) < 2 * state_bytes(30)


@pytest.mark.parametrize("classes", [2, 5, 60])
def test_a_stream_ends_where_a_batch_does(classes):
    crowd = Crowd(Design(labels=3000, classes=classes, window=600))
    labels, engine = crowd.messages(crowd.assignments), fitted()
    for start in range(0, len(labels), 50):
        feed(engine, labels[start : start + 50], converge=False).sweep()
    engine.converge()
    batch = results(fitted(labels))
    assert max(abs(p.confidence - batch[key].confidence) for key, p in results(engine).items()) < 0.03


def test_errors_that_annotators_share_lower_the_confidence():
    def confidence(shared):
        rng, labels = np.random.default_rng(0), []
        for item in range(600):
            skill = rng.beta(2, 0.67) if shared else 0.75
            labels += [label(str(item), str(j), int(item % 2 == (rng.random() < skill))) for j in range(9)]
        return np.mean([p.confidence for p in results(fitted(labels)).values() if max(p.votes.values()) == 7])

    assert confidence(shared=True) < confidence(shared=False) - 0.08


def test_labels_that_nothing_checks_are_no_surer_than_the_prior():
    labels = [label(item, item % 5, item // 7 % 2) for item in range(3000)]
    for engine in (feed(fitted(), labels, converge=False), fitted(labels)):
        assert max(p.confidence for p in results(engine).values()) < 0.75


def test_a_weak_crowd_is_not_sure_of_itself():
    """Many annotators, each barely better than chance at six levels, lean toward the same wrong level of an item."""
    rng, labels, truth = np.random.default_rng(0), [], {}
    for item in range(300):
        truth["c", str(item)], lure = str(item % 6), rng.integers(6)
        answers = rng.choice([item % 6, lure, -1], 10, p=[0.2, 0.2, 0.6])
        for j, answer in zip(rng.permutation(300), answers, strict=False):
            labels.append(label(str(item), str(j), int(rng.integers(6) if answer < 0 else answer)))
    engine = fitted(labels)
    assert np.mean([p.confidence for p in results(engine).values()]) < accuracy(engine, truth) + 0.1
