"""The accuracy that the docs promise. All but the simulated ones need the public data sets."""

import random
from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks import label_types, stopping, suggestions, tables
from benchmarks.accuracy import real, workflows
from benchmarks.accuracy.categorical import STREAM, Group, mean_of
from benchmarks.cases import load, load_group
from benchmarks.fitting import fit, published, scores_of, vote_accuracy
from benchmarks.honesty import audits
from benchmarks.honesty import cards as honest_cards
from benchmarks.honesty import real as honest_real
from benchmarks.paper import synthetic
from benchmarks.paper.methods import means
from benchmarks.replay import Rule
from streamctx import Estimator

MOST_STREAMED = 6000  # labels; the larger cases are left to the benchmark


@pytest.fixture(scope="module")
def groups(datasets):
    return {name: Group.read(datasets, name) for name in ("single", "multi", "hard", "rules")}


@pytest.mark.parametrize(
    ("name", "accuracy", "log_loss", "ece", "worst"),
    [
        ("single", 0.826, 0.505, 0.09, -0.02),
        ("multi", 0.795, 0.45, 0.09, -0.025),
        ("hard", 0.558, 1.209, 0.18, -0.025),
        ("rules", 0.74, 0.8, 0.13, 0.03),
    ],
)
def test_the_default_model_is_accurate_and_calibrated(groups, name, accuracy, log_loss, ece, worst):
    group = groups[name]
    found = mean_of(group.cases)
    assert found.accuracy >= accuracy > mean_of(group.cases, model="vote").accuracy
    assert found.log_loss <= log_loss
    assert found.ece <= ece
    assert group.worst_against_vote(group.figures()) >= worst


def test_panels_of_model_judges_are_accurate(datasets):
    assert mean_of(Group.read(datasets / "more", "panels").cases).accuracy >= 0.64


def test_ratings_by_peers_who_mostly_give_full_marks_are_accurate(datasets):
    assert scores_of(load(datasets / "more" / "ordinal" / "peer-grading"), classes=None).accuracy >= 0.78


def test_the_intervals_of_cards_cover(groups):
    checked = [honest_cards.check(fits.case) for name in ("single", "multi") for fits in groups[name].cases]
    coverage, _, interval_score = np.mean(list(filter(None, checked)), axis=0)
    assert coverage >= 0.85
    assert interval_score <= 0.42


def test_the_intervals_of_real_values_cover(datasets):
    cases = [case for name in ("scalar", "vector") for case in load_group(datasets / name)]
    coverage, log_loss = np.mean(list(map(honest_real.check, cases)), axis=0)
    assert coverage >= 0.9
    assert log_loss <= -0.7


def test_an_audit_mends_weak_crowds_and_what_then_settles_is_right(datasets):
    cases = [case for name in ("hard", "more/panels") for case in load_group(datasets / name)]
    cases = [case for case in cases if len(case.gold) >= audits.LEAST_GOLD]
    found = [audits.outcome(audits.audited(case, seed)) for case in cases for seed in range(audits.DRAWS)]
    mean = audits.Outcome(*np.nanmean(found, axis=0))
    assert mean.accuracy >= 0.72
    assert mean.log_loss <= 0.71
    assert mean.settled >= 0.35
    assert mean.right_when_settled >= 0.9


@pytest.mark.parametrize(
    ("workflow", "gain", "worst"),
    [
        ("random-20", 0.003, -0.03),
        ("random-100", 0.02, -0.02),
        ("contested-100", 0.02, -0.02),
        ("one-class-100", -0.005, -0.03),
        ("balanced-100", 0.005, -0.03),
        ("corrections-100", -0.005, -0.03),
        ("recheck", 0.0, -0.04),
    ],
)
def test_gold_pays_and_no_workflow_does_much_harm(groups, workflow, gain, worst):
    cases = groups["single"].cases + groups["multi"].cases
    outcomes = np.array([workflows.outcome(workflow, fits, seeds=2) for fits in cases])
    accuracy, log_loss, _ = (outcomes[:, 0] - outcomes[:, 1]).T
    assert accuracy.mean() >= gain
    assert accuracy.min() >= worst
    assert log_loss.mean() <= 0.01


def test_with_gold_a_stream_ends_where_a_batch_does(groups):
    cases = [fits for name in ("single", "multi") for fits in groups[name].cases]
    trials = [workflows.WORKFLOWS["random-100"](fits, 0) for fits in cases if len(fits.case.labels) <= MOST_STREAMED]
    assert min(trial.fits.agreement(stream=STREAM) for trial in trials) >= 0.98


def test_with_gold_the_cards_rank_model_judges_as_their_true_accuracy_does(datasets):
    case, right = load(datasets / "multi" / "llmbar"), defaultdict(list)
    for key, judge, label in zip(
        case.keys.tolist(), case.labels.annotator.tolist(), case.labels.label.tolist(), strict=True
    ):
        right[judge].append(label == case.gold[key])
    cards = fit(case.with_gold_given(100 / len(case.gold), np.random.default_rng(0))).cards.annotators()
    truly = [fmean(right[card.annotator]) for card in cards]
    assert spearmanr(truly, [card.accuracy.mean for card in cards]).statistic >= 0.8
    assert spearmanr(truly, [card.trust for card in cards]).statistic >= 0.8


