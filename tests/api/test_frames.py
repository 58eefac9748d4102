import numpy as np
import pandas as pd
import pytest

from streamctx.api.frames import fit_predict, fit_predict_proba


def frame(tasks=(9, 7, 8), labels=(1, 0, 1)):
    """Three workers who agree on every task."""
    rows = np.repeat(np.arange(len(tasks)), 3)
    columns = {"task": pd.Series(tasks).iloc[rows], "label": pd.Series(labels).iloc[rows]}
    return pd.DataFrame(columns).reset_index(drop=True).assign(worker=list("abc") * len(tasks))


def test_results_have_crowd_kits_shapes_and_names():
    index = pd.Index([9, 7, 8], name="task")
    pd.testing.assert_series_equal(fit_predict(frame()), pd.Series([1, 0, 1], index, name="agg_label"))
    probabilities = fit_predict_proba(frame())
    pd.testing.assert_index_equal(probabilities.index, index)
    pd.testing.assert_index_equal(probabilities.columns, pd.Index([0, 1], name="label"))
    assert probabilities.sum(axis=1).tolist() == pytest.approx([1, 1, 1], abs=1e-3)
    assert probabilities.idxmax(axis=1).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        *(
            pd.Series([2, 0, 2], dtype=dtype)
            for dtype in ("int8", "Int64", "float32", "bool", "str", "category", object)
        ),
        pd.Series(["Yes ", "01", "Yes "]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_values_and_dtype(labels):
    result = fit_predict(frame(labels=labels))
    assert (result.tolist(), result.dtype) == (labels.tolist(), labels.dtype)
    assert set(fit_predict_proba(frame(labels=labels)).columns) == set(labels)


@pytest.mark.parametrize(
    "tasks",
    [
        pd.Series([9, 7, 8], dtype="uint8"),
        pd.Series([7, "7", " 7"], dtype=object),
        pd.Series(pd.Categorical(["z", "a", "m"], categories=["a", "m", "unused", "z"])),
        pd.Series(pd.to_datetime(["2020-03-01", "2020-01-01", "2020-02-01"])),
    ],
    ids=lambda tasks: str(tasks.dtype),
)
def test_tasks_keep_their_values_and_dtype(tasks):
    result = fit_predict(frame(tasks, labels=("x", "y", "z")))
    assert (result.to_dict(), result.index.dtype) == (dict(zip(tasks, "xyz", strict=True)), tasks.dtype)


def test_true_labels_are_gold_and_may_name_other_tasks():
    assert fit_predict(frame(), pd.Series({7: 5, 100: 0})).to_dict() == {9: 1, 7: 5, 8: 1}
    with pytest.raises(ValueError, match="none of the tasks"):
        fit_predict(frame(), pd.Series({"7": 1}))


def test_a_missing_label_is_a_skip_and_the_last_row_wins():
    data = frame(labels=(1, None, 0))
    data = pd.concat([data, data[data.task == 9].assign(label=0)])
    assert fit_predict(data).to_dict() == {9: 0, 8: 0}


def test_a_context_column_joins_the_index():
    data = pd.concat([frame().assign(context="a"), frame(labels=("x", "x", "y")).assign(context="b")])
    assert fit_predict(data)["b"].tolist() == ["x", "x", "y"]
    probabilities = fit_predict_proba(data)
    assert probabilities.index.names == ["context", "task"]
    assert probabilities.loc[("a", 9), "x"] == 0


def test_a_declared_class_has_a_column_though_nobody_chose_it():
    assert fit_predict_proba(frame(), classes=np.arange(3)).columns.tolist() == [0, 1, 2]


def test_rows_sum_to_one_with_more_classes_than_a_posterior_lists():
    probabilities = fit_predict_proba(frame(range(120), range(120)))
    assert probabilities.shape == (120, 120)
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-3)


def test_real_labels_need_their_type():
    data = frame(labels=(1.5, 20, 3))
    with pytest.raises(ValueError, match=r'row 0: .*type="scalar"'):
        fit_predict(data)
    assert fit_predict(data, type="scalar").tolist() == pytest.approx([1.5, 20, 3], abs=0.5)
    with pytest.raises(ValueError, match="no class probabilities"):
        fit_predict_proba(data, type="scalar")


def test_an_empty_frame_gives_empty_results():
    assert fit_predict(frame().iloc[:0]).empty
    assert fit_predict_proba(frame().iloc[:0]).empty


def test_a_missing_column_or_name_is_named():
    with pytest.raises(ValueError, match="no `worker` column"):
        fit_predict(frame().drop(columns="worker"))
    with pytest.raises(ValueError, match="row 3: `task` is missing"):
        fit_predict(frame(tasks=(1, None, 2)))


def test_too_many_classes_are_refused_by_name():
    data = pd.DataFrame({"task": range(10_001), "worker": "w", "label": range(10_001)})
    with pytest.raises(ValueError, match=r'limit of 10,000.*type="scalar"'):
        fit_predict(data)


def test_gold_may_be_a_dictionary():
    data = pd.DataFrame({"task": [7, 8], "worker": "w", "label": [1, 0]})
    assert fit_predict(data, {8: 1})[8] == 1


