import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import constants, label_types, stopping, suggestions, tables
from benchmarks.accuracy import crowds, workflows
from benchmarks.accuracy.__main__ import main as accuracy
from benchmarks.differences.__main__ import main as differences
from benchmarks.honesty.__main__ import main as honesty
from benchmarks.paper import quadrature, synthetic
from benchmarks.paper.__main__ import main as paper
from benchmarks.projects.__main__ import main as projects
from benchmarks.report import Report
from streamctx.cli import main as streamctx
from streamctx.simulation import Design

ROOT = Path(__file__).parents[2]


def rows_of(output: str, table: str) -> list[list[str]]:
    block = f"\n{output}".split(f"\n{table}\n\n")[1].split("\n\n")[0]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in block.splitlines()[2:]]


def plots_in(directory: Path) -> set[str]:
    return {path.stem for path in directory.glob("*.png") if path.read_bytes().startswith(b"\x89PNG")}


def test_accuracy_scores_each_case_beside_its_recorded_peers(data, tmp_path, capsys):
    (data / "peers.csv").write_text("group,case,method,accuracy,log_loss,ece\nsingle,pets,oracle,1,0,0\n")
    accuracy(["--data", str(data), "--only", "public", "--seeds", "1", "--plots", str(tmp_path)])
    out = capsys.readouterr().out
    assert ["single", "oracle", "1.0000"] in [row[:3] for row in rows_of(out, "summary")]
    assert [row[3] for row in rows_of(out, "losses") if row[0] == "single/pets"] == ["oracle"]
    assert [row[0] for row in rows_of(out, "real")] == ["stars", "boxes"]
    assert [row[0] for row in rows_of(out, "sharing")][-2:] == ["**multi**", "birds"]
    assert [row[0] for row in rows_of(out, "workflows")] == list(workflows.WORKFLOWS)
    assert plots_in(tmp_path) == {"reliability"}


@pytest.mark.slow
def test_accuracy_without_data_beats_the_vote_on_many_classes_and_discounts_known_spammers(capsys, monkeypatch):
    monkeypatch.setattr(crowds, "ITEMS", 400)
    monkeypatch.setattr(crowds, "REAL", Design(labels=500))
    accuracy(["--seeds", "1"])
    out, err = capsys.readouterr()
    assert "--data" in err
    assert [float(row[2]) >= float(row[3]) for row in rows_of(out, "many-classes")] == [True] * 4
    shared, apart = (list(map(float, row[1:])) for row in rows_of(out, "first-label"))
    stranger, honest, spammer, inverter = shared
    assert honest > stranger > spammer > inverter
    assert len(set(apart)) == 1
    assert [row[-1] for row in rows_of(out, "copies")] == ["0", "2", "4", "6"]


def test_label_types_are_scored_beside_their_recorded_peers_and_losses_are_listed(tmp_path, capsys):
    flags = {
        "ordinal": ["--type", "ordinal", "--classes", "4"],
        "soft": ["--soft", "1"],
        "pairwise": ["--type", "pairwise", "--contexts", "1"],
        "text": ["--type", "text"],
    }
    for group, own in flags.items():
        (case := tmp_path / "types" / group / "made-up").mkdir(parents=True)
        files = ["--output", str(case / "labels.csv"), "--truth", str(case / "gold.csv")]
        assert streamctx(["simulate", "--labels", "300", *files, *own]) == 0
    peers = "text,made-up,oracle,wer,0", "pairwise,made-up,coin,kendall_tau,0"
    (tmp_path / "types/peers.csv").write_text("\n".join(["group,case,method,metric,value", *peers]))
    label_types.main(["--data", str(tmp_path)])
    out = capsys.readouterr().out
    assert [rows_of(out, f"types-{group}")[0][0] for group in flags] == ["made-up"] * 4
    assert [(row[0], row[3]) for row in rows_of(out, "types-losses")] == [("text/made-up", "oracle")]


def test_constants_are_moved_and_put_back(data, capsys, monkeypatch):
    monkeypatch.setattr(constants, "OF_THE_FIT", {"robust.temper": (0.0, 400.0)})
    monkeypatch.setattr(constants, "OF_GOLD", {})
    constants.main(["--data", str(data)])
    ((name, values, lower, higher, _),) = rows_of(capsys.readouterr().out, "constants")
    assert (name, values) == ("`temper`", "0, **4**, 400")
    assert float(higher.split(",")[1]) > max(float(lower.split(",")[1]), 0)


def test_a_constant_is_picked_without_the_set_that_scores_it():
    log_loss = np.array([[1.0, 1.0, 5.0], [2.0, 2.0, 0.0]])
    picked = constants.picked_without_each(np.stack([log_loss, log_loss], axis=2), ["a", "a", "b"])
    assert picked[:, 1].tolist() == [2, 2, 5]


