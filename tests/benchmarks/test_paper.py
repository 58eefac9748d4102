import numpy as np
import pytest
from scipy.special import digamma

from benchmarks.cases import DataError
from benchmarks.paper import birds, quadrature, synthetic
from benchmarks.paper.baselines import Estimates
from benchmarks.paper.methods import truth_errors


def test_synthetic_labels_are_as_accurate_as_their_expertise_says():
    case, expertise = synthetic.sample(synthetic.Size(items=200), np.random.default_rng(0))
    truth = np.array([int(case.gold[key]) for key in case.keys.tolist()])
    right, stated = case.labels.label.numbers(int) == truth, expertise[np.arange(len(truth)), truth]
    for half in (stated < np.median(stated), stated >= np.median(stated)):
        assert right[half].mean() == pytest.approx(stated[half].mean(), abs=0.025)


def test_a_tie_is_half_an_error():
    case, _ = synthetic.sample(synthetic.Size(items=4, contexts=1), np.random.default_rng(0))
    truth = np.array([float(case.gold[key]) for key in case.keys.values])
    said = np.array([truth[0], truth[1], 1 - truth[2], 0.5])
    assert truth_errors(case, {"some": Estimates(said, np.zeros((0, 2)))}) == {"some": 1.5 / 4}


def test_quadrature_with_no_context_gives_the_priors_means():
    row = quadrature.Row(np.ones(2), np.zeros((2, 0)), np.zeros((2, 0)))
    assert row.conditional_means() == pytest.approx([5, 2], rel=1e-3)
    assert row.joint_means() == pytest.approx([5, 2], rel=1e-3)


def test_the_engines_trust_is_the_mean_of_the_gamma_that_matches_the_targets_gradient():
    row = quadrature.fitted_row(contexts=3, seed=0)
    alpha = row.challenge + row.fitted[:, None] + 1
    shape = 1 + row.fitted * (digamma(alpha.sum(axis=0)) - digamma(alpha)).sum(axis=1)
    rate = np.array([0.2, 0.5]) - row.log_expertise.sum(axis=1)
    assert row.fitted == pytest.approx(shape / rate, rel=1e-3)
    gradient = [(row.log_target(*row.fitted + step) - row.log_target(*row.fitted)) / 1e-6 for step in 1e-6 * np.eye(2)]
    assert gradient == pytest.approx((shape - 1) / row.fitted - rate, abs=1e-3)


def test_birds_show_three_labels_and_are_scored_on_the_vote_of_all(tmp_path):
    answers = {(1, 7): "11100", (2, 7): "00001", (1, 8): "1100"}  # by image and attribute
    lines = (f"{i} {a} {said} 2 {worker}\n" for (i, a), all_ in answers.items() for worker, said in enumerate(all_))
    (path := tmp_path / "labels.txt").write_text("".join(lines))
    case = birds.sample(birds.read_cub(path), birds.Size(), np.random.default_rng(0))
    assert case.gold == {("7", "1"): "1", ("7", "2"): "0"}
    assert np.bincount(case.keys.codes).tolist() == [3, 3, 3]


@pytest.mark.parametrize("line", ["1 1 0 3 27.708", "1 1 0 3", "1 1 4 3 9"])
def test_another_kind_of_bird_file_is_refused(tmp_path, line):
    (path := tmp_path / "labels.txt").write_text(line)
    with pytest.raises(DataError, match="worker_id"):
        birds.read_cub(path)
