"""Several files in one command, and guesses that could merge items or take the wrong column."""

import json

import pytest

from streamctx import Aggregator


def doccano(*texts_and_labels):
    rows = ({"id": at, "text": text, "label": labels} for at, (text, labels) in enumerate(texts_and_labels, 1))
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_files_that_name_nobody_are_by_their_own_names(run):
    files = {"ann.jsonl": doccano(("a", ["x"]), ("b", ["y"])), "bob.jsonl": doccano(("a", ["x"]), ("b", ["x"]))}
    found = run(*files, files=files)
    assert found.items == {"1": {"x": 2}, "2": {"x": 1, "y": 1}}
    assert ["all by 'ann'" in found.said, "all by 'bob'" in found.said] == [True, True]


def test_files_with_one_name_in_different_folders_are_different_people(run):
    files = {f"{who}/labels.csv": "item,label\na,x\n" for who in ("ann", "bob")}
    assert run(*files, files=files).items == {"a": {"x": 2}}
    assert run(*files, "--annotator", "cy").items == {"a": {"x": 1}}


def test_an_id_that_stands_for_different_texts_stops_the_reading(run):
    files = {"ann.jsonl": doccano(("a", ["x"]), ("b", ["y"])), "bob.jsonl": doccano(("b", ["y"]), ("a", ["x"]))}
    assert "the item '1' is 'b' here, but 'a' in ann.jsonl" in run(*files, files=files).said
    assert run(*files, "--item-column", "text").items == {"a": {"x": 2}, "b": {"y": 2}}


def test_an_option_that_only_one_file_shows_is_no_in_the_others(run):
    files = {"ann.jsonl": doccano(("a", ["x"])), "bob.jsonl": doccano(("a", ["x", "y"]))}
    assert run(*files, files=files).votes == {("default/x", "1"): {"yes": 2}, ("default/y", "1"): {"yes": 1, "no": 1}}


def test_files_may_be_different_questions(run):
    files = {"mood.csv": "item,annotator,label\na,w,glad\n", "topic.csv": "item,annotator,label\na,w,sport\n"}
    assert "pass --context '{file}'" in run(*files, files=files).said
    assert run(*files, "--context", "{file}").votes == {("mood", "a"): {"glad": 1}, ("topic", "a"): {"sport": 1}}


def test_one_bad_file_stops_them_all(run):
    files = {"a.csv": "item,annotator,label\na,w,x\n", "b.csv": "item,annotator,label\n"}
    found = run(*files, files=files)
    assert (found.code, found.out) == (1, "")
    assert "a file is named twice" in run("a.csv", "./a.csv").said


def test_the_aggregator_takes_several_files_and_the_flags_as_keywords(tmp_path):
    for who in ("ann", "bob"):
        (tmp_path / f"{who}.csv").write_text("item,label\na,x\nb,n/a\n")
    crowd = Aggregator()
    assert crowd.update_from(sorted(tmp_path.glob("*.csv")), missing=["n/a"]) == []
    assert [(p.item, p.votes) for p in crowd.posteriors()] == [("a", {"x": 2})]


def test_a_second_column_that_could_be_the_label_is_named(run):
    found = run("a.csv", files={"a.csv": "item,annotator,label,rating\na,w,x,1\na,v,y,2\n"})
    assert found.remarks == ["a.csv: the label is 'label', not 'rating'; --label-column chooses"]


def test_a_label_column_that_never_differs_by_annotator_stops_the_reading_if_another_does(run):
    rows = "".join(f"s{item},w{who},{item % 2},{(item + who) % 3}\n" for item in range(40) for who in range(3))
    found = run("a.csv", files={"a.csv": "item,annotator,answer,rating\n" + rows})
    assert (found.code, "--label-column rating" in found.said) == (1, True)


@pytest.mark.parametrize("cell", ['"[""a"", ""b""]"', "\"['a', 'b']\"", '"{""k"": 2}"', '"a\nb"', "a|b"])
def test_a_cell_with_a_list_an_object_or_several_lines_never_becomes_a_class_unnoticed(run, cell):
    found = run("a.csv", files={"a.csv": f"item,annotator,label\ns1,w,{cell}\ns2,w,a\ns3,w,a\n"})
    assert (found.code, bool(found.remarks)) == (0, True)