@pytest.mark.slow
def test_paper_runs_all_its_experiments(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(synthetic, "SWEEPS", {"labels": ("labels an item", (1, 2)), "items": ("items", (2,))})
    monkeypatch.setattr(quadrature, "CONTEXTS", (1, 2))
    paper(["--data", str(data), "--seeds", "1", "--plots", str(tmp_path)])
    out = capsys.readouterr().out
    sizes = {table: len(rows_of(out, table)) for table in ("synthetic-defaults", "affect", "birds", "quadrature")}
    assert sizes == {"synthetic-defaults": 9, "affect": 4, "birds": 1, "quadrature": 2}
    assert plots_in(tmp_path) == {"paper-synthetic", "paper-affect", "paper-birds", "paper-quadrature"}


def test_stopping_reports_the_saving_of_a_rule(data, tmp_path, capsys):
    stopping.main(
        ["--data", str(data), "--set", "pets", "--rule", "0.1,3,9", "--shuffles", "2", "--plots", str(tmp_path)]
    )
    (row,) = rows_of(capsys.readouterr().out, "stopping")
    assert row[5:7] == ["25.0%", "100%"]
    assert plots_in(tmp_path) == {"stopping"}


def test_suggestions_are_compared_at_every_budget(tmp_path, capsys):
    suggestions.main(["--seeds", "1", "--items", "20", "--plots", str(tmp_path)])
    assert len(rows_of(capsys.readouterr().out, "suggestions")) == len(suggestions.CLASSES) * len(suggestions.BUDGETS)
    assert plots_in(tmp_path) == {"suggestions"}


@pytest.mark.slow
def test_projects_set_assignments_against_each_policy_and_rates_against_gold_alone(capsys):
    for part in ("assignments", "rates"):
        projects(["--only", part, "--seeds", "1", "--draws", "5"])
    output = capsys.readouterr().out
    assert [row[1] for row in rows_of(output, "assignments")[:2]] == ["assigned", "fewest labels first"]
    [(*_, width, of_gold_alone)] = rows_of(output, "rates")
    assert float(width) < float(of_gold_alone)


@pytest.mark.slow
def test_honesty_makes_a_table_for_each_part_that_it_has_data_for(data, capsys):
    honesty(["--data", str(data), "--seeds", "1"])
    out = capsys.readouterr().out
    assert [row[0] for row in rows_of(out, "honest-real")] == ["stars", "boxes", "**Mean**"]
    assert [row[2] for row in rows_of(out, "honest-rates")[:3]] == ["1 of 1", "0 of 1", "1 of 1"]
    assert rows_of(out, "honest-final")[0][1] == "3 to 3"
    assert "honest-audits" not in out


def test_a_missing_set_is_named(tmp_path):
    command = [sys.executable, "-m", "benchmarks.stopping", "--data", str(tmp_path)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "rte" in done.stderr
    assert "Traceback" not in done.stderr


def test_gold_for_an_item_with_no_label_is_refused(data, capsys):
    with (data / "single/pets/gold.csv").open("a") as gold:
        gold.write("c0,unheard-of,k1\n")
    with pytest.raises(SystemExit):
        accuracy(["--data", str(data)])
    assert "only items that have labels" in capsys.readouterr().err


@pytest.mark.parametrize("former", ["stale\n", ""])
def test_a_table_replaces_only_its_own_place_in_the_docs(tmp_path, former):
    other = "<!-- table other -->\nkept\n<!-- end -->\n"
    (folder := tmp_path / "speed").mkdir()
    (page := folder / "README.md").write_text(f"before\n<!-- table mine -->\n{former}<!-- end -->\n{other}")
    Report(tmp_path, tmp_path).table("mine", ["a|b"], [[0.12345]])
    assert page.read_text() == f"before\n<!-- table mine -->\n\n| a\\|b |\n| --- |\n| 0.123 |\n\n<!-- end -->\n{other}"


@pytest.mark.slow
def test_differences_are_watched_as_their_audit_grows(capsys):
    differences(["--seeds", "3", "--kinds", "2"])
    out = capsys.readouterr().out
    equal, lead = rows_of(out, "differences-verdicts")
    assert (equal[1], equal[3], lead[3]) == ("1.000", "0.000", "1.000")
    assert all(float(row[2]) < 0.8 for row in rows_of(out, "differences-widths"))


def test_tables_times_both_layouts_of_the_same_labels(capsys):
    tables.main(["--raters", "50", "--shapes", "1", "--runs", "1"])
    [(items, _, _, _, ratio)] = rows_of(capsys.readouterr().out, "wide")
    assert (items, ratio[-1]) == ("5", "×")
