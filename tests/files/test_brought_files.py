"""Files as users bring them. Each is read rightly with no flags, or stops with a command that reads it rightly."""

import json
import random
import string
from pathlib import Path

import pytest

INPUTS = Path(__file__).parent / "inputs"
PAIRWISE, ORDINAL, SCALAR = (("--type", name) for name in ("pairwise", "ordinal", "scalar"))


@pytest.mark.parametrize(
    ("name", "flags", "n_labels"),
    [
        ("judge-both-orders.csv", PAIRWISE, (6, 8, 6)),
        ("mtbench-two-games.jsonl", (), (6, 11, 5)),
        ("arena-no-judge.csv", (), (7, 8, 5)),
        ("arena-with-judge.jsonl", (), (6, 7, 5)),
        ("mtbench-human.jsonl", (), (6, 8, 6)),
        ("winners-a-b.csv", PAIRWISE, (5, 5, 4)),
        ("winners-a-over-b.csv", PAIRWISE, (4, 6, 4)),
        ("winner-loser.csv", PAIRWISE, (5, 5, 4)),
        ("alpacaeval.json", (), (4, 7, 3)),
    ],
)
def test_comparisons_all_count_and_rank_the_best_first(run, name, flags, n_labels):
    found = run(INPUTS / name, *flags)
    assert (found.ranking, found.remarks) == (list(zip(("kestrel", "marten", "newt"), n_labels, strict=True)), [])


# By file: the votes of some items, by the end of their context's name; and how many labels there are.
READ = {
    "judge-samples.csv": ({"r1": {"pass": 3, "fail": 1}, "r2": {"fail": 3, "pass": 1}, "r3": {"pass": 4}}, 12),
    "qualtrics.csv": (
        {
            "Q1_1": {"Natural": 4, "Robotic": 1},
            "Q1_2": {"Robotic": 4, "Natural": 1},
            "Q1_3": {"Natural": 3, "Robotic": 1},
        },
        14,
    ),
    "raters-in-rows.csv": (
        {"u1": {"low": 3, "mid": 1}, "u2": {"mid": 4, "high": 1}, **{u: {"high": 4, "mid": 1} for u in ("u3", "u4")}},
        19,
    ),
    "signed-questions.csv": ({"-1 s1": {"clean": 2}, "+1 s1": {"noisy": 2}}, 20),
    "row-as-header.csv": ({"t1": {"system": 3}, "t3": {"user": 1, "response": 1, "question": 1}}, 18),
    "mturk-unrelated-answers.csv": (
        {
            "q1 H1": {"first": 2, "second": 1},
            "q2 H1": {"easy": 2, "hard": 1},
            "q1 H2": {"second": 3},
            "q2 H2": {"hard": 2, "easy": 1},
        },
        12,
    ),
    "toloka-comma-lists.tsv": (
        {"car t1": {"yes": 3}, "tree t1": {"yes": 2, "no": 1}, "bench t2": {"yes": 3}, "tree t2": {"yes": 1, "no": 2}},
        18,
    ),
    "zoo-dropdown.csv": ({"1": {"Peru": 2, "Chile": 1}, "2": {"Kenya": 2}}, 5),
    "zoo-unknown-answer.csv": ({"1": {"Sunny": 1}, "2": {"Rainy": 2, "Sunny": 1}}, 4),
    "nested-label-list.jsonl": (
        {"p1": {"entailment": 4, "neutral": 1}, "p3": {"entailment": 2, "neutral": 2, "contradiction": 1}},
        21,
    ),
    "nested-annotators.json": ({"p1": {"normal": 2, "rude": 1}, "p2": {"rude": 3}}, 15),
    "nested-by-annotator.json": ({"s1": {"yes": 2, "no": 1}, "s2": {"no": 3}, "s3": {"yes": 2}}, 8),
    "inspect-log.json": ({"q1": {"C": 3, "I": 1}, "q2": {"I": 4}, "q3": {"C": 3, "P": 1}}, 12),
    "promptfoo.json": ({"refund": {"pass": 2, "fail": 1}, "wrong size": {"fail": 3}}, 15),
    "argilla-records.json": (
        {"mood r1": {"glad": 2, "sad": 1}, "stars r1": {"4": 2, "5": 1}, "mood r2": {"sad": 2}},
        22,
    ),
    "potato.jsonl": ({"s1": {"polite": 2, "blunt": 1}, "s2": {"blunt": 3}}, 6),
}
SAID = {
    "qualtrics.csv": "left out previews",
    "zoo-unknown-answer.csv": "'unknown answer label' (2)",
    "nested-annotators.json": "5 annotators",
    "promptfoo.json": "3 annotators",
    "row-as-header.csv": "6 items",
}


def assert_has(found, expected, n_labels):
    for key, votes in expected.items():
        matching = [
            own
            for (context, item), own in found.votes.items()
            if key == item or (f"{context} {item}".endswith(key) and key.endswith(f" {item}"))
        ]
        assert matching == [votes]
    assert found.said.splitlines()[-1].startswith(f"{n_labels} labels, ")


@pytest.mark.parametrize("name", READ)
def test_a_file_whose_marks_show_its_layout_needs_no_flags(run, name):
    found = run(INPUTS / name)
    assert_has(found, *READ[name])
    assert SAID.get(name, "") in found.said


def test_three_thousand_raters_need_no_flags(run):
    rng = random.Random(0)
    names = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(3000)]
    rows = [[("yes", "yes", "no")[n % 3] if n % 5 == item else "" for n in range(3000)] for item in range(5)]
    lines = [",".join(["id", *names]), *(",".join([f"s{item}", *row]) for item, row in enumerate(rows))]
    assert list(run("a.csv", files={"a.csv": "\n".join(lines)}).items.values()) == [{"yes": 400, "no": 200}] * 5


