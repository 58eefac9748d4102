"""The accuracy that the docs promise. All but the simulated ones need the public data sets."""

from statistics import fmean

import numpy as np
import pytest

from benchmarks import stopping, suggestions
from benchmarks.accuracy import real
from benchmarks.accuracy.categorical import STREAM, Group, mean_of
from benchmarks.cases import load, load_group
from benchmarks.fitting import fit, published, vote_accuracy
from benchmarks.paper import synthetic
from benchmarks.paper.methods import means
from benchmarks.replay import Rule

MOST_STREAMED = 6000  # labels; the larger cases are left to the benchmark


@pytest.fixture(scope="module")
def groups(datasets):
    return {name: Group.read(datasets, name) for name in ("single", "multi")}


@pytest.mark.parametrize(
    ("name", "accuracy", "log_loss", "ece", "worst"),
    [("single", 0.826, 0.52, 0.08, -0.02), ("multi", 0.790, 0.51, 0.09, -0.025)],
)
def test_the_default_model_is_accurate_and_calibrated(groups, name, accuracy, log_loss, ece, worst):
    group = groups[name]
    found = mean_of(group.cases)
    assert found.accuracy >= accuracy
    assert found.log_loss <= log_loss
    assert found.ece <= ece
    assert group.worst_against_vote(group.figures()) >= worst


@pytest.mark.parametrize("name", ["single", "multi"])
def test_a_stream_ends_where_a_batch_does(groups, name):
    cases = [fits for fits in groups[name].cases if len(fits.case.labels) <= MOST_STREAMED]
    assert mean_of(cases, stream=STREAM).accuracy == pytest.approx(mean_of(cases).accuracy, abs=0.003)
    assert min(fits.agreement(stream=STREAM) for fits in cases) >= 0.98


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


def test_the_default_rule_matches_the_full_vote_on_two_fifths_of_the_labels(datasets):
    cases = [load(datasets / "single" / name) for name in stopping.SETS]
    # The fewer a set's items, the more its result varies between shuffles.
    shuffles = [min(stopping.SHUFFLES, 1 + 2000 // len(case.gold)) for case in cases]
    found = [stopping.Replays.of([case], Rule(), n) for case, n in zip(cases, shuffles, strict=True)]
    assert fmean(replays.mean("accuracy") for replays in found) >= fmean(map(vote_accuracy, cases))
    assert fmean(replays.mean("saved") for replays in found) >= 0.6


def test_the_hierarchy_beats_pooling_and_separate_fits_on_the_synthetic_defaults():
    errors, rmse = map(means, synthetic.trials(synthetic.Size(), seeds=40))
    assert errors["robust"] <= 0.14
    assert rmse.pop("robust") < min(rmse.values())


def test_suggestions_beat_random_assignment_at_the_same_budget():
    suggested, at_random = suggestions.compare(suggestions.CROWD, seeds=3, policies=("suggested", "random item"))
    assert (suggested.mean(axis=1) > at_random.mean(axis=1)).all()
