"""Other files of the kinds that users bring: surveys, counts, nested votes, battles and doubtful scores."""

import json
from pathlib import Path

import pandas as pd
import pytest

from streamctx import Aggregator, fit_predict

INPUTS = Path(__file__).parent / "inputs"


@pytest.fixture
def table(run):
    """Run `aggregate` on a table, whose rows are given between spaces or as a list."""

    def table(rows, *flags, name="a.csv"):
        return run(name, *flags, files={name: "\n".join(rows.split() if isinstance(rows, str) else rows) + "\n"})

    return table


@pytest.fixture
def records(run):
    def records(value, *flags):
        return run("a.json", *flags, files={"a.json": json.dumps(value)})

    return records


def loaded(name):
    return json.loads((INPUTS / name).read_text())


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


def test_one_judges_verdict_beside_the_known_answer_stops_the_reading(table):
    assert table("item,judge,label,verdict a,j,x,x b,j,y,x").flags[0] == ["--label-column", "verdict"]


def test_a_verdict_may_spell_the_known_answers_classes_in_another_case(table):
    assert table("item,judge,label,said a,j,yes,Yes a,k,yes,No b,j,no,No").flags[0] == ["--label-column", "said"]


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


@pytest.mark.parametrize("words", [("1", "2"), ("1.0", "2.0"), ("a", "B"), ("[[A>>B]]", "A<B"), ("left", "Model B")])
def test_a_winner_may_be_named_by_its_side(table, words):
    rows = ["judge,model_a,model_b,label", f"j,x,y,{words[0]}", f"k,y,x,{words[1]}", "l,x,y,A=B"]
    assert table(rows, "--type", "pairwise").ranking == [("x", 3), ("y", 3)]


@pytest.mark.parametrize("rows", ["j,1,2,1 j,2,3,1 j,3,4,2", "j,x,y,0 j,x,y,1 j,y,x,1"])
def test_numbers_that_may_not_be_sides_are_not_taken_for_them(table, rows):
    assert table(f"judge,left,right,label {rows}", "--type", "pairwise").code == 1


def test_winners_in_the_first_column_do_not_pass_for_a_bias_to_the_left(table):
    rows = [f"j{n % 3},{'x,y' if n % 5 else 'y,x'}" for n in range(200)]
    found = table(["judge,winner,loser", *rows], "--annotators", "cards.jsonl")
    cards = map(json.loads, Path("cards.jsonl").read_text().splitlines())
    assert max(abs(card.get("side_bias", 0)) for card in cards) < 0.5
    assert found.posteriors["x"]["label"] - found.posteriors["y"]["label"] > 1


@pytest.mark.parametrize("mark", ["true", "1", "1.0"])
def test_a_marked_draw_between_a_winner_and_a_loser_is_a_tie(table, mark):
    assert json.loads(table(f"winner,loser,draw x,y,{mark}", "--dry-run").out.splitlines()[-1])["label"] == "tie"


def test_a_battles_result_may_have_a_column_for_each_outcome(table):
    rows = "id,Model_A,Model_B,winner_model_a,Winner_Model_B,Winner_Tie 7,x,y,1,0,0 8,x,y,0,1,0 9,x,y,0,0,1"
    assert [json.loads(line)["label"] for line in table(rows, "--dry-run").out.splitlines()[1:]] == ["x", "y", "tie"]


def test_weighted_preferences_go_to_the_nearer_side(records):
    rows = [
        {"instruction": f"q{p}", "generator_1": "x", "generator_2": "y", "annotator": "j", "preference": p}
        for p in (1.02, 1.9, 0)
    ]
    assert [json.loads(line)["label"] for line in records(rows, "--dry-run").out.splitlines()[1:]] == ["x", "y", "tie"]


def test_battles_from_several_sendings_all_count_and_a_repeated_file_counts_once(tmp_path):
    crowd = Aggregator()
    for name in ("monday.csv", "tuesday.csv", "monday.csv"):
        (tmp_path / name).write_text("model_a,model_b,winner\nx,y,model_a\nx,y,model_a\n")
        crowd.update_from(tmp_path / name)
    for winner in ("model_a", "model_b"):
        crowd.update_from(pd.DataFrame({"model_a": ["x"], "model_b": "y", "winner": winner}))
    assert [posterior.n_labels for posterior in crowd.ranking()] == [6, 6]


def test_battles_are_evaluated_with_no_type(run):
    gold = {"gold.csv": "item,label\nkestrel,2.5\nmarten,1.5\nnewt,0.5\n"}
    found = run(INPUTS / "arena-no-judge.csv", "--gold", "gold.csv", "--json", files=gold, command="evaluate")
    assert (found.code, "tau" in found.out) == (0, True)


def test_rankings_may_be_text_and_ticked_options_are_left_alone(run, table, records):
    rows = "item,annotator,label q,ann,x>y>z q,bob,y>x>z q,cy,x>z>y"
    assert run(INPUTS / "ranked-lists.jsonl", "--type", "pairwise").flags == [["--rankings"]]
    assert table(rows, "--rankings").ranking == [("x", 6), ("y", 6), ("z", 6)]
    ticked = [{"item": "q", "annotator": n, "label": own} for n, own in enumerate([[*"xy"], [*"yx"], ["x"]])]
    assert records(ticked).votes["default/x", "q"] == {"yes": 3}


def test_rankings_in_text_are_not_taken_for_classes(run, table):
    stop = table("item,annotator,label q,ann,x>y>z q,bob,y>x>z q,cy,x>y>z")
    as_rankings, as_classes = (run(*command) for command in stop.commands)
    assert (as_rankings.ranking[0], as_classes.items) == (("x", 6), {"q": {"x>y>z": 2, "y>x>z": 1}})
    assert table("item,annotator,label q,ann,A>B q,bob,B>A").items == {"q": {"A>B": 1, "B>A": 1}}
    assert table("item,annotator,label q,ann,pet>cat>manx q,bob,pet>dog>pug").code == 0


def test_names_that_are_joined_in_differing_orders_may_be_rankings_or_ticks(run, table):
    stop = table('item,annotator,label q,ann,"x,y,z" q,bob,"y,x,z" q,cy,"x,y,z"')
    as_rankings, as_ticks, _ = (run(*command) for command in stop.commands)
    assert (as_rankings.ranking[0], as_ticks.votes["default/z", "q"]) == (("x", 6), {"yes": 3})


@pytest.mark.parametrize(
    ("rows", "flags"),
    [("item,label q,x>y>z q,y>x>z p,x>z>y", ["--rankings"]), ("item,Ann,Bob q,x>y>z,y>x>z p,y>x>z,x>y>z", [])],
)
def test_every_command_that_is_offered_for_rankings_works(run, table, rows, flags):
    assert {run(*command).code for command in table(rows, *flags).commands} == {0}


def test_paths_that_give_no_item_stop_with_a_message(table):
    assert "a.csv: found no item column" in table("judge,label j,x", "--anonymous").said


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


def test_an_item_on_which_all_raters_agree_is_kept(table):
    assert table("rater,apple,pear,plum ann,red,green,blue bob,red,green,green").items["apple"] == {"red": 2}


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
