"""Votes that are read by paths, or by a declared format."""

import json

import pytest

from tests.files.test_brought_files import INPUTS


def loaded(name):
    return json.loads((INPUTS / name).read_text())


UNSEEN = {"data": [{"key": "a", "marks": [{"by": {"id": "ann"}, "says": "x"}, {"by": {"id": "bob"}, "says": "y"}]}]}


PATHS = ("--item-column", "data[*].key", "--label-column", "data[*].marks[*].says")


def test_a_format_that_nobody_declared_is_told_of_paths(records):
    assert "a nested one needs a path" in records(UNSEEN).said


def test_a_format_that_nobody_declared_is_read_by_paths(records):
    found = records(UNSEEN, *PATHS, "--annotator-column", "data[*].marks[*].by.id", "--dry-run")
    assert [(row["item"], row["annotator"], row["label"]) for row in map(json.loads, found.out.splitlines())] == [
        ("a", "ann", "x"),
        ("a", "bob", "y"),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--annotator-column", "data[*].marks[*].who"), "there is nothing at"),
        (("--context-column", "data[*].topic"), "there is nothing at"),
        (("--context-column", "topic"), "there is no column 'topic'"),
        (("--context-column", "data[x]"), "is no column, nor a path"),
    ],
)
def test_a_wrong_path_stops_the_reading(records, flags, cause):
    found = records(UNSEEN, *PATHS, *flags)
    assert (found.code, cause in found.said) == (1, True)


def test_paths_go_through_cells_of_json_and_along_parallel_lists(table):
    rows = ["id,votes,who", """a,"['x', 'y', 'x']","[""ann"", ""bob"", ""cy""]\""""]
    found = table(rows, "--label-column", "votes[*]", "--annotator-column", "who[*]")
    assert (found.items, "3 annotators" in found.said) == ({"a": {"x": 2, "y": 1}}, True)


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ({"ann": {"a": "x", "b": "y"}, "bob": {"a": "x"}}, 0),
        ({"a": {"ann": "x", "bob": "x"}, "b": {"ann": "y"}}, 1),
        ({"a": ["x", "x"], "b": ["y"]}, 0),
        ({"a": {"text": "Hi", "labels": ["x", "x"]}, "b": {"text": "Bye", "labels": ["y"]}}, 0),
        ({"a": {"text": "Hi", "votes": {"ann": "x", "bob": "x"}}, "b": {"text": "Bye", "votes": {"ann": "y"}}}, 0),
        ([{"id": "a", "votes": {"ann": "x", "bob": "x"}}, {"id": "b", "votes": {"ann": "y"}}], 0),
        ([{"id": "a", "label": ["x", "x"]}, {"id": "b", "label": ["y"]}], -1),
        ([{"id": "a", "labels": ["x", "x"]}, {"id": "b", "labels": ["y"]}], 0),
        ([{"id": "a", "votes": [{"label": "x"}, {"label": "x"}]}, {"id": "b", "votes": [{"label": "y"}]}], 0),
    ],
)
def test_nested_values_in_doubt_stop_with_their_paths(run, records, value, place):
    assert run(*records(value).commands[place]).items == {"a": {"x": 2}, "b": {"y": 1}}


def test_votes_under_their_usual_names_need_no_paths(records):
    votes = [{"worker_id": "ann", "answer": "x"}, {"worker_id": "bob", "answer": "x"}]
    assert records([{"id": "a", "text": "Hi", "annotations": votes}]).items == {"a": {"x": 2}}
    assert records({"data": [{"id": "a", "annotations": votes}]}).items == {"a": {"x": 2}}
    assert records({"data": [{"uid": "a", "annotations": votes}]}).items == {"a": {"x": 2}}
    assert records({"a": {"annotations": votes}}).items == {"a": {"x": 2}}
    assert records({"a": {"coder1": "x", "coder2": "x"}, "b": {"coder1": "y"}}).items == {"a": {"x": 2}, "b": {"y": 1}}


def test_a_plain_table_keeps_its_label_beside_a_nested_dialogue(records):
    row = {"item": "a", "annotator": "ann", "label": "x", "history": [{"user": "Hi", "response": "Hello"}]}
    assert records([row]).items == {"a": {"x": 1}}


def test_verdicts_that_are_nested_beside_the_known_answer_stop_the_reading(run, records):
    row = {"pair_id": "p", "label": "A>B", "judge_name": "j", "judgments": [{"decision": "B>A"}, {"decision": "B>A"}]}
    assert run(*records([row]).commands[0]).items == {"p": {"B>A": 2}}


def test_inspect_keeps_models_apart_and_passes_over_a_failed_sample(run):
    first, second = loaded("inspect-log.json"), loaded("inspect-log.json")
    second["eval"]["model"] = "mock/newt"
    second["samples"][0] = {"id": "q1", "epoch": 1, "error": {"message": "timed out"}}
    votes = run("a.json", "b.json", files={"a.json": json.dumps(first), "b.json": json.dumps(second)}).votes
    assert [votes[f"trivia/mock/{model}", "q1"] for model in ("kestrel", "newt")] == [
        {"C": 3, "I": 1},
        {"C": 1, "I": 1},
    ]


def test_promptfoo_keeps_apart_providers_rubrics_and_tests_with_one_description(records):
    log = loaded("promptfoo.json")
    first, second, third, *_ = log["results"]["results"]
    second["testCase"]["description"] = "refund"
    third["provider"] = {"id": "mock:newt"}
    first["gradingResult"]["componentResults"][2]["assertion"] = {"type": "contains", "value": "sorry"}
    first["gradingResult"]["componentResults"][0]["assertion"]["provider"] = {"id": "mock:judge-x"}
    found = records(log)
    assert "15 labels, 6 items, 4 annotators, 3 contexts" in found.said


def test_argilla_may_be_flattened_and_its_drafts_and_spans_are_no_votes(records):
    flat = {"id": "r1", "text": "Hi", "mood.suggestion": "sad", "mood.responses": ["glad", "glad", "sad"]}
    flat |= {"mood.responses.users": [*"abc"], "mood.responses.status": ["submitted", "submitted", "discarded"]}
    flat |= {"names.responses": [[{"start": 0, "end": 2, "label": "X"}]], "names.responses.users": ["a"]}
    found = records([flat])
    assert (found.votes, len(found.remarks)) == ({("mood", "r1"): {"glad": 2}}, 2)


def test_potato_may_be_a_table_or_a_folder_for_each_person(run, table):
    rows = "user,instance_id,tone:::polite,tone:::blunt ann,s1,true, bob,s1,,true"
    assert table(rows).votes == {("tone", "s1"): {"polite": 1, "blunt": 1}}
    line = json.dumps({"id": "s1", "label_annotations": {"tone": {"polite": "true"}}})
    found = run("ann/done.jsonl", "--dry-run", files={"ann/done.jsonl": line})
    assert json.loads(found.out)["annotator"] == "ann"


def test_paths_that_give_no_item_stop_with_a_message(table):
    assert "a.csv: found no item column" in table("judge,label j,x", "--anonymous").said
