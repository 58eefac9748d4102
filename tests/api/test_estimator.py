"""`Estimator`, the likeliest mistakes, and what a notebook shows."""

import copy
import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

from streamctx import Aggregator, Client, Estimator, fit_predict_proba
from streamctx.core import progress

CLASSES = ["cat", "dog", "fox"]
ACCURACY = {"ann": 0.95, "bob": 0.85, "cy": 0.8, "di": 0.75, "ed": 0.35}


def crowd(n_tasks=150):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.choice(CLASSES, n_tasks), pd.RangeIndex(100, 100 + n_tasks, name="task"))
    rows = [
        (task, worker, right if rng.random() < accuracy else rng.choice([c for c in CLASSES if c != right]))
        for task, right in truth.items()
        for worker, accuracy in ACCURACY.items()
    ]
    return pd.DataFrame(rows, columns=["task", "worker", "label"]), truth


DATA, TRUTH = crowd()
BATTLES = pd.DataFrame({"worker": [*"abab"], "left": [*"xxyy"], "right": [*"yyzz"], "label": [*"xxyy"]})


@pytest.fixture(scope="module")
def fitted():
    return Estimator().fit(DATA)


@pytest.mark.parametrize("estimator", [Estimator(n_iter=100), Estimator(100), Estimator(n_iter=1, tol=1e-5)])
def test_crowd_kits_calls_run_and_converge(estimator, fitted):
    labels = estimator.fit_predict(DATA)
    pd.testing.assert_series_equal(labels, fitted.labels_)
    assert (labels.name, labels.index.name) == ("agg_label", "task")
    assert (labels == TRUTH).mean() > 0.95


def test_skills_and_errors_are_indexed_as_crowd_kits(fitted):
    skills, errors = fitted.skills_, fitted.errors_
    assert (skills.name, skills.index.name) == ("skill", "worker")
    assert list(skills.sort_values(ascending=False).index) == list(ACCURACY)
    aggregator = Aggregator()
    aggregator.update_from(DATA)
    assert skills.to_dict() == pytest.approx({c.annotator: c.accuracy.mean for c in aggregator.annotators()}, abs=0.01)
    assert (errors.index.names, list(errors.columns)) == (["worker", "label"], CLASSES)
    assert errors.groupby("worker").sum().to_numpy() == pytest.approx(1)
    joined = DATA.join(fitted.probas_, on="task").query("worker == 'ann'")
    counts = joined.groupby("label")["dog"].sum()
    assert errors.loc["ann"]["dog"].to_dict() == pytest.approx((counts / counts.sum()).to_dict())


def test_errors_give_a_row_to_the_label_and_a_column_to_the_truth():
    data = DATA.assign(label=DATA["label"].where(DATA["worker"] != "ed", DATA["task"].map(TRUTH).replace("cat", "dog")))
    errors = Estimator().fit(data).errors_
    assert errors.loc[("ed", "dog"), "cat"] > 0.9 > 0.1 > errors.loc[("ed", "fox"), "cat"]


def test_the_likeliest_mistakes_come_first(fitted):
    issues = fitted.label_issues()
    assert list(issues.columns) == ["task", "worker", "label", "suggested", "p_wrong"]
    assert sorted(map(tuple, issues[DATA.columns].to_numpy())) == sorted(map(tuple, DATA.to_numpy()))
    assert issues["p_wrong"].is_monotonic_decreasing
    assert issues["suggested"].tolist() == fitted.labels_[issues["task"]].tolist()
    is_wrong = issues["label"] != issues["task"].map(TRUTH)
    assert is_wrong.head(150).mean() > 0.95
    of_labels = fitted.probas_.stack()[pd.MultiIndex.from_frame(issues[["task", "label"]])]
    assert issues["p_wrong"].to_numpy() == pytest.approx(1 - of_labels.to_numpy(), abs=1e-6)


def test_predictions_show_up_a_lone_wrong_label():
    data = pd.DataFrame({"task": TRUTH.index, "worker": "ann", "label": TRUTH.to_numpy()})
    data.loc[7, "label"] = next(name for name in CLASSES if name != TRUTH[107])
    model = pd.get_dummies(TRUTH).astype(float) * 0.85 + 0.05
    for predictions in (model, {"small": model, "large": model}):
        first = Estimator().fit(data, predictions=predictions).label_issues().iloc[0]
        assert (first["task"], first["worker"]) == (107, "ann")


def test_issues_leave_out_skips_and_keep_contexts_and_spellings():
    labels = ["Yes", "yes", "no", None, {"yes": 0.2, "no": 0.8}]
    data = pd.DataFrame({"context": "q", "task": 1, "worker": [*"abcde"], "label": labels})
    estimator = Estimator().fit(data, pd.Series({("q", 1): "no"}))
    issues = estimator.label_issues()
    assert issues[["context", "worker", "suggested", "p_wrong"]].to_numpy().tolist() == [
        ["q", "a", "no", 1],
        ["q", "b", "no", 1],
        ["q", "c", "no", 0],
        ["q", "e", "no", 0],
    ]
    assert estimator.errors_.index.names == ["context", "worker", "label"]


def test_the_aggregator_ranks_labels_as_the_estimator_does(fitted):
    aggregator = Aggregator()
    aggregator.update_from(DATA)
    issues = aggregator.label_issues(limit=50)
    assert [issue.p_wrong for issue in issues] == pytest.approx(fitted.label_issues()["p_wrong"][:50], abs=0.01)
    assert all(issue.suggested != issue.label for issue in issues)


