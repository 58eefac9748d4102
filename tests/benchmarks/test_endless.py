"""The benchmarks of an endless stream run and fill their tables. What they measure is not judged here."""

import pytest

from benchmarks.endless import soak
from benchmarks.endless.__main__ import main
from benchmarks.endless.crowd import STEP, EndlessCrowd
from tests.benchmarks.test_commands import rows_of


def test_the_crowd_comes_and_goes_and_nobody_labels_an_item_twice():
    steps = list(EndlessCrowd().steps(20 * STEP))
    assert len({pair for step in steps for pair in zip(step.item.tolist(), step.annotator, strict=True)}) == 20 * STEP
    assert len(set(steps[0].annotator) & set(steps[-1].annotator)) < len(set(steps[0].annotator)) / 3


def test_growth_and_sharing_are_measured(bootstrap, monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_TEST_BOOTSTRAP", bootstrap)
    main(["--only", "growth", "--only", "sharing", "--back-end", "Kafka", "--labels", "400000"])
    out = capsys.readouterr().out
    assert dict(rows_of(out, "endless-growth"))["Labels refused"] == "0"
    assert all(float(cell) > 0 for row in rows_of(out, "endless-sharing") for cell in row[1:4])


@pytest.mark.timeout(400)
def test_a_short_soak_ends_with_the_exact_label_table(bootstrap, monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_TEST_BOOTSTRAP", bootstrap)
    monkeypatch.setattr(soak, "_MOST_GROWTH", float("inf"))  # the hot set is still filling
    soak.main(["--minutes", "1", "--pause", "1", "--memory-limit", "1GiB"])
    assert dict(rows_of(capsys.readouterr().out, "soak"))["The label table"] == "exact"
