"""Scores and columns that stop a reading, and the commands that are then offered."""

import pandas as pd
import pytest

from streamctx import Aggregator, fit_predict
from tests.files.test_brought_files import INPUTS


def test_one_judges_verdict_beside_the_known_answer_stops_the_reading(table):
    assert table("item,judge,label,verdict a,j,x,x b,j,y,x").flags[0] == ["--label-column", "verdict"]


def test_a_verdict_may_spell_the_known_answers_classes_in_another_case(table):
    assert table("item,judge,label,said a,j,yes,Yes a,k,yes,No b,j,no,No").flags[0] == ["--label-column", "said"]


def scores(*by_judge):
    rows = (f"s{item},j{judge},{score}" for judge, own in enumerate(by_judge) for item, score in enumerate(own))
    return ["item,judge,score", *rows]


@pytest.mark.parametrize("type_", ["ordinal", "scalar"])
@pytest.mark.parametrize(
    ("second", "flags"),
    [
        ((99, 99, 99, 4, 5), ["--missing", "99"]),
        ((0, 2, -9, 4, 5), ["--missing=-9"]),
        ((10, 40, 60, 80, 100), ["--rescale", "j1=0.05"]),
        ((2, 4, 7, 8, 10), ["--rescale", "j1=0.5"]),
    ],
)
def test_numbers_that_are_no_scores_stop_the_reading(run, table, type_, second, flags):
    stop = table(scores((1, 2, 3, 4, 5), second, (1, 2, 3, 4, 4)), "--type", type_)
    assert stop.flags == [flags, ["--keep-scores"]]
    assert run(*stop.commands[0]).posteriors["s2"]["label"] in ("3", pytest.approx(3, abs=0.4))
    assert run(*stop.commands[1]).code == 0


@pytest.mark.parametrize("second", [(-1, 0, 1, 1, 2), (-2, -1, 1, 2, 2), (2, 3, 4, 5, 5), (1, 1, 1, 1, 1)])
def test_a_signed_scale_or_a_harsh_judge_does_not(table, second):
    first = (1, 2, 3, 4, 5) if min(second) > 0 else (1, 1, 2, 2, 2)
    assert table(scores(first, second), "--type", "ordinal").code == 0


def test_a_further_code_is_added_to_those_that_were_named(table):
    stop = table(scores((1, 2, 3, 4, 5), (-1, 2, 99, 4, 5)), "--type", "ordinal", "--missing=-1")
    assert stop.flags[0] == ["--missing=-1,99"]


@pytest.mark.parametrize(
    ("column", "fine", "failed"),
    [
        ("error", "", "Timeout"),
        ("parse_ok", "True", "False"),
        ("status", "ok", "error"),
        ("error_type", "", "RateLimit"),
        ("evaluationFailed", "0", "1"),
        ("is_valid", "true", "false"),
    ],
)
def test_a_default_beside_an_error_stops_however_late_it_comes(run, table, column, fine, failed):
    rows = [f"s{n},j,pass,{fine}" for n in range(1500)]
    stop = table([f"item,judge,label,{column}", *rows, f"s0,k,fail,{failed}"])
    assert [run(*command).items["s0"] for command in stop.commands] == [{"pass": 1}, {"pass": 1, "fail": 1}]


def test_errors_that_the_judges_found_are_not_their_own_failures(table):
    assert table("item,judge,label,error_type a,j,minor,grammar a,k,major,omission b,j,none,").code == 0


def test_ids_that_start_again_stop_however_late_and_beside_a_context(run, records):
    rows = [{"context": "c", "split": "dev", "item": n, "judge": "j", "label": "x"} for n in range(1500)]
    stop = records([*rows, rows[0] | {"split": "test", "label": "y"}])
    assert stop.flags[0] == ["--context-column", "context+split"]
    assert run(*stop.commands[0]).votes["c/test", "0"] == {"y": 1}


@pytest.mark.parametrize("column", ["split", "topic", "task_type"])
def test_ids_that_start_again_stop_even_under_other_judges(run, table, column):
    stop = table(f"{column},item,judge,label dev,1,j,x dev,2,j,y test,1,k,y")
    assert [len(run(*command).votes) for command in stop.commands] == [3, 2]


def test_one_remedy_does_not_hide_the_next_doubt(run, table):
    stop = table("set,item,judge,label,error a,1,j,x, a,2,j,x,boom b,1,j,y, b,2,j,y,")
    stop = run(*stop.commands[0])
    assert run(*stop.commands[0]).votes == {("a", "1"): {"x": 1}, ("b", "1"): {"y": 1}, ("b", "2"): {"y": 1}}


def test_a_suggested_command_quotes_names_and_hides_secrets(run):
    name, column = "my $(labels).csv", "-it's; `x`"
    files = {name: f"item,judge,label,{column}\na,j,x,1\na,j,y,2\n"}
    stop = run(name, "--dry-run", "--token", "s3cret", "--url=http://me:pw@127.0.0.1:1", files=files, command="send")
    assert ("s3cret" in stop.said, ":pw@" in stop.said) == (False, False)
    assert (stop.commands[0][0], stop.commands[0][-1]) == (name, f"--context-column={column}")
    assert len(run(name, stop.commands[0][-1]).votes) == 2


def test_python_gets_the_readings_as_flags_and_takes_them_as_keywords():
    crowd = Aggregator()
    with pytest.raises(ValueError, match="counts of votes: --counts"):
        crowd.update_from(INPUTS / "vote-counts.csv")
    crowd.update_from(INPUTS / "vote-counts.csv", counts=True)
    assert crowd.posterior("a.jpg").votes == {"cat": 4, "dog": 1}
    with pytest.raises(ValueError, match="wide=True"):
        fit_predict(pd.read_csv(INPUTS / "vote-counts.csv"))


@pytest.mark.parametrize(
    ("rows", "context"),
    [
        ("id,annotation_id,annotator,lead_time,mood 1,1,7,2.5,glad 2,2,7,1.5,sad", "project3/mood"),
        ("_unit_id,_worker_id,mood 1,7,glad 2,7,sad", "mood"),
    ],
)
def test_a_column_that_may_be_an_input_is_not_guessed_to_be_the_answer(table, rows, context):
    name = "project-3-at-2026.csv"
    [flags] = table(rows, name=name).flags
    assert table(rows, *flags, name=name).votes == {(context, "1"): {"glad": 1}, (context, "2"): {"sad": 1}}
