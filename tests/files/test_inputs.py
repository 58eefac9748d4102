"""Small invented files, each modelled on a real one, read with no flags."""

import json
from pathlib import Path

import pytest

INPUTS = Path(__file__).parent / "inputs"
WIDE = {("default", "s1"): {"yes": 2, "no": 1}, ("default", "s2"): {"no": 2}, ("default", "s3"): {"yes": 3}}

# The file, its votes, and a part of each remark that it must cause.
READ = {
    "appen.csv": ({("mood", "11"): {"glad": 2}, ("mood", "12"): "glad"}, ["tainted judgments (1)"]),
    "appen-wrong-column.csv": (
        {("vote", item): {"up": 2, "down": 1} for item in ("11", "12")},
        ["took 'annotation' for inputs"],
    ),
    "ls-flat.csv": ({("project/choice", "1"): {"Bus": 2, "Car": 1}, ("project/choice", "2"): {"Car": 2}}, []),
    "ls-flat-multi.csv": (
        {("project/label/money", "1"): {"yes": 2, "no": 1}, ("project/label/sport", "1"): {"yes": 3}},
        [],
    ),
    "ls-per-annotation.jsonl": ({("project7/s", "1"): {"A": 2}}, []),
    "ls-repeated-task.json": ({("project7/s", "1"): {"A": 1, "B": 1}}, []),
    "ls-taxonomy.json": ({("project7/kind", "1"): {"Animal/Cat": 2, "Animal/Dog": 1}}, []),
    "mturk-check-inputs.csv": (
        {
            ("image", "a.jpg"): {"cat": 3},
            ("image", "b.jpg"): {"dog": 2},
            ("image", "c.jpg"): {"dog": 1},
            ("check", "gold1.jpg"): {"cat": 2},
            ("check", "gold2.jpg"): {"dog": 1},
        },
        ["are paired with the inputs"],
    ),
    "mturk-false-pairing.csv": (
        {
            ("song1rating", "H1"): {"2": 2},
            ("song1rating", "H2"): {"8": 2},
            ("song2rating", "H1"): {"9": 2},
            ("song2rating", "H2"): {"3": 2},
        },
        ["would merge different HITs; --pair-inputs"],
    ),
    "mturk-free-text.csv": (
        {("mood", hit): {"glad": 3} for hit in ("H1", "H2", "H3")},
        ["free text is left out", "free-text answers to 'reason' (9)"],
    ),
    "mturk-python-booleans.csv": ({("sure", "H1"): {"high": 2, "low": 1}}, []),
    "multilabel.jsonl": (
        {("default/money", "s1"): {"yes": 2, "no": 1}, ("default/sport", "s1"): {"yes": 3}},
        ["each option is a yes/no context"],
    ),
    "prodigy.jsonl": ({("default", "-11"): {"GLAD": 2}, ("default", "-12"): {"SAD": 2}}, []),
    "sagemaker.json": (
        {("crowd-image-classifier", "0"): {"cat": 2, "dog": 1}, ("crowd-image-classifier", "1"): {"dog": 2}},
        [],
    ),
    "wide.csv": (WIDE, []),
    "wide.xlsx": (WIDE, ["passed over 'text'; --rater-columns chooses"]),
    "wide-numbered.csv": ({("default", "s1"): {"no": 2, "yes": 1}, ("default", "s2"): {"no": 3}}, []),
    "zoo-stray-byte.csv": ({("workflow7/T1", "1"): {"Sunny": 3}}, ["read as Windows-1252"]),
    "zoo-survey.csv": (
        {("workflow7/T0", "1"): {"FOX": 2, "DEER": 1}, ("workflow7/T0", "2"): {"DEER": 3}},
        ["follow-up answers"],
    ),
    "zoo-task-reused.csv": (
        {
            ("workflow7/T1/Yes", "1"): {"yes": 1},
            ("workflow7/T1@9.4", "2"): {"Sunny": 3},
            ("workflow7/T1@9.4", "3"): {"Rainy": 3},
        },
        ["a different question in different versions"],
    ),
    "zoo-version-mix.csv": (
        {("workflow7/T1", "1"): {"Yes": 2, "No": 2}},
        ["'Is the pond empty?', 'Is there an animal?'; --split-wordings"],
    ),
}


@pytest.mark.parametrize("name", READ)
def test_a_file_gives_its_votes_and_no_other_remark(run, name):
    found, (votes, remarks) = run(INPUTS / name), READ[name]
    assert found.votes == votes
    assert len(found.remarks) == len(remarks)
    assert all(part in remark for part, remark in zip(remarks, found.remarks, strict=True))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("doccano.jsonl", "doccano.jsonl --annotator '{file}'"),
        ("header-only.csv", "there are no labels in it"),
        ("wide-no-header.csv", "--wide --no-header"),
    ],
)
def test_a_file_that_gives_nothing_fails_with_the_cause(run, name, cause):
    found = run(INPUTS / name)
    assert (found.code, found.out) == (1, "")
    assert cause in found.said


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("abstain.csv", ["'-1' is read as a class"]),
        ("judge-errors.jsonl", ["'ERROR' is read as a class", "'abstain' is read as a class"]),
        ("markup.csv", ["'**PASS**' and 'PASS' look alike"]),
    ],
)
def test_a_class_that_is_unlikely_to_be_an_answer_gets_a_warning(run, name, warnings):
    remarks = run(INPUTS / name).remarks
    assert all(part in remark for part, remark in zip(warnings, remarks, strict=True))


@pytest.mark.parametrize("scale", [(-1, 1), (-2, -1, 0, 1, 2)])
def test_minus_one_is_an_answer_on_a_signed_scale(run, scale):
    rows = "".join(f"s{at},w,{level}\n" for at, level in enumerate(scale))
    assert run("a.csv", files={"a.csv": "item,annotator,label\n" + rows}).remarks == []


def test_the_flags_that_messages_name_do_what_they_say(run):
    assert "9 labels, 3 items" in run(INPUTS / "wide-no-header.csv", "--wide").said
    assert "1 annotator" in run(INPUTS / "doccano.jsonl", "--annotator", "ann").said
    assert run(INPUTS / "abstain.csv", "--missing=-1").items["s0"] == {"1": 1}
    assert len(run(INPUTS / "zoo-version-mix.csv", "--split-wordings").votes) == 2
    paired = run(INPUTS / "mturk-false-pairing.csv", "--pair-inputs", "--repeats", "last")
    assert {context for context, _ in paired.votes} == {"songrating"}
    assert {item for _, item in run(INPUTS / "mturk-check-inputs.csv", "--no-pair-inputs").votes} == {"H1", "H2", "H3"}
    declared = {"a.toml": '[contexts.reason]\ntype = "categorical"'}
    assert ("reason", "H1") in run(INPUTS / "mturk-free-text.csv", "--config", "a.toml", files=declared).votes


def test_items_that_only_spam_rules_voted_on_are_spam(run):
    posteriors = map(json.loads, run(INPUTS / "one-class-sources.csv").out.splitlines())
    assert [p["label"] for p in posteriors if p["item"].startswith("b")] == ["spam"] * 8


def test_someone_who_always_gives_one_class_is_flagged_as_spam(run):
    run(INPUTS / "constant-voter.csv", "--annotators", "cards.jsonl")
    cards = map(json.loads, Path("cards.jsonl").read_text().splitlines())
    assert {(card["annotator"], *card["flags"]) for card in cards if card["flags"]} == {("s1", "spam")}
