"""Predictions must name the classes that the labels do."""

import pandas as pd
import pytest

from streamctx import Aggregator, fit_predict
from tests.support.command import streamctx
from tests.support.engines import label

CAUSE = "classes, such as '0', '1', match none of the labels', such as 'cat', 'dog'"
NUMBERED = {"0": 0.9, "1": 0.1}


def labels(context="c"):
    return [label("a", "ann", "cat", context), label("b", "ann", "dog", context)]


def predict(item, probabilities, context="c"):
    return label(item, "net", probabilities, context, op="predict")


def test_predictions_in_other_classes_are_refused(project):
    project.write(*labels())
    [reason] = project.refusals(
        predict("x", {"Cat": 0.5, "fox": 0.5}), predict("y", NUMBERED), predict("z", {"fox": 1})
    )
    assert CAUSE in reason
    assert (project.result("y"), project.result("z").label) == (None, "fox")


def test_they_are_refused_beside_the_first_labels_too(project):
    [reason] = project.refusals(predict("x", NUMBERED), *labels())
    assert CAUSE in reason


def test_those_that_came_before_the_labels_are_then_ignored(project):
    project.write(predict("a", NUMBERED), predict("x", NUMBERED))
    assert project.result("x").label == "0"
    project.write(*labels())
    assert (list(project.result("a").probabilities), project.result("x")) == (["cat", "dog"], None)
    assert project.context("c").n_ignored == 2


def test_any_instance_refuses_them(clients):
    first, second = clients
    first.send([*labels("c"), *labels("d")])
    receipt = second.send([predict("x", NUMBERED, "c"), predict("x", {"cat": 1}, "c"), predict("x", NUMBERED, "d")])
    assert (receipt.accepted, sorted(each.index for each in receipt.rejected)) == (1, [0, 2])


def test_the_verb_raises_at_once():
    crowd = Aggregator()
    crowd.predict("early", "net", NUMBERED)
    crowd.update("a", "ann", "cat")
    crowd.update("b", "ann", "dog")
    for _ in range(2):
        with pytest.raises(ValueError, match=CAUSE):
            crowd.predict("x", "net", {0: 0.9, 1: 0.1})
    assert [posterior.item for posterior in crowd.posteriors()] == ["a", "b"]


def test_a_file_and_a_frame_of_them_are_refused(tmp_path):
    (given := tmp_path / "labels.csv").write_text("item,annotator,label\na,ann,cat\nb,ann,dog\n")
    (predicted := tmp_path / "net.csv").write_text("item,0,1\na,0.9,0.1\n")
    result = streamctx("aggregate", given, "--predictions", predicted)
    assert (result.returncode, result.stdout) == (1, "")
    assert CAUSE in result.stderr
    (crowd := Aggregator()).update_from(given)
    with pytest.raises(ValueError, match=CAUSE):
        crowd.update_from(predicted, predictions=True)
    with pytest.raises(ValueError, match=CAUSE):
        fit_predict(pd.read_csv(given), predictions=pd.DataFrame([[0.9, 0.1]], index=["a"]))
