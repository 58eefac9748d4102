import json

import pytest

from streamctx.service import gate
from tests.service.crowds import label
from tests.support import wait_until


def test_a_class_past_the_limit_rejects_only_its_own_labels(running):
    daemon = running(max_classes=3).await_ready()
    answers = ["x", "y", "X ", "z", "w", None, "y", "w"]
    refused = daemon.post([{"item": "bad"}, *(label(item, answer=answer) for item, answer in enumerate(answers))])
    assert [each.index for each in refused] == [0, 5, 8]
    assert "limit of 3 classes" in refused[1].reason
    assert json.loads(refused[1].payload)["item"] == "4"
    assert {row[1] for row in daemon.table()} == {"0", "1", "2", "3", "6"}
    assert daemon.post([label("elsewhere", answer="w", context="other")]) == []
    assert daemon.status().rejected == 3


def test_a_context_past_the_limit_is_refused_and_the_others_go_on(running):
    daemon = running(max_contexts=2).await_ready()
    refused = daemon.post([label("i", context=context) for context in ("a", "b", "c", "a")])
    assert [(each.index, "limit of 2 contexts" in each.reason) for each in refused] == [(2, True)]
    assert daemon.post([label("j", context="b"), {"op": "exclude", "annotator": "nobody"}]) == []


def test_events_that_bring_no_label_take_up_no_context(running):
    daemon = running(max_contexts=1).await_ready()
    without_labels = [
        {"op": "retract", "context": "a", "item": "i"},
        {"op": "exclude", "context": "b", "annotator": "p"},
        {"op": "gold", "context": "d", "item": "i", "label": None},
    ]
    assert daemon.post([*without_labels, label("i", context="c")]) == []
    assert daemon.post([{"op": "retract", "context": "e", "item": "i"}]) == []
    assert daemon.post([label("i", context="a")])


@pytest.mark.parametrize("restart", [False, True])
def test_emptying_a_context_makes_room_for_another(running, restart):
    daemon = running(max_contexts=1).await_ready()
    daemon.post([label("i", context="a")])
    assert daemon.post([label("i", context="b")])
    daemon.post([{"op": "retract", "context": "a", "item": "i"}])
    if restart:
        daemon.stop()
        daemon = running(max_contexts=1).await_ready()
    wait_until(lambda: not daemon.post([label("i", context="b")]), timeout=10)
    assert daemon.post([label("again", context="a")])


def test_the_limits_hold_across_a_restart(running):
    daemon = running(max_contexts=1, max_classes=2).await_ready()
    daemon.post([label(1, answer="x"), label(2, answer="y")])
    daemon.stop()
    daemon = running(max_contexts=1, max_classes=2).await_ready()
    refused = daemon.post([label(3, answer="z"), label(3, answer="Y"), label(3, context="new")])
    assert [each.index for each in refused] == [0, 2]


def test_retracting_a_class_makes_room_for_another(running, monkeypatch):
    monkeypatch.setattr(gate, "_RECOUNT_SECONDS", 0.2)
    daemon = running(max_classes=2).await_ready()
    daemon.post([label(1, answer="yes"), label(2, answer="typo")])
    assert daemon.post([label(3, answer="no")])
    daemon.post([{"op": "retract", "context": "c", "item": 2}])
    wait_until(lambda: not daemon.post([label(3, answer="no")]))


def test_real_values_are_not_classes(running):
    daemon = running(max_classes=2, type="scalar").await_ready()
    assert daemon.post([label(item, answer=item / 7) for item in range(10)]) == []
