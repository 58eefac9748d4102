"""Battles, winners and losers, and rankings."""

import json
from pathlib import Path

import pandas as pd
import pytest

from streamctx import Aggregator
from tests.files.test_brought_files import INPUTS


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
