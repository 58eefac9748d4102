"""Tables with a column for each rater."""

import pytest

VOTES = {"s1": {"yes": 2, "no": 1}, "s2": {"no": 2}, "s3": {"yes": 3}}
ROWS = ("s1,yes,yes,no", "s2,no,,no", "s3,yes,yes,yes")


def table(header, rows=ROWS):
    return {"a.csv": "\n".join([header, *rows]) + "\n"}


@pytest.mark.parametrize(
    "header",
    [
        "item,rater_1,rater_2,rater_3",
        "id,worker_0,worker_1,worker_2",
        "Sentence ID,Annotator A,Annotator B,Annotator C",
        "item,label1,label2,label3",
        "item,Ann,Bob,Cy",
        "text,gpt,llama,mistral",
    ],
)
def test_the_raters_are_found_by_their_names_or_their_cells(run, header):
    assert run("a.csv", files=table(header)).items == VOTES


def test_summaries_comments_and_scores_are_not_raters(run):
    rows = [f"{row},why {at},0.{at}7,yes" for at, row in enumerate(ROWS)]
    assert run("a.csv", files=table("id,worker_0,worker_1,worker_2,comment,score,majority", rows)).items == VOTES
    assert run("a.csv", files=table("item,Ann,Bob,Cy,comment,confidence,gold", rows)).items == VOTES


def test_the_raters_are_listed_and_a_flag_overrules_them(run):
    assert "labels 'Ann', 'Bob', 'Cy'" in run("a.csv", files=table("item,Ann,Bob,Cy")).said
    found = run("a.csv", "--rater-columns", "Ann,C*")
    assert (found.items["s1"], found.remarks) == ({"yes": 1, "no": 1}, [])
    assert "no column 'Dan'" in run("a.csv", "--rater-columns", "Ann,Dan").said


def test_several_questions_side_by_side_are_contexts(run):
    files = table(
        "item,rater1_fluency,rater2_fluency,rater1_truth,rater2_truth".replace("truth", "facts"), ["s1,4,5,1,1"]
    )
    assert run("a.csv", files=files).votes == {("fluency", "s1"): {"4": 1, "5": 1}, ("facts", "s1"): {"1": 2}}


def test_a_table_with_no_header_and_no_ids_has_its_rows_numbered(run):
    found = run("a.csv", "--wide", files={"a.csv": "1,1,0\n0,,0\n1,1,1\n"})
    assert found.items == {"1": {"1": 2, "0": 1}, "2": {"0": 2}, "3": {"1": 3}}


def test_rows_that_would_merge_stop_the_reading(run):
    found = run("a.csv", files=table("item,rater_1,rater_2,rater_3", [*ROWS, "s1,no,no,no"]))
    assert found.code == 1
    assert "line 5: 'rater_1' has another label for the item 's1' in line 2; choose with --item-column" in found.said
    assert len(run("a.csv", "--item-column", "").items) == 4


def test_a_row_of_totals_is_left_out(run):
    found = run("a.csv", files=table("item,rater_1,rater_2", ["s1,1,1", "s2,0,1", "Total,1,2"]))
    assert (set(found.items), found.remarks) == ({"s1", "s2"}, ["a.csv: left out rows of totals (1)"])


def test_wide_json_and_real_values(run):
    lines = '{"id": "s1", "judge_1": 0.5, "judge_2": 1.5}\n{"id": "s2", "judge_1": 2, "judge_2": null}\n'
    found = run("a.jsonl", "--type", "scalar", "--model", "vote", files={"a.jsonl": lines})
    assert ['"label":1.0' in found.out, '"label":2.0' in found.out] == [True, True]


def test_evaluate_reads_a_wide_table_and_its_own_gold_column(run):
    files = table("item,rater_1,rater_2,rater_3,gold", [f"{row},yes" for row in ROWS])
    assert '"accuracy":0.6666' in run(
        "a.csv", "--gold", "a.csv", "--json", files=files, command="evaluate"
    ).out.replace(" ", "")


def test_counts_of_votes_for_each_class_are_not_taken_for_raters(run):
    files = table("item,cat,dog,bird", [f"s{at},{at % 4},{3 - at % 4},1" for at in range(8)])
    assert run("a.csv", files=files).flags[:2] == [["--counts"], ["--wide"]]
    assert len(run("a.csv", "--wide").items) == 8
