"""The speed benchmark runs and fills its tables. What it measures is not judged here."""

import sys

import pytest

from benchmarks.speed.__main__ import main
from tests.benchmarks.test_commands import rows_of


@pytest.mark.skipif(sys.platform != "linux", reason="it reads resident memory from /proc")
def test_growth_is_reported_at_two_sizes(capsys):
    main(["--only", "growth", "--labels", "2000", "--repeats", "1"])
    out = capsys.readouterr().out
    assert "| 2,000 labels | 20,000 labels |" in out
    assert [row[0] for row in rows_of(out, "growth")][:2] == ["CPU a label, to converged", "resident memory"]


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
