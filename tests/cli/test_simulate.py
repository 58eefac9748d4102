import json

import pytest

from streamctx.cli import main
from streamctx.cli.commands import simulate
from streamctx.simulation import Crowd, Design


@pytest.mark.parametrize(
    ("kind", "name"), [("categorical", "l.csv"), ("scalar", "l.tsv.gz"), ("vector", "l.csv"), ("vector", "l.jsonl")]
)
def test_its_files_are_read_as_labels_and_as_gold(kind, name, tmp_path, capsys):
    labels, truth = str(tmp_path / name), str(tmp_path / f"truth-{name}")
    assert main(["simulate", "--labels", "100", "--type", kind, "--output", labels, "--truth", truth]) == 0
    assert main(["aggregate", labels, "--type", kind, "--gold", truth]) == 0
    posteriors = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sum(posterior["n_labels"] for posterior in posteriors) == 100
    for (context, item), label in Crowd(Design(labels=100, type=kind)).gold().items():
        (found,) = (p["label"] for p in posteriors if (p["context"], p["item"]) == (context, item))
        assert found == (label if kind == "categorical" else pytest.approx(label, rel=1e-4))


def test_brokers_in_the_environment_are_not_fed(monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_BOOTSTRAP_SERVERS", "unused")
    monkeypatch.setattr(simulate, "connect", None)
    assert main(["simulate", "--labels", "7"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 7


def test_pacing_keeps_the_rate_and_does_not_burst_after_a_stall(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(simulate, "time", clock := Clock())
    batches = simulate.paced(Crowd(Design(labels=1000)).assignments, 100, 500)
    assert (len(next(batches)), clock.now) == (10, pytest.approx(0.1))
    clock.now = 60
    assert sum(map(len, batches)) == 990
    assert clock.now == pytest.approx(60 + 9.8 - 1)
