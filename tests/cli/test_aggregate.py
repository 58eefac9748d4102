import csv
import json
import subprocess
from pathlib import Path

import pytest

from streamctx.cli import main
from streamctx.engine import Engine
from tests.support.command import COMMAND, environment

LABELS = "context,item,annotator,label\n" + "".join(
    f"pets,p{item},w{annotator},{('cat', 'dog')[(item + (annotator == 2 and item < 10)) % 2]}\n"
    for item in range(20)
    for annotator in range(3)
)
TRUTH = {f"p{item}": ("cat", "dog")[item % 2] for item in range(20)}


@pytest.fixture(autouse=True)
def _labels_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.csv").write_text(LABELS)


def aggregate(capsys, *flags):
    assert main(["aggregate", "labels.csv", *flags]) == 0
    out, err = capsys.readouterr()
    return {p["item"]: p for p in map(json.loads, out.splitlines())}, err


@pytest.mark.parametrize("model", ["robust", "paper", "vote"])
def test_posteriors_go_to_stdout_and_a_summary_to_stderr(capsys, model):
    posteriors, said = aggregate(capsys, "--model", model, "--tolerance", "1e-4", "--no-share-trust")
    assert {item: p["label"] for item, p in posteriors.items()} == TRUTH
    assert said.endswith("60 labels, 20 items, 3 annotators, 1 context\n")


def test_posteriors_and_scorecards_go_to_files(capsys):
    assert aggregate(capsys, "--output", "out.csv", "--annotators", "cards.csv")[0] == {}
    assert {row["item"]: row["label"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())} == TRUTH
    cards = list(csv.DictReader(Path("cards.csv").read_text().splitlines()))
    assert [card["context"] for card in cards] == ["", "pets"] * 3
    assert cards[-1]["annotator"] == "w2"
    assert float(cards[-1]["accuracy_low"]) < float(cards[-1]["accuracy"]) < float(cards[1]["accuracy"])


def test_streaming_sweeps_once_for_each_batch_and_ends_where_one_batch_does(capsys, monkeypatch):
    whole, _ = aggregate(capsys)
    calls, apply, sweep = [], Engine.apply, Engine.sweep
    monkeypatch.setattr(Engine, "apply", lambda self, events: calls.append(len(events)) or apply(self, events))
    monkeypatch.setattr(Engine, "sweep", lambda self, *budget: calls.append("sweep") or sweep(self, *budget))
    streamed, _ = aggregate(capsys, "--stream", "25")
    assert calls[:6] == [25, "sweep", 25, "sweep", 10, "sweep"]
    for item, posterior in whole.items():
        assert streamed[item]["probabilities"] == pytest.approx(posterior["probabilities"], abs=0.03)


def test_gold_need_not_name_the_only_context_but_must_not_name_another(capsys):
    Path("gold.csv").write_text("item,label\np0,dog\n")
    pinned = aggregate(capsys, "--gold", "gold.csv")[0]["p0"]
    assert (pinned["label"], "gold" in pinned["flags"]) == ("dog", True)
    Path("gold.csv").write_text("context,item,label\nPets,p0,dog\n")
    assert main(["aggregate", "labels.csv", "--gold", "gold.csv"]) == 1
    assert "'Pets' is not one of those labelled" in capsys.readouterr().err


def test_a_config_declares_types_by_context(capsys):
    Path("labels.csv").write_text(LABELS + "size,s,w0,2.5\n")
    Path("config.toml").write_text('[contexts."si*"]\ntype = "scalar"\n')
    assert aggregate(capsys, "--config", "config.toml")[0]["s"]["label"] == pytest.approx(2.5)


def test_whatever_does_not_count_is_reported(capsys):
    Path("labels.csv").write_text(LABELS + "pets,p0,w0,cat\npets,p0,w9,\npets,p0,w8,\x1b[2Jfish\n")
    _, said = aggregate(capsys, "--classes", "cat,dog", "--repeats", "last")
    assert r"labels.csv, line 64: `label` '\x1b[2Jfish' is not one of the declared classes" in said
    assert all(part in said for part in ("skipped 1 row", "1 blank answer", "1 replaced"))