@pytest.mark.parametrize("seed", range(5))
def test_answering_escalations_leaves_settled_items_settled(datasets, seed):
    case = load(datasets / "single" / "face")
    engine = fit(case, max_annotators=7)
    settled, escalated = (
        [(p.context, p.item) for p in engine.posteriors.page(status=s)[0]] for s in ("settled", "escalated")
    )
    engine.apply(case.with_gold_of(random.Random(seed).sample(escalated, 20)).labels)
    engine.converge()
    assert fmean(engine.posteriors.get(*key).status == "settled" for key in settled) >= 0.8


@pytest.mark.parametrize("name", ["single", "multi", "rules"])
def test_a_stream_ends_where_a_batch_does(groups, name):
    cases = [fits for fits in groups[name].cases if len(fits.case.labels) <= MOST_STREAMED]
    assert mean_of(cases, stream=STREAM).accuracy == pytest.approx(mean_of(cases).accuracy, abs=0.003)
    assert min(fits.agreement(stream=STREAM) for fits in cases) >= 0.98


def test_on_weak_crowds_a_stream_ends_near_where_a_batch_does(groups):
    """A crowd that is near chance has several fixed points, and many items that a slight difference can tip."""
    for fits in (fits for fits in groups["hard"].cases if len(fits.case.labels) <= MOST_STREAMED):
        streamed = fits.posteriors(stream=STREAM)
        for key, posterior in fits.posteriors().items():
            assert streamed[key].probabilities == pytest.approx(posterior.probabilities, abs=0.03)
        assert fits.agreement(stream=STREAM) >= 0.9


@pytest.mark.parametrize("name", ["single", "multi"])
def test_classes_need_not_be_declared(groups, name):
    cases = groups[name].cases
    assert mean_of(cases, classes=None).accuracy == pytest.approx(mean_of(cases).accuracy, abs=0.005)


@pytest.mark.parametrize(("name", "on_average"), [("scalar", 0.95), ("vector", 0.75)])
def test_real_values_beat_the_plain_mean(datasets, name, on_average):
    cases = load_group(datasets / name)
    ratios = [real.rmse(case, published(fit(case))) / real.plain_rmse(case, np.mean) for case in cases]
    assert fmean(ratios) <= on_average
    assert max(ratios) <= 1.02


@pytest.mark.slow
def test_the_default_rule_matches_the_full_vote_on_two_fifths_of_the_labels(datasets):
    cases = [load(datasets / "single" / name) for name in stopping.SETS]
    # The fewer a set's items, the more its result varies between shuffles.
    shuffles = [min(stopping.SHUFFLES, 1 + 2000 // len(case.gold)) for case in cases]
    found = [stopping.Replays.of([case], Rule(), n) for case, n in zip(cases, shuffles, strict=True)]
    assert fmean(replays.mean("accuracy") for replays in found) >= fmean(map(vote_accuracy, cases))
    assert fmean(replays.mean("saved") for replays in found) >= 0.6


@pytest.mark.slow
def test_the_hierarchy_beats_pooling_and_separate_fits_on_the_synthetic_defaults():
    errors, rmse = map(means, synthetic.trials(synthetic.Size(), seeds=40))
    assert errors["robust"] <= 0.14
    assert rmse.pop("robust") < min(rmse.values())


@pytest.mark.slow
def test_suggestions_beat_random_assignment_at_the_same_budget():
    suggested, at_random = suggestions.compare(suggestions.CROWD, seeds=3, policies=("suggested", "random item"))
    assert (suggested.mean(axis=1) > at_random.mean(axis=1)).all()


@pytest.mark.parametrize(
    ("group", "least", "most"),
    [
        ("ordinal", {"accuracy": 0.59}, {"log_loss": 1.15, "mae": 0.59}),
        ("soft", {"accuracy": 0.86}, {"log_loss": 0.36}),
        ("prior", {"accuracy": 0.792}, {"log_loss": 0.7}),
        ("pairwise", {"kendall_tau": 0.51}, {}),
        ("text", {}, {"wer": 0.281}),
    ],
)
def test_the_further_types_are_accurate_in_one_batch_and_as_a_stream(datasets, group, least, most):
    score, found = label_types.GROUPS[group], []
    for case in load_group(datasets / "types" / group):
        found.append(score(case, published(fit(case))))
        if len(case.labels) <= MOST_STREAMED:
            assert score(case, published(fit(case, stream=STREAM))) == pytest.approx(found[-1], abs=0.005)
    assert all(fmean(scores[metric] for scores in found) >= bound for metric, bound in least.items())
    assert all(fmean(scores[metric] for scores in found) <= bound for metric, bound in most.items())


def test_nine_in_ten_of_the_first_label_issues_are_wrong(datasets):
    labels, gold = tables.labels_and_gold(datasets / "single" / "dog")
    assert tables.are_wrong(Estimator().fit(labels).label_issues(), gold)[:500].mean() >= 0.9
