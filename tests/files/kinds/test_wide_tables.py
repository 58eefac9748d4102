"""Surveys, counts of votes, and a column for each question."""

import pytest

from tests.files.test_brought_files import INPUTS


@pytest.mark.parametrize("first", ["participant", "name", "id", "subject", "respondent_id", "user", "code", ""])
def test_rows_that_may_be_people_are_never_taken_for_items(table, first):
    rows = f"{first},Q1,Q2,Q3 a7,yes,no,no b2,yes,no,yes c4,yes,yes,no"
    assert ["--rater-rows"] in table(rows).flags
    assert table(rows, "--rater-rows").items["Q1"] == {"yes": 3}


@pytest.mark.parametrize("first", ["session_id", "submission_id", "voter_id", "uid"])
def test_nor_are_they_beside_named_items(table, first):
    assert ["--rater-rows"] in table(f"{first},dusk,dawn,noon a7,yes,no,no b2,yes,no,yes c4,yes,yes,no").flags


@pytest.mark.parametrize("names", ["fluency,accuracy", "is_cat,has_tail", "Blurry?,Dark?", "Helpful,Harmless"])
@pytest.mark.parametrize(("cells", "flags"), [(("yes", "no"), ()), ((4, 5), ("--type", "ordinal"))])
def test_one_persons_questions_are_not_taken_for_raters(table, names, cells, flags):
    rows = "image,{} a,{},{} b,{},{}".format(names, *cells, *cells[::-1])
    assert ["--questions"] in table(rows, *flags).flags
    assert len(table(rows, *flags, "--questions").votes) == 4


@pytest.mark.parametrize("names", ["cat.jpg,dog.png", "Clip A,Clip B"])
def test_columns_that_are_named_like_items_are_not_taken_for_raters(table, names):
    assert ["--rater-rows"] in table(f"id,{names}\n1,yes,no\n2,yes,yes\n3,no,no".splitlines()).flags


def test_numbered_ratings_beside_a_participant_are_not_taken_for_raters(table):
    assert table("participant,rating1,rating2 a,1,2 b,1,3 c,2,2").flags[0] == ["--rater-rows"]


def test_a_table_for_alpha_has_neither_header_nor_names(table):
    rows = "1,2,3,3,2 1,2,3,3,2 ,3,3,3,2 1,2,3,3,4"
    assert ["--rater-rows", "--no-header"] in table(rows).flags
    found = table(rows, "--rater-rows", "--no-header")
    assert (found.items["column1"], "19 labels, 5 items, 4 annotators" in found.said) == ({"1": 3}, True)


FORM = [
    "Timestamp,What is your name?,Your age,Is it correct? [One],Is it correct? [Two],"
    "How clear? [One],How clear? [Two],Why?",
    "1/5/2026 9:00:00,Ann,31,Yes,No,1,4,it was hard to hear",
    "1/5/2026 9:01:00,Bob,45,Yes,No,2,5,the second was too fast",
    "1/5/2026 9:02:00,Cy,28,Yes,Yes,1,4,nothing more to say",
]


def test_a_forms_grids_are_contexts_and_its_other_questions_are_passed_over(table):
    found = table(FORM, "--rater-rows")
    assert found.votes == {
        ("Is it correct?", "Is it correct? [One]"): {"Yes": 3},
        ("Is it correct?", "Is it correct? [Two]"): {"No": 2, "Yes": 1},
        ("How clear?", "How clear? [One]"): {"1": 2, "2": 1},
        ("How clear?", "How clear? [Two]"): {"4": 2, "5": 1},
    }
    assert "annotator 'What is your name?'" in found.said
    assert found.remarks == ["a.csv: passed over 'Timestamp', 'Your age', 'Why?'; --label-columns chooses"]
    assert len(table(FORM, "--rater-rows", "--label-columns", "How*").votes) == 2


def test_two_respondents_with_one_name_stay_two(table):
    assert "3 annotators" in table([row.replace("Bob", "Ann") for row in FORM], "--rater-rows").said


