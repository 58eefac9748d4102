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
    cells = ['{"cat": 0.9, "dog": 0.1}', "{'cat': 1}", "dog", '{"cat": 0.2}', '{"note": "unsure"}', '{"cat": 0.9, "do']
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("item", "annotator", "label"), *((1, who, cell) for who, cell in enumerate(cells))]
        )
    posteriors, err = aggregate(capsys, "labels.csv")
    assert posteriors["1"]["votes"] == {"cat": 2, "dog": 1}
    assert "sum to 0.2, not 1" in err
    assert "is not valid JSON" in err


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


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_comparisons_are_simulated_aggregated_and_scored(capsys, name):
    of_labels, of_posteriors = simulated_scores(capsys, name, ["--contexts", "1"], ["--type", "pairwise"])
    assert of_labels["pairwise"]["streamctx"] == of_posteriors["pairwise"]["streamctx"]
    assert of_labels["pairwise"]["streamctx"]["kendall_tau"] > of_labels["pairwise"]["win rate"]["kendall_tau"] > 0.6


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "worker,left,right,label\nann,2,1,1\nann,2,3,2\nbob,3,2,tie\n"),
        ("a.csv", "worker,left,right,winner\nann,2.0,1.0,right\nann,2.0,3.0,Left\nbob,3.0,2.0,draw\n"),
        (
            "a.csv",
            "question_id,model_a,model_b,winner,judge\nq,2,1,model_b,x\nq,2,3,model_a,x\nr,3,2,tie (bothbad),x\n",
        ),
        (
            "a.jsonl",
            '{"annotator": "x", "left": 2, "right": 1, "label": 1}\n'
            '{"annotator": "x", "left": 2, "right": 3, "label": "left"}\n'
            '{"annotator": "x", "left": 2, "right": 3, "label": "tie", "prompt": "again"}\n',
        ),
    ],
)
def test_comparisons_are_read_under_their_usual_names_and_written_best_first(capsys, name, text):
    Path(name).write_text(text)
    posteriors, _ = aggregate(capsys, name, "--type", "pairwise")
    assert [(item, p["n_labels"]) for item, p in posteriors.items()] == [("1", 1), ("2", 3), ("3", 2)]
    assert main(["aggregate", name, "--type", "pairwise", "--dry-run"]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert (first["left"], first["right"], first["label"]) == ("2", "1", "1")


def test_comparisons_ask_for_their_type_and_warn_when_they_do_not_connect(capsys):
    Path("a.csv").write_text("annotator,left,right,label\nann,a,b,a\nann,x,y,y\n")
    assert main(["aggregate", "a.csv"]) == 1
    assert "streamctx aggregate a.csv --type pairwise" in capsys.readouterr().err
    assert "do not connect all candidates; they fall into 2 sets" in aggregate(capsys, "a.csv", "--type", "pairwise")[1]


def test_gold_comparisons_come_from_a_file_and_gold_on_any_scale_can_be_scored_against(capsys):
    Path("a.csv").write_text("annotator,left,right,label\nann,a,b,a\n")
    Path("gold.csv").write_text("left,right,label\na,b,b\n")
    assert list(aggregate(capsys, "a.csv", "--type", "pairwise", "--gold", "gold.csv")[0]) == ["b", "a"]
    Path("elo.csv").write_text("item,label\na,1300\nb,1100\n")
    assert main(["evaluate", "a.csv", "--type", "pairwise", "--gold", "elo.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == ["streamctx", "2", "1.0000"]


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_texts_are_simulated_aggregated_and_scored(capsys, name):
    of_labels, of_posteriors = simulated_scores(capsys, name, [], ["--type", "text"])
    assert of_labels["text"]["streamctx"] == of_posteriors["text"]["streamctx"]
    assert of_labels["text"]["streamctx"]["wer"] < of_labels["text"]["medoid"]["wer"] < 0.2


def test_texts_keep_their_lines_through_csv_and_stay_text_in_a_spreadsheet(capsys):
    texts = {"1": 'Dear "Ann",\nthanks; {a} [b]', "2": "=1+1", "3": "1.50", "4": '{"a": 1}', "5": "NaN"}
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("task", "worker", "text"), *((item, who, texts[item]) for item in texts for who in "ab")]
        )
    posteriors, err = aggregate(capsys, "a.csv", "--type", "text")
    assert {item: posterior["label"] for item, posterior in posteriors.items()} == texts
    assert "warning" not in err
    assert main(["aggregate", "a.csv", "--type", "text", "-o", "out.csv"]) == 0
    with Path("out.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)][:2] == [texts["1"], "'=1+1"]


def test_a_label_studio_text_area_is_read_where_it_is_declared_as_text(capsys):
    result = {"id": "r", "type": "textarea", "from_name": "said", "value": {"text": ["one line", "another"]}}
    annotations = [{"id": who, "completed_by": who, "result": [result]} for who in (1, 2)]
    Path("export.json").write_text(json.dumps([{"id": 1, "project": 1, "data": {}, "annotations": annotations}]))
    assert aggregate(capsys, "export.json", "--type", "text")[0]["1"]["label"] == "one line\nanother"
