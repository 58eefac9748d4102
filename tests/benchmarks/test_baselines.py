import numpy as np
import pytest
from scipy.special import digamma, expit

from benchmarks.paper.baselines import Binary, baseline, vote_shares

METHODS = ("R", "XV", "V")


def crowd(accuracy: list[list[float]], *, items: int = 3000, balance: float = 0.5) -> tuple[Binary, np.ndarray]:
    """Every annotator labels every item; `accuracy` is by context and annotator."""
    rng, right = np.random.default_rng(0), np.array(accuracy)
    context, truth = np.arange(items) % len(right), rng.random(items) < balance
    item, annotator = np.divmod(np.arange(items * right.shape[1]), right.shape[1])
    label = truth[item] == (rng.random(len(item)) < right[context[item], annotator])
    return Binary(item, annotator, label.astype(int), context), truth


def test_the_vote_gives_each_item_its_share():
    data = Binary(np.array([0, 0, 0, 1, 1]), np.array([0, 1, 2, 0, 1]), np.array([1, 1, 0, 0, 1]), np.zeros(2, int))
    assert vote_shares(data) == pytest.approx([2 / 3, 1 / 2])


def test_a_lone_label_reaches_the_fixed_point_worked_out_by_hand():
    lone = Binary(*(np.array([number]) for number in (0, 0, 1, 0)))
    for method in ("V", "XV"):
        found = baseline(lone, method, pooled=True)
        (q,) = found.truth
        log_odds = digamma(2 + q) - digamma(3 + q) - digamma(2 - q) + digamma(4 - q)
        log_odds += (digamma(1 + q) - digamma(2 - q)) * (method == "XV")
        assert q == pytest.approx(expit(log_odds), abs=1e-4)
        assert found.expertise[0] == pytest.approx([2 / (4 - q), (2 + q) / (3 + q)], abs=1e-4)


def test_the_mode_counts_one_extra_right_answer():
    labels = np.ones((4, 30), int)
    labels[0, 0] = 0  # the only slip; so many others agree that the truth is not in doubt
    item, annotator = np.indices(labels.shape).reshape(2, -1)
    found = baseline(Binary(item, annotator, labels.ravel(), np.zeros(4, int)), "R", pooled=True)
    assert found.expertise[:2, 1] == pytest.approx([4 / 5, 1], abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_known_accuracies_are_recovered_and_beat_the_vote(method):
    accuracy = [0.95, 0.9, 0.7, 0.5, 0.3]
    data, truth = crowd([accuracy])
    found = baseline(data, method, pooled=True)
    assert found.expertise[:5] == pytest.approx(np.array([accuracy, accuracy]).T, abs=0.04)
    assert np.mean((found.truth > 0.5) == truth) > np.mean((vote_shares(data) > 0.5) == truth) + 0.05


@pytest.mark.parametrize("method", METHODS)
def test_pooling_hides_a_difference_between_contexts(method):
    data, _ = crowd([[0.9, 0.9, 0.9, 0.9], [0.1, 0.9, 0.9, 0.9]])
    first_annotator = [0, 4]  # their labels on an item of each context
    apart, pooled = (
        baseline(data, method, pooled=how).expertise[first_annotator].mean(axis=1) for how in (False, True)
    )
    assert apart == pytest.approx([0.9, 0.1], abs=0.04)
    assert pooled == pytest.approx([0.5, 0.5], abs=0.04)


def test_only_v_keeps_the_class_balance_fixed():
    data, _ = crowd([[0.8] * 5], balance=0.1)
    share = {method: baseline(data, method, pooled=True).truth.mean() for method in METHODS}
    assert [share["R"], share["XV"]] == pytest.approx([0.1, 0.1], abs=0.02)
    assert share["V"] > 0.25
