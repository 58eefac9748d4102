import csv
import io

import msgspec

from streamctx.cli import main
from streamctx.engine.work import combined, work_done
from tests.people.support import TOKENS, call
from tests.support.cold import cold_engine, evict
from tests.support.engines import feed, gold, label

JANUARY, FEBRUARY = "2026-01-10T00:00:00Z", "2026-02-01T00:00:00Z"
MESSAGES = [
    *(gold(item, "Yes") for item in ("passed", "failed", "skipped")),
    *(
        label(item, "ann", said, time=JANUARY)
        for item, said in (("passed", "yes"), ("failed", "no"), ("skipped", None))
    ),
    *(label("sampled", "ann", "no", "d", time=JANUARY, sample=sample) for sample in range(3)),
    label("late", "ann", "no", time=FEBRUARY),
    label("passed", "bob", "no", time=JANUARY),
    label("passed", "model", {"yes": 1.0}, op="predict"),
    {"op": "exclude", "annotator": "bob"},
]
COUNTS = [("ann", 4, 1, 2, 1), ("bob", 1, 0, 1, 0)]


def rows(work):
    return list(map(msgspec.structs.astuple, work))


def test_work_is_counted_by_period_and_context_and_a_question_counts_once(lead):
    lead.declare("q", options=["red", "green", "blue", "grey"])
    answers = {"passed": ["red"], "failed": ["green"], "plain": [], "skipped": None}
    of_question = [*(gold(item, ["red"], "q") for item in ("passed", "failed"))]
    of_question += [label(item, "cy", said, "q") for item, said in answers.items()]
    assert not lead.send([*MESSAGES, *of_question, {"op": "context", "context": "c"}]).rejected
    assert rows(lead.work()) == [*COUNTS, ("cy", 3, 1, 2, 1)]
    assert rows(lead.work(since=JANUARY, until=FEBRUARY)) == [("ann", 3, 1, 2, 1), COUNTS[1]]
    assert rows(lead.work(context="c", since=FEBRUARY)) == [("ann", 1, 0, 0, 0)]
    assert rows(lead.work(context="q")) == [("cy", 3, 1, 2, 1)]


def test_cold_work_counts(tmp_path):
    engine = feed(cold_engine(tmp_path), MESSAGES)
    evict(engine)
    assert engine.fit.graph.items.size == 0
    assert rows(combined(work_done(engine, None, range(2**62))(), engine.settings)) == COUNTS


def test_the_command_writes_a_table_and_refuses_a_period_that_is_none(serve, tmp_path, capsys):
    url, path = serve(**TOKENS), tmp_path / "work.csv"
    call(url, TOKENS["token"], "POST", "/v1/labels", body=[*MESSAGES, label("i", "=cmd", "no", time=JANUARY)])
    export = ["export", "--url", url, "--token", TOKENS["read_token"]]
    assert main([*export, "--work", str(path), "--until", "2026-02-01"]) == 0
    assert list(csv.reader(io.StringIO(path.read_text("utf-8-sig")))) == [
        ["annotator", "labels", "skips", "tests", "tests_passed"],
        ["'=cmd", "1", "0", "0", "0"],
        ["ann", "3", "1", "2", "1"],
        ["bob", "1", "0", "1", "0"],
    ]
    assert main([*export, "--work", "--since", FEBRUARY, "--until", JANUARY]) == 1
    assert "must be before" in capsys.readouterr().err
    assert main([*export, "--since", JANUARY]) == 2