@pytest.mark.parametrize("rows", ["", "p1,w1,\n"])
def test_a_file_that_yields_nothing_fails_and_writes_nothing(capsys, rows):
    Path("labels.csv").write_text("task,worker,label\n" + rows)
    assert main(["aggregate", "labels.csv", "--output", "out.csv"]) == 1
    assert "nothing" in capsys.readouterr().err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["absent.csv"], 1, "absent.csv: No such file"),
        (["labels.csv", "--type", "scalar"], 1, "labels.csv, line 2: `label` 'cat' is not a number"),
        (["labels.csv", "--encoding", "klingon"], 1, "no text encoding"),
        (["labels.csv", "--output", "./labels.csv"], 2, "would be overwritten"),
        (["labels.csv", "--output", "absent/out.csv"], 2, "not a directory"),
        (["labels.csv", "--output", "out.xlsx"], 2, "cannot write .xlsx"),
        (["labels.csv", "--stream", "0"], 2, "above 0"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(capsys, arguments, code, cause):
    assert main(["aggregate", *arguments]) == code
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("labels.csv", LABELS)]


def test_a_pipe_that_closes_early_ends_the_command_quietly():
    labels = "item,annotator,label\n" + "".join(f"{item},w,{item % 2}\n" for item in range(3000))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, "aggregate", "-", "--model", "vote"], env=environment(), text=True, **pipes
    ) as run:
        run.stdin.write(labels)
        run.stdin.close()
        assert json.loads(run.stdout.readline())["n_labels"] == 1
        run.stdout.close()
        assert "Error" not in run.stderr.read()
    assert run.returncode == 0


@pytest.mark.parametrize(
    ("gold", "warning"), [("p.jpg,cat", "none of its items"), ("p,1", "no annotator gave"), ("p,Cat", None)]
)
def test_gold_that_does_not_match_the_labels_gets_a_warning(tmp_path, capsys, gold, warning):
    (tmp_path / "labels.csv").write_text("item,annotator,label\np,w,cat\n")
    (tmp_path / "gold.csv").write_text(f"item,label\n{gold}\n")
    assert main(["aggregate", str(tmp_path / "labels.csv"), "--gold", str(tmp_path / "gold.csv")]) == 0
    _summary, *warnings = (line for line in capsys.readouterr().err.splitlines() if "gold.csv" in line)
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_it_warns_when_results_are_nearly_all_one_class_and_the_labels_are_not(capsys):
    """Each item has three votes for `cat`, and two for some other class."""
    rows = [f"p{item},w{(item + at) % 5},cat\n" for item in range(60) for at in range(3)]
    rows += [f"p{item},w{(item + at) % 5},{('dog', 'fox')[at % 2]}\n" for item in range(60) for at in (3, 4)]
    Path("labels.csv").write_text("item,annotator,label\n" + "".join(rows))
    _, said = aggregate(capsys)
    assert "warning: context 'default': 100.0% of the results are 'cat', but only 60.0% of the labels are" in said


def test_groups_come_from_the_configuration_and_cards_count_gold(capsys):
    Path("gold.csv").write_text("item,label\np0,cat\np1,dog\n")
    Path("panel.toml").write_text('min_annotators = 3\nconfidence = 0.6\ngroups = { twins = ["w0", "w1"] }\n')
    posteriors, _ = aggregate(capsys, "--config", "panel.toml", "--gold", "gold.csv", "--annotators", "cards.csv")
    assert {item for item, p in posteriors.items() if p["status"] == "settled"} == {"p0", "p1"}
    cards = csv.DictReader(Path("cards.csv").read_text().splitlines())
    on_gold = {(card["annotator"], card["n_gold"], card["gold_accuracy"]) for card in cards}
    assert on_gold == {("w0", "2", "1.0"), ("w1", "2", "1.0"), ("w2", "2", "0.0")}
