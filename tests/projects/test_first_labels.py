"""`repeats = "first"`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx import Aggregator, Client
from streamctx.config.model import ModelSettings
from streamctx.engine import Engine
from tests.support.command import streamctx
from tests.support.engines import events, label

FIRST = ModelSettings(repeats="first")
RETRACT = {"op": "retract", "context": "c", "item": "i", "annotator": "ann"}


def answer(given, **more):
    return label("i", "ann", given, **more)


def standing(*batches):
    engine = Engine(FIRST)
    for batch in batches:
        engine.apply(batch)
    return [row[3] for row in engine.standing()]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([answer("a"), answer("b"), answer("c")], ["a"]),
        ([answer("a", time=20), answer("b", time=10)], ["b"]),
        ([answer(None), answer("a"), answer(None), answer("b")], ["a"]),
        ([answer("a"), answer("b"), RETRACT], []),
        ([answer("a"), RETRACT, answer("b"), answer("c")], ["b"]),
        ([answer("a"), RETRACT | {"annotator": None}, answer("b"), answer("c")], ["b"]),
        ([answer("a", id=1), answer("b"), {"op": "retract", "id": 1}], ["b"]),
        ([answer("a", id=1, time=10), answer("edited", id=1, time=20)], ["edited"]),
        ([answer("live", time=10), answer("imported", time=20, backfill=True)], ["live"]),
    ],
)
def test_which_label_counts(messages, expected):
    assert standing(events(messages, FIRST)) == expected


SOME = st.one_of(
    st.builds(answer, st.sampled_from(["a", "b", "c", None]), id=st.sampled_from([None, None, 1, 2])),
    st.sampled_from([RETRACT, RETRACT | {"annotator": None}, {"op": "retract", "id": 1}]),
)


@settings(deadline=None)
@given(st.lists(st.tuples(SOME, st.booleans()), min_size=1, max_size=8), st.randoms())
def test_order_repeats_and_a_snapshot_change_nothing_even_if_the_setting_came_and_went(drawn, random):
    batches = [
        events([message | {"time": time}], FIRST if is_first else ModelSettings())
        for time, (message, is_first) in enumerate(drawn, 1)
    ]
    shuffled = random.sample(batches * 2, 2 * len(batches))
    before, after = Engine(FIRST), Engine(FIRST)
    before.apply_all(shuffled[: len(batches)])
    after.snapshots.restore(before.snapshots.take([0]).values())
    after.apply_all(shuffled[len(batches) :])
    assert [row[3] for row in after.standing()] == standing(*batches)
    assert len(after.standing()) <= 1


def test_it_holds_by_context_and_through_a_compaction(serve):
    client = Client(serve())
    client.declare("c", repeats="first")
    for given_label in "ab":
        client.send([answer(given_label), label("i", "ann", given_label, "d")])
        client.compact()
    assert {each.context: each.label for each in client.labels()} == {"c": "a", "d": "b"}


def test_of_a_files_rows_the_earliest_counts(tmp_path):
    (file := tmp_path / "labels.csv").write_text("item,annotator,label\ni,ann,a\ni,ann,b\n")
    assert json.loads(streamctx("aggregate", file, "--repeats", "first").stdout)["label"] == "a"
    crowd = Aggregator(repeats="first")
    crowd.update_from(file)
    crowd.update("i", "ann", "c")
    assert crowd.posterior("i").label == "a"
