"""The speed benchmark runs and fills its tables. What it measures is not judged here."""

import subprocess
import sys

import pytest

from benchmarks.speed import label_types, processes
from benchmarks.speed.__main__ import main
from tests.benchmarks.test_commands import rows_of


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads resident memory from /proc")
def test_growth_is_reported_at_two_sizes(capsys):
    main(["--only", "growth", "--labels", "2000", "--repeats", "1"])
    out = capsys.readouterr().out
    assert "| 2,000 labels | 20,000 labels |" in out
    assert [row[0] for row in rows_of(out, "growth")][:2] == ["CPU a label, to converged", "resident memory"]


def test_one_label_of_each_type_is_timed_at_two_sizes(capsys, monkeypatch):
    monkeypatch.setattr(label_types, "NEW_LABELS", 2)
    main(["--only", "types-growth", "--labels", "1000"])
    assert [row[0] for row in rows_of(capsys.readouterr().out, "types-growth")][::5] == ["ratings", "texts"]


@pytest.mark.programs
def test_a_missing_peer_is_named():
    with pytest.raises(SystemExit, match="Crowd-Kit is the peer"):
        main(["--only", "batch", "--peer-python", "false"])


def test_a_replay_is_reported_with_and_without_the_engine(bootstrap, monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_TEST_BOOTSTRAP", bootstrap)
    main(["--only", "replay", "--labels", "2000", "--repeats", "1"])
    assert [row[0] for row in rows_of(capsys.readouterr().out, "replay")] == [
        "bare kafka-python consumer",
        "replay: reading and decoding",
        "replay: the engine",
        "replay: in all",
    ]


def test_peak_memory_is_the_commands_own():
    size = 100_000_000
    ballast = b"x" * size
    idle = processes.run(sys.executable, "-c", "")
    large = processes.run(sys.executable, "-c", f"print(len(b'x' * {size}))")
    assert idle.peak_bytes < len(ballast) < large.peak_bytes
    assert large.printed == f"{size}\n"


def test_a_command_that_fails_is_not_measured():
    with pytest.raises(subprocess.CalledProcessError):
        processes.run(sys.executable, "-c", "raise SystemExit(1)")


def test_json_lines_are_reported_beside_csv_for_both_kinds_of_id(capsys):
    main(["--only", "jsonl", "--labels", "500", "--repeats", "1"])
    assert [row[0] for row in rows_of(capsys.readouterr().out, "jsonl")] == ["standard", "standard, integer ids"]


@pytest.mark.slow
def test_compaction_is_reported_beside_the_labels_sent_once(bootstrap, monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_TEST_BOOTSTRAP", bootstrap)
    main(["--only", "compaction", "--labels", "5000"])
    sizes = [float(row[2].rstrip("×")) for row in rows_of(capsys.readouterr().out, "compaction")]
    assert sizes == pytest.approx([1, 6, 1], abs=0.5)