def test_qualtrics_may_be_old_coded_or_without_its_extra_headings(table):
    names, wordings, ids, *rows = (INPUTS / "qualtrics.csv").read_text().splitlines()
    expected = table([names, wordings, ids, *rows]).votes
    coded = [row.replace("IP Address", "0").replace("Survey Preview", "1") for row in rows]
    assert table([names, wordings, ids, *coded]).votes == table([names, *rows]).votes == expected
    old = [
        "V1,V2,V3,V4,V5,V6,V7,V8,V9,V10,Q1_1,Q1_2,Q2_TEXT,LocationLatitude",
        "ResponseID,ResponseSet,Name,ExternalDataReference,EmailAddress,IPAddress,Status,StartDate,EndDate,Finished,A,B,C,D",
        *(f"R_{n},Default,Anonymous,,,,0,2026-01-05,2026-01-05,1,1,{n % 2 + 1},x,1" for n in range(3)),
    ]
    assert table(old).votes == {("Q1", "Q1_1"): {"1": 3}, ("Q1", "Q1_2"): {"1": 2, "2": 1}}


@pytest.mark.parametrize(
    "rows",
    [
        "item,yes,no a,3,2 b,1,4 c,5,1 d,2,7",
        "item,yes,no,count a,3,2,5 b,0,4,4 c,5,0,5 d,2,7,9",
        "item,votes,yes,no a,5,3,2 b,4,0,4 c,5,5,0 d,9,2,7",
        "item,yes,no,label a,3,2,yes b,0,4,no c,5,0,yes d,2,7,no",
        "item,yes,no,best a,3,2,0 b,0,4,1 c,5,0,0 d,2,7,1",
        "item,yes,no a,3.0,2.0 b,,4.0 c,5.0, d,2.0,7.0",
    ],
)
def test_counts_stop_and_are_read_without_their_totals_or_winners(table, rows):
    assert ["--counts"] in table(rows).flags
    assert table(rows, "--counts").items["a"] == {"yes": 3, "no": 2}


def test_classes_may_be_named_like_summaries_or_be_levels(table):
    assert table("claim_id,true,false a,3,0 b,0,2", "--counts").items == {"a": {"true": 3}, "b": {"false": 2}}
    assert table("item,1,2,3 a,0,4,1 b,2,0,0", "--type", "ordinal").code == 1
    assert table("item,1,2,3 a,0,4,1 b,2,0,0", "--type", "ordinal", "--counts").items["a"] == {"2": 4, "3": 1}


def test_a_bad_count_stops_the_reading_and_does_not_drop_its_class(table):
    rows = "item,cat,dog a,n/a,1 b,0,3 c,4E+00,0"
    assert table(rows).flags[0] == ["--counts"]
    assert "line 2: 'n/a' is not a count" in table(rows, "--counts").said
    assert table(rows, "--counts", "--missing", "n/a").items == {"a": {"dog": 1}, "b": {"dog": 3}, "c": {"cat": 4}}


def test_the_column_that_names_the_rows_may_come_last(table):
    assert table("u1,u2,rater x,y,ann x,x,bob").items == table("Ann,Bob,clip x,x,u1 y,x,u2").items != {}


def test_counts_have_a_limit(table):
    assert "limit of 2,000,000" in table(f"item,a,b x,{10**400},0", "--counts").said


@pytest.mark.parametrize(("rows", "flags"), [("a,1,1,0 b,0,0,0", ()), ("a,4,5,4 b,1,2,1", ("--type", "ordinal"))])
def test_numbers_that_cannot_be_counts_are_raters(table, rows, flags):
    assert "6 labels, 2 items, 3 annotators" in table(f"item,Ann,Bob,Cy {rows}", *flags).said


def test_files_of_words_with_the_same_rows_and_columns_may_be_questions(run):
    files = {f"{name}.csv": "id,text,witty,apt\ns1,Hi,yes,no\ns2,Bye,no,no\n" for name in ("ann", "bob")}
    assert run(*files, files=files).flags[0] == ["--questions"]
    assert run(*files, "--questions").votes[("witty", "s1")] == {"yes": 2}
    assert len(run(*files, "--questions").votes) == 4


def test_files_with_the_same_columns_and_other_items_are_batches(run):
    files = {f"batch{n}.csv": f"id,text,Ann,Bob\ns{n},Hi,yes,no\nt{n},Bye,no,no\n" for n in (1, 2)}
    assert len(run(*files, files=files).items) == 4


def test_a_row_of_labels_that_spells_column_names_is_no_header(table):
    assert len(table("clip,Ann,Bob,Cy c1,a,b,a c2,b,b,a c3,user,answer,item c4,a,a,a").items) == 4
    assert len(table("clip,Ann,Bob c1,subject,b c2,b,b").items) == 2


def test_an_item_on_which_all_raters_agree_is_kept(table):
    assert table("rater,apple,pear,plum ann,red,green,blue bob,red,green,green").items["apple"] == {"red": 2}
