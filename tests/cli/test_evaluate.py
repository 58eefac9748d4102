import json
from pathlib import Path

import pytest

from streamctx.cli import main
from tests.cli.test_aggregate import LABELS, TRUTH


@pytest.fixture(autouse=True)
def _labels_and_gold_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.csv").write_text(LABELS)
    gold = TRUTH | {"p0": "DOG", "p1": "", "unlabelled": "cat"}
    Path("gold.csv").write_text("item,label\n" + "".join(f"{item},{label}\n" for item, label in gold.items()))


def scores(capsys, *arguments):
    assert main(["evaluate", *arguments, "--gold", "gold.csv", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_posteriors_score_the_same_as_the_labels_they_came_from(capsys, name):
    main(["aggregate", "labels.csv", "--output", name])
    result = scores(capsys, name)
    assert result == scores(capsys, "labels.csv")
    assert {method: s["accuracy"] for method, s in result["categorical"].items()} == pytest.approx(
        {"streamctx": 18 / 19, "majority vote": 18 / 19}
    )
    assert result["n_missing"] == 1


def test_the_table_has_the_vote_beside_the_model_and_a_plot_is_drawn(capsys):
    assert main(["evaluate", "labels.csv", "--gold", "gold.csv", "--plot", "plot.png"]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["method", "streamctx", "majority"]
    assert "1 gold item with no matching posterior" in err
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_real_values_are_scored_beside_the_mean(capsys):
    Path("labels.csv").write_text("item,annotator,label\na,v,1.5\na,w,2.5\n")
    Path("gold.csv").write_text("item,label\na,2.5\n")
    assert scores(capsys, "labels.csv", "--type", "scalar")["real"]["mean"]["rmse"] == pytest.approx(0.5)
    main(["aggregate", "labels.csv", "--type", "scalar", "--output", "out.jsonl"])
    assert scores(capsys, "out.jsonl")["real"]["streamctx"]["rmse"] == pytest.approx(0.5, abs=0.01)


def test_gold_that_the_model_was_given_is_not_scored(capsys):
    main(["aggregate", "labels.csv", "--gold", "gold.csv", "--output", "out.jsonl"])
    assert main(["evaluate", "out.jsonl", "--gold", "gold.csv"]) == 1
    assert "whose gold the model was given" in capsys.readouterr().err


def test_a_followed_stream_is_scored_by_each_items_last_revision(capsys):
    main(["aggregate", "labels.csv"])
    posteriors = [p | {"revision": 2} for p in map(json.loads, capsys.readouterr().out.splitlines())]
    stale = [p | {"revision": 1, "probabilities": {"fish": 1.0}} for p in posteriors]
    deleted = {"context": "pets", "item": "p0", "deleted": True, "revision": 3}
    Path("watched.jsonl").write_text("\n".join(map(json.dumps, [deleted, *posteriors, *stale])))
    assert scores(capsys, "watched.jsonl")["categorical"]["streamctx"]["accuracy"] == 1


def test_damaged_posteriors_are_refused_by_line(capsys):
    main(["aggregate", "labels.csv"])
    Path("cut.jsonl").write_text(capsys.readouterr().out[:-20])
    assert main(["evaluate", "cut.jsonl", "--gold", "gold.csv"]) == 1
    assert "cut.jsonl, line 20: not valid JSON" in capsys.readouterr().err


def test_gold_coded_otherwise_than_the_labels_gets_a_warning(capsys):
    Path("gold.csv").write_text("item,label\np0,1\np1,0\n")
    assert main(["evaluate", "labels.csv", "--gold", "gold.csv"]) == 0
    assert "no annotator gave any of its answers" in capsys.readouterr().err
