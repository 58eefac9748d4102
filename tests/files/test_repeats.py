"""Rows of one file or data frame that repeat an item and annotator."""

import json

import pandas as pd
import pytest

from streamctx import Aggregator, Client, fit_predict, fit_predict_proba
from tests.support.command import streamctx

ANSWERS = {"r1": "pass pass pass fail", "r2": "fail fail fail pass", "r3": "pass pass pass pass"}
VOTES = {"r1": {"fail": 1, "pass": 3}, "r2": {"fail": 3, "pass": 1}, "r3": {"pass": 4}}
BOTH_ORDERS = """prompt_id,judge,model_a,model_b,winner
p1,judge-x,kestrel,marten,model_a
p1,judge-x,marten,kestrel,model_b
p2,judge-x,kestrel,marten,model_a
p2,judge-x,marten,kestrel,model_a
p1,judge-x,marten,newt,model_a
p1,judge-x,newt,marten,model_a
p2,judge-x,marten,newt,model_a
p2,judge-x,newt,marten,model_b
p1,judge-x,kestrel,newt,model_a
p1,judge-x,newt,kestrel,model_b
"""


def frame(**numbered):
    """A judge's four calls for each item. Each keyword is a column, and a function of the call's number."""
    return pd.DataFrame(
        {"item": item, "judge": "judge-x", **{name: of(call) for name, of in numbered.items()}, "label": answer}
        for item, answers in ANSWERS.items()
        for call, answer in enumerate(answers.split())
    )


def seconds(call):
    return 1_700_000_000 + call


@pytest.fixture
def saved(tmp_path):
    def save(data, name="calls.csv"):
        if name.endswith(".csv"):
            data.to_csv(tmp_path / name, index=False)
        else:
            data.to_json(tmp_path / name, orient="records", lines=True)
        return tmp_path / name

    return save


def votes(*arguments):
    result = streamctx("aggregate", *arguments)
    assert result.returncode == 0, result.stderr
    return {each["item"]: each["votes"] for each in map(json.loads, result.stdout.splitlines())}


@pytest.mark.parametrize("name", ["calls.csv", "calls.jsonl"])
@pytest.mark.parametrize("columns", [{}, {"sample": int}, {"Run": str}, {"epoch": int, "time": seconds}], ids=list)
def test_all_of_a_judges_calls_count(saved, name, columns):
    assert votes(saved(frame(**columns), name)) == VOTES


def test_a_sample_column_names_them_so_that_one_can_be_corrected(saved):
    crowd = Aggregator()
    crowd.update_from(saved(frame(call=int)), columns={"sample": "call"})
    crowd.update("r1", "judge-x", "pass", sample=3)
    assert crowd.posterior("r1").votes == {"pass": 4}


def test_both_orders_of_a_comparison_count(tmp_path):
    (file := tmp_path / "judge-both-orders.csv").write_text(BOTH_ORDERS)
    ranking = map(json.loads, streamctx("aggregate", file, "--type", "pairwise").stdout.splitlines())
    assert [(each["item"], each["n_labels"]) for each in ranking] == [("kestrel", 6), ("marten", 8), ("newt", 6)]


@pytest.mark.parametrize("settings", [{}, {"repeats": "all"}], ids=str)
def test_sending_the_file_twice_is_safe(saved, serve, settings):
    file, url, crowd = saved(frame()), serve(**settings), Aggregator(**settings)
    for _ in range(2):
        assert streamctx("send", file, "--url", url).returncode == 0
        crowd.update_from(file)
    for project in (Client(url), crowd):
        assert {each.item: each.votes for each in project.posteriors()} == VOTES


def test_many_timed_repeats_stop_the_reading_until_a_flag_decides(saved):
    file = saved(frame(time=seconds))
    result = streamctx("aggregate", file)
    assert (result.returncode, result.stdout) == (1, "")
    assert "9 of 12 labels would be dropped" in result.stderr
    assert "--repeats" in result.stderr
    assert votes(file, "--repeats", "all") == VOTES
    assert votes(file, "--repeats", "last")["r1"] == {"fail": 1}
    assert votes(file, "--repeats", "first")["r1"] == {"pass": 1}
    with pytest.raises(ValueError, match="repeats"):
        Aggregator().update_from(file)
    assert Aggregator().update_from(file, repeats="all") == []


def test_a_fifth_of_timed_rows_may_be_corrections(saved):
    rows = pd.DataFrame({"item": [*"aabcd"], "judge": "j", "label": [*"xyyyy"], "time": map(seconds, range(5))})
    assert votes(saved(rows))["a"] == {"y": 1}
    assert streamctx("aggregate", saved(rows[:4])).returncode == 1


def test_with_all_repeats_rows_of_one_time_and_of_several_files_count(saved):
    assert votes(saved(frame(time=lambda call: seconds(0))), "--repeats", "all") == VOTES
    files = saved(frame(), "monday.csv"), saved(frame(), "tuesday.csv")
    assert votes(*files, "--repeats", "all")["r1"] == {"fail": 2, "pass": 6}


def test_untimed_rows_correct_each_other_if_told_to(saved):
    assert "(9); if they are corrections, pass --repeats last" in streamctx("aggregate", saved(frame())).stderr
    assert votes(saved(frame()), "--repeats", "last")["r1"] == {"fail": 1}


def test_repeated_lists_count_in_every_option(saved):
    rows = pd.DataFrame({"item": "a", "judge": "j", "label": [["x", "y"], ["x"], ["x"]]})
    (crowd := Aggregator()).update_from(saved(rows, "lists.jsonl"))
    assert [each.votes for each in crowd.posteriors()] == [{"yes": 3}, {"no": 2, "yes": 1}]


def test_two_projects_in_one_file_keep_their_ids(saved):
    rows = pd.DataFrame({"context": [*"ccdd"], "item": [*"abab"], "judge": [*"jjkk"], "label": "x", "id": [*"pqpq"]})
    crowd = Aggregator()
    assert crowd.update_from(saved(rows)) == []
    crowd.retract(id="p", context="d")
    assert [(each.context, each.item) for each in crowd.labels()] == [("c", "a"), ("c", "b"), ("d", "b")]


def test_every_row_of_a_frame_counts():
    assert fit_predict(frame()).to_dict() == {"r1": "pass", "r2": "fail", "r3": "pass"}
    assert fit_predict_proba(frame(), model="vote")["pass"].tolist() == pytest.approx([0.75, 0.25, 1])
    assert fit_predict(frame(), repeats="last")["r1"] == "fail"


def test_a_frames_timed_rows_correct_each_other():
    timed = frame(timestamp=lambda call: pd.Timestamp(seconds(-call), unit="s"))
    with pytest.raises(ValueError, match='repeats="all"'):
        fit_predict(timed)
    assert fit_predict_proba(timed, model="vote", repeats="last")["pass"].tolist() == [1, 0, 1]
    assert fit_predict_proba(timed.assign(run=range(12)), model="vote")["pass"]["r1"] == pytest.approx(0.75)


def test_both_orders_in_a_frame_count():
    rows = [(prompt, left, right, left) for prompt in range(30) for left, right in ("ab", "ba")]
    scores = fit_predict(pd.DataFrame(rows, columns=["prompt", "left", "right", "label"]).assign(worker="judge"))
    assert abs(scores["a"] - scores["b"]) < 0.05


def test_a_sample_id_is_not_taken_for_a_sample(saved):
    rows = pd.DataFrame({"task": "sentiment", "sample_id": [*"ab"], "judge": "j", "label": [*"xy"]})
    assert "but differ in 'sample_id'" in streamctx("aggregate", saved(rows)).stderr
