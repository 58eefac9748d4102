"""Each label type, from a file as people save it to the output and its scores."""

import csv
import json
from pathlib import Path

import pytest

from streamctx.cli import main


@pytest.fixture(autouse=True)
def _in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def aggregate(capsys, *arguments):
    assert main(["aggregate", *arguments]) == 0
    out, err = capsys.readouterr()
    return {posterior["item"]: posterior for posterior in map(json.loads, out.splitlines())}, err


def simulated_scores(capsys, name, simulate, settings):
    """Score a simulated crowd from its labels, and from the posteriors that `aggregate` wrote of them."""
    assert main(["simulate", "--labels", "1500", "-o", name, "--truth", "gold.csv", *simulate, *settings]) == 0
    assert main(["aggregate", name, "-o", f"out-{name}", *settings]) == 0
    assert "skipped" not in capsys.readouterr().err
    scores = []
    for file in (name, f"out-{name}"):
        assert main(["evaluate", file, "--gold", "gold.csv", "--json", *settings]) == 0
        scores.append(json.loads(capsys.readouterr().out))
    return scores


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_soft_ratings_and_predictions_are_simulated_aggregated_and_scored(capsys, name):
    simulate = ["--classes", "5", "--soft", "0.5", "--models", "1"]
    assert (
        main(["simulate", "--labels", "1500", "-o", name, "--truth", "gold.csv", "--type", "ordinal", *simulate]) == 0
    )
    posteriors, err = aggregate(capsys, name, "--type", "ordinal")
    assert "1,500 labels, 300 items" in err
    assert "300 predictions" in err
    assert 1 < posteriors["i0"]["mean"] < 5
    assert main(["evaluate", name, "--gold", "gold.csv", "--json", "--type", "ordinal"]) == 0
    scores = json.loads(capsys.readouterr().out)["categorical"]
    assert scores["streamctx"]["mae"] < scores["majority vote"]["mae"]


def test_probabilities_in_cells_may_be_json_or_python_and_a_bad_one_skips_its_row(capsys):
    cells = ['{"cat": 0.9, "dog": 0.1}', "{'cat': 1}", "dog", '{"cat": 0.2}', '{"note": "unsure"}']
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("item", "annotator", "label"), *((1, who, cell) for who, cell in enumerate(cells))]
        )
    posteriors, err = aggregate(capsys, "labels.csv")
    assert posteriors["1"]["votes"] == {"cat": 2, "dog": 1}
    assert "sum to 0.2, not 1" in err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", 'item,annotator,label\n2,net,"{""cat"": 0.25, ""dog"": 0.75}"\n'),
        ("p.jsonl", '{"task": 2, "model": "net", "probabilities": {"cat": 0.25, "dog": 0.75}}\n'),
        ("p.csv", "id,text,label,cat,dog\n2,it barks,dog,0.25,0.75\n"),
        ("p.csv", "item;model;p_cat;p_dog;confidence\n2;net;0,25;0,75;0,75\n"),
    ],
)
def test_predictions_are_read_in_one_cell_or_in_a_column_for_each_class(capsys, name, text):
    Path("labels.csv").write_text("context,item,who,label\npets,1,a,cat\n")
    Path(name).write_text(text)
    posteriors, _ = aggregate(capsys, "labels.csv", "--annotator-column", "who", "--predictions", name)
    assert (posteriors["2"]["context"], posteriors["2"]["n_labels"]) == ("pets", 0)
    assert posteriors["2"]["probabilities"] == pytest.approx({"cat": 0.25, "dog": 0.75})


def test_predictions_without_probabilities_say_what_is_needed(capsys):
    Path("labels.csv").write_text("item,annotator,label\n1,a,cat\n")
    assert main(["aggregate", "labels.csv", "--predictions", "labels.csv"]) == 1
    assert "a column for each class" in capsys.readouterr().err