# By file: the other arguments, what the message names, the flags of its first command, and what that gives.
STOPPED = {
    "google-forms.csv": (
        (),
        "if each row is a rater",
        ["--rater-rows"],
        {
            "Is the fruit ripe? [Photo 1]": {"Ripe": 4, "Unripe": 1},
            "Is the fruit ripe? [Photo 2]": {"Unripe": 4, "Ripe": 1},
            "Is the fruit ripe? [Photo 3]": {"Ripe": 4, "Unripe": 1},
        },
        15,
    ),
    "not-rated-minus-one.csv": (ORDINAL, "'-1'", ["--missing=-1"], {"e1": {"4": 1, "5": 1}, "e2": {"5": 1}}, 11),
    "rating-off-scale.csv": (ORDINAL, "'85'", ["--missing", "85"], {"a": {"3": 2}, "b": {"7": 1, "8": 2}}, 17),
    "gold-beside-verdict.jsonl": (
        (),
        "'decision'",
        ["--label-column", "decision"],
        {"p1": {"B>A": 2, "A>B": 1}, "p2": {"B>A": 3}, "p3": {"A>B": 2, "B>A": 1}},
        9,
    ),
    "ids-by-category.csv": (
        (),
        "'category'",
        ["--context-column", "category"],
        {"maths 1": {"pass": 2}, "code 1": {"fail": 2}},
        10,
    ),
    "no-header-rare-first-row.csv": ((), "no header", ["--wide", "--no-header"], {"p3.jpg": {"goose": 3}}, 15),
    "vote-counts.csv": ((), "counts of votes", ["--counts"], {"a.jpg": {"cat": 4, "dog": 1}, "b.jpg": {"dog": 3}}, 27),
    "questions-by-ann.csv": (
        (INPUTS / "questions-by-bob.csv",),
        "one person's, with a column for each question",
        ["--questions"],
        {"fluency s1": {"5": 2}, "accuracy s1": {"2": 1, "1": 1}},
        20,
    ),
}


def stopped(run, name, *arguments):
    """Check that a file stops the command and that every command it suggests runs. Return the stop and the first."""
    found = run(INPUTS / name, *arguments)
    assert (found.code, found.out) == (1, "")
    results = [run(*command) for command in found.commands]
    assert {result.code for result in results} == {0}
    return found, results[0]


@pytest.mark.parametrize("name", STOPPED)
def test_a_file_in_doubt_stops_and_its_first_command_reads_it(run, name):
    arguments, cause, flags, *expected = STOPPED[name]
    stop, found = stopped(run, name, *arguments)
    assert (cause in stop.said, stop.flags[0]) == (True, flags)
    assert_has(found, *expected)


def test_a_first_row_that_is_like_the_others_stops_a_wide_table_too(run):
    stop, found = stopped(run, "no-header-rare-first-row.csv", "--wide")
    assert (stop.flags[0], len(found.items)) == (["--no-header"], 5)


def test_raters_in_rows_under_no_name_are_not_taken_for_items(run):
    content = (INPUTS / "raters-in-rows.csv").read_text().removeprefix("rater")
    assert ["--rater-rows"] in run("a.csv", files={"a.csv": content}).flags
    assert run("a.csv", "--rater-rows").votes == run(INPUTS / "raters-in-rows.csv").votes


def test_lists_in_differing_orders_are_rankings(run):
    stop, found = stopped(run, "ranked-lists.jsonl")
    assert ("rankings" in stop.said, found.ranking) == (True, [("kestrel", 10), ("marten", 10), ("newt", 10)])


@pytest.mark.parametrize("flags", [("--missing", "85"), ("--classes", "1,2,3,4,5,6,7,8,9,10")])
def test_a_rating_off_the_scale_moves_no_mean(run, flags):
    found = run(INPUTS / "rating-off-scale.csv", *ORDINAL, *flags).posteriors
    assert [found[item]["mean"] for item in "ab"] == pytest.approx([3.0, 7.9], abs=0.2)


def test_a_code_for_not_rated_stops_numbers_too(run):
    assert stopped(run, "not-rated-minus-one.csv", *SCALAR)[0].flags[0] == ["--missing=-1"]


def test_a_judge_on_another_scale_is_brought_to_the_others(run):
    stop, found = stopped(run, "judges-two-scales.csv", *SCALAR)
    assert "'judge-z' are on another scale" in stop.said
    assert [found.posteriors[item]["label"] for item in "ab"] == pytest.approx([3, 8], abs=0.2)


def test_a_failed_judges_default_is_a_skip(run):
    stop, found = stopped(run, "judge-error-flag.csv", *SCALAR)
    assert stop.flags[0] == ["--error-column", "parse_error"]
    assert [found.posteriors[item]["label"] for item in "acd"] == pytest.approx([8, 9, 0.5], abs=0.2)


@pytest.mark.parametrize(
    "arguments", [("nested-label-list.jsonl",), ("vote-counts.csv", "--counts"), ("arena-no-judge.csv",)]
)
def test_votes_that_name_nobody_earn_nobody_a_record(run, arguments):
    found = run(INPUTS / arguments[0], *arguments[1:], "--annotators", "cards.jsonl")
    cards = list(map(json.loads, Path("cards.jsonl").read_text().splitlines()))
    assert {card["n_labels"] for card in cards} == {1}
    assert not any("gold" in posterior["flags"] for posterior in found.posteriors.values())
