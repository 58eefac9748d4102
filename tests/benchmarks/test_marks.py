"""The benchmark of spans and boxes runs, and on the public data it reaches what the docs promise."""

from statistics import fmean

import pytest

from benchmarks.accuracy.categorical import STREAM
from benchmarks.fitting import fit
from benchmarks.marks import accuracy
from benchmarks.marks.__main__ import main
from streamctx.cli import main as streamctx
from tests.benchmarks.test_commands import rows_of


@pytest.mark.slow
def test_the_command_makes_every_table(tmp_path, capsys):
    for label_type in ("spans", "boxes"):
        (case := tmp_path / "more" / label_type / f"some-{label_type}").mkdir(parents=True)
        design = ["--type", label_type, "--labels", "150", "--contexts", "1", "--annotators", "6"]
        streamctx(["simulate", *design, "-o", str(case / "labels.jsonl"), "--truth", str(case / "gold.jsonl")])
    main(["--data", str(tmp_path), "--things", "40"])
    out = capsys.readouterr().out
    assert all(float(row[1]) > float(row[3]) for row in rows_of(out, "marks-f1"))
    assert len(rows_of(out, "marks-thinned")) == 2
    assert len(rows_of(out, "marks-cards")) == 4
    assert all(float(row[6]) > 0.7 for row in rows_of(out, "marks-speed-boxes"))


def test_the_public_cases_reach_their_targets(datasets):
    scores, sure = {"spans": [], "boxes": []}, []
    for case in accuracy.load_cases(datasets):
        engine = fit(case)
        scores[case.type].append(score := accuracy.f1(case, engine))
        assert score >= accuracy.vote_f1(case, engine, keeps_ties=False) - 0.01
        assert accuracy.f1(case, fit(case, stream=STREAM)) == pytest.approx(score, abs=0.005)
        cards = accuracy.check_cards(case, engine)
        assert min(cards.precision_covered, cards.recall_covered) >= 0.9
        sure += (right for confidence, right in accuracy.confidence_and_rightness(case, engine) if confidence >= 0.9)
    assert fmean(scores["spans"]) >= 0.67
    assert fmean(scores["boxes"]) >= 0.835
    assert fmean(sure) >= 0.85


def test_cards_cover_with_three_labels_an_item(datasets):
    cases = [accuracy.thinned(case, 3, seed=0) for case in accuracy.load_cases(datasets)]
    checks = [accuracy.check_cards(case, fit(case)) for case in cases]
    assert fmean(check.precision_covered for check in checks) >= 0.9
    assert fmean(check.recall_covered for check in checks) >= 0.9