@pytest.mark.parametrize("by", ["task", "worker"])
def test_a_fit_in_parts_gives_the_fit_of_the_whole(fitted, by):
    estimator = Estimator()
    for _, part in DATA.groupby(pd.factorize(DATA[by])[0] % 3):
        assert len(estimator.partial_fit(part).labels_) >= 50
    pd.testing.assert_frame_equal(estimator.probas_.sort_index(), fitted.probas_, atol=0.03)
    assert len(estimator.label_issues()) == len(DATA)
    assert len(estimator.fit(DATA.head(5)).labels_) == 1


@pytest.mark.parametrize(
    ("first", "second", "settings", "standing"),
    [
        ({}, {}, {}, ["dog"]),
        ({}, {}, {"repeats": "first"}, ["cat"]),
        ({}, {}, {"repeats": "all"}, ["cat", "dog"]),
        ({"sample": 0}, {"sample": 1}, {}, ["cat", "dog"]),
        ({"time": "2026-02-01"}, {"time": "2026-01-01"}, {"repeats": "last"}, ["cat"]),
    ],
)
def test_a_later_frame_corrects_a_label_unless_told_otherwise(first, second, settings, standing):
    row = pd.DataFrame({"task": [1], "worker": "ann"})
    estimator = Estimator(**settings).fit(row.assign(label="cat", **first))
    assert sorted(estimator.partial_fit(row.assign(label="dog", **second)).label_issues()["label"]) == standing


def test_a_bad_frame_changes_nothing(fitted):
    estimator, new = Estimator().fit(DATA), pd.DataFrame({"task": [1], "worker": "zed", "label": "cat"})
    with pytest.raises(ValueError, match="predictions"):
        estimator.partial_fit(new, predictions=pd.DataFrame({"a": [0.5], "b": [0.5]}, [1]))
    with pytest.raises(ValueError, match="`context`"):
        estimator.partial_fit(new.assign(context="q"))
    with pytest.raises(ValueError, match="another kind"):
        estimator.partial_fit(BATTLES)
    pd.testing.assert_frame_equal(estimator.probas_, fitted.probas_)


def test_comparisons_have_scores_and_skills_and_no_probabilities():
    estimator = Estimator().fit(BATTLES.head(2)).partial_fit(BATTLES.tail(2))
    assert (list(estimator.labels_.index), list(estimator.skills_.index)) == ([*"xyz"], [*"ab"])
    with pytest.raises(ValueError, match="no class probabilities"):
        estimator.label_issues()


def test_it_clones_as_scikit_learn_does(fitted):
    params = {"n_iter": 100, "model": "vote", "classes": CLASSES}
    clone = Estimator(**Estimator(**params).fit(DATA).get_params(deep=False))
    assert clone.get_params() == params
    assert clone.get_params()["classes"] is CLASSES
    assert not hasattr(clone, "labels_")
    pd.testing.assert_frame_equal(clone.fit_predict_proba(DATA), fit_predict_proba(DATA, model="vote"))
    pd.testing.assert_series_equal(clone.set_params(model=None).fit_predict(DATA), fitted.labels_)
    with pytest.raises(ValueError, match="unknown field `modle`"):
        clone.set_params(modle="vote")


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda estimator: pickle.loads(pickle.dumps(estimator))])
def test_a_copy_keeps_the_fit_and_goes_on_alone(copied):
    first = Estimator(confidence=0.9).fit(DATA.head(500))
    second = copied(first)
    pd.testing.assert_frame_equal(second.probas_, first.probas_)
    pd.testing.assert_frame_equal(second.label_issues(), first.label_issues())
    assert (len(second.partial_fit(DATA.tail(250)).labels_), len(first.labels_)) == (150, 100)
    assert copied(Estimator(model="vote")).get_params() == {"model": "vote"}


def test_objects_say_what_they_hold(fitted):
    aggregator = Aggregator(model="vote")
    aggregator.update("photo1", "ann", "cat")
    assert repr(aggregator) == "<Aggregator(model='vote'): 1 label in 1 context>"
    [label], [issue] = aggregator.labels(), aggregator.label_issues()
    assert repr(label).startswith("Label(context='default', item='photo1', annotator='ann', label='cat', time=")
    assert "None" not in repr([label, issue, aggregator.posteriors(), aggregator.contexts()])
    assert repr(Estimator(model="vote")) == "Estimator(model='vote')"
    assert repr(fitted) == "<Estimator(): fitted to 750 rows by 5 workers>"
    assert repr(Client("http://127.0.0.1:1", token="secret")) == "Client('http://127.0.0.1:1')"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(("stream", "is_shown"), [(Terminal, True), (Notebook, True), (io.StringIO, False)])
def test_a_long_fit_shows_progress_to_people_and_then_clears_it(monkeypatch, stream, is_shown):
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    Estimator().fit_predict(DATA)
    shown = sys.stderr.getvalue()
    assert ("adding labels: 750 of 750" in shown, "converging: " in shown, shown.endswith(" \r")) == (is_shown,) * 3


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (["04", "4", "4.0", "5"] * 5, {"type": "ordinal"}),
        ([f"class {n // 2}" for n in range(400)], {}),
        ([True, True, True, False] * 5, {}),
        ([["a", "b"], ["a"], ["a"], []] * 5, {"options": ["a", "b"]}),
    ],
)
def test_every_label_is_ranked_however_its_class_is_spelled(labels, settings):
    data = pd.DataFrame({"task": np.arange(len(labels)) // 4, "worker": np.arange(len(labels)) % 4, "label": labels})
    estimator = Estimator(**settings).fit(data)
    issues = estimator.label_issues()
    assert len(issues) == len(data) * len(settings.get("options", "a"))
    assert issues.loc[issues["label"] == issues["suggested"], "p_wrong"].max() < 0.75
    assert len(estimator.errors_)