WIDE = pd.DataFrame({"Ann": [1, 0, 1], "Bob": [1, None, 1], "Cy": [0, 0, 1]}, index=["s1", "s2", "s3"])


@pytest.mark.parametrize(
    ("data", "wide"),
    [
        (WIDE, True),
        (WIDE.assign(length=[10, 20, 30]), ["Ann", "Bob", "Cy"]),
        (WIDE.set_axis(["rater_1", "rater_2", "rater_3"], axis=1), False),
        (WIDE.set_axis(["rater_1", "rater_2", "rater_3"], axis=1).reset_index(names="item"), False),
    ],
)
def test_a_frame_may_have_a_column_for_each_rater(data, wide):
    assert fit_predict(data, wide=wide).to_dict() == {"s1": 1, "s2": 0, "s3": 1}
    assert fit_predict_proba(data, wide=wide, model="vote").loc["s1"].tolist() == pytest.approx(
        [1 / 3, 2 / 3], abs=1e-5
    )


def test_a_wide_frame_with_a_task_twice_is_refused():
    with pytest.raises(ValueError, match="'s1' has several rows"):
        fit_predict(WIDE.rename(index={"s2": "s1"}), wide=True)


def test_a_frame_may_have_the_column_names_of_a_file():
    assert fit_predict(pd.DataFrame({"item": [7], "annotator": ["a"], "answer": ["x"]})).to_dict() == {7: "x"}


def test_predictions_come_as_a_frame_of_probabilities_and_their_tasks_need_no_labels():
    data = pd.DataFrame({"task": [7, 7], "worker": ["a", "b"], "label": [1, {0: 0.1, 1: 0.9}]})
    predictions = pd.DataFrame({0: [0.5, 0.75], 1: [0.5, 0.25]}, index=[7, 8])
    assert fit_predict(data, predictions=predictions).to_dict() == {7: 1, 8: 0}
    probabilities = fit_predict_proba(data, predictions=predictions)
    assert probabilities.index.name == "task"
    assert probabilities.loc[8].to_dict() == pytest.approx({0: 0.75, 1: 0.25})


def test_comparisons_give_scores_by_candidate_and_every_row_counts():
    rows = [
        ("ann", 1, 2, 2),
        ("ann", 1, 2, 2),
        ("ann", 2, 1, 1),
        ("bob", 1, 3, 1),
        ("bob", 3, 1, "tie"),
        ("bob", 2, 3, None),
    ]
    data = pd.DataFrame(rows, columns=["worker", "left", "right", "label"])
    scores = fit_predict(data)
    assert (scores.name, scores.index.tolist()) == ("agg_score", [2, 1, 3])
    assert fit_predict(data.assign(context=7), true_labels={(7, 3): 0.5})[7, 3] == 0.5
    with pytest.raises(ValueError, match="row 0: `label` 3 is neither"):
        fit_predict(data.assign(label=3))


def test_texts_give_a_consensus_by_task():
    data = pd.DataFrame({"task": 7, "worker": [1, 2, 3], "text": ["a b x", "a y c", "z b c"]})
    texts = fit_predict(data)
    assert (texts.name, texts.to_dict()) == ("agg_text", {7: "a b c"})


def test_probabilities_may_be_json_as_read_csv_leaves_them():
    data = pd.DataFrame({"task": 7, "worker": ["a", "b"], "label": [{"cat": 0.2, "dog": 0.8}, "dog"]})
    as_json = data.assign(label=['{"cat": 0.2, "dog": 0.8}', "dog"])
    pd.testing.assert_frame_equal(fit_predict_proba(as_json), fit_predict_proba(data))
    assert fit_predict(as_json.head(1), type="text")[7] == '{"cat": 0.2, "dog": 0.8}'


def test_lists_of_options_give_a_yes_or_no_for_each():
    data = pd.DataFrame({"task": [7, 7, 8, 8], "worker": list("abab"), "label": [["x"], '["X"]', [], None]})
    labels = fit_predict(data, true_labels={8: ["y"]}, options=["x", "y"])
    assert labels.unstack("context").to_dict("list") == {"default/x": ["yes", "no"], "default/y": ["no", "yes"]}
    with pytest.raises(ValueError, match=r"row 0: .* not one of the declared options"):
        fit_predict(data, options=["y", "z"])
    with pytest.raises(ValueError, match="`options`"):
        fit_predict(data)


def test_an_ordered_categorical_gives_a_scale_its_levels():
    ratings = pd.Categorical(["low", "mid", "mid"], ["low", "mid", "high"], ordered=True)
    data = pd.DataFrame({"task": 7, "worker": list("abc"), "label": ratings})
    assert fit_predict_proba(data, type="ordinal").columns.tolist() == ["low", "mid", "high"]


def test_groups_go_by_the_workers_own_names():
    data = pd.DataFrame({"task": 0, "worker": ["g1", "g2", "g3", "x"], "label": list("aaab")})
    assert fit_predict_proba(data, model="vote", groups={"g": ["g*"]}).loc[0, "a"] == pytest.approx(0.5)
    sides = data.assign(left="a", right="b")
    assert fit_predict(sides, type="pairwise", model="vote", groups={"g": ["g*"]})["a"] == pytest.approx(0, abs=0.01)
